#include "launcher/cluster/clocks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "launcher/cluster/collective_ends.h"
#include "launcher/cluster/corrected_source.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

using Basis = HostClock::Basis;

constexpr size_t kFewestMatches = 3;
constexpr size_t kHostsTried = 2;
constexpr size_t kHostsListed = 8;
// Later samples reach this much further, as a share of the time since the start, to allow for
// drift.
constexpr double kDriftAllowance = 100e-6;

struct Host {
  HostClock clock;
  Source* speaker = nullptr;  // The process whose collectives stand for the host.
  CollectiveEnds ends = {};
  bool read_whole = false;
};

// The lowest rank that used a GPU speaks for a host: it shares communicators with its like.
std::vector<Host> ListHosts(const std::vector<std::unique_ptr<Source>>& sources) {
  std::vector<Host> hosts;
  std::map<std::string, size_t> indices;
  for (const auto& source : sources) {
    const Process& process = source->process();
    // nvprof files name no host.
    if (process.host.empty()) continue;
    const auto [entry, is_new] = indices.try_emplace(process.host, hosts.size());
    if (is_new) hosts.push_back({.clock = {.host = process.host}, .speaker = source.get()});
    Source*& speaker = hosts[entry->second].speaker;
    const bool idle = speaker->process().contexts.empty() && !process.contexts.empty();
    // A helper process of the same rank, such as a GPU check, has little in it.
    const bool helper = speaker->process().rank == process.rank &&
                        speaker->EstimateEvents() < source->EstimateEvents();
    if (idle || helper) speaker = source.get();
  }
  return hosts;
}

// Aligns the host with those whose collectives are in `known`, if it shares enough with them.
bool Join(Host& host, std::map<CollectiveEnds::key_type, std::pair<uint64_t, uint64_t>>& known) {
  std::vector<SharedMoment> moments;
  uint64_t inherited_error_ns = 0;
  for (const auto& [collective, end_ns] : host.ends) {
    const auto found = known.find(collective);
    if (found == known.end()) continue;
    moments.push_back({end_ns, found->second.first});
    inherited_error_ns = std::max(inherited_error_ns, found->second.second);
  }
  if (moments.size() < kFewestMatches) return false;
  const Process& process = host.speaker->process();
  const ClockFit fit = FitClock(moments, process.end_ns - process.start_ns);
  const auto [first, last] = std::ranges::minmax(moments, {}, &SharedMoment::local_ns);
  host.clock = {.host = host.clock.host,
                .basis = Basis::kCollectives,
                .correction = fit.correction,
                .error_ns = fit.error_ns + inherited_error_ns,
                .collectives = moments.size(),
                .matched_ns = last.local_ns - first.local_ns};
  for (const auto& [collective, end_ns] : host.ends) {
    known.try_emplace(collective, fit.correction.Apply(end_ns), host.clock.error_ns);
  }
  return true;
}

// A host that shares no communicator with the reference is reached through others that do.
void Fit(std::vector<Host>& hosts, Host& reference) {
  std::map<CollectiveEnds::key_type, std::pair<uint64_t, uint64_t>> known;  // Time and its error.
  for (const auto& [collective, end_ns] : reference.ends) known[collective] = {end_ns, 0};
  std::vector<Host*> waiting;
  for (Host& host : hosts) {
    if (&host != &reference) waiting.push_back(&host);
  }
  while (std::erase_if(waiting, [&](Host* host) { return Join(*host, known); }) > 0) {
  }
}

