// Flaw: results are copied to ordinary memory, which is slow and blocks the host although the call
// is cudaMemcpyAsync.
// Fix: pinned memory.
#include <vector>

#include "example.cuh"

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  constexpr int kChunks = 20;
  constexpr size_t kBytes = 16 << 20;
  std::vector<char> pageable(kBytes);
  char* host = flawed ? pageable.data() : PinnedMemory(kBytes);
  const char* device = DeviceMemory(kChunks * kBytes);
  cudaStream_t compute = NewStream();
  cudaStream_t copy = NewStream();
  cudaEvent_t computed = nullptr;
  CHECK(cudaEventCreateWithFlags(&computed, cudaEventDisableTiming));
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    LaunchCompute(2000, compute);
    CHECK(cudaEventRecord(computed, compute));
    CHECK(cudaStreamWaitEvent(copy, computed));
    CHECK(cudaMemcpyAsync(host, device + chunk * kBytes, kBytes, cudaMemcpyDeviceToHost, copy));
  }
  return Finish();
}
