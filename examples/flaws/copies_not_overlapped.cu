// Flaw: copies and kernels take turns on one stream.
// Fix: copy the next chunks on a second stream while this one is computed.
#include "example.cuh"

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  constexpr int kChunks = 20;
  constexpr size_t kBytes = 16 << 20;
  const char* host = PinnedMemory(kBytes);
  char* device = DeviceMemory(kChunks * kBytes);
  cudaStream_t compute = NewStream();
  cudaStream_t copy = flawed ? compute : NewStream();
  cudaEvent_t copied = nullptr;
  CHECK(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    CHECK(cudaMemcpyAsync(device + chunk * kBytes, host, kBytes, cudaMemcpyHostToDevice, copy));
    CHECK(cudaEventRecord(copied, copy));
    CHECK(cudaStreamWaitEvent(compute, copied));
    LaunchCompute(2000, compute);
  }
  return Finish();
}
