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

bool IsDue(uint64_t at_ns, uint64_t now_ns) { return at_ns != 0 && at_ns <= now_ns; }

}  // namespace

Gate::Gate(Session& session, const wlt::Settings& settings)
    : session_(session),
      settings_(settings),
      writer_(session.recorder().AttachThread(0)),
      samples_(static_cast<uint32_t>(wlt::NowNs())) {}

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
    if (wlt::NowNs() < samples_.due_at_ns() || session_.catalog().any_capture()) return;
  }
  StartTracing();
}

void Gate::CloseLocked() {
  if (state() == State::kClosed) return;
  closed_at_ns_ = wlt::NowNs();
  if (sample_.start_ns != 0) samples_.End(closed_at_ns_);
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
    samples_.Begin();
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
  if (state() == State::kCounting && samples_.due_at_ns() <= now_ns && may_start) StartTracing();
  uint64_t next_ns = sample_.start_ns != 0 ? TickSample(now_ns) : kNever;
  if (IsDue(rest_at_ns_, now_ns)) rest_at_ns_ = session_.timer().Rest() ? 0 : now_ns + kRestRetryNs;
  for (const uint64_t at_ns : {open_at_ns_, expire_at_ns_, rest_at_ns_, samples_.due_at_ns()}) {
    if (at_ns > now_ns) next_ns = std::min(next_ns, at_ns);
  }
  return next_ns;
}

void Gate::CountSampled(uint64_t kernels) {
  if (samples_.Count(kernels)) session_.Wake();
}

uint64_t Gate::TickSample(uint64_t now_ns) {
  if (const uint64_t left_ns = samples_.Remaining(now_ns)) return now_ns + left_ns;
  StopTracing(State::kCounting);
  rest_at_ns_ = now_ns;
  samples_.End(now_ns);
  return kNever;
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
