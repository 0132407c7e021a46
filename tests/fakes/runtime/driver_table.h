// The runtime's way to the driver, which is the real runtime's: dlopen, one dlsym, and
// cuGetProcAddress for all the rest.
#pragma once

#include <cuda.h>
#include <cudaProfiler.h>

#include "tests/fakes/tool_link.h"

// Each is asked for by the name as written and the version beside it, and has the type that cuda.h
// gives that name.
// clang-format off
#define FAKE_DRIVER_FUNCTIONS(X)                                                                  \
  X(cuInit, 2000) X(cuGetExportTable, 3000) X(cuDeviceGetCount, 2000)                             \
  X(cuDevicePrimaryCtxRetain, 7000) X(cuDevicePrimaryCtxReset, 11000) X(cuCtxGetCurrent, 4000)    \
  X(cuCtxSetCurrent, 4000) X(cuCtxSynchronize, 2000) X(cuProfilerStart, 4000)                     \
  X(cuProfilerStop, 4000) X(cuLibraryLoadData, 12000) X(cuLibraryGetKernel, 12000)                \
  X(cuLaunchKernel, 7000) X(cuLaunchKernelEx, 11060) X(cuLaunchCooperativeKernel, 9000)           \
  X(cuStreamCreateWithPriority, 5050) X(cuStreamDestroy, 4000) X(cuStreamSynchronize, 7000)       \
  X(cuStreamQuery, 7000) X(cuStreamWaitEvent, 7000) X(cuStreamBeginCapture, 10010)                \
  X(cuStreamEndCapture, 10000) X(cuStreamIsCapturing, 10000) X(cuEventCreate, 2000)               \
  X(cuEventDestroy, 4000) X(cuEventRecord, 7000) X(cuEventQuery, 2000)                            \
  X(cuEventSynchronize, 2000) X(cuEventElapsedTime, 2000) X(cuGraphInstantiateWithFlags, 11040)   \
  X(cuGraphLaunch, 10000) X(cuGraphDestroy, 10000) X(cuGraphExecDestroy, 10000)                   \
  X(cuMemAlloc, 3020) X(cuMemAllocManaged, 6000) X(cuMemHostAlloc, 2020) X(cuMemFree, 3020)       \
  X(cuMemFreeHost, 2000) X(cuMemAllocAsync, 11020) X(cuMemFreeAsync, 11020)                       \
  X(cuMemPrefetchAsync, 12020) X(cuMemcpy, 7000) X(cuMemcpyAsync, 7000) X(cuMemcpyHtoD, 7000)     \
  X(cuMemcpyHtoDAsync, 7000) X(cuMemcpyDtoH, 7000) X(cuMemcpyDtoHAsync, 7000)                     \
  X(cuMemcpyDtoD, 7000) X(cuMemcpyDtoDAsync, 7000) X(cuMemcpyPeer, 7000)                          \
  X(cuMemcpyPeerAsync, 7000) X(cuMemsetD8, 7000) X(cuMemsetD8Async, 7000)                     \
  X(cuKernelGetName, 12030) X(cuDevicePrimaryCtxRelease, 11000)
// clang-format on

namespace fake {

struct DriverTable {
#define FAKE_MEMBER(name, version) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  FAKE_DRIVER_FUNCTIONS(FAKE_MEMBER)
#undef FAKE_MEMBER
};

struct Driver {
  int status = 0;  // The cudaError_t of every call, if the driver did not start.
  const ToolLink* link = nullptr;
  DriverTable legacy{};
  DriverTable per_thread{};
};

// Loads the driver and calls cuInit on first use.
const Driver& StartedDriver();

}  // namespace fake
