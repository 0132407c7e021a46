// The runtime's functions, each a driver call or two between its own callbacks.
#include <cuda_runtime_api.h>

#include <string_view>
#include <utility>

#include "tests/fakes/common.h"
#include "tests/fakes/runtime/driver_table.h"

#ifdef FAKE_STATIC_RUNTIME
#define RUNTIME_EXPORT extern "C" __attribute__((visibility("hidden")))
#else
#define RUNTIME_EXPORT FAKE_EXPORT
#endif

namespace fake {
namespace {

constinit thread_local int current_device = 0;
constinit thread_local cudaError_t last_error = cudaSuccess;

constexpr bool NeedsContext(std::string_view name) {
  return !name.starts_with("cudaGet") && name != "cudaSetDevice" && name != "cudaDeviceReset";
}

CUresult SelectDevice(const DriverTable& cu, int device) {
  CUcontext context = nullptr;
  if (const CUresult result = cu.cuDevicePrimaryCtxRetain(&context, device)) return result;
  current_device = device;
  return cu.cuCtxSetCurrent(context);
}

// Takes a kernel's image or its handle. Like the real runtime, it launches a CUkernel.
CUfunction HandleOf(const DriverTable& cu, const void* function) {
  if (function == nullptr || *static_cast<const uint64_t*>(function) != KernelImage::kTag) {
    return static_cast<CUfunction>(const_cast<void*>(function));
  }
  auto& image = *static_cast<KernelImage*>(const_cast<void*>(function));
  if (image.handle.load(std::memory_order_acquire) == nullptr) {
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    cu.cuLibraryLoadData(&library, &image, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (library != nullptr) cu.cuLibraryGetKernel(&kernel, library, image.name);
    void* unset = nullptr;
    image.handle.compare_exchange_strong(unset, kernel);
  }
  return static_cast<CUfunction>(image.handle.load(std::memory_order_acquire));
}

template <bool kNeedsContext, typename Parameters, typename Body>
cudaError_t Run(CUpti_CallbackId id, const char* name, const Parameters& parameters,
                DriverTable Driver::*table, const Body& body) {
  const Driver& driver = StartedDriver();
  if (driver.status != 0) return last_error = static_cast<cudaError_t>(driver.status);
  ApiCall call = {CUPTI_CB_DOMAIN_RUNTIME_API, id, name, &parameters, nullptr};
  if constexpr (requires { parameters.func; }) {
    CUfunction kernel = HandleOf(driver.legacy, parameters.func);
    if (driver.link->tool != nullptr) {
      driver.legacy.cuKernelGetName(&call.symbol, reinterpret_cast<CUkernel>(kernel));
    }
  }
  // The two APIs number alike the errors that the fakes give.
  const auto result = static_cast<cudaError_t>(Observed(*driver.link, call, [&]() -> int {
    if (kNeedsContext && driver.link->current_context() == nullptr) {
      if (const CUresult failure = SelectDevice(driver.legacy, current_device)) return failure;
    }
    return body(driver.*table);
  }));
  if (result != cudaSuccess && result != cudaErrorNotReady &&
      id != CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020) {
    last_error = result;
  }
  return result;
}

CUresult LaunchEx(const DriverTable& cu, const cudaLaunchConfig_t& given, const void* function,
                  void** arguments) {
  const CUlaunchConfig config = {given.gridDim.x,
                                 given.gridDim.y,
                                 given.gridDim.z,
                                 given.blockDim.x,
                                 given.blockDim.y,
                                 given.blockDim.z,
                                 static_cast<unsigned>(given.dynamicSmemBytes),
                                 given.stream,
                                 reinterpret_cast<CUlaunchAttribute*>(given.attrs),
                                 given.numAttrs};
  return cu.cuLaunchKernelEx(&config, HandleOf(cu, function), arguments, nullptr);
}

CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr* AddressSlot(void** pointer) { return reinterpret_cast<CUdeviceptr*>(pointer); }

CUresult Copy(const DriverTable& cu, void* to, const void* from, size_t bytes,
              cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToDevice) return cu.cuMemcpyHtoD(Address(to), from, bytes);
  if (kind == cudaMemcpyDeviceToHost) return cu.cuMemcpyDtoH(to, Address(from), bytes);
  return (kind == cudaMemcpyDeviceToDevice ? cu.cuMemcpyDtoD : cu.cuMemcpy)(Address(to),
                                                                            Address(from), bytes);
}

CUresult CopyAsync(const DriverTable& cu, void* to, const void* from, size_t bytes,
                   cudaMemcpyKind kind, CUstream stream) {
  if (kind == cudaMemcpyHostToDevice) return cu.cuMemcpyHtoDAsync(Address(to), from, bytes, stream);
  if (kind == cudaMemcpyDeviceToHost) return cu.cuMemcpyDtoHAsync(to, Address(from), bytes, stream);
  return (kind == cudaMemcpyDeviceToDevice ? cu.cuMemcpyDtoDAsync : cu.cuMemcpyAsync)(
      Address(to), Address(from), bytes, stream);
}

CUcontext PrimaryContext(const DriverTable& cu, int device) {
  CUcontext context = nullptr;
  cu.cuDevicePrimaryCtxRetain(&context, device);
  return context;
}

}  // namespace

// `callback` is the name under which CUPTI reports the function. The last argument is the result,
// an expression in which `cu` is the driver.
#define DEFINE(symbol, callback, version, table, signature, values, ...)                      \
  RUNTIME_EXPORT cudaError_t Entry_##symbol signature __asm__(#symbol);                       \
  cudaError_t Entry_##symbol signature {                                                      \
    return Run<NeedsContext(#callback)>(                                                      \
        CUPTI_RUNTIME_TRACE_CBID_##callback##_v##version, #callback, FAKE_LIST values,        \
        &Driver::table, [&]([[maybe_unused]] const DriverTable& cu) { return __VA_ARGS__; }); \
  }