// The first collectives give the offset. Those of the middle and the end give the drift.
void SampleLaterEnds(std::vector<Host>& hosts, const Host& reference) {
  const Process& process = reference.speaker->process();
  const uint64_t length_ns = SampleLength(*reference.speaker);
  const uint64_t from_ns = reference.ends.begin()->second;
  const auto run_ns = static_cast<double>(process.end_ns - std::min(from_ns, process.end_ns));
  for (Host& host : hosts) {
    if (host.read_whole || host.clock.basis == Basis::kWallClock) continue;
    const ClockCorrection back = host.clock.correction.Inverse();
    for (const double share : {0.5, 0.9}) {
      const uint64_t middle_ns = back.Apply(from_ns + std::llround(share * run_ns));
      const uint64_t reach_ns = length_ns / 2 + std::llround(kDriftAllowance * share * run_ns);
      SampleEnds(*host.speaker, {middle_ns - reach_ns, middle_ns + reach_ns}, host.ends);
    }
  }
}

void Align(std::vector<Host>& hosts) {
  Host* reference = nullptr;
  for (size_t i = 0; i < hosts.size() && (reference != nullptr || i < kHostsTried); ++i) {
    hosts[i].read_whole = SampleFirstEnds(*hosts[i].speaker, hosts[i].ends);
    if (reference == nullptr && !hosts[i].ends.empty()) reference = &hosts[i];
  }
  if (reference == nullptr) return;
  reference->clock.basis = Basis::kReference;
  Fit(hosts, *reference);
  SampleLaterEnds(hosts, *reference);
  Fit(hosts, *reference);
}

std::string DescribeClock(const HostClock& clock) {
  const int64_t offset_ns = clock.correction.offset_ns;
  const double ppm = clock.correction.drift * 1e6;
  return fmt::format(
      "  {}: moved by {}{}{}, to within {}, from {} over {}\n", Printable(clock.host),
      offset_ns < 0 ? "-" : "+", FormatDuration(std::abs(static_cast<double>(offset_ns))),
      ppm == 0 ? "" : fmt::format(" and {:+.2f} ppm", ppm), FormatDuration(clock.error_ns),
      Counted(clock.collectives, "collective"), FormatDuration(clock.matched_ns));
}

}  // namespace

std::vector<HostClock> AlignClocks(std::vector<std::unique_ptr<Source>>& sources) {
  std::vector<Host> hosts = ListHosts(sources);
  if (hosts.size() < 2) return {};
  Align(hosts);
  std::vector<HostClock> clocks;
  for (const Host& host : hosts) {
    clocks.push_back(host.clock);
    if (host.clock.basis != Basis::kCollectives) continue;
    for (auto& source : sources) {
      if (source->process().host != host.clock.host) continue;
      source = CorrectClock(std::move(source), host.clock.correction);
    }
  }
  return clocks;
}

std::string DescribeClocks(const std::vector<HostClock>& clocks) {
  if (clocks.empty()) return {};
  std::vector<HostClock> aligned;
  std::ranges::copy_if(clocks, std::back_inserter(aligned),
                       [](const HostClock& clock) { return clock.basis == Basis::kCollectives; });
  if (aligned.empty()) {
    return fmt::format(
        "Clocks: the {} hosts share no NCCL collectives to align by, so each keeps its wall clock. "
        "The error is unknown: that of NTP, often milliseconds.\n",
        clocks.size());
  }
  std::ranges::stable_sort(aligned, std::greater{}, &HostClock::error_ns);
  std::string text = fmt::format(
      "Clocks: aligned with {}'s by NCCL collectives; the remaining error is about {}.\n",
      Printable(std::ranges::find(clocks, Basis::kReference, &HostClock::basis)->host),
      FormatDuration(aligned.front().error_ns));
  for (size_t i = 0; i < std::min(aligned.size(), kHostsListed); ++i)
    text += DescribeClock(aligned[i]);
  if (aligned.size() > kHostsListed) {
    text += fmt::format("  and {} more, with smaller errors\n", aligned.size() - kHostsListed);
  }
  if (const size_t left = clocks.size() - aligned.size() - 1; left > 0) {
    text += fmt::format(
        "  Left on the wall clock, for want of shared collectives: {}, such as {}.\n",
        Counted(left, "host"),
        Printable(std::ranges::find(clocks, Basis::kWallClock, &HostClock::basis)->host));
  }
  return text;
}

}  // namespace warpline
