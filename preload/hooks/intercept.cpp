// What the hooks do around the real call.
//
// The driver's own work empties the instruction cache at every launch, so a launch costs us by the
// lines and pages of code that it touches. `hot` gathers those, and `cold` keeps the rest away.
#include <mutex>
#include <utility>

#include "preload/cupti/cupti_timer.h"
#include "preload/driver.h"
#include "preload/events/event_timer.h"
#include "preload/hooks/hook.h"
#include "preload/hooks/work_request.h"
#include "preload/session.h"
#include "preload/thread_state.h"

namespace warpline::preload {
namespace {

// Hooks reached from inside the real call, through the driver or another preloaded library, would
// count the same work again.
int ForwardOnce(Entry real, const Arguments& arguments) {
  struct Inside {
    bool was = std::exchange(tls.in_driver_hook, true);
    ~Inside() { tls.in_driver_hook = was; }
  } inside;
  return Forward(real, arguments);
}

// The frame around one hooked call, if no layer further out has opened one.
class HookFrame {
 public:
  explicit HookFrame(Session& session) : session_(session) {}
  HookFrame(const HookFrame&) = delete;
  HookFrame& operator=(const HookFrame&) = delete;
  ~HookFrame() {
    // A cancelled thread unwinds through here.
    if (owns()) tls.state->calls.frame.owner = nullptr;
  }

  void Open(ThreadState& thread, Function& function) {
    Frame& frame = thread.calls.frame;
    if (frame.owner == nullptr) session_.calls().Open(thread, frame, function, this);
  }
  void Close(int result) {
    if (owns()) session_.calls().Close(*tls.state, tls.state->calls.frame, result);
  }

 private:
  bool owns() const { return tls.state != nullptr && tls.state->calls.frame.owner == this; }

