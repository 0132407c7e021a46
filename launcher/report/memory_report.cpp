#include "launcher/report/memory_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "launcher/model/account_text.h"
#include "launcher/model/excerpt.h"
#include "launcher/model/labels.h"
#include "launcher/model/memory_text.h"
#include "launcher/model/out_of_memory.h"
#include "launcher/report/process_groups.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

constexpr Table::Align kLeft = Table::Align::kLeft;
constexpr Table::Align kRight = Table::Align::kRight;
constexpr size_t kMostProcessesInFull = 2;

void AddHolding(const Holding& holding, const std::string& indent, Table& table) {
  table.AddRow({Size(holding.amount.bytes), FormatCount(holding.amount.count),
                indent + (holding.others == 0
                              ? holding.holder.Describe()
                              : fmt::format("({} more: --top all)", FormatCount(holding.others))),
                holding.holder.line.text});
}

Table HoldingsTable(const std::string& heading, const std::vector<Holding>& holdings) {
  const bool has_source =
      std::ranges::any_of(holdings, [](const Holding& it) { return !it.holder.line.text.empty(); });
  return Table({{"Size"}, {"Count"}, {heading, kLeft}, {has_source ? "Source" : "", kLeft, true}});
}

class MemoryPrinter {
 public:
  MemoryPrinter(const MemoryReport& report, const Trace& trace, const Terminal& terminal)
      : report_(report), trace_(trace), terminal_(terminal) {}

  std::string Text() {
    std::vector<size_t> order = MostTellingFirst();
    if (order.size() > 1) AddOverview(order);
    const bool shows_all = order.size() <= kMostProcessesInFull || report_.top == SIZE_MAX;
    for (size_t i = 0; i < (shows_all ? order.size() : 1); ++i) AddProcess(order[i]);
    std::vector<std::string> notes = MemoryNotes(report_, trace_);
    if (!shows_all) notes.emplace_back("--rank picks another process, and --top all shows each.");
    if (!notes.empty()) AddGap();
    for (const std::string& note : notes) text_ += terminal_.Wrap(Printable(note));
    return std::move(text_);
  }

 private:
  const Process& ProcessAt(size_t index) const { return trace_.sources[index]->process(); }
  std::string Time(uint64_t time_ns) const { return TimeSince(trace_.origin_ns, time_ns); }
  void AddLine(const std::string& raw) { text_ += terminal_.Wrap(Printable(raw), 2); }
  void AddGap() { text_ += text_.empty() ? "" : "\n"; }

