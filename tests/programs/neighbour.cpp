// Another tool's preloaded library, which finds what it wraps with RTLD_NEXT. It counts kernel
// launches, and marks each line that the program prints with puts.
#include <dlfcn.h>

#include "tests/programs/program.h"

namespace {

std::atomic<long> launches{0};

}  // namespace

extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block,
                                          void** arguments, size_t shared, cudaStream_t stream) {
  static const auto next =
      reinterpret_cast<decltype(&__cudaLaunchKernel)>(dlsym(RTLD_NEXT, "__cudaLaunchKernel"));
  ++launches;
  return next(kernel, grid, block, arguments, shared, stream);
}

extern "C" int puts(const char* line) {
  static const auto next = reinterpret_cast<decltype(&puts)>(dlsym(RTLD_NEXT, "puts"));
  std::printf("neighbour saw %ld: ", launches.load());
  return next(line);
}
