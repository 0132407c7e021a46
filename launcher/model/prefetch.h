#pragma once

#include <cstdint>

namespace warpline {

// For a loop over a batch's events. A batch outgrows a core's cache and may come from another
// core's, and the processor alone does not fetch far enough ahead.
template <typename Event>
void PrefetchAfter(const Event& event) {
  constexpr uintptr_t kAheadBytes = 2048;
  // As a number, since it may lie past the end, which a prefetch does not mind.
  const uintptr_t address = reinterpret_cast<uintptr_t>(&event) + kAheadBytes;
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace warpline
