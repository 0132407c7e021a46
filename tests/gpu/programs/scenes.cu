// Small situations for the GPU tests, one per argument.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

__global__ void inside() {}
__global__ void outside() {}
__global__ void asserts(int value) { assert(value == 0); }
__global__ void traps() { __trap(); }
__global__ void touch(int* values) { values[blockIdx.x * 1024] += 1; }
__global__ void nap(int milliseconds) {
  for (int i = 0; i < milliseconds; ++i) __nanosleep(1000000);
}

void Windows() {
  for (int i = 0; i < 1000; ++i) {
    outside<<<1, 1>>>();
    cudaProfilerStart();
    inside<<<1, 1>>>();
    cudaProfilerStop();
    if (i % 400 == 399) usleep(200000);
  }
}

void Ranges() {
  for (int step = 0; step < 10; ++step) {
    nvtxRangePushA("step");
    for (int i = 0; i <= step; ++i) inside<<<1, 1>>>();
    nvtxRangePop();
    outside<<<1, 1>>>();
  }
}

void Failures() {
  void* memory;
  cudaSetDevice(99);
  cudaMalloc(&memory, size_t{1} << 50);
  inside<<<1, 1>>>();
  inside<<<1, 4096>>>();
}

void Polls() {
  nap<<<1, 1>>>(50);
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
  }
}

void Managed() {
  int* values;
  cudaMallocManaged(&values, 1 << 20);
  for (int i = 0; i < 1 << 18; ++i) values[i] = 0;
  touch<<<256, 1>>>(values);
  cudaDeviceSynchronize();
  std::printf("%d\n", values[0]);
}

// Four windows, far enough apart for CUPTI to be switched off. A graph joins from the third on.
void Pauses() {
  void* memory;
  cudaGraph_t graph;
  cudaGraphExec_t executable = nullptr;
  cudaMalloc(&memory, 64);
  const auto work = [&](void (*kernel)(), size_t bytes) {
    for (int i = 0; i < 100; ++i) {
      kernel<<<1, 1>>>();
      cudaMemsetAsync(memory, 0, bytes);
      if (executable != nullptr) cudaGraphLaunch(executable, nullptr);
    }
    cudaDeviceSynchronize();
  };
  for (int window = 0; window < 4; ++window) {
    cudaProfilerStart();
    work(inside, 64);
    cudaProfilerStop();
    usleep(100000);
    if (window == 1) {
      cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
      nap<<<1, 1, 0, cudaStreamPerThread>>>(0);
      cudaStreamEndCapture(cudaStreamPerThread, &graph);
      cudaGraphInstantiate(&executable, graph, 0);
    }
    work(outside, 8);
  }
}

// One stream hangs while another goes on; the process is killed while it waits.
void HangBesideWork() {
  cudaStream_t stuck;
  cudaStreamCreateWithFlags(&stuck, cudaStreamNonBlocking);
  inside<<<1, 1>>>();
  outside<<<1, 1>>>();
  nap<<<1, 1, 0, stuck>>>(3000);
  outside<<<1, 1, 0, stuck>>>();
  for (int i = 0; i < 1000; ++i) inside<<<1, 1>>>();
  alarm(1);
  cudaStreamSynchronize(nullptr);
  cudaStreamSynchronize(stuck);
}

// Killed with a full queue of 2 ms kernels, 250 ms after the hundredth finished.
void Saturated() {
  cudaEvent_t marks[450];
  for (cudaEvent_t& mark : marks) cudaEventCreateWithFlags(&mark, cudaEventDisableTiming);
  for (int i = 0; i < 450; ++i) {
    nap<<<1, 1>>>(2);
    cudaEventRecord(marks[i]);
  }
  cudaEventSynchronize(marks[99]);
  usleep(250000);
  raise(SIGKILL);
}

// 30 million kernels in graphs that also hold a copy and a memset. Prints resident KiB as it goes.
void Soak() {
  char* memory;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaMalloc(&memory, 128);
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(memory, 0, 64, cudaStreamPerThread);
  cudaMemcpyAsync(memory + 64, memory, 64, cudaMemcpyDeviceToDevice, cudaStreamPerThread);
  for (int i = 0; i < 500; ++i) inside<<<1, 1, 0, cudaStreamPerThread>>>();
  cudaStreamEndCapture(cudaStreamPerThread, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (int i = 1; i <= 60000; ++i) {
    cudaGraphLaunch(executable, cudaStreamPerThread);
    if (i % 6000 != 0) continue;
    long pages = 0;
    FILE* status = std::fopen("/proc/self/statm", "r");
    if (std::fscanf(status, "%*d %ld", &pages) == 1)
      std::printf("%ld\n", pages * getpagesize() / 1024);
    std::fclose(status);
  }
}

template <void (*kFault)()>
void AfterWork() {
  for (int i = 0; i < 100; ++i) inside<<<1, 1>>>();
  kFault();
}
void Assert() { asserts<<<1, 1>>>(1); }
void Trap() { traps<<<1, 1>>>(); }

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenes = {
      {"windows", Windows},      {"ranges", Ranges},   {"failures", Failures},
      {"polls", Polls},          {"managed", Managed}, {"hang", HangBesideWork},
      {"saturated", Saturated},  {"soak", Soak},       {"assert", AfterWork<Assert>},
      {"trap", AfterWork<Trap>}, {"pauses", Pauses}};
  if (argc != 2 || scenes.count(argv[1]) == 0) return std::puts("usage: scenes SCENE"), 2;
  scenes.at(argv[1])();
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
