// Uses the driver API alone, linked directly: 700 launches, then 300 through cuLaunchKernelEx.
// It makes two copies, one of them between two contexts.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                        \
  do {                                                                     \
    if (const CUresult result = (call); result != CUDA_SUCCESS) {          \
      std::fprintf(stderr, "%s: error %d\n", #call, result), std::exit(1); \
    }                                                                      \
  } while (0)

constexpr char kPtx[] = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry from_ptx() { ret; })";

void copy_to_second_context(CUcontext first, CUdeviceptr source, size_t bytes) {
  CUcontext second;
  CUdeviceptr target;
#if CUDA_VERSION >= 13000
  CHECK(cuCtxCreate(&second, nullptr, 0, 0));
#else
  CHECK(cuCtxCreate(&second, 0, 0));
#endif
  CHECK(cuMemAlloc(&target, bytes));
  CHECK(cuMemcpyPeer(target, second, source, first, bytes));
  CHECK(cuCtxSynchronize());
  CHECK(cuCtxSetCurrent(first));
  CHECK(cuCtxSynchronize());
}

int main() {
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CUdeviceptr memory;
  int value = 7;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, kPtx));
  CHECK(cuModuleGetFunction(&kernel, module, "from_ptx"));
  CHECK(cuMemAlloc(&memory, sizeof value));
  CHECK(cuMemcpyHtoD(memory, &value, sizeof value));
  for (int i = 0; i < 700; ++i) {
    CHECK(cuLaunchKernel(kernel, 2, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
  }
  const CUlaunchConfig config = {2, 1, 1, 32, 1, 1, 0, CU_STREAM_PER_THREAD, nullptr, 0};
  for (int i = 0; i < 300; ++i) CHECK(cuLaunchKernelEx(&config, kernel, nullptr, nullptr));
  CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  CHECK(cuStreamSynchronize(nullptr));
  copy_to_second_context(context, memory, sizeof value);
  CHECK(cuDevicePrimaryCtxRelease(0));
}
