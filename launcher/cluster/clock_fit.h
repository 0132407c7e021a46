// The relation between two hosts' clocks, from moments that both saw.
#pragma once

#include <cstdint>
#include <vector>

namespace warpline {

// What to add to a host's time to get the reference host's: an offset that changes steadily.
struct ClockCorrection {
  uint64_t at_ns = 0;
  int64_t offset_ns = 0;
  double drift = 0;  // Nanoseconds per nanosecond since `at_ns`.

  // Keeps times in order, and 0, which means unknown, as it is.
  uint64_t Apply(uint64_t time_ns) const;
  // Undoes Apply, to within a few nanoseconds.
  ClockCorrection Inverse() const;
};

struct SharedMoment {
  uint64_t local_ns = 0;
  uint64_t reference_ns = 0;
};

struct ClockFit {
  ClockCorrection correction;
  uint64_t error_ns = 0;  // Nine in ten moments agree to within this after the correction.
};

// Works with medians, since now and then one rank leaves a collective late. Drift is fitted only if
// the moments spread over a good part of `run_ns`. There must be at least one.
ClockFit FitClock(std::vector<SharedMoment> moments, uint64_t run_ns);

}  // namespace warpline
