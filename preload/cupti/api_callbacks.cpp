#include "preload/cupti/api_callbacks.h"

#include <string_view>

#include "preload/hooks/hook.h"
#include "preload/session.h"
#include "preload/thread_state.h"

namespace warpline::preload {
namespace {

// Getters are watched for failures, until one has succeeded this often.
constexpr uint32_t kGetterPatience = 256;

// Our own probe and the profiler switches, whose callbacks are always on.
constexpr uint32_t kAlwaysOn[] = {CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,
                                  CUPTI_DRIVER_TRACE_CBID_cuProfilerStart,
                                  CUPTI_DRIVER_TRACE_CBID_cuProfilerStop};

// Look-ups fail as a matter of course, and capture windows stand for the profiler calls.
bool IsNeverRecorded(std::string_view name) {
  return name == "cuGetProcAddress" || name == "cuGetExportTable" || name == "cuDriverGetVersion" ||
         name.ends_with("ProfilerStart") || name.ends_with("ProfilerStop");
}

int ResultOf(const CUpti_CallbackData& data) {
  return data.functionReturnValue != nullptr ? *static_cast<const int*>(data.functionReturnValue)
                                             : 0;
}

bool ReturnsStatus(std::string_view name) {
  return name != "cudaGetErrorString" && name != "cudaGetErrorName" &&
         name != "cudaCreateChannelDesc";
}

bool IsLaunch(wlt::CallKind kind) {
  return kind == wlt::CallKind::kKernelLaunch || kind == wlt::CallKind::kGraphLaunch;
}

}  // namespace

template <typename Visit>
void ApiCallbacks::ForEachSlot(Visit&& visit) {
  for (const auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    for (uint32_t id = 1; id < kCallbackIds; ++id) visit(domain, id, slots_[ApiIndex(domain)][id]);
  }
}

ApiCallbacks::ApiCallbacks(Session& session, Hub& hub) : session_(session), hub_(hub) {
  const bool light = session.settings().mode == wlt::Mode::kLight;
  ForEachSlot([&](CUpti_CallbackDomain domain, uint32_t id, CallbackSlot& slot) {
    const char* symbol = nullptr;
    if (hub.cupti().GetCallbackName(domain, id, &symbol) != CUPTI_SUCCESS || symbol == nullptr) {
      return;
    }
    const std::string_view name = wlt::PlainCallName(symbol);
    if (!name.starts_with("cu") || IsNeverRecorded(name) || !ReturnsStatus(name)) return;
    slot.function.symbol = symbol;
    slot.function.runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
    slot.kind = wlt::ClassifyCall(name);
    const Keep keep = session.calls().KeepFor(slot.function.runtime, slot.kind);
    slot.useful = keep == Keep::kAll || (keep == Keep::kFailures && !light);
  });
  for (const uint32_t id : kAlwaysOn) {
    hub.SetCallback(Client::kTracer, CUPTI_CB_DOMAIN_DRIVER_API, id, true);
  }
}

void ApiCallbacks::SetActive(bool active) {
  if (active_.exchange(active) != active) Apply();
}

void ApiCallbacks::Retire(CallbackSlot& slot) {
  slot.retired = true;
  untidy_ = true;
  session_.Wake();
}

void ApiCallbacks::ReinstateLaunches() {
  ForEachSlot([](CUpti_CallbackDomain, uint32_t, CallbackSlot& slot) {
    if (slot.kind != wlt::CallKind::kKernelLaunch) return;
    slot.calls = 0;
    slot.retired = false;
  });
  Apply();
}

void ApiCallbacks::Tend() {
  if (untidy_.exchange(false)) Apply();
}

void ApiCallbacks::Apply() {
  const std::lock_guard lock(mutex_);
  ForEachSlot([&](CUpti_CallbackDomain domain, uint32_t id, CallbackSlot& slot) {
    const bool wanted = IsWanted(slot);
    if (wanted == slot.enabled) return;
    if (!wanted && slot.open_frames != 0) {
      untidy_ = true;
      return;
    }
    hub_.SetCallback(Client::kTracer, domain, id, wanted);
    slot.enabled = wanted;
  });
}

void ApiCallbacks::OnCall(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const CUpti_CallbackData& data) {
  CallbackSlot& slot = slots_[ApiIndex(domain)][id];
  if (slot.useful) {
    if (data.callbackSite == CUPTI_API_ENTER) return Enter(ThisThread(), slot, data);
    return Exit(ThisThread(), slot, data);
  }
  // Hooks see to these, unless the program got around them.
  if (data.callbackSite != CUPTI_API_EXIT || tls.in_driver_hook || session_.finished()) return;
  if (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStart) session_.gate().Open(Gate::Cause::kProgram);
  if (id == CUPTI_DRIVER_TRACE_CBID_cuProfilerStop) session_.gate().Close(Gate::Cause::kProgram);
}

void ApiCallbacks::Enter(ThreadState& thread, CallbackSlot& slot, const CUpti_CallbackData& data) {
  Frame& frame = thread.calls.frame;
  const bool runtime = slot.function.runtime;
  const auto open = [&](Frame& target) {
    // Counted first and checked second; Apply goes the other way round.
    ++slot.open_frames;
    if (IsWanted(slot) && session_.gate().tracing()) {
      session_.calls().Open(thread, target, slot.function, &slot);
      target.call.correlation = data.correlationId;
    }
    if (target.owner != &slot) --slot.open_frames;
  };
  if (frame.owner == nullptr) {
    open(frame);
    if (frame.owner == nullptr) return;
  } else if (!runtime && frame.function->runtime && thread.calls.nested.owner == nullptr &&
             session_.settings().api_trace == wlt::ApiTrace::kAll) {
    open(thread.calls.nested);
    thread.calls.nested.call.flags = frame.call.flags;
  }

  // The runtime makes driver calls of other kinds on the way, some with ids of their own.
  if (slot.kind != frame.function->kind.load(std::memory_order_relaxed)) return;
  if (frame.runtime_slot == nullptr) frame.call.correlation = data.correlationId;
  (runtime ? frame.runtime_slot : frame.driver_slot) = &slot;
  if (slot.kind == wlt::CallKind::kKernelLaunch) frame.symbol = data.symbolName;
}

void ApiCallbacks::Exit(ThreadState& thread, CallbackSlot& slot, const CUpti_CallbackData& data) {
  const int result = ResultOf(data);
  Frame& frame = thread.calls.frame;
  if (frame.driver_slot == &slot && frame.owner != nullptr && !tls.in_driver_hook &&
      IsLaunch(slot.kind) && result == 0) {
    DescribeUnhookedLaunch(thread, slot, data);
  }
  for (Frame* open : {&thread.calls.nested, &frame}) {
    if (open->owner != &slot) continue;
    session_.calls().Close(thread, *open, result);
    --slot.open_frames;
    break;
  }
  if (slot.kind == wlt::CallKind::kOther &&
      session_.settings().api_trace == wlt::ApiTrace::kDefault && ++slot.calls == kGetterPatience) {
    Retire(slot);
  }
}

void ApiCallbacks::DescribeUnhookedLaunch(ThreadState& thread, const CallbackSlot& slot,
                                          const CUpti_CallbackData& data) {
  wlt::Call& call = thread.calls.frame.call;
  if (slot.kind == wlt::CallKind::kKernelLaunch && data.symbolName != nullptr) {
    call.kernel = session_.recorder().Intern(data.symbolName);
  }
  const Hook* hook = FindDriverHook(slot.function.symbol);
  if (hook == nullptr || session_.finished()) return;
  CUstream stream = nullptr;
  if (hook->role == Role::kGraph) {
    stream = static_cast<const cuGraphLaunch_params*>(data.functionParams)->hStream;
  } else if (hook->layout == Layout::kLaunchConfig) {
    stream = static_cast<const cuLaunchKernelEx_params*>(data.functionParams)->config->hStream;
  } else {
    stream = static_cast<const cuLaunchKernel_params*>(data.functionParams)->hStream;
  }
  if (stream == nullptr) stream = hook->per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (Catalog::AskIfCapturing(stream)) {
    call.flags |= wlt::kCaptured;
    return;
  }
  // Its stream's destruction may pass unseen too, so nothing remembered can be trusted.
  thread.cache.streams = {};
  call.stream = session_.catalog().Stream(thread.cache, stream).stream;
}

}  // namespace warpline::preload
