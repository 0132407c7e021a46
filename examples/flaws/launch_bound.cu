// Flaw: each kernel is over before the host has launched the next.
// Fix: fuse a hundred of them into one.
#include "example.cuh"

int main(int argc, char** argv) {
  const int fused = IsFlawed(argc, argv) ? 1 : 100;
  for (int i = 0; i < 1000; i += fused) {
    ComputeOnHost(15);  // What a framework spends on choosing a kernel.
    LaunchCompute(3 * fused);
  }
  return Finish();
}
