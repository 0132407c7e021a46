// Flaw: the host prepares a batch only once the GPU has finished the last.
// Fix: prepare it meanwhile.
#include "example.cuh"

static void PrepareBatch() {
  const NvtxRange range("prepare batch");
  ComputeOnHost(2000);
}

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  for (int batch = 0; batch < 20; ++batch) {
    PrepareBatch();
    LaunchCompute(2500);
    if (flawed) CHECK(cudaDeviceSynchronize());
  }
  return Finish();
}
