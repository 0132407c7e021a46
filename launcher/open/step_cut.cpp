#include "launcher/open/step_cut.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "launcher/model/attribution.h"
#include "launcher/model/excerpt.h"
#include "launcher/model/step_plan.h"
#include "launcher/util/error.h"
#include "launcher/util/text.h"
#include "writer/common/step_names.h"
#include "writer/common/values.h"
#include "writer/format/graph_coding.h"

namespace warpline {
namespace {

constexpr size_t kMaxListedStepNames = 20;

// Some names that --step takes.
std::set<std::string> NamesIn(Source& source) {
  const Process& process = source.process();
  std::set<std::string> names;
  source.ReadRanges([&](const Batch& batch) {
    for (const Range& range : batch.ranges) {
      if (!range.is_nvtx() || range.kind == RangeKind::kMark) continue;
      const LabelKind kind = KindOfLabel(process, range);
      if (kind != LabelKind::kRange && kind != LabelKind::kModule) continue;
      const std::string_view name = process.names[range.name];
      names.emplace(wlt::XlaProgramOf(name).empty() ? name : wlt::XlaProgramOf(name));
      // The model is likelier than one of its layers.
      if (names.size() > kMaxListedStepNames) {
        names.erase(std::ranges::max_element(names, {}, [](const std::string& it) {
          return std::pair(std::ranges::count(it, '.'), it.size());
        }));
      }
    }
  });
  return names;
}

// As when recording, they end with the first step that has the last number: a program may use its
// numbers again in each epoch. A prefill or evaluation among them starts a new span.
std::vector<TimeSpan> SpansOf(const std::vector<PlannedStep>& steps, wlt::StepSpan wanted) {
  std::vector<TimeSpan> spans;
  bool is_broken = true;
  for (const PlannedStep& step : steps) {
    is_broken |= step.is_aside && !spans.empty() && step.start_ns > spans.back().to_ns;
    if (step.is_aside) continue;
    if (step.number < wanted.first || step.number > wanted.last) {
      if (!spans.empty()) break;
      continue;
    }
    if (std::exchange(is_broken, false)) spans.push_back({step.start_ns, step.start_ns});
    spans.back().to_ns = std::max(spans.back().to_ns, step.end_ns - (step.finished ? 1 : 0));
    if (step.number == wanted.last) break;
  }
  return spans;
}

// Without the range that --torch opens after the last step, unless the job failed in it.
std::vector<PlannedStep> StepsOf(Source& source) {
  std::vector<PlannedStep> steps = PlanSteps(source).steps;
  if (source.process().ending.is_success()) {
    std::erase_if(steps, [](const PlannedStep& step) { return !step.finished; });
  }
  return steps;
}

// A step's time counts from when the GPU was done with the step before, which the cut may leave
// out.
void NoteWorkBefore(Source& source, const std::vector<PlannedStep>& steps,
                    std::span<const TimeSpan> spans) {
  Process& process = source.process();
  std::map<uint64_t, uint64_t> done_ns = WorkBeforeSteps(process);
  std::vector<TimeSpan> left_out;
  for (const TimeSpan& span : spans.first(std::min(spans.size(), kMostSpansInFact))) {
    auto before = std::ranges::lower_bound(steps, span.from_ns, {}, &PlannedStep::start_ns);
    // A trace that begins with a later step lacks the one before.
    if (before == steps.begin() && process.properties.contains(wlt::property::kSteps)) continue;
    done_ns.try_emplace(span.from_ns);
    if (before == steps.begin()) continue;
    // An evaluation in the midst of that step begins later than it does.
    for (--before; before->is_aside && before != steps.begin();) --before;
    left_out.push_back({before->start_ns, span.from_ns - 1});
  }
  source.selection.emplace(std::move(left_out), Selection::Rule::kLaunch);
  ReadProcess(source, [&](const Batch& batch) {
    for (const Work& work : batch.work) {
      const auto next = done_ns.upper_bound(work.launch_ns);
      if (work.launch_ns != 0 && next != done_ns.end())
        next->second = std::max(next->second, work.end_ns);
    }
  });
  source.selection.reset();
  SetWorkBeforeSteps(process, done_ns);
}

}  // namespace

void NameSteps(Trace& trace, const std::string& text) {
  const std::string name(wlt::Trimmed(text));
  std::atomic<bool> found = false;
  ForEachProcess(trace, [&](size_t index) {
    Source& source = *trace.sources[index];
    source.process().step_name = name;
    source.step_plan = nullptr;
    if (!name.empty() && !PlanSteps(source).steps.empty()) found = true;
  });
  if (found) return;
  if (wlt::ParseStepSpan(name)) {
    throw UserError(fmt::format(
        "--step takes the name of a range or module. To choose steps by number, use --steps {}.",
        Printable(name)));
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < trace.sources.size() && names.empty(); ++i) {
    for (const std::string& other : NamesIn(*trace.sources[i])) names.push_back(Printable(other));
  }
  const bool has_graph_labels = std::ranges::any_of(trace.sources, [](const auto& source) {
    return source->process().properties.contains(wlt::kGraphLabelsProperty);
  });
  throw UserError(fmt::format(
      "the trace has no range or module named '{}' for --step{}. {}", Printable(name),
      has_graph_labels ? ", and one inside a replayed graph cannot be a step" : "",
      names.empty() ? "It has none at all. Record with --torch, or put an NVTX range around a step."
                    : fmt::format("Among those that it has are: {}.", fmt::join(names, ", "))));
}

std::vector<std::vector<TimeSpan>> FindSteps(Trace& trace, const std::string& text) {
  const std::optional<wlt::StepSpan> wanted = wlt::ParseStepSpan(text);
  if (!wanted) {
    throw UserError(
        fmt::format("--steps takes {}, not '{}'.", wlt::kStepSpanHint, Printable(text)));
  }
  std::vector<std::vector<TimeSpan>> spans(trace.sources.size());
  wlt::StepSpan seen = {UINT64_MAX, 0};
  bool found = false;
  std::mutex mutex;
  ForEachProcess(trace, [&](size_t index) {
    Source& source = *trace.sources[index];
    const std::vector<PlannedStep> steps = StepsOf(source);
    spans[index] = SpansOf(steps, *wanted);
    // Light and watch mode may not have timed the step before.
    if (!spans[index].empty() && !source.process().is_sampled())
      NoteWorkBefore(source, steps, spans[index]);
    source.process().properties[wlt::property::kSteps] = wlt::FormatStepSpan(*wanted);
    const std::lock_guard lock(mutex);
    found = found || !spans[index].empty();
    for (const PlannedStep& step : steps) {
      if (step.is_aside) continue;
      seen = {std::min(seen.first, step.number), std::max(seen.last, step.number)};
    }
  });
  if (seen.first > seen.last) {
    throw UserError(
        "the trace has no steps for --steps to choose from. Name a range or module with --step, or "
        "record with --torch.");
  }
  const std::string has = fmt::format("Its steps are {} to {}.", seen.first, seen.last);
  if (!found) {
    throw UserError(
        fmt::format("the trace has no step in {}. {}", Printable(wlt::Trimmed(text)), has));
  }
  if ((wanted->first > 1 && wanted->first < seen.first) ||
      (wanted->last != UINT64_MAX && wanted->last > seen.last)) {
    trace.warnings.push_back(fmt::format("the trace has only some of the steps {}. {}",
                                         Printable(wlt::Trimmed(text)), has));
  }
  return spans;
}

}  // namespace warpline
