#include "preload/turnstile.h"

#include <gtest/gtest.h>

#include <optional>
#include <thread>
#include <vector>

namespace warpline::preload {
namespace {

constexpr uint64_t kHourNs = 3'600'000'000'000;

TEST(Turnstile, NoCallOverlapsASwitch) {
  Turnstile turnstile({.closing_ns = kHourNs, .passing_ns = kHourNs});
  std::atomic<int> inside = 0;
  std::atomic<bool> done = false;
  std::vector<std::jthread> callers;
  callers.reserve(3);
  for (int i = 0; i < 3; ++i) {
    callers.emplace_back([&] {
      while (!done) {
        const Turnstile::Pass pass(turnstile);
        ++inside;
        std::this_thread::yield();
        --inside;
      }
    });
  }
  int overlaps = 0;
  for (int i = 0; i < 200; ++i) {
    while (inside == 0) std::this_thread::yield();
    const Turnstile::Closure closure(turnstile);
    EXPECT_TRUE(closure.emptied());
    std::this_thread::yield();
    overlaps += inside;
  }
  done = true;
  EXPECT_EQ(overlaps, 0);
}

TEST(Turnstile, AClosureSaysThatALongCallOutlastedIt) {
  Turnstile turnstile({.closing_ns = 1000, .passing_ns = kHourNs});
  {
    const Turnstile::Pass pass(turnstile);
    EXPECT_FALSE(Turnstile::Closure(turnstile).emptied());
  }
  EXPECT_TRUE(Turnstile::Closure(turnstile).emptied());
}

TEST(Turnstile, ACallOutlastsASwitchThatHangsAndIsStillCounted) {
  Turnstile turnstile({.closing_ns = 1000, .passing_ns = 1000});
  {
    std::optional<Turnstile::Closure> hung(turnstile);
    const Turnstile::Pass pass(turnstile);
    hung.reset();
    EXPECT_FALSE(Turnstile::Closure(turnstile).emptied());
  }
  EXPECT_TRUE(Turnstile::Closure(turnstile).emptied());
}

}  // namespace
}  // namespace warpline::preload
