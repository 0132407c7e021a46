// Flaw: scratch memory is allocated and freed in every iteration.
// Fix: allocate it once.
#include "example.cuh"

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  constexpr size_t kBytes = 64 << 20;
  char* kept = flawed ? nullptr : DeviceMemory(kBytes);
  for (int i = 0; i < 40; ++i) {
    char* scratch = flawed ? DeviceMemory(kBytes) : kept;
    CHECK(cudaMemsetAsync(scratch, 0, kBytes));
    LaunchCompute(500);
    if (flawed) CHECK(cudaFree(scratch));
  }
  return Finish();
}
