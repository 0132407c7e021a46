// A plug-in that brings the shared runtime along, as a Python extension does.
#include "tests/programs/program.h"

extern "C" void RunPlugin() {
  static program::KernelImage image = {.name = "direct"};
  CHECK(cudaMemcpy(program::DeviceMemory(8), "1234567", 8, cudaMemcpyHostToDevice));
  program::LaunchAndWait(image, 7);
}

// Each copy of the runtime has a last error of its own.
extern "C" int Misstep() { return cudaSetDevice(99); }
extern "C" int LastError() { return cudaGetLastError(); }