#define ENTRY(name, version, signature, arguments, ...) \
  DEFINE(name, name, version, legacy, signature,        \
         (name##_v##version##_params{FAKE_LIST arguments}), __VA_ARGS__)
#define BARE_ENTRY(name, version, ...) DEFINE(name, name, version, legacy, (), (0), __VA_ARGS__)
#define STREAM_ENTRY(name, version, suffix, twin_version, signature, arguments, ...) \
  ENTRY(name, version, signature, arguments, __VA_ARGS__)                            \
  DEFINE(name##suffix, name##suffix, twin_version, per_thread, signature,            \
         (name##suffix##_v##twin_version##_params{FAKE_LIST arguments}), __VA_ARGS__)

// clang-format off
#define LAUNCH_REST dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream
#define LAUNCH_VALUES function, grid, block, arguments, shared, stream
#define DRIVER_LAUNCH_VALUES \
  HandleOf(cu, function), grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, arguments

STREAM_ENTRY(cudaLaunchKernel, 7000, _ptsz, 7000, (const void* function, LAUNCH_REST),
      (LAUNCH_VALUES), cu.cuLaunchKernel(DRIVER_LAUNCH_VALUES, nullptr))
// What nvcc 13 makes of <<<>>>. CUPTI reports it as cudaLaunchKernel.
DEFINE(__cudaLaunchKernel, cudaLaunchKernel, 7000, legacy, (cudaKernel_t function, LAUNCH_REST),
      (cudaLaunchKernel_v7000_params{LAUNCH_VALUES}),
      cu.cuLaunchKernel(DRIVER_LAUNCH_VALUES, nullptr))
DEFINE(__cudaLaunchKernel_ptsz, cudaLaunchKernel_ptsz, 7000, per_thread,
      (cudaKernel_t function, LAUNCH_REST), (cudaLaunchKernel_ptsz_v7000_params{LAUNCH_VALUES}),
      cu.cuLaunchKernel(DRIVER_LAUNCH_VALUES, nullptr))
STREAM_ENTRY(cudaLaunchCooperativeKernel, 9000, _ptsz, 9000, (const void* function, LAUNCH_REST),
      (LAUNCH_VALUES), cu.cuLaunchCooperativeKernel(DRIVER_LAUNCH_VALUES))
STREAM_ENTRY(cudaLaunchKernelExC, 11060, _ptsz, 11060,
      (const cudaLaunchConfig_t* config, const void* function, void** arguments),
      (config, function, arguments), LaunchEx(cu, *config, function, arguments))

BARE_ENTRY(cudaGetLastError, 3020, std::exchange(last_error, cudaSuccess))
ENTRY(cudaGetDeviceCount, 3020, (int* count), (count), cu.cuDeviceGetCount(count))
ENTRY(cudaGetDevice, 3020, (int* device), (device), (*device = current_device, cudaSuccess))
ENTRY(cudaSetDevice, 3020, (int device), (device), SelectDevice(cu, device))
BARE_ENTRY(cudaDeviceSynchronize, 3020, cu.cuCtxSynchronize())
BARE_ENTRY(cudaDeviceReset, 3020, cu.cuDevicePrimaryCtxReset(current_device))
BARE_ENTRY(cudaProfilerStart, 4000, cu.cuProfilerStart())
BARE_ENTRY(cudaProfilerStop, 4000, cu.cuProfilerStop())

ENTRY(cudaStreamCreate, 3020, (cudaStream_t* stream), (stream),
      cu.cuStreamCreateWithPriority(stream, 0, 0))
ENTRY(cudaStreamCreateWithFlags, 5000, (cudaStream_t* stream, unsigned flags), (stream, flags),
      cu.cuStreamCreateWithPriority(stream, flags, 0))
ENTRY(cudaStreamCreateWithPriority, 5050, (cudaStream_t* stream, unsigned flags, int priority),
      (stream, flags, priority), cu.cuStreamCreateWithPriority(stream, flags, priority))
ENTRY(cudaStreamDestroy, 5050, (cudaStream_t stream), (stream), cu.cuStreamDestroy(stream))
STREAM_ENTRY(cudaStreamSynchronize, 3020, _ptsz, 7000, (cudaStream_t stream), (stream),
      cu.cuStreamSynchronize(stream))
STREAM_ENTRY(cudaStreamQuery, 3020, _ptsz, 7000, (cudaStream_t stream), (stream),
      cu.cuStreamQuery(stream))
STREAM_ENTRY(cudaStreamWaitEvent, 3020, _ptsz, 7000,
      (cudaStream_t stream, cudaEvent_t event, unsigned flags), (stream, event, flags),
      cu.cuStreamWaitEvent(stream, event, flags))
STREAM_ENTRY(cudaStreamBeginCapture, 10000, _ptsz, 10000,
      (cudaStream_t stream, cudaStreamCaptureMode mode), (stream, mode),
      cu.cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode)))
STREAM_ENTRY(cudaStreamEndCapture, 10000, _ptsz, 10000, (cudaStream_t stream, cudaGraph_t* graph),
      (stream, graph), cu.cuStreamEndCapture(stream, graph))
STREAM_ENTRY(cudaStreamIsCapturing, 10000, _ptsz, 10000,
      (cudaStream_t stream, cudaStreamCaptureStatus* status), (stream, status),
      cu.cuStreamIsCapturing(stream, reinterpret_cast<CUstreamCaptureStatus*>(status)))

ENTRY(cudaEventCreate, 3020, (cudaEvent_t* event), (event), cu.cuEventCreate(event, 0))
ENTRY(cudaEventCreateWithFlags, 3020, (cudaEvent_t* event, unsigned flags), (event, flags),
      cu.cuEventCreate(event, flags))
ENTRY(cudaEventDestroy, 3020, (cudaEvent_t event), (event), cu.cuEventDestroy(event))
STREAM_ENTRY(cudaEventRecord, 3020, _ptsz, 7000, (cudaEvent_t event, cudaStream_t stream),
      (event, stream), cu.cuEventRecord(event, stream))
ENTRY(cudaEventQuery, 3020, (cudaEvent_t event), (event), cu.cuEventQuery(event))
ENTRY(cudaEventSynchronize, 3020, (cudaEvent_t event), (event), cu.cuEventSynchronize(event))
ENTRY(cudaEventElapsedTime, 12080, (float* milliseconds, cudaEvent_t start, cudaEvent_t end),
      (milliseconds, start, end), cu.cuEventElapsedTime(milliseconds, start, end))

ENTRY(cudaGraphInstantiate, 12000,
      (cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags),
      (executable, graph, flags), cu.cuGraphInstantiateWithFlags(executable, graph, flags))
STREAM_ENTRY(cudaGraphLaunch, 10000, _ptsz, 10000, (cudaGraphExec_t graph, cudaStream_t stream),
      (graph, stream), cu.cuGraphLaunch(graph, stream))
ENTRY(cudaGraphDestroy, 10000, (cudaGraph_t graph), (graph), cu.cuGraphDestroy(graph))
ENTRY(cudaGraphExecDestroy, 10000, (cudaGraphExec_t graph), (graph), cu.cuGraphExecDestroy(graph))

ENTRY(cudaMalloc, 3020, (void** memory, size_t bytes), (memory, bytes),
      cu.cuMemAlloc(AddressSlot(memory), bytes))
ENTRY(cudaMallocManaged, 6000, (void** memory, size_t bytes, unsigned flags),
      (memory, bytes, flags), cu.cuMemAllocManaged(AddressSlot(memory), bytes, flags))
ENTRY(cudaMallocHost, 3020, (void** memory, size_t bytes), (memory, bytes),
      cu.cuMemHostAlloc(memory, bytes, 0))
STREAM_ENTRY(cudaMallocAsync, 11020, _ptsz, 11020,
      (void** memory, size_t bytes, cudaStream_t stream), (memory, bytes, stream),
      cu.cuMemAllocAsync(AddressSlot(memory), bytes, stream))
ENTRY(cudaFree, 3020, (void* memory), (memory),
      memory == nullptr ? CUDA_SUCCESS : cu.cuMemFree(Address(memory)))
ENTRY(cudaFreeHost, 3020, (void* memory), (memory), cu.cuMemFreeHost(memory))
STREAM_ENTRY(cudaFreeAsync, 11020, _ptsz, 11020, (void* memory, cudaStream_t stream),
      (memory, stream), cu.cuMemFreeAsync(Address(memory), stream))
STREAM_ENTRY(cudaMemPrefetchAsync, 12020, _ptsz, 12020,
      (const void* memory, size_t bytes, cudaMemLocation place, unsigned flags, cudaStream_t stream),
      (memory, bytes, place, flags, stream),
      cu.cuMemPrefetchAsync(Address(memory), bytes,
                            {static_cast<CUmemLocationType>(place.type), place.id}, flags, stream))
STREAM_ENTRY(cudaMemcpy, 3020, _ptds, 7000,
      (void* to, const void* from, size_t bytes, cudaMemcpyKind kind), (to, from, bytes, kind),
      Copy(cu, to, from, bytes, kind))
STREAM_ENTRY(cudaMemcpyAsync, 3020, _ptsz, 7000,
      (void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
      (to, from, bytes, kind, stream), CopyAsync(cu, to, from, bytes, kind, stream))
ENTRY(cudaMemcpyPeer, 4000, (void* to, int target, const void* from, int source, size_t bytes),
      (to, target, from, source, bytes),
      cu.cuMemcpyPeer(Address(to), PrimaryContext(cu, target), Address(from),
                      PrimaryContext(cu, source), bytes))
ENTRY(cudaMemcpyPeerAsync, 4000,
      (void* to, int target, const void* from, int source, size_t bytes, cudaStream_t stream),
      (to, target, from, source, bytes, stream),
      cu.cuMemcpyPeerAsync(Address(to), PrimaryContext(cu, target), Address(from),
                           PrimaryContext(cu, source), bytes, stream))
STREAM_ENTRY(cudaMemset, 3020, _ptds, 7000, (void* memory, int value, size_t bytes),
      (memory, value, bytes), cu.cuMemsetD8(Address(memory), value, bytes))
STREAM_ENTRY(cudaMemsetAsync, 3020, _ptsz, 7000,
      (void* memory, int value, size_t bytes, cudaStream_t stream), (memory, value, bytes, stream),
      cu.cuMemsetD8Async(Address(memory), value, bytes, stream))
// clang-format on

RUNTIME_EXPORT cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  const Driver& driver = StartedDriver();
  if (driver.status != 0) return static_cast<cudaError_t>(driver.status);
  *kernel = reinterpret_cast<cudaKernel_t>(HandleOf(driver.legacy, function));
  return cudaSuccess;
}

}  // namespace fake
