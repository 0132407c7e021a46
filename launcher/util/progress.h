#pragma once

#include <cstdint>

namespace warpline {

// A bar on stderr, if that is a terminal and the work takes a while. There is one bar: a Progress
// made while another exists, on any thread, advances the first and its own total is ignored.
class Progress {
 public:
  explicit Progress(uint64_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Advance(uint64_t amount) const;
};

}  // namespace warpline
