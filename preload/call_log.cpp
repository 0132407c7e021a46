#include "preload/call_log.h"

#include <limits>

#include "preload/session.h"
#include "preload/thread_state.h"

namespace warpline::preload {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
// Polls further apart than this are not one wait.
constexpr uint64_t kMaxPollGapNs = 5'000'000;

bool IsFailure(int result) { return result != 0 && result != static_cast<int>(wlt::kNotReady); }

}  // namespace

Keep CallLog::KeepFor(bool runtime, wlt::CallKind kind) const {
  switch (api_trace_) {
    case wlt::ApiTrace::kDefault:
      return kind == wlt::CallKind::kOther ? Keep::kFailures : Keep::kAll;
    case wlt::ApiTrace::kAll:
      return Keep::kAll;
    case wlt::ApiTrace::kRuntime:
      return runtime ? Keep::kAll : Keep::kNone;
    case wlt::ApiTrace::kDriver:
      return runtime ? Keep::kNone : Keep::kAll;
    case wlt::ApiTrace::kNone:
      break;
  }
  return Keep::kNone;
}

void CallLog::Decide(Function& function) {
  const std::string_view name = wlt::PlainCallName(function.symbol);
  const wlt::CallKind kind = wlt::ClassifyCall(name);
  function.kind.store(kind, kRelaxed);
  function.name.store(session_.recorder().Intern(name), kRelaxed);
  function.keep.store(KeepFor(function.runtime, kind), std::memory_order_release);
}

void CallLog::Open(ThreadState& thread, Frame& frame, Function& function, const void* owner) {
  Prepare(function);
  const wlt::CallKind kind = function.kind.load(kRelaxed);
  if (thread.ranges.unannounced != 0) AnnounceRanges(thread);
  // Getters between polls do not end the run.
  const bool ends_polls = kind != wlt::CallKind::kPoll && kind != wlt::CallKind::kOther;
  if (thread.calls.polls.function != 0 && ends_polls) WritePolls(thread);

  if (wlt::QueuesWork(kind)) thread.queues_work.store(true, kRelaxed);
  frame = {.owner = owner, .function = &function, .gate_epoch = session_.gate().epoch()};
  frame.call.function = function.name.load(kRelaxed);
  frame.call.start_ns = wlt::NowNs();
  thread.last_call_ns.store(frame.call.start_ns, kRelaxed);
  if (thread.calls.polls.function == 0 && &frame == &thread.calls.frame &&
      function.keep.load(kRelaxed) != Keep::kNone) {
    thread.WriterFor(session_.recorder()).SetCurrent(frame.call);
  }
}

void CallLog::Close(ThreadState& thread, Frame& frame, int result) {
  frame.owner = nullptr;
  wlt::Call& call = frame.call;
  const Keep keep = frame.function->keep.load(kRelaxed);
  const bool failed = IsFailure(result);
  const bool outermost = &frame == &thread.calls.frame;
  if (outermost) thread.queues_work.store(false, std::memory_order_release);
  wlt::ThreadWriter& writer = thread.WriterFor(session_.recorder());

  // At exit each copy of the runtime tidies up after a driver that has already gone.
  const bool too_late = result == CUDA_ERROR_DEINITIALIZED && session_.finished();
  if (too_late || keep == Keep::kNone || (keep == Keep::kFailures && !failed) ||
      IsOutsideWindow(thread, frame)) {
    if (outermost && thread.calls.polls.function == 0) writer.ClearCurrent();
  } else {
    call.end_ns = wlt::NowNs();
    call.result = static_cast<uint16_t>(result);
    if (frame.function->kind.load(kRelaxed) == wlt::CallKind::kPoll && !failed &&
        api_trace_ == wlt::ApiTrace::kDefault) {
      FoldPoll(thread, call);
    } else {
      if (thread.calls.polls.function != 0) WritePolls(thread);
      writer.Append(call);
      if (!outermost) writer.SetCurrent(thread.calls.frame.call);
    }
  }
  if (!failed) return;
  ++tls.recorded_failures;
  if (outermost && wlt::IsGpuFault(result)) session_.OnGpuFault();
}

// Recording started or stopped around the call, and its GPU work fell on the other side. A driver
// call has the id of the runtime call around it, which may have begun before the start.
bool CallLog::IsOutsideWindow(ThreadState& thread, const Frame& frame) const {
  const uint32_t epoch = session_.gate().epoch();
  if (epoch == thread.calls.admitted_epoch) return false;
  const uint32_t correlation = frame.call.correlation;
  // The gate may have closed between the hook's look at it and the opening of the frame.
  if (correlation == 0) return frame.gate_epoch % 2 == 0;
  if (session_.gate().is_stopping() || !session_.timer().Admits(correlation)) return true;
  // A thread's ids only grow, so its later calls are inside too.
  if (epoch % 2 == 1) thread.calls.admitted_epoch = epoch;
  return false;
}

void CallLog::FoldPoll(ThreadState& thread, const wlt::Call& call) {
  wlt::Call& run = thread.calls.polls;
  if (run.function == call.function && call.start_ns - run.end_ns <= kMaxPollGapNs &&
      run.repeats < std::numeric_limits<int32_t>::max()) {
    run.end_ns = call.end_ns;
    run.result = call.result;
    ++run.repeats;
  } else {
    WritePolls(thread);
    run = call;
  }
  thread.writer->SetCurrent(run);
}

void CallLog::WritePolls(ThreadState& thread) {
  if (thread.calls.polls.function == 0) return;
  thread.WriterFor(session_.recorder()).Append(thread.calls.polls);
  thread.calls.polls.function = 0;
}

}  // namespace warpline::preload
