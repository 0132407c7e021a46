// Sums a large array in four slices, each copied and reduced on a stream of its own, so that one
// slice's kernel overlaps the next slice's copy. A warm-up before cudaProfilerStart and a check
// after cudaProfilerStop stay out of a trace taken with --profile-from-start off.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call)                                                       \
  do {                                                                    \
    if (const cudaError_t error = (call); error != cudaSuccess) {         \
      std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); \
      std::exit(1);                                                       \
    }                                                                     \
  } while (0)

using Sum = unsigned long long;

constexpr int kStreams = 4;
constexpr int kPasses = 3;
constexpr size_t kSlice = 2 << 20;
constexpr int kBlocks = 16;
constexpr int kThreads = 256;

__global__ void warm_up() {}

__global__ void square(unsigned* values, size_t count) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    values[i] *= values[i];
  }
}

__global__ void sum(const unsigned* values, size_t count, Sum* total) {
  __shared__ Sum partial[kThreads];
  Sum own = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    own += values[i];
  }
  partial[threadIdx.x] = own;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

struct Slice {
  cudaStream_t stream;
  unsigned* host_values;
  unsigned* values;
  Sum* host_total;
  Sum* total;
};

void Enqueue(const Slice& slice) {
  CHECK(cudaMemsetAsync(slice.total, 0, sizeof(Sum), slice.stream));
  CHECK(cudaMemcpyAsync(slice.values, slice.host_values, kSlice * sizeof(unsigned),
                        cudaMemcpyHostToDevice, slice.stream));
  square<<<kBlocks, kThreads, 0, slice.stream>>>(slice.values, kSlice);
  sum<<<kBlocks, kThreads, 0, slice.stream>>>(slice.values, kSlice, slice.total);
  CHECK(cudaMemcpyAsync(slice.host_total, slice.total, sizeof(Sum), cudaMemcpyDeviceToHost,
                        slice.stream));
}

int main() {
  Slice slices[kStreams];
  Sum expected = 0;
  for (int s = 0; s < kStreams; ++s) {
    Slice& slice = slices[s];
    CHECK(cudaStreamCreateWithFlags(&slice.stream, cudaStreamNonBlocking));
    nvtxNameCudaStreamA(slice.stream, ("slice " + std::to_string(s)).c_str());
    CHECK(cudaMallocHost(&slice.host_values, kSlice * sizeof(unsigned)));
    CHECK(cudaMallocHost(&slice.host_total, sizeof(Sum)));
    CHECK(cudaMalloc(&slice.values, kSlice * sizeof(unsigned)));
    CHECK(cudaMalloc(&slice.total, sizeof(Sum)));
    for (size_t i = 0; i < kSlice; ++i) {
      const unsigned value = slice.host_values[i] = (i + s) % 100;
      expected += value * value;
    }
    Enqueue(slice);
  }
  warm_up<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());

  CHECK(cudaProfilerStart());
  for (int pass = 0; pass < kPasses; ++pass) {
    nvtxRangePushA("pass");
    for (const Slice& slice : slices) Enqueue(slice);
    for (const Slice& slice : slices) CHECK(cudaStreamSynchronize(slice.stream));
    nvtxRangePop();
  }
  CHECK(cudaProfilerStop());

  warm_up<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
  Sum found = 0;
  for (const Slice& slice : slices) found += *slice.host_total;
  std::printf("sum of squares: %llu (%s)\n", found, found == expected ? "correct" : "WRONG");
  return found == expected ? 0 : 1;
}
