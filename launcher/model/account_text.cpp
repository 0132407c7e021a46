#include "launcher/model/account_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "launcher/model/health_text.h"
#include "launcher/model/imported.h"
#include "launcher/model/selection.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

constexpr size_t kMostSuspectsInFull = 4;
constexpr size_t kMostPendingNames = 12;

std::string SignalName(int number) {
  constexpr std::pair<int, const char*> kNames[] = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}};
  for (const auto& [known, name] : kNames) {
    if (known == number) return name;
  }
  return fmt::format("signal {}", number);
}

std::string KernelText(const std::string& mangled) { return Printable(ShortKernelName(mangled)); }

std::string KernelList(std::vector<std::string> names) {
  std::ranges::transform(names, names.begin(), KernelText);
  return fmt::format("{}", fmt::join(names, ", "));
}

// "embed was launched at train.py:12 in main", then the source text and the labels.
std::string SuspectText(const SuspectLaunch& launch) {
  std::vector<std::string> labels;
  if (!launch.module.empty()) labels.push_back("module " + launch.module);
  if (!launch.op.empty()) labels.push_back("operator " + launch.op);
  if (!launch.step.empty()) labels.push_back(launch.step);
  const std::string within = Printable(fmt::format("{}", fmt::join(labels, ", ")));
  const SourceLine& line = launch.line;
  if (line.empty()) {
    return labels.empty()
               ? ""
               : fmt::format("  {} was launched in {}\n", KernelText(launch.kernel), within);
  }
  std::string text = fmt::format("  {} was {}launched at {}\n", KernelText(launch.kernel),
                                 line.is_first_launch ? "first " : "", Printable(line.Describe()));
  if (!line.text.empty()) text += fmt::format("      {}\n", Printable(line.text));
  return labels.empty() ? text : text + fmt::format("    in {}\n", within);
}

// Each different launch's lines, for the first few.
std::string SuspectsText(const std::vector<SuspectLaunch>& launches) {
  std::vector<std::string> told;
  for (const SuspectLaunch& launch : launches) {
    if (told.size() == kMostSuspectsInFull) break;
    std::string lines = SuspectText(launch);
    if (!lines.empty() && std::ranges::count(told, lines) == 0) told.push_back(std::move(lines));
  }
  return fmt::format("{}", fmt::join(told, ""));
}

// "one of these 3 launches: gemm (2 times), relu"
std::string OneOf(const std::vector<SuspectLaunch>& launches) {
  if (launches.size() == 1) return "this launch: " + KernelText(launches.front().kernel);
  std::vector<std::string> seen;
  std::vector<std::string> names;
  for (const SuspectLaunch& launch : launches) {
    if (std::ranges::count(seen, launch.kernel) != 0) continue;
    if (seen.size() == kMostPendingNames) {
      names.emplace_back("and others");
      break;
    }
    const auto count =
        std::ranges::count(launches, seen.emplace_back(launch.kernel), &SuspectLaunch::kernel);
    names.push_back(KernelText(launch.kernel) +
                    (count > 1 ? fmt::format(" ({} times)", count) : ""));
  }
  return fmt::format("one of these {} launches: {}", FormatCount(launches.size()),
                     fmt::join(names, ", "));
}

std::string TimeIn(const Process& process, uint64_t time_ns) {
  return FormatDuration(static_cast<double>(time_ns - std::min(time_ns, process.start_ns)));
}

std::string Since(const Process& process, uint64_t time_ns) {
  if (time_ns == 0) return "since an unknown time";
  const uint64_t length_ns = process.end_ns - std::min(time_ns, process.end_ns);
  return fmt::format(
      "since {} (for {})",
      time_ns < process.start_ns ? "before the part that was kept" : TimeIn(process, time_ns),
      FormatDuration(static_cast<double>(length_ns)));
}

std::string Labelled(std::string_view noun, uint32_t id, const std::string& label) {
  const std::string text = fmt::format("{} {}", noun, id);
  return label.empty() ? text : fmt::format("{} ({})", text, Printable(label));
}