  // Those that ran out, then those that grow, and then by their peaks.
  std::vector<size_t> MostTellingFirst() const {
    std::vector<size_t> order(report_.uses.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](size_t i) {
      return report_.uses[i].devices.empty() && !report_.accounts[i].memory_failures;
    });
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
      uint64_t grown_bytes = 0;
      uint64_t peak_bytes = 0;
      for (const DeviceMemory& memory : report_.uses[i].devices) {
        for (const MemoryGrowth& growth : memory.growth) grown_bytes += growth.grown_bytes;
        if (memory.device != kHostMemory) peak_bytes += memory.peak.split().in_use();
      }
      return std::tuple(RanOutOfMemory(report_.accounts[i]), grown_bytes, peak_bytes);
    });
    return order;
  }

  void AddOverview(const std::vector<size_t>& order) {
    Table table(
        {{"Peak"}, {"Most held"}, {"Where", kLeft}, {"Process", kLeft}, {"Trouble", kLeft}});
    for (const size_t index : std::span(order).first(std::min(order.size(), report_.top))) {
      const std::string title = ProcessTitle(ProcessAt(index));
      const OutOfMemory* failure =
          ExplainOutOfMemory(*trace_.sources[index], report_.accounts[index]);
      if (failure != nullptr && report_.uses[index].Of(failure->asker.device) == nullptr) {
        table.AddRow({"-", "-", MemoryName(failure->asker.device), title, "ran out"});
      }
      for (const DeviceMemory& memory : report_.uses[index].devices) {
        const bool ran_out = failure != nullptr && failure->asker.device == memory.device;
        if (memory.device == kHostMemory && memory.growth.empty() && !ran_out) continue;
        const std::string growth = memory.growth.empty() ? "" : DescribeRate(memory.growth.front());
        table.AddRow({Size(memory.peak.split().in_use()), Size(memory.most_held_bytes),
                      MemoryName(memory.device), title, ran_out ? "ran out" : growth});
      }
    }
    if (order.size() > report_.top) {
      table.AddRow({"", "", "", fmt::format("({} more: --top all)", order.size() - report_.top)});
    }
    text_ += table.Render(terminal_);
  }

  void AddProcess(size_t index) {
    const Process& process = ProcessAt(index);
    const Account& account = report_.accounts[index];
    const OutOfMemory* failure = ExplainOutOfMemory(*trace_.sources[index], account);
    AddGap();
    text_ += failure == nullptr ? ProcessTitle(process) + "\n"
                                : RequestText(process, *failure, trace_.origin_ns);
    if (failure != nullptr) {
      for (const std::string& sentence : OutOfMemoryAdvice(*failure)) AddLine("  " + sentence);
      if (failure->call.empty() && report_.uses[index].Of(failure->asker.device) == nullptr) {
        AddTitle(process, failure->asker.device);
        AddMoment("At the failure", failure->moment);
      }
    } else if (account.memory_failures) {
      AddSurvived(process, account);
    }
    for (const DeviceMemory& memory : report_.uses[index].devices) {
      const bool failed_here = failure != nullptr && failure->asker.device == memory.device;
      AddDevice(process, memory, failed_here && !report_.shows_peak ? failure : nullptr);
    }
  }

  void AddSurvived(const Process& process, const Account& account) {
    const MemoryFailures& failures = *account.memory_failures;
    const SourceLine line = AskerOf(process, failures.last).line;
    AddLine(fmt::format("{} refused{}. The last was for {} at {}{}.",
                        Counted(failures.count, "request was", "requests were"),
                        account.is_cut ? " in this part" : ", and the program went on",
                        Size(failures.last.bytes), Time(failures.last.start_ns),
                        line.empty() ? "" : ", from " + line.Describe()));
  }

  void AddTitle(const Process& process, uint32_t device) {
    std::string title = "Pinned host memory";
    if (device != kHostMemory) title = MemoryName(device);
    const auto found = process.devices.find(device);
    if (found != process.devices.end()) {
      const uint64_t bytes = found->second.fields[wlt::kMemoryBytes];
      title += ": " + DeviceName(process, device) + (bytes == 0 ? "" : ", " + Size(bytes));
    }
    text_ += "\n" + terminal_.Bold(Printable(title)) + "\n";
  }

  void AddDevice(const Process& process, const DeviceMemory& memory, const OutOfMemory* failure) {
    AddTitle(process, memory.device);
    AddGrowth(memory.growth);
    if (memory.chosen) {
      AddMoment("At the time chosen", *memory.chosen);
    } else if (failure != nullptr) {
      AddMoment("At the failure", failure->moment);
    } else {
      AddMoment("At the peak", memory.peak);
    }
    const MemorySplit peak = memory.peak.split();
    if (memory.chosen || failure != nullptr) {
      AddLine(fmt::format("The peak was {} in use at {}; --at peak splits it.", Size(peak.in_use()),
                          Time(memory.peak.time_ns)));
    } else if (memory.most_held_bytes > peak.held()) {
      AddLine(fmt::format("With its cache, it held up to {} at another time.",
                          Size(memory.most_held_bytes)));
    }
    if (memory.never_freed.empty()) return;
    Table table = HoldingsTable("Never freed", memory.never_freed);
    for (const Holding& holding : memory.never_freed) AddHolding(holding, "", table);
    text_ += "\n" + table.Render(terminal_);
  }

  void AddGrowth(const std::vector<MemoryGrowth>& growths) {
    if (growths.empty()) return;
    Table table(
        {{"Growing", kLeft}, {"Reached"}, {"Seen from", kRight, true}, {"Source", kLeft, true}});
    for (const MemoryGrowth& growth :
         std::span(growths).first(std::min(growths.size(), report_.top))) {
      table.AddRow({DescribeGrowth(growth), Size(growth.most_bytes), Time(growth.span.from_ns),
                    growth.holder.line.text});
    }
    if (growths.size() > report_.top) {
      table.AddRow(
          {fmt::format("({} more: --top all)", FormatCount(growths.size() - report_.top))});
    }
    text_ += table.Render(terminal_) + "\n";
  }

  void AddMoment(const std::string& title, const MemoryMoment& moment) {
    const MemorySplit split = moment.split();
    AddLine(fmt::format("{}, {}{}: {} in use{}", title, Time(moment.time_ns),
                        moment.step.empty() ? "" : ", in " + moment.step, Size(split.in_use()),
                        split.cached == 0 ? "" : ", of " + Size(split.held()) + " held"));
    if (split.held() + moment.beyond_bytes.value_or(0) == 0) return;
    Table table = HoldingsTable("Held by", moment.holdings);
    for (const MemoryPart& part : PartsOf(moment)) {
      if (part.bytes == 0) continue;
      table.AddRow({Size(part.bytes), "", std::string(part.title)});
      for (const Holding* holding : part.holdings) AddHolding(*holding, "  ", table);
    }
    text_ += table.Render(terminal_);
  }

  const MemoryReport& report_;
  const Trace& trace_;
  const Terminal& terminal_;
  std::string text_;
};

}  // namespace

