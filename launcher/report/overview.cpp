#include "launcher/report/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "launcher/cluster/clocks.h"
#include "launcher/model/account_text.h"
#include "launcher/model/health_text.h"
#include "launcher/report/cluster_json.h"
#include "launcher/report/health_json.h"
#include "launcher/report/line_json.h"
#include "launcher/report/memory_report.h"
#include "launcher/report/process_groups.h"
#include "launcher/report/standing_report.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostProcessesApart = 8;

Account Total(const std::vector<Account>& accounts) {
  Account total;
  for (const Account& account : accounts) {
    total.events += account.events;
    total.launches += account.launches;
    total.captured_launches += account.captured_launches;
    total.kernels += account.kernels;
    total.untimed_kernels += account.untimed_kernels;
    total.renamed_kernels += account.renamed_kernels;
    total.dropped += account.dropped;
  }
  return total;
}

bool IsWhole(const Trace& trace, const std::vector<Account>& accounts) {
  for (size_t i = 0; i < accounts.size(); ++i) {
    if (!IsComplete(trace.sources[i]->process(), accounts[i])) return false;
  }
  return !trace.lacks_processes;
}

std::string CountsText(const Account& account) {
  return fmt::format("{} ({} untimed), {}, {}, {} dropped", Counted(account.kernels, "kernel"),
                     FormatCount(account.untimed_kernels),
                     Counted(account.launches, "launch", "launches"),
                     Counted(account.events, "event"), FormatCount(account.dropped));
}

std::string DeviceText(uint32_t id, const Device& device) {
  const auto& fields = device.fields;
  return fmt::format("{}: {}, compute capability {}.{}, {}, {}", id, Printable(device.name),
                     fields[wlt::kComputeMajor], fields[wlt::kComputeMinor],
                     Counted(fields[wlt::kMultiprocessors], "multiprocessor"),
                     FormatBytes(static_cast<double>(fields[wlt::kMemoryBytes])));
}

std::string Indented(std::string_view block) {
  std::string text;
  for (size_t end = 0; (end = block.find('\n')) != block.npos; block.remove_prefix(end + 1)) {
    text.append("  ").append(block.substr(0, end + 1));
  }
  return text;
}

// In whole microseconds, rounded inwards, as flags that cut the window out.
std::string WindowText(TimeSpan window, uint64_t origin_ns) {
  const uint64_t from_us = (window.from_ns - std::min(window.from_ns, origin_ns) + 999) / 1000;
  const uint64_t to_us = (window.to_ns - std::min(window.to_ns, origin_ns)) / 1000;
  return fmt::format("--from {}.{:06}s --to {}.{:06}s", from_us / 1'000'000, from_us % 1'000'000,
                     to_us / 1'000'000, to_us % 1'000'000);
}

std::string ProcessText(const Process& process, const Account& account, uint64_t origin_ns) {
  std::string text = ProcessTitle(process) + "\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) text += fmt::format("  {:<9}{}\n", label, value);
  };
  const auto property = [&](const char* key) { return Printable(process.property(key)); };
  add("Command", property(wlt::property::kCommand));
  add("Job", property(wlt::property::kJob));
  if (process.ending.kind == Ending::Kind::kExit) add("Ending", DescribeEnding(process.ending));
  add("Length", FormatDuration(static_cast<double>(process.end_ns - process.start_ns)));
  add("Timer", property(wlt::property::kTimer));
  add("Mode", property(wlt::property::kMode));
  for (const TimeSpan& window : account.detail_windows)
    add("Detail", WindowText(window, origin_ns));
  for (const auto& [id, device] : process.devices) add("Device", DeviceText(id, device));
  for (const std::string& line : HealthLines(account)) add("Health", line);
  for (const ReportedXid& xid : XidsOf(account)) add("XID", DescribeXid(process, account, xid));
  add("Holds", CountsText(account));
  for (const FailedCalls& failed : account.errors) {
    add("Error", fmt::format("{} from {}, {}", failed.error, Printable(failed.function),
                             Counted(failed.count, "time")));
  }
  return text + Indented(GapReport(process, account)) + Indented(HangReport(process, account));
}

