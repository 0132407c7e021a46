// Whether a holder's memory keeps growing, from a bounded number of evenly spaced looks at it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "launcher/model/selection.h"

namespace warpline {

struct MemoryLook {
  uint64_t position = 0;  // A step's number, or the time.
  uint64_t time_ns = 0;
  std::vector<uint64_t> bytes;  // By holder. Those that came later are missing.

  uint64_t Of(uint32_t holder) const { return holder < bytes.size() ? bytes[holder] : 0; }
};

// The bytes at the end of each step, or of every second or fourth and so on.
class StepLooks {
 public:
  void Add(uint64_t number, uint64_t time_ns, const std::vector<uint64_t>& bytes);
  const std::vector<MemoryLook>& looks() const { return looks_; }

 private:
  std::vector<MemoryLook> looks_;
  uint64_t steps_ = 0;
  uint64_t stride_ = 1;
};

// The least bytes within each of equal spans of time, which leaves out what comes and goes.
class TimeLooks {
 public:
  // `bytes` have held since the last call. The first call begins the first span.
  void AdvanceTo(uint64_t time_ns, const std::vector<uint64_t>& bytes) {
    while (time_ns > end_ns_) EndSpan(time_ns, bytes);
  }
  void Lower(uint32_t holder, uint64_t bytes) {
    if (holder < open_.bytes.size() && bytes < open_.bytes[holder]) open_.bytes[holder] = bytes;
  }
  // Those of the spans that had ended by then.
  std::span<const MemoryLook> Until(uint64_t time_ns) const;

 private:
  void EndSpan(uint64_t time_ns, const std::vector<uint64_t>& bytes);

  std::vector<MemoryLook> looks_;
  MemoryLook open_;
  uint64_t end_ns_ = 0;
  uint64_t width_ns_ = 10'000;
};

struct MemoryTrend {
  double rate = 0;  // Bytes for each unit of the looks' positions.
  uint64_t grown_bytes = 0;
  TimeSpan span;
};

inline constexpr size_t kFewestLooks = 8;

// For the sum of these holders. None for what warms up, levels off, or goes up and down.
std::optional<MemoryTrend> FindTrend(std::span<const MemoryLook> looks,
                                     std::span<const uint32_t> holders);
// The same up to where they stopped for want of room, unless they then stood still for longer.
std::optional<MemoryTrend> FindTrendBelowCeiling(std::span<const MemoryLook> looks,
                                                 std::span<const uint32_t> holders);

}  // namespace warpline