std::string ThreadText(const Process& process, uint32_t thread) {
  const auto found = process.thread_labels.find(thread);
  return Labelled("Thread", thread, found == process.thread_labels.end() ? "" : found->second);
}

std::string StreamText(const Process& process, uint32_t stream) {
  if (stream == 0) return "Unknown stream";
  const auto found = process.streams.find(stream);
  return Labelled("Stream", stream, found == process.streams.end() ? "" : found->second.label);
}

std::string WhyNoKernels(const Process& process, const Account& account) {
  if (process.property(wlt::property::kGpuTrace) == "off") {
    return "GPU tracing was off. Record with --trace gpu,api.";
  }
  if (process.property(wlt::property::kTimer) == "none") return "no timer could be started.";
  if (process.properties.contains(kPartialCountsProperty))
    return "no sample lies in the part chosen.";
  if (account.is_cut)
    return "none lies in the part chosen. Widen --from, --to, --range or --steps.";
  if (IsProfile(process) && account.missing.empty()) {
    return account.launches != 0
               ? "the profile has launches, but none of their kernels."
               : "the profile is of the CPU only, or nothing was launched during it. Give "
                 "torch.profiler ProfilerActivity.CUDA.";
  }
  if (IsProfile(process)) return "the part of the profile that could be read has none.";
  if (!process.property(kStoppedProperty).empty()) return "recording stopped before the first.";
  if (process.property(wlt::property::kFromStart) == "off" && account.capture_windows == 0) {
    return "recording was never started. Call cudaProfilerStart, or record without "
           "--profile-from-start off, --delay, --steps and --capture-range.";
  }
  if (account.graph_copies != 0) return "its graphs held only copies and memsets.";
  if (account.launches > account.captured_launches) {
    return "only graphs were launched, and their nodes were not timed one by one. Record with "
           "--timer cupti --graph-trace node.";
  }
  if (account.launches != 0) return "all launches went into a graph that was never launched.";
  if (!account.errors.empty()) {
    const FailedCalls& first = account.errors.front();
    return fmt::format("none was launched, and {} failed with {}.", Printable(first.function),
                       first.error);
  }
  if (account.capture_windows != 0) {
    return "none was launched while recording was on. Check where it starts and stops.";
  }
  if (!account.missing.empty()) return "the part of the trace that is left has none.";
  return "the process used CUDA but launched none.";
}

}  // namespace

std::string ProcessTitle(const Process& process) {
  std::string place = fmt::format("pid {}", process.pid);
  if (!process.host.empty()) place += " on " + Printable(process.host);
  if (process.rank) place += fmt::format(", rank {}", *process.rank);
  return fmt::format("{} ({})", process.program.empty() ? "process" : Printable(process.program),
                     place);
}

std::string EndingKeyword(const Ending& ending) {
  constexpr std::array kKeywords = {"exit", "abrupt_exit", "signal", "exec", "running", "cut_off"};
  return ending.is_unknown() ? "unknown" : kKeywords.at(static_cast<size_t>(ending.kind));
}

std::string DescribeEnding(const Ending& ending) {
  if (ending.is_unknown())
    return "unknown: the files of nvprof and torch.profiler keep neither endings nor losses";
  switch (ending.kind) {
    case Ending::Kind::kExit:
      return fmt::format("exited with status {}", ending.code);
    case Ending::Kind::kAbrupt:
      return fmt::format("exited with status {} without running exit handlers (_exit or exec)",
                         ending.code);
    case Ending::Kind::kSignal:
      return "was killed by " + SignalName(ending.code);
    case Ending::Kind::kExec:
      return "was replaced by another program (exec)";
    case Ending::Kind::kRunning:
      return "is still running";
    default:
      return "was cut off: it was killed, crashed or called _exit, or its trace is unfinished";
  }
}

bool IsComplete(const Process& process, const Account& account) {
  return process.ending.kind == Ending::Kind::kExit && account.missing.empty();
}

