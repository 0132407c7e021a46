// CUPTI corrupts its heap if records are switched while another thread is queuing work. This keeps
// the two apart. Every wait is bounded, since either side may be waiting for the GPU.
#pragma once

#include <atomic>
#include <cstdint>

namespace warpline::preload {

class Turnstile {
 public:
  struct Patience {
    uint64_t closing_ns = 1'000'000;  // A call that takes longer is asleep in the driver.
    uint64_t passing_ns = 250'000'000;
  };

  Turnstile() = default;
  explicit Turnstile(Patience patience) : patience_(patience) {}

  // Around a call that queues work.
  class Pass {
   public:
    explicit Pass(Turnstile& turnstile) : state_(turnstile.state_) {
      if ((state_.fetch_add(1, std::memory_order_acquire) & kClosed) != 0) [[unlikely]] {
        turnstile.AwaitOpening();
      }
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { state_.fetch_sub(1, std::memory_order_release); }

   private:
    std::atomic<uint32_t>& state_;
  };

  // Around a switch, on one thread at a time. Holds new calls back.
  class Closure {
   public:
    explicit Closure(Turnstile& turnstile);
    Closure(const Closure&) = delete;
    Closure& operator=(const Closure&) = delete;
    ~Closure() { state_.fetch_and(~kClosed, std::memory_order_release); }

    // False if a call from before the closure is still going on.
    bool emptied() const { return emptied_; }

   private:
    std::atomic<uint32_t>& state_;
    bool emptied_ = false;
  };

 private:
  static constexpr uint32_t kClosed = 1U << 31;

  [[gnu::cold]] void AwaitOpening();

  std::atomic<uint32_t> state_ = 0;  // Below that bit, how many are passing.
  Patience patience_;
};

}  // namespace warpline::preload