  Session& session_;
};

template <typename Call>
int RecordCall(Session& session, Hook& hook, Call&& call) {
  HookFrame frame(session);
  Guarded([&] {
    if (session.gate().tracing()) frame.Open(ThisThread(), hook.function);
  });
  const int result = call();
  Guarded([&] { frame.Close(result); });
  return result;
}

[[gnu::noinline]] int TraceCall(Session& session, Hook& hook, Entry real,
                                const Arguments& arguments) {
  return RecordCall(session, hook, [&] {
    const int result = ForwardOnce(real, arguments);
    if (hook.stream_argument < 0 || result != CUDA_SUCCESS || session.finished()) return result;
    // A wait that returned proves that the stream's work is done, even if its times are missing.
    Guarded([&] {
      ThreadState& thread = ThisThread();
      thread.calls.frame.call.stream =
          session.catalog().Stream(thread.cache, StreamOf(hook, arguments)).stream;
    });
    return result;
  });
}

// Returns how many kernels were launched.
[[gnu::hot]] uint64_t CountLaunch(Session& session, const Hook& hook, const Arguments& arguments) {
  if (hook.role == Role::kGraph) {
    return session.counter()->CountGraphLaunch(reinterpret_cast<CUgraphExec>(arguments[0]));
  }
  ThreadState& thread = ThisThread();
  session.catalog()
      .Kernel(thread.cache, KernelOf(hook, arguments), thread.calls.frame.symbol)
      .launches->fetch_add(1, std::memory_order_relaxed);
  return 1;
}

// Light mode between samples.
[[gnu::hot, gnu::noinline]] int CountWork(Session& session, const Hook& hook, Entry real,
                                          const Arguments& arguments) {
  const int result = ForwardOnce(real, arguments);
  if (result != CUDA_SUCCESS || hook.role == Role::kTransfer) return result;
  Guarded([&] {
    if (!session.catalog().IsCapturing(StreamOf(hook, arguments))) {
      CountLaunch(session, hook, arguments);
    }
  });
  return result;
}

// A kernel that CUPTI times.
[[gnu::hot, gnu::noinline]] int TraceKernel(Session& session, Hook& hook, Entry real,
                                            const Arguments& arguments, const void* site) {
  LaunchShortcut& shortcut = session.cupti_timer()->shortcut();
  HookFrame frame(session);
  CUstream stream = StreamOf(hook, arguments);
  bool captured = false;

  Guarded([&] {
    ThreadState& thread = ThisThread();
    frame.Open(thread, shortcut.Begin(thread, hook.function, site));
    captured = session.catalog().IsCapturing(stream);
    if (captured) thread.calls.frame.call.flags |= wlt::kCaptured;
  });
  const int result = ForwardOnce(real, arguments);
  Guarded([&] {
    ThreadState& thread = ThisThread();
    Frame& open = thread.calls.frame;
    shortcut.End(thread, result, captured);
    if (result == CUDA_SUCCESS) [[likely]] {
      Catalog& catalog = session.catalog();
      open.call.kernel = catalog.Kernel(thread.cache, KernelOf(hook, arguments), open.symbol).name;
      if (!captured && !session.finished()) {
        open.call.stream = catalog.Stream(thread.cache, stream).stream;
      }
      if (!captured && session.counter() != nullptr) [[unlikely]] {
        session.gate().CountSampled(CountLaunch(session, hook, arguments));
      }
    }
    frame.Close(result);
  });
  return result;
}

// A graph, copy or memset while tracing, or a kernel without CUPTI.
[[gnu::noinline]] int TraceWork(Session& session, Hook& hook, Entry real,
                                const Arguments& arguments) {
  EventTimer* const events = session.event_timer();
  HookFrame frame(session);
  EventTimer::Ticket ticket;
  CUstream stream = StreamOf(hook, arguments);
  bool captured = false;

  Guarded([&] {
    ThreadState& thread = ThisThread();
    frame.Open(thread, hook.function);
    captured = session.catalog().IsCapturing(stream);
    if (captured) thread.calls.frame.call.flags |= wlt::kCaptured;
    if (events != nullptr && !captured && !session.finished()) {
      ticket = events->Begin(thread, stream);
    }
  });
  const int result = ForwardOnce(real, arguments);
  Guarded([&] {
    ThreadState& thread = ThisThread();
    Frame& open = thread.calls.frame;
    const bool runs = result == CUDA_SUCCESS && !captured;
    if (ticket.start != nullptr) events->Mark(ticket, stream, runs);
    const KernelInfo* kernel = nullptr;
    if (result == CUDA_SUCCESS && hook.role == Role::kKernel) {
      kernel = &session.catalog().Kernel(thread.cache, KernelOf(hook, arguments), open.symbol);
      open.call.kernel = kernel->name;
    }
    if (runs && !session.finished()) {
      const uint32_t stream_id = session.catalog().Stream(thread.cache, stream).stream;
      if (hook.role != Role::kTransfer) open.call.stream = stream_id;
      if (events != nullptr) events->Submit(ticket, ShapeOf(hook, arguments), kernel, open.call);
    }
    if (runs && session.counter() != nullptr && hook.role != Role::kTransfer) {
      session.gate().CountSampled(CountLaunch(session, hook, arguments));
    }
    frame.Close(result);
  });
  return result;
}

// Before the call, since another thread may be given the handle the moment it is free.
void ForgetHandle(Session& session, const Hook& hook, const Arguments& arguments) {
  if (hook.role == Role::kDestroyStream) {
    session.catalog().ForgetStreams();
    session.catalog().OnCaptureEnded(StreamOf(hook, arguments));
  } else if (hook.role == Role::kUnload) {
    session.catalog().ForgetKernels();
  } else if (hook.role == Role::kDestroyGraph && session.counter() != nullptr) {
    session.counter()->ForgetGraph(reinterpret_cast<CUgraphExec>(arguments[0]));
  }
}

void FollowChange(Session& session, const Hook& hook, const Arguments& a, int result) {
  Catalog& catalog = session.catalog();
  if (hook.role == Role::kEndCapture && (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                                         result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)) {
    result = CUDA_SUCCESS;  // It has ended all the same.
  }
  if (result != CUDA_SUCCESS) return;
  if (hook.role == Role::kBeginCapture) catalog.OnCaptureBegan(StreamOf(hook, a));
  if (hook.role == Role::kEndCapture) catalog.OnCaptureEnded(StreamOf(hook, a));
  if (hook.role == Role::kInstantiate && session.cupti_timer() != nullptr) {
    session.cupti_timer()->OnGraphInstantiated();
  }

  LaunchCounter* counter = session.counter();
  if (counter == nullptr) return;
  auto* executable = reinterpret_cast<CUgraphExec>(a[0]);
  if (hook.role == Role::kInstantiate) executable = *reinterpret_cast<CUgraphExec*>(a[0]);
  if (hook.role == Role::kInstantiate || hook.role == Role::kUpdateGraph) {
    counter->LearnGraph(ThisThread().cache, executable, reinterpret_cast<CUgraph>(a[1]));
  }
}

// A context may be about to go, and its events and unread records with it.
int EndContext(Session& session, const Hook& hook, Entry real, const Arguments& arguments) {
  if (session.finished()) return ForwardOnce(real, arguments);
  EventTimer* events = session.event_timer();
  std::unique_lock<std::mutex> hold;
  Guarded([&] {
    session.timer().Collect();
    if (events != nullptr) hold = events->HoldCollection();
  });
  const int result = ForwardOnce(real, arguments);
  if (result != CUDA_SUCCESS) return result;
  Guarded([&] {
    session.catalog().ForgetKernels();
    session.catalog().ForgetStreams();
    if (hook.role == Role::kResetDevice) session.catalog().OnDeviceReset();
    const auto device = static_cast<CUdevice>(arguments[0]);
    unsigned flags = 0;
    int active = 0;
    if (events == nullptr) {
      session.timer().Collect();
    } else if (hook.role == Role::kDestroyContext) {
      events->ForgetContext(reinterpret_cast<CUcontext>(arguments[0]));
    } else if (hook.role == Role::kResetDevice ||
               driver().PrimaryCtxGetState(device, &flags, &active) != CUDA_SUCCESS ||
               active == 0) {
      events->ForgetDevice(static_cast<uint32_t>(device));
    }
  });
  return result;
}

[[gnu::noinline]] int FollowState(Session& session, Hook& hook, Entry real,
                                  const Arguments& arguments) {
  return RecordCall(session, hook, [&] {
    if (hook.role >= Role::kDestroyContext) return EndContext(session, hook, real, arguments);
    Guarded([&] { ForgetHandle(session, hook, arguments); });
    const int result = ForwardOnce(real, arguments);
    Guarded([&] { FollowChange(session, hook, arguments, result); });
    return result;
  });
}

[[gnu::cold]] int Initialize(Entry real, const Arguments& arguments) {
  const bool nested = tls.in_driver_hook;
  const int result = ForwardOnce(real, arguments);
  if (!nested) Guarded([&] { Session::Start(result); });
  return result;
}

[[gnu::cold]] int LookUpProcedure(Entry real, const Arguments& arguments) {
  const int result = Forward(real, arguments);
  auto** address = reinterpret_cast<void**>(arguments[1]);
  if (result == CUDA_SUCCESS && address != nullptr) {
    Guarded([&] {
      *address = WrapDriverAddress(reinterpret_cast<const char*>(arguments[0]), *address);
    });
  }
  return result;
}

[[gnu::cold]] int SwitchProfiler(Session& session, const Hook& hook, Entry real,
                                 const Arguments& arguments) {
  const int result = ForwardOnce(real, arguments);
  if (session.finished()) return result;
  Guarded([&] {
    if (hook.role == Role::kProfilerStart) {
      session.gate().Open(Gate::Cause::kProgram);
    } else {
      session.gate().Close(Gate::Cause::kProgram);
    }
  });
  return result;
}

}  // namespace

[[gnu::hot]] int InterceptDriver(Hook& hook, Entry real, const Arguments& arguments,
                                 const void* site) {
  if (tls.in_tracer) return Forward(real, arguments);
  if (hook.role == Role::kInit) return Initialize(real, arguments);
  if (hook.role == Role::kProcAddress) return LookUpProcedure(real, arguments);
  Session* session = Session::Current();
  if (session == nullptr || tls.in_driver_hook) return Forward(real, arguments);

  if (hook.role >= Role::kProfilerStart) return SwitchProfiler(*session, hook, real, arguments);
  if (hook.role >= Role::kBeginCapture) return FollowState(*session, hook, real, arguments);
  if (hook.role == Role::kCall) {
    if (!session->gate().tracing()) return Forward(real, arguments);
    return TraceCall(*session, hook, real, arguments);
  }
  const Turnstile::Pass pass(session->turnstile());
  const Gate::State state = session->gate().state();
  // The runtime's call around this one may have begun before the window closed.
  if (state == Gate::State::kTracing ||
      (tls.state != nullptr && tls.state->queues_work.load(std::memory_order_relaxed))) {
    if (hook.role == Role::kKernel && session->cupti_timer() != nullptr) [[likely]] {
      return TraceKernel(*session, hook, real, arguments, site);
    }
    return TraceWork(*session, hook, real, arguments);
  }
  if (state == Gate::State::kCounting) return CountWork(*session, hook, real, arguments);
  return Forward(real, arguments);
}

[[gnu::hot]] int InterceptRuntime(Hook& hook, Entry real, const Arguments& arguments) {
  Session* session = Session::Current();
  if (session == nullptr || tls.in_tracer || !session->gate().tracing() ||
      session->settings().api_trace == wlt::ApiTrace::kDriver) {
    return Forward(real, arguments);
  }
  return RecordCall(*session, hook, [&] { return Forward(real, arguments); });
}

bool KeepsOnlyFailedGetters() {
  const Session* session = Session::Current();
  return session != nullptr && session->settings().api_trace == wlt::ApiTrace::kDefault;
}

int RecordFailedGetter(Hook& hook, int result) {
  Session* session = Session::Current();
  if (session == nullptr || tls.in_tracer) return result;
  return RecordCall(*session, hook, [&] { return result; });
}

}  // namespace warpline::preload