// What processes must share to be told of together. Counts and times always differ.
std::string Likeness(const Process& process, const Account& account) {
  std::string key = process.program + GapReport(process, account);
  std::erase_if(key, [](char c) { return c == ',' || (c >= '0' && c <= '9'); });
  key += DescribeEnding(process.ending) + process.property(wlt::property::kTimer) +
         process.property(wlt::property::kMode);
  for (const auto& [id, device] : process.devices) key += device.name;
  for (const FailedCalls& failed : account.errors) key += failed.error + failed.function;
  key += HealthTroubles(account);
  for (const StreamBacklog& backlog : account.backlogs) key += backlog.oldest;
  for (const BlockedThread& blocked : account.blocked_threads) key += blocked.function;
  return key;
}

std::string ProcessesText(const Trace& trace, const std::vector<Account>& accounts) {
  const auto key_of = [&](size_t i) {
    return accounts.size() <= kMostProcessesApart
               ? std::to_string(i)
               : Likeness(trace.sources[i]->process(), accounts[i]);
  };
  return DescribeGroups(GroupProcesses(trace, key_of), [&](const ProcessGroup& group) {
    const size_t first = group.front();
    const std::string others =
        group.size() == 1
            ? ""
            : fmt::format("Alike are {}, of which the first is:\n", NameGroup(trace, group));
    return "\n" + others +
           ProcessText(trace.sources[first]->process(), accounts[first], trace.origin_ns);
  });
}

std::string FaultsText(const Trace& trace, const std::vector<Account>& accounts) {
  const auto key_of = [&](size_t i) -> std::optional<std::string> {
    const std::optional<Fault>& fault = accounts[i].fault;
    if (!fault) return std::nullopt;
    std::string key = fault->first_seen.error;
    for (const SuspectLaunch& launch : fault->launches) key += launch.kernel + launch.line.place;
    for (const ReportedXid& xid : XidsOfFault(accounts[i])) key += std::to_string(xid.number) + " ";
    return key;
  };
  return DescribeGroups(GroupProcesses(trace, key_of), [&](const ProcessGroup& group) {
    std::string text =
        FaultBanner(trace.sources[group.front()]->process(), accounts[group.front()]);
    if (group.size() > 1) text += fmt::format("  It is the same in {}.\n", NameGroup(trace, group));
    return text + "\n";
  });
}

Json KernelNames(const std::vector<std::string>& mangled) {
  Json names = Json::array();
  for (const std::string& name : mangled) names.push_back(ShortKernelName(name));
  return names;
}

std::vector<std::string> InFlight(const Account& account) {
  if (account.fault) return account.fault->suspects;
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const StreamBacklog& backlog : account.backlogs) add(backlog.oldest);
  for (const StreamBacklog& backlog : account.backlogs)
    std::ranges::for_each(backlog.queued_names, add);
  return names;
}

Json CountsJson(const Account& account, bool complete) {
  return {{"kernels", account.kernels},
          {"untimed_kernels", account.untimed_kernels},
          {"launches", account.launches},
          {"captured_launches", account.captured_launches},
          {"dropped", account.dropped},
          {"events", account.events},
          {"renamed_kernels", account.renamed_kernels},
          {"complete", complete}};
}

class ProcessJson {
 public:
  ProcessJson(const Process& process, const Account& account, uint64_t origin_ns)
      : process_(process), account_(account), origin_ns_(origin_ns) {}

  Json Build() const {
    const Ending& ending = process_.ending;
    const bool has_status = ending.kind <= Ending::Kind::kAbrupt && !ending.is_unknown();
    Json json = {{"pid", process_.pid},
                 {"host", process_.host},
                 {"rank", process_.rank ? Json(*process_.rank) : Json()},
                 {"program", process_.program},
                 {"ending", EndingKeyword(ending)},
                 {"exit_status", has_status ? Json(ending.code) : Json()},
                 {"signal", ending.kind == Ending::Kind::kSignal ? Json(ending.code) : Json()},
                 {"start_ns", Time(process_.start_ns)},
                 {"end_ns", Time(process_.end_ns)}};
    json.update(CountsJson(account_, IsComplete(process_, account_)));
    json["errors"] = List(account_.errors);
    json["fault"] = account_.fault ? Of(*account_.fault) : Json();
    json["in_flight"] = KernelNames(InFlight(account_));
    json["backlogs"] = List(account_.backlogs);
    json["blocked_threads"] = List(account_.blocked_threads);
    json["detail_windows"] = List(account_.detail_windows);
    json["missing"] = account_.missing;
    json["notes"] = List(process_.notes);
    json["gpu_clock_lead_ns"] = account_.gpu_clock_lead_ns;
    json["devices"] = List(process_.devices);
    json["properties"] = process_.properties;
    return json;
  }

