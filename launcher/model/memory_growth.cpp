#include "launcher/model/memory_growth.h"

#include <algorithm>

#include "writer/common/step_names.h"

namespace warpline {
namespace {

constexpr double kSecondNs = 1e9;
// A shorter rise is start-up, unless the steps or the part that is known in full show it too.
constexpr uint64_t kShortestTorchRiseNs = 1'000'000'000;
constexpr uint64_t kShortestEarlierRiseNs = 10'000'000'000;

}  // namespace

void GrowthWatch::Add(const MemoryChange& change, size_t device) {
  TimeLooks& looks = known_from_ns_ == UINT64_MAX ? earlier_ : known_;
  looks.AdvanceTo(change.time_ns, bytes_);
  if (change.holder >= bytes_.size()) {
    bytes_.resize(holders_.size());
    most_bytes_.resize(holders_.size());
    most_allocator_bytes_.resize(live_.devices().size());
  }
  const uint64_t bytes = bytes_[change.holder] = live_.Of(change.holder).bytes;
  if (change.is_free) return looks.Lower(change.holder, bytes);
  most_bytes_[change.holder] = std::max(most_bytes_[change.holder], bytes);
  most_allocator_bytes_[device] = std::max(most_allocator_bytes_[device],
                                           live_.devices()[device].bytes[HolderKind::kAllocator]);
}

void GrowthWatch::BeginKnownPart(uint64_t time_ns) {
  known_from_ns_ = time_ns;
  if (bytes_.empty()) return;
  earlier_.AdvanceTo(time_ns, bytes_);
  known_.AdvanceTo(time_ns, bytes_);
  for (uint32_t holder = 0; holder < bytes_.size(); ++holder)
    survivors_.push_back(live_.Of(holder));
}

// A step's own number counts the steps between capture windows too.
void GrowthWatch::EndStep(const StepRange& step) {
  const std::optional<uint64_t> number = wlt::NumberInName(process_.names[step.name]);
  if (step.is_aside || (!number && process_.is_light())) return;
  const bool is_first = steps_.looks().empty();
  step_number_ = std::max(number.value_or(0), is_first ? 0 : step_number_ + 1);
  steps_.Add(step_number_, step.end_ns, bytes_);
}

void GrowthWatch::NoteRefusal(uint32_t device_id, uint64_t time_ns) {
  refused_ns_[device_id] = std::max(refused_ns_[device_id], time_ns);
}

void GrowthWatch::Finish(uint64_t active_until_ns) {
  active_until_ns_ = active_until_ns;
  if (!bytes_.empty()) known_.AdvanceTo(active_until_ns, bytes_);
}

std::optional<MemoryGrowth> GrowthWatch::Judge(std::span<const uint32_t> holders) const {
  std::optional<MemoryTrend> trend = TrendIn(steps_.looks(), holders);
  const bool is_per_step = trend.has_value();
  if (!trend) trend = JudgeByTime(holders);
  if (!trend) trend = JudgeBySurvivors(holders);
  if (!trend) return std::nullopt;
  return MemoryGrowth{.holder = holders_[holders.front()],
                      .is_per_step = is_per_step,
                      .rate = trend->rate * (is_per_step ? 1 : kSecondNs),
                      .grown_bytes = trend->grown_bytes,
                      .most_bytes = most_bytes_[holders.front()],
                      .span = trend->span};
}

bool GrowthWatch::IsRefusedSince(uint64_t time_ns, uint32_t holder) const {
  const auto refused = refused_ns_.find(holders_[holder].device);
  return refused != refused_ns_.end() && refused->second >= time_ns;
}

// A leak levels off once the GPU is full, some time before the request that ends the run.
std::optional<MemoryTrend> GrowthWatch::TrendIn(std::span<const MemoryLook> looks,
                                                std::span<const uint32_t> holders) const {
  if (looks.size() < kFewestLooks) return std::nullopt;
  const std::optional<MemoryTrend> trend = FindTrend(looks, holders);
  const bool ends_full = IsRefusedSince(looks[looks.size() - 2].time_ns, holders.front());
  return trend || !ends_full ? trend : FindTrendBelowCeiling(looks, holders);
}

std::optional<MemoryTrend> GrowthWatch::JudgeByTime(std::span<const uint32_t> holders) const {
  const std::optional<MemoryTrend> trend = TrendIn(LooksBeyondSteps(), holders);
  if (!trend || holders_[holders.front()].kind > HolderKind::kAllocatorGraphs) return trend;
  const bool may_be_start_up = Length(trend->span) < kShortestTorchRiseNs &&
                               !IsRefusedSince(trend->span.to_ns, holders.front());
  return may_be_start_up ? std::nullopt : trend;
}

// The steps have the last word unless the program went on for longer without any. What came before
// them is its start-up.
std::span<const MemoryLook> GrowthWatch::LooksBeyondSteps() const {
  const std::vector<MemoryLook>& steps = steps_.looks();
  const std::span<const MemoryLook> looks = known_.Until(active_until_ns_);
  if (steps.size() < kFewestLooks) return looks;
  if (active_until_ns_ <= 2 * steps.back().time_ns - steps.front().time_ns) return {};
  return {std::ranges::lower_bound(looks, steps.front().time_ns, {}, &MemoryLook::time_ns),
          looks.end()};
}

// A leak too slow to show in the known part still shows in when its allocations were made.
std::optional<MemoryTrend> GrowthWatch::JudgeBySurvivors(std::span<const uint32_t> holders) const {
  const std::span<const MemoryLook> looks = earlier_.Until(known_from_ns_);
  const std::optional<MemoryTrend> trend = FindTrend(looks, holders);
  if (!trend) return std::nullopt;
  const std::span<const MemoryLook> known = known_.Until(active_until_ns_);
  LiveAmount survivors;
  uint64_t earlier_bytes = 0;
  uint64_t middle_bytes = 0;
  uint64_t last_bytes = 0;
  for (const uint32_t holder : holders) {
    if (!known.empty()) middle_bytes += known[known.size() / 2].Of(holder);
    if (holder >= survivors_.size()) continue;
    survivors.bytes += survivors_[holder].bytes;
    survivors.count += survivors_[holder].count;
    earlier_bytes += looks.back().Of(holder);
    last_bytes += (known.empty() ? looks : known).back().Of(holder);
  }
  if (survivors.count < kFewestLooks || last_bytes < earlier_bytes) return std::nullopt;
  const bool goes_on =
      middle_bytes > survivors.bytes &&
      (last_bytes > middle_bytes || IsRefusedSince(known.back().time_ns, holders.front()));
  // Enough steps would have shown it themselves.
  if (goes_on && steps_.looks().size() < kFewestLooks) return trend;
  if (Length(trend->span) < kShortestEarlierRiseNs) return std::nullopt;
  const auto known_ns =
      static_cast<double>(active_until_ns_ - std::min(active_until_ns_, known_from_ns_));
  const double size = static_cast<double>(survivors.bytes) / static_cast<double>(survivors.count);
  const double expected = trend->rate * known_ns / size;
  // A few allocations are no trend, but where some were due and none came, it has stopped.
  const bool has_stopped = expected >= 3 && last_bytes == earlier_bytes;
  return expected < 2 * kFewestLooks && !has_stopped ? trend : std::nullopt;
}

uint64_t GrowthWatch::BytesBefore(uint64_t time_ns, uint32_t holder) const {
  const auto looks = (time_ns < known_from_ns_ ? earlier_ : known_).Until(time_ns);
  return looks.empty() ? 0 : looks.back().Of(holder);
}

// Whichever tensor finds the cache empty makes it grow, so only the sum of those lines is steady.
std::optional<MemoryGrowth> GrowthWatch::JudgeAllocator(size_t device) const {
  std::vector<uint32_t> holders = live_.devices()[device].holders;
  std::erase_if(holders, [&](uint32_t id) { return holders_[id].kind != HolderKind::kAllocator; });
  if (holders.empty()) return std::nullopt;
  std::optional<MemoryGrowth> growth = Judge(holders);
  if (!growth) return std::nullopt;
  const auto after_quarters = [&, span = growth->span](uint64_t quarters, uint32_t id) {
    return BytesBefore(span.from_ns + Length(span) / 4 * quarters, id);
  };
  // Start-up also takes more and more, but at one line after another.
  const auto recurs = [&](uint32_t id) {
    return after_quarters(2, id) > after_quarters(0, id) && most_bytes_[id] > after_quarters(3, id);
  };
  if (!growth->is_per_step && std::ranges::none_of(holders, recurs)) return std::nullopt;
  // Against the middle of the growth, which is past the model's own memory.
  const std::vector<MemoryLook>& steps = steps_.looks();
  const auto late_rise = [&](uint32_t id) {
    if (!growth->is_per_step) return static_cast<int64_t>(most_bytes_[id] - after_quarters(2, id));
    const auto first =
        std::ranges::lower_bound(steps, growth->span.from_ns, {}, &MemoryLook::time_ns);
    return static_cast<int64_t>(steps.back().Of(id) - first[(steps.end() - first) / 2].Of(id));
  };
  growth->holder = holders_[std::ranges::max(holders, {}, late_rise)];
  growth->most_bytes = most_allocator_bytes_[device];
  return growth;
}

bool GrowthWatch::IsDueToTensors(const MemoryGrowth& allocator, std::span<const MemoryGrowth> found,
                                 size_t device) const {
  double bytes = 0;
  for (const MemoryGrowth& it : found) {
    // Under a cut the tensors may be judged over a far shorter time than the allocator.
    const double stretch = std::max(1.0, static_cast<double>(Length(allocator.span) + 1) /
                                             static_cast<double>(Length(it.span) + 1));
    if (it.holder.is_tensor()) bytes += stretch * static_cast<double>(it.grown_bytes);
  }
  // Before the known part, a line's tensors may have grown without passing for a leak.
  for (const uint32_t id : live_.devices()[device].holders) {
    if (!holders_[id].is_tensor() || allocator.span.to_ns >= known_from_ns_) continue;
    bytes += static_cast<double>(BytesBefore(allocator.span.to_ns, id) -
                                 BytesBefore(allocator.span.from_ns, id));
  }
  return 4 * bytes >= static_cast<double>(allocator.grown_bytes);
}

std::vector<MemoryGrowth> GrowthWatch::Growth(size_t device) const {
  std::vector<MemoryGrowth> found;
  for (const uint32_t& holder : live_.devices()[device].holders) {
    if (holders_[holder].kind == HolderKind::kAllocator || live_.ContainsTensors(holder)) continue;
    if (auto growth = Judge({&holder, 1})) found.push_back(std::move(*growth));
  }
  std::optional<MemoryGrowth> growth = JudgeAllocator(device);
  if (growth && !IsDueToTensors(*growth, found, device)) found.push_back(std::move(*growth));
  std::ranges::stable_sort(found, std::greater(), &MemoryGrowth::grown_bytes);
  return found;
}

}  // namespace warpline
