#include "preload/gate.h"

#include <algorithm>
#include <limits>

#include "preload/nvtx/ranges.h"
#include "preload/session.h"

namespace warpline::preload {
namespace {

constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();
constexpr uint64_t kMillisecond = 1'000'000;
// A program that starts and stops in a loop should not switch CUPTI each time.
constexpr uint64_t kRestAfterNs = 50 * kMillisecond;
constexpr uint64_t kRestRetryNs = 2 * kMillisecond;

// A sample lasts this long from its first launch, so one that opens on a waiting program still
// sees a burst of work. Gaps are random, or they could fall in step with the program.
constexpr uint64_t kSampleNs = 20 * kMillisecond;
// Graphs can queue a second's work within that time, and all of it would be slowed.
constexpr uint64_t kSampleKernels = 4096;
constexpr uint64_t kSamplePollNs = 4 * kMillisecond;
constexpr uint64_t kMeanGapNs = 1000 * kMillisecond;
// The first gaps are shorter, so that a short job has samples from beyond its warm-up.
constexpr uint32_t kQuickSamples = 3;

bool IsDue(uint64_t at_ns, uint64_t now_ns) { return at_ns != 0 && at_ns <= now_ns; }

}  // namespace

Gate::Gate(Session& session, const wlt::Settings& settings)
    : session_(session),
      settings_(settings),
      writer_(session.recorder().AttachThread(0)),
      random_(static_cast<uint32_t>(wlt::NowNs())) {}

void Gate::Begin() {
  const std::lock_guard lock(mutex_);
  if (settings_.delay_ns != 0) {
    (settings_.capture_range ? ranges_from_ns_ : open_at_ns_) = wlt::NowNs() + settings_.delay_ns;
  }
  if (settings_.from_start && settings_.delay_ns == 0 && !settings_.capture_range) {
    // Not written unless it closes: a trace with no window was recorded throughout.
    capture_.start_ns = wlt::NowNs();
    OpenLocked();
    return;
  }
  session_.SetProperty(wlt::property::kFromStart, "off");
  session_.timer().Pause();
}

bool Gate::Obeys(Cause cause) const {
  if (shut_) return false;
  if (cause == Cause::kUser) return true;
  return !expired_ &&
         (cause == Cause::kRange ? wlt::NowNs() >= ranges_from_ns_ : !settings_.capture_range);
}

void Gate::Open(Cause cause) {
  const std::lock_guard lock(mutex_);
  if (!Obeys(cause) || state() != State::kClosed) return;
  open_at_ns_ = 0;
  WriteWindow(capture_, wlt::RangeKind::kCaptureWindow);
  OpenLocked();
  session_.Wake();
}

void Gate::Close(Cause cause) {
  const std::lock_guard lock(mutex_);
  if (!Obeys(cause)) return;
  if (cause == Cause::kUser) open_at_ns_ = 0;
  CloseLocked();
  session_.Wake();
}

void Gate::Shut() {
  const std::lock_guard lock(mutex_);
  shut_ = true;
  if (capture_.id == 0) capture_.start_ns = 0;
  CloseLocked();
}

void Gate::OpenLocked() {
  if (first_opened_at_ns_ == 0) first_opened_at_ns_ = wlt::NowNs();
  if (settings_.duration_ns != 0 && !expired_ && expire_at_ns_ == 0) {
    expire_at_ns_ = wlt::NowNs() + settings_.duration_ns;
  }
  if (settings_.mode == wlt::Mode::kLight) {
    state_.store(State::kCounting, std::memory_order_release);
    if (wlt::NowNs() < sample_at_ns_ || session_.catalog().any_capture()) {
      sample_at_ns_ = std::max(sample_at_ns_, wlt::NowNs());
      return;
    }
  }
  StartTracing();
}

void Gate::CloseLocked() {
  if (state() == State::kClosed) return;
  closed_at_ns_ = wlt::NowNs();
  if (sample_.start_ns != 0 && sampled_kernels_ != 0) ScheduleSample(closed_at_ns_);
  if (tracing()) StopTracing(State::kClosed);
  state_.store(State::kClosed, std::memory_order_release);
  if (capture_.start_ns != 0 && capture_.id == 0) {
    capture_.id = NewRangeId();
    capture_.kind = wlt::RangeKind::kCaptureWindow;
  }
  EndWindow(capture_);
}

void Gate::StartTracing() {
  rest_at_ns_ = 0;
  if (settings_.mode == wlt::Mode::kLight) {
    sample_at_ns_ = sample_until_ns_ = 0;
    sampled_kernels_ = 0;
    WriteWindow(sample_, wlt::RangeKind::kSampleWindow);
  }
  session_.timer().Resume();
  ++epoch_;
  state_.store(State::kTracing, std::memory_order_release);
  AnnounceSharedRanges(session_, *writer_);
}

void Gate::StopTracing(State next) {
  state_.store(next, std::memory_order_release);
  stopping_ = true;
  ++epoch_;
  if (!session_.finished()) session_.timer().Pause();
  stopping_ = false;
  rest_at_ns_ = wlt::NowNs() + kRestAfterNs;
  EndWindow(sample_);
}

uint64_t Gate::Tick(uint64_t now_ns) {
  const std::lock_guard lock(mutex_);
  // Switching CUPTI on may allocate, which would break a stream capture.
  const bool may_start = !shut_ && !session_.catalog().any_capture();
  if (IsDue(open_at_ns_, now_ns) && may_start) {
    open_at_ns_ = 0;
    WriteWindow(capture_, wlt::RangeKind::kCaptureWindow);
    OpenLocked();
  }
  if (IsDue(expire_at_ns_, now_ns)) {
    expire_at_ns_ = 0;
    expired_ = true;
    CloseLocked();
  }
  if (state() == State::kCounting && IsDue(sample_at_ns_, now_ns) && may_start) StartTracing();
  uint64_t next_ns = sample_.start_ns != 0 ? TickSample(now_ns) : kNever;
  if (IsDue(rest_at_ns_, now_ns)) rest_at_ns_ = session_.timer().Rest() ? 0 : now_ns + kRestRetryNs;
  for (const uint64_t at_ns : {open_at_ns_, expire_at_ns_, rest_at_ns_, sample_at_ns_}) {
    if (at_ns > now_ns) next_ns = std::min(next_ns, at_ns);
  }
  return next_ns;
}

void Gate::CountSampled(uint64_t kernels) {
  kernels = std::max<uint64_t>(kernels, 1);  // A graph may hold only copies.
  const uint64_t before = sampled_kernels_.fetch_add(kernels, std::memory_order_relaxed);
  if (before < kSampleKernels && before + kernels >= kSampleKernels) session_.Wake();
}

uint64_t Gate::TickSample(uint64_t now_ns) {
  if (sampled_kernels_ == 0) return now_ns + kSamplePollNs;
  if (sample_until_ns_ == 0) sample_until_ns_ = now_ns + kSampleNs;
  if (now_ns < sample_until_ns_ && sampled_kernels_ < kSampleKernels) return sample_until_ns_;

  StopTracing(State::kCounting);
  rest_at_ns_ = now_ns;
  ScheduleSample(now_ns);
  return kNever;
}

void Gate::ScheduleSample(uint64_t now_ns) {
  const uint64_t mean_ns = kMeanGapNs >> (kQuickSamples - std::min(++samples_, kQuickSamples));
  sample_at_ns_ = now_ns + std::uniform_int_distribution(mean_ns / 2, mean_ns * 3 / 2)(random_);
}

void Gate::WriteWindow(wlt::Range& window, wlt::RangeKind kind) {
  window = {.start_ns = wlt::NowNs(), .id = NewRangeId(), .kind = kind};
  writer_->Append(window, {});
}

void Gate::EndWindow(wlt::Range& window) {
  if (window.start_ns == 0) return;
  window.end_ns = wlt::NowNs();
  writer_->Append(window, {});
  window = {};
}

}  // namespace warpline::preload