 private:
  // Relative, since a JSON number cannot be trusted with 19 digits.
  uint64_t Time(uint64_t time_ns) const { return time_ns - std::min(time_ns, origin_ns_); }

  template <typename Items>
  Json List(const Items& items) const {
    Json list = Json::array();
    for (const auto& item : items) list.push_back(Of(item));
    return list;
  }

  Json Of(const FailedCalls& failed) const {
    return {{"error", failed.error},
            {"code", failed.code},
            {"function", failed.function},
            {"count", failed.count},
            {"first_ns", Time(failed.first_ns)},
            {"first_thread", failed.first_thread}};
  }
  Json Of(const Fault& fault) const {
    Json json = Of(fault.first_seen);
    json["suspects"] = KernelNames(fault.suspects);
    json["xids"] = FaultXidsJson(account_);
    AddFaultLines(fault, json);
    return json;
  }
  Json Of(const StreamBacklog& backlog) const {
    return {{"stream", backlog.stream},
            {"oldest", ShortKernelName(backlog.oldest)},
            {"certain", backlog.held_behind.empty() && backlog.pending.empty()},
            {"pending", List(backlog.pending)},
            {"held_behind",
             backlog.held_behind.empty() ? Json() : Json(ShortKernelName(backlog.held_behind))},
            {"since_ns", Time(backlog.since_ns)},
            {"queued", backlog.queued},
            {"queued_names", KernelNames(backlog.queued_names)}};
  }
  Json Of(const SuspectLaunch& launch) const {
    Json json = {{"kernel", ShortKernelName(launch.kernel)}, {"launch_ns", Time(launch.launch_ns)}};
    json.update(LineJson(launch.line));
    return json;
  }
  Json Of(const TimeSpan& span) const {
    return {{"from_ns", Time(span.from_ns)}, {"to_ns", Time(span.to_ns)}};
  }
  Json Of(const BlockedThread& blocked) const {
    return {{"thread", blocked.thread},
            {"function", blocked.function},
            {"since_ns", Time(blocked.since_ns)},
            {"at", LineOrNull(UserLine(process_, ResolveStack(process_, blocked.stack)))}};
  }
  static Json Of(const Note& note) { return note.text; }
  Json Of(const std::pair<const uint32_t, Device>& entry) const {
    const auto& fields = entry.second.fields;
    return {{"id", entry.first},
            {"name", entry.second.name},
            {"compute_capability",
             fmt::format("{}.{}", fields[wlt::kComputeMajor], fields[wlt::kComputeMinor])},
            {"multiprocessors", fields[wlt::kMultiprocessors]},
            {"memory_bytes", fields[wlt::kMemoryBytes]},
            {"health", HealthJson(account_, entry.first, origin_ns_)}};
  }

  const Process& process_;
  const Account& account_;
  uint64_t origin_ns_;
};

}  // namespace

std::string OverviewText(const Trace& trace, const std::vector<Account>& accounts,
                         const std::vector<Stall>& stalls) {
  std::string text = OutOfMemoryText(trace, accounts);
  text += (text.empty() ? "" : "\n") + FaultsText(trace, accounts);
  for (const Stall& stall : stalls) text += DescribeStall(trace, stall) + "\n";
  if (const std::string stands = StandingText(trace, accounts); !stands.empty()) {
    text += stands + "\n";
  }
  text +=
      fmt::format("{} trace of {}: {}\n", IsWhole(trace, accounts) ? "Complete" : "Incomplete",
                  Counted(accounts.size(), "process", "processes"), CountsText(Total(accounts)));
  if (std::ranges::any_of(accounts, &Account::is_cut)) {
    text += "This counts only the part chosen. Faults and losses outside it are not shown.\n";
  }
  return text + DescribeClocks(trace.clocks) + ProcessesText(trace, accounts);
}

std::string OverviewJson(const Trace& trace, const std::vector<Account>& accounts,
                         const std::vector<Stall>& stalls) {
  Json json = CountsJson(Total(accounts), IsWhole(trace, accounts));
  json["origin_ns"] = std::to_string(trace.origin_ns);
  json["warnings"] = trace.warnings;
  AddClusterJson(trace, stalls, json);
  Json& processes = json["processes"] = Json::array();
  for (size_t i = 0; i < accounts.size(); ++i) {
    processes.push_back(
        ProcessJson(trace.sources[i]->process(), accounts[i], trace.origin_ns).Build());
  }
  AddStandingJson(trace, accounts, json);
  PrependOutOfMemoryJson(trace, accounts, json);
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace warpline
