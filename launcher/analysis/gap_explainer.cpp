#include "launcher/analysis/gap_explainer.h"

#include <algorithm>
#include <ranges>

#include "launcher/model/attribution.h"
#include "launcher/model/labels.h"
#include "writer/common/host_sampling.h"

namespace warpline {
namespace {

using wlt::host_sampling::kSilenceNs;
using wlt::host_sampling::kTickNs;

// A launch call takes some microseconds, unless it loads code or waits for a lock.
constexpr uint64_t kSlowLaunchNs = 200'000;
// Shorter ranges and calls are too many to keep, and explain no long gap.
constexpr uint64_t kShortestKeptNs = 100'000;
constexpr size_t kMaxEntries = 1 << 20;
constexpr size_t kMaxLongParts = 1 << 16;
constexpr ptrdiff_t kRangesSearched = 32;

TimeSpan Clip(uint64_t start_ns, uint64_t end_ns, TimeSpan span) {
  return {std::max(start_ns, span.from_ns), std::min(end_ns, span.to_ns)};
}

uint64_t Sum(const std::vector<GapPart>& parts) {
  uint64_t ns = 0;
  for (const GapPart& part : parts) ns += part.ns;
  return ns;
}

void ScaleTo(std::vector<GapPart>& parts, uint64_t total_ns) {
  const uint64_t sum_ns = Sum(parts);
  for (GapPart& part : parts) part.ns = Scaled(part.ns, total_ns, sum_ns);
}

auto Within(const std::deque<HostState>& states, TimeSpan span) {
  const auto first = std::ranges::upper_bound(states, span.from_ns, {}, &HostState::end_ns);
  return std::ranges::subrange(
      first, std::ranges::lower_bound(first, states.end(), span.to_ns, {}, &HostState::start_ns));
}

bool IsInBackward(const Stack& stack) {
  return !stack.frames.empty() &&
         stack.frames[0].file.find("/torch/autograd/") != std::string::npos;
}

template <typename Entry>
void Append(std::deque<Entry>& entries, const Entry& entry) {
  if (entries.size() == kMaxEntries) entries.pop_front();
  entries.push_back(entry);
}

template <typename Entries, typename Key>
void SortBy(Entries& entries, const Key& key) {
  if (!std::ranges::is_sorted(entries, {}, key)) std::ranges::stable_sort(entries, {}, key);
}

}  // namespace

void GapExplainer::Add(const Batch& batch) {
  for (const HostState& state : batch.rows<HostState>()) Append(states_[state.thread], state);
  for (const Call& call : batch.calls) {
    if (call.kind != CallKind::kSetup) continue;
    const std::string& function = process_.names[call.function];
    const bool loads = function.find("Load") != std::string::npos;
    AddSetup(call.start_ns, call.end_ns,
             {.kind = loads ? Blame::Kind::kModuleLoading : Blame::Kind::kSetup,
              .function = loads ? 0 : call.function,
              .site = {.stack = call.stack}});
  }
  for (const Overhead& overhead : batch.rows<Overhead>()) {
    if (!IsModuleLoading(overhead.kind)) continue;
    AddSetup(overhead.start_ns, overhead.end_ns, {.kind = Blame::Kind::kModuleLoading});
  }
  // Every gap lies in some step, so a step's name says nothing. A passing name does not last.
  const auto tells = [&](const Range& range) {
    return range.is_nvtx() && KindOfLabel(process_, range) == LabelKind::kRange &&
           !Names::IsPassing(range.name) && !IsStepName(process_.names[range.name]);
  };
  for (const Range& range : batch.ranges) {
    if (range.end_ns >= range.start_ns + kShortestKeptNs && tells(range)) Append(ranges_, range);
  }
  if (batch.calls.empty() && batch.ranges.empty() && batch.open_ranges.empty()) return;
  open_ranges_.clear();
  for (Range range : batch.open_ranges | std::views::take(kRangesSearched)) {
    range.end_ns = UINT64_MAX;
    if (tells(range)) open_ranges_.push_back(range);
  }
}

void GapExplainer::AddSetup(uint64_t start_ns, uint64_t end_ns, Blame blame) {
  if (end_ns >= start_ns + kShortestKeptNs) Append(setup_, {{start_ns, end_ns}, 0, blame});
}

void GapExplainer::Sort() {
  for (auto& [thread, states] : states_) SortBy(states, &HostState::start_ns);
  SortBy(ranges_, [](const Range& range) { return std::pair(range.start_ns, ~range.end_ns); });
  SortBy(setup_,
         [](const GapPart& part) { return std::pair(part.span.from_ns, ~part.span.to_ns); });
  // Of those that overlap, the outer one counts.
  uint64_t until_ns = 0;
  for (GapPart& part : setup_) {
    part.span.from_ns = std::max(part.span.from_ns, until_ns);
    until_ns = std::max(until_ns, part.span.to_ns);
  }
  std::erase_if(setup_, [](const GapPart& part) { return Length(part.span) == 0; });
}

void GapExplainer::ForgetBefore(uint64_t ns) {
  for (auto& [thread, states] : states_) {
    while (!states.empty() && states.front().end_ns < ns) states.pop_front();
  }
  std::erase_if(states_, [](const auto& thread) { return thread.second.empty(); });
  std::erase_if(setup_, [&](const GapPart& part) { return part.span.to_ns < ns; });
  std::erase_if(ranges_, [&](const Range& range) { return range.end_ns < ns; });
}

void GapExplainer::Explain(const Gap& gap, Blames* blames) {
  if (gap.cause != Cause::kHost) {
    if (blames != nullptr) blames->ns[gap.blame] += gap.ns;
    if (gap.ns < kShortestKeptNs) return;
  }
  const NameId range = RangeOver(gap);
  if (blames != nullptr) blames->AddRange(range, gap.ns);
  if (gap.cause != Cause::kHost) return KeepLong({gap.span, gap.ns, gap.blame, range});
  for (GapPart& part : Split(gap, blames)) {
    if (part.ns == 0) continue;
    if (blames != nullptr) blames->ns[part.blame] += part.ns;
    part.range = range;
    KeepLong(part);
  }
}

// Calls have exact times, so they take their share first, and samples stand for what is left.
std::vector<GapPart> GapExplainer::Split(const Gap& gap, Blames* blames) {
  const uint64_t launch_ns = std::clamp(gap.launch_ns, gap.span.from_ns, gap.span.to_ns);
  std::vector<GapPart> parts = SetupIn(gap.span);
  for (GapPart& part : parts) {
    if (part.blame.site.stack == 0) part.blame.site = gap.launch_site;
  }
  const TimeSpan launch = {launch_ns, gap.span.to_ns};
  if (const uint64_t ns = Length(launch) - Sum(SetupIn(launch)); ns > kSlowLaunchNs) {
    parts.push_back({launch, ns, {.kind = Blame::Kind::kSlowLaunch, .site = gap.launch_site}});
  }
  if (Sum(parts) > gap.ns) ScaleTo(parts, gap.ns);
  const uint64_t left_ns = gap.ns - Sum(parts);

  Blame missed = gap.blame;
  missed.was_missed = left_ns >= kSilenceNs && left_ns <= kSilenceNs + kTickNs;
  std::vector<GapPart> sampled = SamplesIn(gap, {gap.span.from_ns, launch_ns});
  // Sampling begins late and ends early. Samples stand for those edges, but for no more.
  if (!sampled.empty()) ScaleTo(sampled, std::min(left_ns, Sum(sampled) + kSilenceNs + kTickNs));
  if (blames != nullptr && missed.was_missed && !sampled.empty()) {
    Blames::Samples& samples = blames->samples[missed];
    ++samples.gaps;
    for (const GapPart& part : sampled) samples.ns[part.blame] += part.ns;
  }
  parts.push_back({gap.span, left_ns - Sum(sampled), missed});
  parts.insert(parts.end(), sampled.begin(), sampled.end());
  return parts;
}

std::vector<GapPart> GapExplainer::SetupIn(TimeSpan span) const {
  std::vector<GapPart> parts;
  auto part = std::ranges::upper_bound(setup_, span.from_ns, {},
                                       [](const GapPart& entry) { return entry.span.to_ns; });
  for (; part != setup_.end() && part->span.from_ns < span.to_ns; ++part) {
    const TimeSpan clipped = Clip(part->span.from_ns, part->span.to_ns, span);
    parts.push_back({clipped, Length(clipped), part->blame});
  }
  return parts;
}

// The thread that launches may only have been waiting for the one that was busy: autograd's for
// the main thread, and the main thread, inside backward(), for autograd's.
uint64_t GapExplainer::Relevance(const Gap& gap, const HostState& state) {
  const bool is_busy = state.activity == ThreadActivity::kRunning ||
                       state.activity == ThreadActivity::kWaitingForDisk;
  const bool is_launcher = state.thread == gap.thread;
  if (!is_busy && (state.stack == 0 || IsInBackward(stacks_[state.stack]))) {
    return is_launcher ? 1 : 0;
  }
  if (is_launcher) return 8;
  if (state.thread == gap.previous_thread) return state.stack != 0 ? 4 : 2;
  if (state.stack == 0) return 0;
  return state.thread == process_.pid ? 4 : is_busy ? 2 : 0;
}

std::vector<GapPart> GapExplainer::SamplesIn(const Gap& gap, TimeSpan span) {
  // A run may reach half a tick past its last sample, and so past the launch that ended it.
  const auto is_fresh = std::views::filter(
      [&](const HostState& state) { return state.end_ns >= gap.previous_launch_ns + kTickNs / 2; });
  const States* chosen = nullptr;
  uint64_t best = 0;
  for (const auto& [thread, states] : states_) {
    uint64_t score = 0;
    for (const HostState& state : Within(states, span) | is_fresh) {
      score += Relevance(gap, state) * Length(Clip(state.start_ns, state.end_ns, span));
    }
    if (score > best) chosen = &states;
    best = std::max(best, score);
  }
  std::vector<GapPart> parts;
  if (chosen == nullptr) return parts;
  for (const HostState& state : Within(*chosen, span) | is_fresh) {
    const TimeSpan clipped = Clip(state.start_ns, state.end_ns, span);
    parts.push_back({clipped, Length(clipped), BlameOf(gap, state)});
  }
  return parts;
}

Blame GapExplainer::BlameOf(const Gap& gap, const HostState& state) {
  const HostCause cause = CauseOf(state, stacks_[state.stack]);
  const auto holder = states_.find(state.gil_holder);
  if (cause == HostCause::kGil && holder != states_.end()) {
    for (const HostState& its : Within(holder->second, {state.start_ns, state.end_ns})) {
      if (its.stack != 0) return {.kind = Blame::Kind::kGilHolder, .site = {.stack = its.stack}};
    }
  }
  if (state.stack != 0)
    return {.kind = Blame::Kind::kSampled, .cause = cause, .site = {.stack = state.stack}};
  return {.kind = Blame::Kind::kSampledBeforeLaunch, .cause = cause, .site = gap.launch_site};
}

// The innermost that covers most of the gap.
NameId GapExplainer::RangeOver(const Gap& gap) const {
  const auto covers = [&](const Range& range) {
    const bool is_near = range.kind == RangeKind::kStartEnd || range.thread == gap.thread ||
                         range.thread == process_.pid;
    return is_near && 2 * Length(Clip(range.start_ns, range.end_ns, gap.span)) > Length(gap.span);
  };
  const uint64_t middle_ns = gap.span.from_ns + Length(gap.span) / 2;
  auto range = std::ranges::upper_bound(ranges_, middle_ns, {}, &Range::start_ns);
  for (const auto last = range; range != ranges_.begin() && last - range < kRangesSearched;) {
    if (covers(*--range)) return range->name;
  }
  const Range* open = nullptr;
  for (const Range& next : open_ranges_) {
    if (covers(next) && (open == nullptr || next.start_ns >= open->start_ns)) open = &next;
  }
  return open == nullptr ? 0 : open->name;
}

void GapExplainer::KeepLong(const GapPart& part) {
  long_parts_.push_back(part);
  if (long_parts_.size() < 2 * kMaxLongParts) return;
  std::ranges::nth_element(long_parts_, long_parts_.begin() + kMaxLongParts, std::greater(),
                           &GapPart::ns);
  long_parts_.resize(kMaxLongParts);
}

}  // namespace warpline
