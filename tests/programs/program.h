// What the test programs share.
#pragma once

#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#include "tests/fakes/kernel_image.h"

// What nvcc 13 turns <<<>>> into.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define __cudaLaunchKernel __cudaLaunchKernel_ptsz
#endif
extern "C" cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function);
extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block,
                                          void** arguments, size_t shared, cudaStream_t stream);

#define CHECK(call) program::Check(static_cast<int>(call), #call)

namespace program {

using fake::KernelImage;

inline void Check(int result, const char* call) {
  if (result == 0) return;
  std::fprintf(stderr, "%s gave %d\n", call, result);
  std::exit(99);
}

inline void Launch(KernelImage& image, long count = 1, cudaStream_t stream = nullptr) {
  cudaKernel_t kernel = nullptr;
  CHECK(__cudaGetKernel(&kernel, &image));
  for (long i = 0; i < count; ++i) CHECK(__cudaLaunchKernel(kernel, 1, 32, nullptr, 0, stream));
}

inline void LaunchAndWait(KernelImage& image, long count = 1) {
  Launch(image, count);
  CHECK(cudaDeviceSynchronize());
}

inline cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline void* DeviceMemory(size_t bytes) {
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, bytes));
  return memory;
}

// The graph of what `work` puts on the stream.
template <typename Work>
cudaGraphExec_t Captured(cudaStream_t stream, const Work& work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  return executable;
}

inline void SleepMs(long milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Prints a line at once, for a test that waits for it.
inline void Say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

// The command line: words, and flags of the form --name=value.
class Arguments {
 public:
  Arguments(int count, char** words) : words_(words + 1, count - 1) {}

  std::string Word(size_t index, const char* fallback = "") const {
    return index < words_.size() && words_[index][0] != '-' ? words_[index] : fallback;
  }
  std::string Text(const std::string& flag, const std::string& fallback = "") const {
    for (const std::string_view word : words_) {
      if (word.starts_with("--" + flag + "=")) return std::string(word.substr(flag.size() + 3));
    }
    return fallback;
  }
  long Number(const std::string& flag, long fallback = 0) const {
    return std::stol(Text(flag, std::to_string(fallback)));
  }

 private:
  std::span<char*> words_;
};

// Runs the scenario that the first word names.
inline int RunScenario(const Arguments& arguments,
                       const std::map<std::string, void (*)(const Arguments&)>& scenarios) {
  const auto found = scenarios.find(arguments.Word(0));
  if (found != scenarios.end()) return found->second(arguments), 0;
  std::fputs("name one of:", stderr);
  for (const auto& scenario : scenarios) std::fprintf(stderr, " %s", scenario.first.c_str());
  std::fputs("\n", stderr);
  return 2;
}

}  // namespace program
