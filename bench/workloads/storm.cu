// Launch-bound workloads: the worst case for a tracer.
//   storm launch N [THREADS]   N empty kernels per thread, one stream each
//   storm graph N              N replays of a 500-kernel graph
//   storm spin N MICROS        N kernels of a known length, which time themselves
// Prints "us_per_kernel X": wall time of the timed part, start-up and exit left out.
// "us_launching Y" is the part of it that passed before the final wait for the GPU.
// With STORM_STOP set, the warm-up lies between cudaProfilerStart and cudaProfilerStop.
#include <cuda_profiler_api.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "turns.h"

#define CHECK(call)                                                   \
  do {                                                                \
    if (cudaError_t e = (call); e != cudaSuccess) {                   \
      std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)); \
      std::exit(1);                                                   \
    }                                                                 \
  } while (0)

constexpr int kWarmUp = 2000;
constexpr int kGraphNodes = 500;

__global__ void empty() {}

__device__ unsigned long long now() {
  unsigned long long t;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
  return t;
}

__global__ void spin(unsigned long long ns) {
  for (const auto start = now(); now() - start < ns;) {
  }
}

void launch(cudaStream_t stream, long count) {
  for (long i = 0; i < count; ++i) empty<<<1, 32, 0, stream>>>();
}

int main(int argc, char** argv) {
  if (argc < 3) return std::fprintf(stderr, "usage: storm launch|graph|spin N [ARG]\n"), 2;
  const std::string mode = argv[1];
  const long n = std::atol(argv[2]);
  const int arg = argc > 3 ? std::atoi(argv[3]) : 1;
  std::vector<cudaStream_t> streams(mode == "launch" ? arg : 1);
  for (auto& s : streams) CHECK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  const bool stops = std::getenv("STORM_STOP") != nullptr;
  if (stops) CHECK(cudaProfilerStart());
  launch(streams[0], kWarmUp);

  cudaGraphExec_t exec{};
  if (mode == "graph") {
    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    launch(streams[0], kGraphNodes);
    CHECK(cudaStreamEndCapture(streams[0], &graph));
    CHECK(cudaGraphInstantiate(&exec, graph, 0));
    CHECK(cudaGraphLaunch(exec, streams[0]));
  }
  CHECK(cudaDeviceSynchronize());
  if (stops) CHECK(cudaProfilerStop());

  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::micro> took{}, launching{};
  take_turns(n, [&](long share) {
    const auto start = Clock::now();
    if (mode == "launch") {
      std::vector<std::thread> threads;
      for (auto s : streams) threads.emplace_back(launch, s, share);
      for (auto& t : threads) t.join();
    } else if (mode == "graph") {
      for (long i = 0; i < share; ++i) CHECK(cudaGraphLaunch(exec, streams[0]));
    } else {
      for (long i = 0; i < share; ++i) spin<<<1, 1, 0, streams[0]>>>(arg * 1000ULL);
    }
    launching += Clock::now() - start;
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    took += Clock::now() - start;
  });
  const long kernels = n * (mode == "graph" ? kGraphNodes : static_cast<long>(streams.size()));
  std::printf("us_per_kernel %.3f us_launching %.3f\n", took.count() / kernels,
              launching.count() / kernels);
  std::fflush(stdout);  // nsys may end the process before its buffers are written.
}