std::string FaultBanner(const Process& process, const Account& account) {
  if (!account.fault) return {};
  const FailedCalls& seen = account.fault->first_seen;
  const std::vector<std::string>& suspects = account.fault->suspects;
  std::string text = fmt::format("GPU fault: {} in {}\n", seen.error, ProcessTitle(process));
  const SourceLine& seen_at = account.fault->seen_at;
  text += fmt::format("  First seen by {}, called at {} on thread {}{}.\n",
                      Printable(seen.function), TimeIn(process, seen.first_ns), seen.first_thread,
                      seen_at.empty() ? "" : " from " + Printable(seen_at.Describe()));
  if (suspects.empty()) {
    text += "  The trace does not show which kernel caused it.\n";
  } else if (account.fault->is_among_pending) {
    text += fmt::format("  It came from {}\n", OneOf(account.fault->launches));
  } else {
    text += fmt::format("  {} in flight: {}\n", suspects.size() == 1 ? "Kernel" : "Kernels",
                        KernelList(suspects));
  }
  text += SuspectsText(account.fault->launches);
  for (const ReportedXid& xid : XidsOfFault(account))
    text += "  " + DescribeXid(process, account, xid) + "\n";
  const bool has_line = std::ranges::any_of(
      account.fault->launches, [](const auto& launch) { return !launch.line.empty(); });
  return text + fmt::format("  Run the program under compute-sanitizer to find the line{}.\n",
                            has_line ? " inside the kernel" : "");
}

std::string HangReport(const Process& process, const Account& account) {
  std::string text;
  for (const StreamBacklog& backlog : account.backlogs) {
    if (!backlog.pending.empty()) {
      text += fmt::format("{}: not seen to finish {}, at {}\n", StreamText(process, backlog.stream),
                          Since(process, backlog.since_ns), OneOf(backlog.pending));
      if (!account.fault) text += SuspectsText(backlog.pending);
      continue;
    }
    if (!backlog.held_behind.empty()) {
      text +=
          fmt::format("{}: {}{} may have finished: CUPTI holds the times back behind {}\n",
                      StreamText(process, backlog.stream), KernelText(backlog.oldest),
                      backlog.queued == 0 ? "" : " and " + FormatCount(backlog.queued) + " more",
                      KernelText(backlog.held_behind));
      continue;
    }
    text += fmt::format("{}: {} unfinished {}", StreamText(process, backlog.stream),
                        KernelText(backlog.oldest), Since(process, backlog.since_ns));
    text += backlog.queued == 0
                ? ", with nothing queued behind it\n"
                : fmt::format(", with {} queued behind it: {}\n", FormatCount(backlog.queued),
                              KernelList(backlog.queued_names));
  }
  for (const BlockedThread& blocked : account.blocked_threads) {
    const SourceLine line = UserLine(process, ResolveStack(process, blocked.stack));
    text += fmt::format("{}: blocked in {} {}{}\n", ThreadText(process, blocked.thread),
                        Printable(blocked.function), Since(process, blocked.since_ns),
                        line.empty() ? "" : ", at " + Printable(line.Describe()));
  }
  if (process.is_light() && !text.empty()) {
    text += "Light mode cannot name unfinished kernels; --mode full does.\n";
  }
  if (process.ending.kind != Ending::Kind::kExit &&
      process.property(wlt::property::kApiTrace) == "none") {
    text += "No calls were recorded, so unfinished work and blocked threads cannot be shown.\n";
  }
  return text;
}

std::string GapReport(const Process& process, const Account& account) {
  std::string text;
  if (process.ending.kind == Ending::Kind::kCutOff && !process.property(kStoppedProperty).empty()) {
    text += "How the process ended is not known, since recording had stopped.\n";
  } else if (process.ending.kind != Ending::Kind::kExit) {
    text += fmt::format("The process {}.\n", DescribeEnding(process.ending));
  }
  for (const std::string& sentence : account.missing) text += Printable(sentence) + "\n";
  if (account.kernels == 0) {
    text += fmt::format("No kernels were recorded: {}\n", WhyNoKernels(process, account));
  }
  for (const Note& note : process.notes) {
    if (note.level == wlt::NoteLevel::kRemark) text += Printable(note.text) + "\n";
  }
  return text;
}

}  // namespace warpline
