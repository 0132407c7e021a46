#include "launcher/model/memory_trend.h"

#include <algorithm>
#include <array>

namespace warpline {
namespace {

constexpr size_t kMostLooks = 128;
// Among fewer, sizes that vary at random could pass for growth.
constexpr size_t kFewestWithFalls = 24;

// Near the ceiling an allocator gives its cache back and takes it again.
constexpr double kNearCeiling = 0.98;

using Levels = std::span<const uint64_t>;

std::vector<uint64_t> LevelsOf(std::span<const MemoryLook> looks,
                               std::span<const uint32_t> holders) {
  std::vector<uint64_t> levels(looks.size());
  for (size_t i = 0; i < looks.size(); ++i) {
    for (const uint32_t holder : holders) levels[i] += looks[i].Of(holder);
  }
  return levels;
}

bool RisesThroughout(Levels levels) {
  std::array<Levels, 4> quarters;
  for (size_t i = 0; i < quarters.size(); ++i) {
    const size_t first = i * levels.size() / 4;
    quarters[i] = levels.subspan(first, (i + 1) * levels.size() / 4 - first);
    if (i != 0 && std::ranges::min(quarters[i]) <= std::ranges::min(quarters[i - 1])) return false;
  }
  return std::ranges::min(quarters[3]) > std::ranges::max(quarters[1]);
}

// Takes the levels after warm-up.
bool GoesOn(Levels levels, bool may_fall) {
  uint64_t falls = 0;
  size_t pause = 0;
  size_t longest_pause = 0;
  uint64_t highest = levels.front();
  for (size_t i = 1; i < levels.size(); ++i) {
    falls += levels[i - 1] - std::min(levels[i - 1], levels[i]);
    if (levels[i] > highest) longest_pause = std::max(longest_pause, pause);
    pause = levels[i] > highest ? 0 : pause + 1;
    highest = std::max(highest, levels[i]);
  }
  if (levels.back() <= levels.front() || pause > 2 * longest_pause + 1) return false;
  if (falls > (may_fall ? levels.back() - levels.front() : 0)) return false;
  // A cache fills ever more slowly.
  const size_t third = levels.size() / 3;
  const auto rise = [&](size_t from) {
    return static_cast<double>(levels[from + third]) - static_cast<double>(levels[from]);
  };
  return 2 * rise(levels.size() - 1 - third) >= rise(0);
}

}  // namespace

void StepLooks::Add(uint64_t number, uint64_t time_ns, const std::vector<uint64_t>& bytes) {
  if (steps_++ % stride_ != 0) return;
  if (looks_.size() == kMostLooks) {
    for (size_t i = 1; i < kMostLooks / 2; ++i) looks_[i] = std::move(looks_[2 * i]);
    looks_.resize(kMostLooks / 2);
    stride_ *= 2;
  }
  looks_.push_back({number, time_ns, bytes});
}

void TimeLooks::EndSpan(uint64_t time_ns, const std::vector<uint64_t>& bytes) {
  if (end_ns_ != 0) looks_.push_back(std::move(open_));
  if (looks_.size() == kMostLooks) {
    for (size_t i = 0; i < kMostLooks / 2; ++i) {
      MemoryLook look = std::move(looks_[2 * i]);
      for (uint32_t holder = 0; holder < look.bytes.size(); ++holder) {
        look.bytes[holder] = std::min(look.bytes[holder], looks_[2 * i + 1].Of(holder));
      }
      looks_[i] = std::move(look);
    }
    looks_.resize(kMostLooks / 2);
    width_ns_ *= 2;
  }
  const uint64_t start_ns = end_ns_ == 0 ? time_ns : end_ns_;
  open_ = {start_ns, start_ns, bytes};
  end_ns_ = start_ns + std::min(width_ns_, UINT64_MAX - start_ns);
}

std::span<const MemoryLook> TimeLooks::Until(uint64_t time_ns) const {
  const uint64_t last_start_ns = time_ns - std::min(time_ns, width_ns_);
  return {looks_.begin(),
          std::ranges::upper_bound(looks_, last_start_ns, {}, &MemoryLook::time_ns)};
}

std::optional<MemoryTrend> FindTrend(std::span<const MemoryLook> looks,
                                     std::span<const uint32_t> holders) {
  const std::vector<uint64_t> levels = LevelsOf(looks, holders);
  const auto rate_between = [&](size_t from, size_t to) {
    return (static_cast<double>(levels[to]) - static_cast<double>(levels[from])) /
           static_cast<double>(std::max<uint64_t>(looks[to].position - looks[from].position, 1));
  };
  // All of them, and for growth that began late the last three quarters of those, and so on.
  for (size_t count = looks.size(); count >= kFewestLooks; count = count * 3 / 4) {
    const size_t first = looks.size() - count;
    const size_t steady = first + count / 4;
    const size_t last = looks.size() - 1;
    const Levels part = Levels(levels).subspan(first);
    if (!RisesThroughout(part) || !GoesOn(part.subspan(count / 4), count >= kFewestWithFalls)) {
      continue;
    }
    // From one rise to another, since the pauses at either end are not whole.
    size_t from = steady;
    size_t to = last;
    while (levels[from] == levels[from - 1]) ++from;
    while (levels[to] == levels[to - 1]) --to;
    const double rate =
        levels[to] > levels[from] ? rate_between(from, to) : rate_between(steady, last);
    if (first != 0) {
      // Neither the rising flank of something that recurs, nor the end of a cache's filling.
      const uint64_t earlier = std::ranges::max(Levels(levels).first(first));
      if (levels[first + count / 2] <= earlier || rate <= 1.5 * rate_between(first / 2, first)) {
        continue;
      }
    }
    size_t start = steady;
    while (start > first && levels[start - 1] <= levels[start]) --start;
    while (levels[start + 1] == levels[start]) ++start;
    return MemoryTrend{
        rate, levels[last] - levels[start], {looks[start].time_ns, looks[last].time_ns}};
  }
  return std::nullopt;
}

std::optional<MemoryTrend> FindTrendBelowCeiling(std::span<const MemoryLook> looks,
                                                 std::span<const uint32_t> holders) {
  if (looks.empty()) return std::nullopt;
  const std::vector<uint64_t> levels = LevelsOf(looks, holders);
  const uint64_t least = std::ranges::min(levels);
  const uint64_t most = std::ranges::max(levels);
  const auto full = std::ranges::find_if(levels, [&](uint64_t level) {
    return static_cast<double>(level - least) >= kNearCeiling * static_cast<double>(most - least);
  });
  const std::optional<MemoryTrend> trend =
      FindTrend(looks.first(full - levels.begin() + 1), holders);
  if (!trend) return std::nullopt;
  return looks.back().time_ns - trend->span.to_ns < Length(trend->span) ? trend : std::nullopt;
}

}  // namespace warpline
