// Work through the driver alone, with its functions found in any way.
#pragma once

#include <cuda.h>

#include "tests/programs/program.h"

namespace program {

struct DriverFunctions {
  decltype(&cuInit) init;
  decltype(&cuDevicePrimaryCtxRetain) retain_context;
  decltype(&cuCtxSetCurrent) set_context;
  decltype(&cuModuleLoadData) load_module;
  decltype(&cuModuleGetFunction) get_function;
  decltype(&cuMemAlloc) allocate;
  decltype(&cuMemcpyHtoD) copy;
  decltype(&cuLaunchKernel) launch;
  decltype(&cuLaunchKernelEx) launch_ex;
  decltype(&cuStreamSynchronize) synchronize;
};

inline CUfunction LoadKernel(const DriverFunctions& cu, KernelImage& image) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK(cu.init(0));
  CHECK(cu.retain_context(&context, 0));
  CHECK(cu.set_context(context));
  CHECK(cu.load_module(&module, &image));
  CHECK(cu.get_function(&function, module, image.name));
  return function;
}

// One copy and seven kernels named `direct`.
inline void DriverWork(const DriverFunctions& cu) {
  static KernelImage image = {.name = "direct"};
  CUfunction function = LoadKernel(cu, image);
  CUdeviceptr memory = 0;
  CHECK(cu.allocate(&memory, 8));
  CHECK(cu.copy(memory, "1234567", 8));
  for (int i = 0; i < 5; ++i) {
    CHECK(cu.launch(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr));
  }
  const CUlaunchConfig config = {1, 1, 1, 32, 1, 1};
  for (int i = 0; i < 2; ++i) CHECK(cu.launch_ex(&config, function, nullptr, nullptr));
  CHECK(cu.synchronize(nullptr));
}

}  // namespace program
