#include "launcher/util/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <mutex>

#include "writer/values.h"

namespace warpline {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kFirstDelay = std::chrono::milliseconds(500);
constexpr auto kRedrawDelay = std::chrono::milliseconds(100);
constexpr int kBarWidth = 24;

struct Bar {
  int users = 0;
  bool enabled = false;
  bool drawn = false;
  uint64_t total = 0;
  uint64_t done = 0;
  Clock::time_point next_draw;
};

std::mutex bar_mutex;
Bar bar;

}  // namespace

Progress::Progress(uint64_t total) {
  const std::lock_guard lock(bar_mutex);
  if (bar.users++ != 0) return;
  bar = {.users = 1,
         .enabled = isatty(STDERR_FILENO) != 0 && wlt::Environment("TERM") != "dumb",
         .total = std::max<uint64_t>(total, 1),
         .next_draw = Clock::now() + kFirstDelay};
}

Progress::~Progress() {
  const std::lock_guard lock(bar_mutex);
  if (--bar.users == 0 && bar.drawn) std::fputs("\r\x1b[K", stderr);
}

void Progress::Advance(uint64_t amount) const {
  const std::lock_guard lock(bar_mutex);
  bar.done += amount;
  if (!bar.enabled || Clock::now() < bar.next_draw) return;
  bar.next_draw = Clock::now() + kRedrawDelay;
  bar.drawn = true;
  const double share = std::min(1.0, static_cast<double>(bar.done) / bar.total);
  const std::string filled(static_cast<size_t>(share * kBarWidth), '#');
  // The cursor goes back to the margin, so that other output simply overwrites the bar.
  std::fputs(fmt::format("Reading [{:<{}}] {:3.0f}%\r", filled, kBarWidth, share * 100).c_str(),
             stderr);
}

}  // namespace warpline
