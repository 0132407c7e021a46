#include "launcher/analysis/breakdown.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

#include "launcher/analysis/steps.h"

namespace warpline {
namespace {

// One process's part.
struct Part {
  std::vector<Group> groups;
  WorkTotals outside;
  Account account;
};

std::string NameOf(const Process& process, const Label& label, LabelKind kind) {
  if (kind != LabelKind::kRange || label.domain == 0) return process.names[label.name];
  return process.names[label.domain] + ":" + process.names[label.name];
}

// Index 0 is untagged work.
void AddByTag(const Batch& batch, std::vector<WorkTotals>& totals) {
  for (const Work& work : batch.work) {
    if (work.tag >= totals.size()) totals.resize(work.tag + 1);
    totals[work.tag].Add(work, batch.shape_of(work));
  }
}

// In backward a module is labelled without those around it, so it borrows them from forward.
std::vector<Label> NestAsInForward(std::vector<Label> labels) {
  std::unordered_map<NameId, uint32_t> parents;
  for (const Label& label : labels) {
    if (label.parent != 0) parents.try_emplace(label.name, label.parent);
  }
  for (Label& label : labels) {
    const auto parent = parents.find(label.name);
    if (label.parent == 0 && parent != parents.end()) label.parent = parent->second;
  }
  return labels;
}

Part ByLabel(Source& source, LabelKind kind) {
  Attribution attribution(source.process(), kind);
  std::vector<WorkTotals> totals(1);
  Part part;
  part.account = ReadProcess(source, [&](const Batch& batch) { AddByTag(batch, totals); },
                             {.tag_calls = [&](Batch& batch) { attribution.Tag(batch); }});
  part.outside = totals[0];
  const std::vector<Label> labels =
      kind == LabelKind::kModule ? NestAsInForward(attribution.labels()) : attribution.labels();
  std::map<std::string, Group> groups;
  for (uint32_t tag = 1; tag < totals.size(); ++tag) {
    if (totals[tag].empty()) continue;
    groups[NameOf(source.process(), labels[tag], kind)].own += totals[tag];
    std::set<uint32_t> passed;
    std::set<std::string> names;  // A range nested in itself counts once.
    for (uint32_t at = tag; at != 0 && passed.insert(at).second; at = labels[at].parent) {
      names.insert(NameOf(source.process(), labels[at], kind));
    }
    for (const std::string& name : names) groups[name].total_ns += totals[tag].gpu_ns;
  }
  for (const auto& [name, group] : groups) part.groups.push_back({name, group.own, group.total_ns});
  return part;
}

Part ByStep(Source& source) {
  StepFinder finder(source);
  std::vector<WorkTotals> totals(1);
  const auto add = [&](const Batch& batch) {
    finder.Add(batch);
    AddByTag(batch, totals);
  };
  Part part;
  part.account = ReadProcess(source, add, {.tag_calls = [&](Batch& batch) { finder.Tag(batch); }});
  part.outside = totals[0];
  const std::vector<Step>& steps = finder.All();
  totals.resize(steps.size() + 1);
  std::unordered_map<NameId, uint64_t> uses;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (source.selection && step.work_end_ns == 0) continue;
    std::string name = source.process().names[step.name];
    if (const uint64_t use = ++uses[step.name]; use > 1) name += fmt::format(" ({})", use);
    if (!step.finished) name += " (unfinished)";
    part.groups.push_back({std::move(name), totals[index + 1], step.duration_ns()});
  }
  return part;
}

std::string ProcessName(const Process& process) {
  if (process.rank) return fmt::format("rank {}", *process.rank);
  return fmt::format("pid {}{}{}", process.pid, process.host.empty() ? "" : " on ", process.host);
}

std::string StreamName(const Process& process, uint32_t device, uint32_t number) {
  const auto stream = process.streams.find(number);
  const bool labelled = stream != process.streams.end() && !stream->second.label.empty();
  return fmt::format("GPU {} stream {}", device, number) +
         (labelled ? " (" + stream->second.label + ")" : "");
}

// By stream, or the whole process as one.
Part ByPlace(Source& source, bool by_stream, bool name_process) {
  struct Place {
    WorkTotals totals;
    TimeSpan span = {UINT64_MAX, 0};
  };
  std::map<std::pair<uint32_t, uint32_t>, Place> places;
  const Process& process = source.process();
  if (!by_stream && process.rank) places[{}];
  Part part;
  part.account = ReadProcess(source, [&](const Batch& batch) {
    for (const Work& work : batch.work) {
      const WorkShape& shape = batch.shape_of(work);
      Place& place = places[by_stream ? std::pair(shape.device, shape.stream) : std::pair(0U, 0U)];
      place.totals.Add(work, shape);
      if (!work.timed()) continue;
      place.span = {std::min(place.span.from_ns, work.start_ns),
                    std::max(place.span.to_ns, work.end_ns)};
    }
  });
  for (const auto& [key, place] : places) {
    std::string name = !by_stream || name_process ? ProcessName(process) : "";
    if (by_stream) name += (name_process ? ", " : "") + StreamName(process, key.first, key.second);
    const uint64_t span_ns = place.span.to_ns - std::min(place.span.from_ns, place.span.to_ns);
    part.groups.push_back({std::move(name), place.totals, span_ns});
  }
  return part;
}

Part ReadPart(Source& source, Grouping grouping, bool one_of_many) {
  switch (grouping) {
    case Grouping::kRange:
      return ByLabel(source, LabelKind::kRange);
    case Grouping::kModule:
      return ByLabel(source, LabelKind::kModule);
    case Grouping::kOp:
      return ByLabel(source, LabelKind::kOp);
    case Grouping::kStep:
      return ByStep(source);
    default:
      return ByPlace(source, grouping == Grouping::kStream, one_of_many);
  }
}

}  // namespace

