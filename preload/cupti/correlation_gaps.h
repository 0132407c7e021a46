// The calls made during pauses, by correlation id. The launching call decides whether GPU work
// belongs to a client, however late the work runs.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

namespace warpline::preload {

class CorrelationGaps {
 public:
  // Returns false, and starts no gap, if CUPTI gives no id to mark the moment.
  bool Pause();
  void Resume();
  bool Admits(uint32_t correlation) {
    return !any_.load(std::memory_order_relaxed) || Search(correlation);
  }

 private:
  // Ids wrap, so they are compared by their distance.
  struct Gap {
    uint32_t after;
    uint32_t until;
    bool open;
  };

  bool Search(uint32_t correlation);

  std::mutex mutex_;
  std::deque<Gap> gaps_;
  std::atomic<bool> any_ = false;
};

}  // namespace warpline::preload
