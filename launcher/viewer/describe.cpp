#include "launcher/viewer/describe.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "launcher/cluster/clocks.h"
#include "launcher/cluster/stalls.h"
#include "launcher/model/account_text.h"
#include "launcher/model/health_text.h"
#include "launcher/model/out_of_memory.h"
#include "launcher/util/text.h"
#include "launcher/viewer/catalog.h"

namespace warpline::viewer {
namespace {

using Level = Notice::Level;

std::string Labelled(const std::string& plain, const std::string& label) {
  return label.empty() ? plain : fmt::format("{} · {}", plain, label);
}

void LabelRows(const Process& process, PageProcess& page) {
  page.title = ProcessTitle(process);
  // A narrow column cuts off the end, and the rank is what tells a job's processes apart.
  if (process.rank) {
    page.title = fmt::format("Rank {} · {}{}pid {}", *process.rank, process.host,
                             process.host.empty() ? "" : ", ", process.pid);
  }
  page.note = process.property(wlt::property::kCommand);
  page.sampled = process.is_sampled();
  page.watched = process.is_watched();
  page.threads[process.pid] = "Main thread";
  for (const auto& [id, label] : process.thread_labels) {
    page.threads[id] =
        Labelled(id == process.pid ? "Main thread" : fmt::format("Thread {}", id), label);
  }
  for (const auto& [id, device] : process.devices) {
    page.devices[id] = {Labelled(device.name, device.label), device.fields[wlt::kMultiprocessors]};
  }
  for (const auto& [id, stream] : process.streams) {
    if (!stream.label.empty())
      page.streams[id] = Labelled(fmt::format("Stream {}", id), stream.label);
  }
  std::map<uint32_t, int> contexts_on_device;
  for (const auto& [id, context] : process.contexts) ++contexts_on_device[context.device];
  for (const auto& [id, context] : process.contexts) {
    if (contexts_on_device[context.device] > 1 || !context.label.empty()) {
      page.contexts[id] = Labelled(fmt::format("Context {}", id), context.label);
    }
    if (context.default_stream == 0) continue;
    page.streams.try_emplace(context.default_stream,
                             fmt::format("Stream {} · default", context.default_stream));
  }
}

void AddGapsAround(std::vector<Extent> windows, const Extent& span, std::string_view reason,
                   std::vector<Gap>& gaps) {
  if (windows.empty()) return;
  std::ranges::sort(windows, {}, &Extent::from_ns);
  windows.push_back({span.to_ns, span.to_ns});
  uint64_t covered_ns = span.from_ns;
  for (const Extent& window : windows) {
    if (window.from_ns > covered_ns) gaps.push_back({{covered_ns, window.from_ns}, reason});
    covered_ns = std::max(covered_ns, window.to_ns);
  }
}

void MarkTrouble(const Process& process, const Survey& survey, PageProcess& page) {
  const Extent life{process.start_ns, process.end_ns};
  AddGapsAround(survey.capture_windows, life, "Not recorded", page.gaps);
  const std::string_view between = process.is_watched() ? "Only samples" : "Between samples";
  AddGapsAround(survey.sample_windows, life, between, page.gaps);
  if (process.is_watched() && survey.sample_windows.empty()) page.gaps.push_back({life, between});
  std::ranges::sort(page.gaps, {}, [](const Gap& gap) { return gap.span.from_ns; });
  if (const auto& fault = survey.account.fault) {
    page.flags.emplace_back(fault->first_seen.first_ns, "✕ " + fault->first_seen.error);
  }
  for (const ReportedXid& xid : XidsOf(survey.account)) {
    page.flags.emplace_back(xid.error.last_ns, XidLabel(xid));
  }
  if (process.ending.kind != Ending::Kind::kExit) {
    page.flags.emplace_back(process.end_ns, "The process " + DescribeEnding(process.ending));
  }
}

void AddNotice(Contents& contents, Level level, std::string text, const Extent& span = {},
               size_t process = 0) {
  while (text.ends_with('\n')) text.pop_back();
  if (!text.empty()) contents.notices.push_back({level, std::move(text), span, process});
}

void MarkOutOfMemory(Source& source, size_t index, const Account& account, Contents& contents) {
  const OutOfMemory* const failure = ExplainOutOfMemory(source, account);
  if (failure == nullptr) return;
  const uint64_t time_ns = failure->request.start_ns;
  contents.processes[index].flags.emplace_back(time_ns, "✕ Out of memory");
  AddNotice(contents, Level::kAlert, OutOfMemoryBanner(source, account, contents.origin_ns),
            {time_ns, time_ns}, index);
}

void AddProcessNotices(Process& process, size_t index, const Account& account, Contents& contents) {
  // The reports count from the process's start, and the page's axis from the trace's.
  const uint64_t own_start_ns = std::exchange(process.start_ns, contents.origin_ns);
  const auto add = [&](Level level, const std::string& text, const Extent& span = {}) {
    const bool needs_title = contents.processes.size() > 1 && !text.empty();
    AddNotice(contents, level, needs_title ? ProcessTitle(process) + ":\n" + text : text, span,
              index);
  };
  if (account.fault) {
    const uint64_t seen_ns = account.fault->first_seen.first_ns;
    add(Level::kAlert, FaultBanner(process, account), {seen_ns, seen_ns});
  }
  for (const ReportedXid& xid : XidsOf(account)) {
    add(Level::kWarning, DescribeXid(process, account, xid),
        {xid.error.last_ns, xid.error.last_ns});
  }
  Extent hang;
  for (const StreamBacklog& backlog : account.backlogs)
    hang.Add({backlog.since_ns, process.end_ns});
  for (const BlockedThread& thread : account.blocked_threads)
    hang.Add({thread.since_ns, process.end_ns});
  add(account.fault ? Level::kWarning : Level::kAlert, HangReport(process, account), hang);
  Level gaps = IsComplete(process, account) ? Level::kRemark : Level::kWarning;
  const bool explained = account.fault || !hang.empty();
  if (gaps == Level::kWarning && !explained) gaps = Level::kAlert;
  if (account.kernels == 0 && contents.processes.size() == 1) gaps = Level::kAlert;
  add(gaps, GapReport(process, account));
  if (account.gpu_clock_lead_ns != 0) {
    add(Level::kRemark,
        fmt::format(
            "GPU times are shown {} later than recorded, so that no work starts before its launch.",
            FormatDuration(account.gpu_clock_lead_ns)));
  }
  process.start_ns = own_start_ns;
}

void AddTraceNotices(Trace& trace, Contents& contents) {
  for (const Stall& stall : FindStalls(trace)) {
    const Member& member = stall.waiting.front();
    AddNotice(contents, Level::kAlert, DescribeStall(trace, stall),
              {member.since_ns, trace.sources[member.process]->process().end_ns}, member.process);
  }
  if (std::ranges::any_of(trace.sources, [](const auto& it) { return it->process().is_light(); })) {
    AddNotice(contents, Level::kCaveat,
              "Light mode timed GPU work only in sample windows, so this page shows a part of it. "
              "`warpline summary` gives exact counts and estimated totals.");
  }
  if (std::ranges::any_of(trace.sources,
                          [](const auto& it) { return it->process().is_watched(); })) {
    AddNotice(contents, Level::kCaveat,
              "Watch mode: outside detail windows, GPU work and launches are samples, so a gap is "
              "not idle time. Ranges and steps are exact. `warpline summary` gives exact counts "
              "and the estimates' errors.");
  }
  AddNotice(contents, Level::kRemark, DescribeClocks(trace.clocks));
  for (const std::string& warning : trace.warnings) AddNotice(contents, Level::kWarning, warning);
}

void Entitle(const Trace& trace, const std::vector<Survey>& surveys, Contents& contents) {
  std::set<std::string> hosts;
  std::set<std::string> gpus;
  uint64_t kernels = 0;
  for (size_t i = 0; i < surveys.size(); ++i) {
    const Process& process = trace.sources[i]->process();
    if (contents.title.empty()) contents.title = process.program;
    if (!process.host.empty()) hosts.insert(process.host);
    for (const auto& [id, device] : process.devices) {
      if (surveys[i].devices.contains(id)) gpus.insert(device.name);
    }
    kernels += surveys[i].account.kernels;
  }
  if (contents.title.empty()) contents.title = "Timeline";
  std::vector<std::string> parts = {Counted(kernels, "kernel")};
  parts.insert(parts.end(), gpus.begin(), gpus.end());
  if (surveys.size() > 1) parts.push_back(Counted(surveys.size(), "process", "processes"));
  if (!hosts.empty())
    parts.push_back(hosts.size() == 1 ? *hosts.begin() : Counted(hosts.size(), "host"));
  for (const std::string& part : parts) {
    contents.subtitle += (contents.subtitle.empty() ? "" : " · ") + part;
  }
}

}  // namespace

void DescribeTrace(Trace& trace, const std::vector<Survey>& surveys, Contents& contents) {
  contents.processes.resize(surveys.size());
  Entitle(trace, surveys, contents);
  AddTraceNotices(trace, contents);
  for (size_t i = 0; i < surveys.size(); ++i) {
    Process& process = trace.sources[i]->process();
    LabelRows(process, contents.processes[i]);
    MarkOutOfMemory(*trace.sources[i], i, surveys[i].account, contents);
    MarkTrouble(process, surveys[i], contents.processes[i]);
    for (const Curve& curve : surveys[i].curves) {
      contents.processes[i].devices[curve.device].curves.push_back(curve);
    }
    for (const auto& [device, lists] : surveys[i].memory) {
      contents.processes[i].devices[device].memory = lists;
    }
    AddProcessNotices(process, i, surveys[i].account, contents);
    for (const auto& [subject, estimate] : surveys[i].estimates) {
      if (estimate.timed == 0) continue;
      const uint32_t name = contents.names.Add(NameOfWork(process, Estimator::ShapeOf(subject)));
      contents.processes[i].estimates[name] += estimate.total_ns();
    }
    contents.span.Add(surveys[i].span);
    for (const auto& flag : contents.processes[i].flags)
      contents.span.Add({flag.first, flag.first});
  }
  if (contents.span.empty()) contents.span = {contents.origin_ns, contents.origin_ns + 1000};
  Analysis analysis = Analyze(trace);
  contents.step_times = std::move(analysis.step_times);
  if (analysis.has_whole_steps) contents.steps = BreakDown(trace, Grouping::kStep).steps;
  contents.findings = std::move(analysis.findings);
  for (const std::string& note : analysis.notes) AddNotice(contents, Level::kRemark, note);
  std::ranges::stable_sort(contents.notices, {}, &Notice::level);
}

}  // namespace warpline::viewer
