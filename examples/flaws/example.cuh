// What the examples in this folder share.
#pragma once

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call) Check((call), #call)

inline void Check(cudaError_t result, const char* call) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
  std::exit(1);
}

inline bool IsFlawed(int argc, char** argv) {
  const std::string variant = argc == 2 ? argv[1] : "";
  if (variant != "flawed" && variant != "fixed") {
    std::fprintf(stderr, "usage: %s flawed|fixed\n", argv[0]);
    std::exit(2);
  }
  return variant == "flawed";
}

inline int Finish() {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  return 0;
}

inline int Multiprocessors() {
  int count = 0;
  CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

inline cudaStream_t NewStream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline char* DeviceMemory(size_t bytes) {
  char* memory = nullptr;
  CHECK(cudaMalloc(&memory, bytes));
  return memory;
}

inline char* PinnedMemory(size_t bytes) {
  char* memory = nullptr;
  CHECK(cudaMallocHost(&memory, bytes));
  return memory;
}

// Work on both sides is a wait on the clock, so that a flaw has the same size on any machine.
constexpr int kThreads = 128;

__device__ inline void Spin(int microseconds) {
  const auto now_ns = [] {
    unsigned long long ns = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
  };
  const unsigned long long end_ns = now_ns() + microseconds * 1000ULL;
  while (now_ns() < end_ns) {
  }
}

__global__ void Compute(int microseconds) { Spin(microseconds); }

// One kernel with a block for each multiprocessor.
inline void LaunchCompute(int microseconds, cudaStream_t stream = nullptr) {
  static const int blocks = Multiprocessors();
  Compute<<<blocks, kThreads, 0, stream>>>(microseconds);
}

inline void ComputeOnHost(int microseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
  while (std::chrono::steady_clock::now() < end) {
  }
}

class NvtxRange {
 public:
  explicit NvtxRange(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~NvtxRange() { nvtxRangePop(); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};
