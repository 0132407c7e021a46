// Flaw: a table is copied row by row.
// Fix: one copy for the table.
#include "example.cuh"

int main(int argc, char** argv) {
  constexpr size_t kRowBytes = 256;
  constexpr size_t kTableBytes = 100 * kRowBytes;
  const size_t piece = IsFlawed(argc, argv) ? kRowBytes : kTableBytes;
  const char* host = PinnedMemory(kTableBytes);
  char* device = DeviceMemory(kTableBytes);
  for (int i = 0; i < 20; ++i) {
    for (size_t at = 0; at < kTableBytes; at += piece) {
      CHECK(cudaMemcpyAsync(device + at, host + at, piece, cudaMemcpyHostToDevice));
    }
    LaunchCompute(500);
  }
  return Finish();
}