std::vector<std::string> MemoryNotes(const MemoryReport& report, const Trace& trace) {
  bool has_any = false, lacks_tensors = false, lacks_owners = false;
  bool has_tail = false, has_advised = false, has_losses = false;
  for (size_t i = 0; i < report.uses.size(); ++i) {
    const MemoryUse& use = report.uses[i];
    const Account& account = report.accounts[i];
    has_any |=
        !use.devices.empty() || (account.memory_failures && account.memory_failures->count != 0);
    lacks_tensors |= use.lacks_tensors();
    lacks_owners |= use.lacks_owners;
    has_advised |= RanOutOfMemory(account);
    const Process& process = trace.sources[i]->process();
    has_tail |= IsTail(process) && !account.is_cut;
    has_losses |= process.losses[static_cast<size_t>(wlt::Loss::kLiveBufferFull)] != 0 ||
                  !process.property(kStoppedProperty).empty() ||
                  std::ranges::count(process.notes, wlt::NoteLevel::kIncomplete, &Note::level) != 0;
  }
  if (!has_any) {
    return {std::ranges::any_of(report.accounts, &Account::is_cut)
                ? "No allocation lies in the part chosen. Widen --from, --to or --range."
                : "The trace has no allocations. The program made none, or it was recorded by "
                  "another tool or an older Warpline."};
  }
  std::vector<std::string> notes;
  if (lacks_tensors && !has_advised) notes.emplace_back(kRecordTensorsAdvice);
  if (lacks_owners) {
    notes.emplace_back(
        "Some allocations have no stack, so their line and library are unknown. Record without "
        "--stacks off.");
  }
  if (has_tail) {
    notes.emplace_back(
        "--keep-last deleted the start of the run. Of its allocations, those that were still live "
        "when the kept part began are known.");
  }
  if (has_losses || trace.lacks_processes) {
    notes.emplace_back(
        "The trace lacks records, so these sizes may be off. `warpline info` says why.");
  }
  return notes;
}

std::string MemoryText(const MemoryReport& report, const Trace& trace, const Terminal& terminal) {
  return MemoryPrinter(report, trace, terminal).Text();
}

std::string PeaksText(const MemoryPeaks& peaks) {
  const auto line = [](const char* title, std::optional<uint64_t> a, std::optional<uint64_t> b) {
    if (!a || !b) return std::string();
    const uint64_t change = std::max(*a, *b) - std::min(*a, *b);
    return fmt::format("{}: {} -> {}, {}\n", title, Size(*a), Size(*b),
                       change == 0 ? "the same" : (*b > *a ? "+" : "-") + Size(change));
  };
  return line("Peak GPU memory held", peaks.before.held_bytes, peaks.after.held_bytes) +
         line("Peak of live tensors", peaks.before.tensor_bytes, peaks.after.tensor_bytes);
}

std::string OutOfMemoryText(const Trace& trace, const std::vector<Account>& accounts) {
  const auto key_of = [&](size_t i) -> std::optional<std::string> {
    if (i >= accounts.size() || !RanOutOfMemory(accounts[i])) return std::nullopt;
    return AskerOf(trace.sources[i]->process(), accounts[i].memory_failures->fatal->request)
        .Describe();
  };
  return DescribeGroups(GroupProcesses(trace, key_of), [&](const ProcessGroup& group) {
    const size_t first = group.front();
    std::string text = OutOfMemoryBanner(*trace.sources[first], accounts[first], trace.origin_ns);
    if (group.size() > 1) {
      text += fmt::format("  The same place ran out in {}.\n", NameGroup(trace, group));
    }
    return text;
  });
}

}  // namespace warpline
