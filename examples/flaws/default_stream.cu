// Flaw: four streams should run side by side, but a memset that names no stream goes to the default
// one, which waits for them all and holds them all up.
// Fix: name the stream.
#include "example.cuh"

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  constexpr int kStreams = 4;
  constexpr size_t kBytes = 1024;
  cudaStream_t streams[kStreams];
  for (cudaStream_t& stream : streams) stream = NewStream();
  char* counters = DeviceMemory(kStreams * kBytes);
  for (int i = 0; i < 10 * kStreams; ++i) {
    const int lane = i % kStreams;
    CHECK(cudaMemsetAsync(counters + lane * kBytes, 0, kBytes, flawed ? nullptr : streams[lane]));
    LaunchCompute(1000, streams[lane]);
  }
  return Finish();
}