void WorkTotals::Add(const Work& work, const WorkShape& shape) {
  const bool moves_memory = shape.kind == WorkKind::kCopy || shape.kind == WorkKind::kMemset;
  const uint64_t ns = work.timed() ? work.duration_ns() : 0;
  gpu_ns += ns;
  kernel_ns += moves_memory ? 0 : ns;
  kernels += shape.kind == WorkKind::kKernel ? 1 : 0;
  copies += moves_memory ? 1 : 0;
}

WorkTotals& WorkTotals::operator+=(const WorkTotals& other) {
  gpu_ns += other.gpu_ns;
  kernel_ns += other.kernel_ns;
  kernels += other.kernels;
  copies += other.copies;
  return *this;
}

Breakdown BreakDown(Trace& trace, Grouping grouping) {
  struct Merged {
    Group group;
    std::pair<size_t, size_t> first_place = {SIZE_MAX, 0};  // Source, and row within it.
  };
  const bool labels = grouping < Grouping::kStep;
  std::map<std::string, Merged> merged;
  std::mutex mutex;
  Breakdown breakdown = {.grouping = grouping};
  breakdown.accounts.resize(trace.sources.size());
  ForEachProcess(trace, [&](size_t index) {
    Part part = ReadPart(*trace.sources[index], grouping, trace.sources.size() > 1);
    const std::lock_guard lock(mutex);
    breakdown.accounts[index] = std::move(part.account);
    breakdown.outside += part.outside;
    for (size_t row = 0; row < part.groups.size(); ++row) {
      const Group& group = part.groups[row];
      auto& [sum, first_place] = merged[group.name];
      sum.own += group.own;
      sum.total_ns =
          labels ? sum.total_ns + group.total_ns : std::max(sum.total_ns, group.total_ns);
      first_place = std::min(first_place, {index, row});
    }
  });

  std::vector<Merged*> order;
  breakdown.all = breakdown.outside;
  for (auto& [name, entry] : merged) {
    entry.group.name = name;
    breakdown.all += entry.group.own;
    order.push_back(&entry);
  }
  std::ranges::stable_sort(order, [&](const Merged* a, const Merged* b) {
    if (!labels) return a->first_place < b->first_place;
    return std::pair(a->group.own.gpu_ns, a->group.total_ns) >
           std::pair(b->group.own.gpu_ns, b->group.total_ns);
  });
  for (Merged* entry : order) breakdown.groups.push_back(std::move(entry->group));
  return breakdown;
}

void ForEachLabelledWork(Source& source, LabelKind kind,
                         const std::function<void(const std::string& label, const Work& work,
                                                  const WorkShape& shape)>& visit) {
  Attribution attribution(source.process(), kind);
  std::vector<std::string> names;
  const auto handle = [&](const Batch& batch) {
    while (names.size() < attribution.labels().size()) {
      names.push_back(NameOf(source.process(), attribution.labels()[names.size()], kind));
    }
    for (const Work& work : batch.work) visit(names[work.tag], work, batch.shape_of(work));
  };
  ReadProcess(source, handle, {.tag_calls = [&](Batch& batch) { attribution.Tag(batch); }});
}

}  // namespace warpline
