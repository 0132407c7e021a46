// Flaw: every tenth step stops to write a checkpoint.
// Fix: another thread writes it.
#include <future>

#include "example.cuh"

static void WriteCheckpoint() {
  const NvtxRange range("write checkpoint");
  ComputeOnHost(15000);
}

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  std::future<void> written;
  for (int step = 0; step < 35; ++step) {
    const NvtxRange range("step " + std::to_string(step));
    if (step % 10 == 9) {
      written = std::async(std::launch::async, WriteCheckpoint);
      if (flawed) written.wait();
    }
    LaunchCompute(4000);
    CHECK(cudaDeviceSynchronize());
  }
  return Finish();
}
