// Flaw: the host waits after every kernel, so the GPU then waits for the host.
// Fix: wait once, at the end.
#include "example.cuh"

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  for (int i = 0; i < 200; ++i) {
    ComputeOnHost(40);
    LaunchCompute(100);
    if (flawed) CHECK(cudaDeviceSynchronize());
  }
  return Finish();
}
