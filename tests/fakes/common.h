#pragma once

#include <cstdint>
#include <cstdlib>
#include <ctime>

#define FAKE_EXPORT extern "C" __attribute__((visibility("default")))
#define FAKE_LIST(...) __VA_ARGS__

namespace fake {

inline uint64_t ReadClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

// The clock on which all simulated work is scheduled.
inline uint64_t NowNs() { return ReadClock(CLOCK_MONOTONIC); }

inline int64_t Knob(const char* variable, int64_t fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoll(text, nullptr, 0) : fallback;
}

}  // namespace fake
