// Flaw: four blocks do all the work while the other multiprocessors have none.
// Fix: enough blocks for the GPU.
#include "example.cuh"

__global__ void Smooth(float* values, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    float value = values[i];
    for (int round = 0; round < 200; ++round) value = sqrtf(value + 1);
    values[i] = value;
  }
}

int main(int argc, char** argv) {
  constexpr int kCount = 1 << 18;
  constexpr int kBlockThreads = 1024;
  const int blocks = IsFlawed(argc, argv) ? 4 : kCount / kBlockThreads;
  auto* values = reinterpret_cast<float*>(DeviceMemory(kCount * sizeof(float)));
  CHECK(cudaMemset(values, 0, kCount * sizeof(float)));
  for (int i = 0; i < 20; ++i) Smooth<<<blocks, kBlockThreads>>>(values, kCount);
  return Finish();
}
