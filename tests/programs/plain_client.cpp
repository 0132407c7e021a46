// A CUPTI client that takes no care, to show that the fakes punish that as the real libraries do.
// It runs 1000 kernels, ends as the first word says, flushes and prints what it got.
#include <cupti.h>

#include "tests/programs/program.h"

using namespace program;

namespace {

size_t buffer_bytes = 0;
std::atomic<int> kernels{0};
std::atomic<int> timed{0};

void LendBuffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = new uint8_t[buffer_bytes];
  *size = buffer_bytes;
  *most_records = 0;
}

void CountKernels(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS) {
    ++kernels;
    timed += reinterpret_cast<CUpti_ActivityKernel9*>(record)->start != 0 ? 1 : 0;
  }
  delete[] buffer;
}

}  // namespace

int main(int argc, char** argv) {
  const Arguments arguments(argc, argv);
  buffer_bytes = 1024 * arguments.Number("buffer-kb", 4096);
  auto pinned = static_cast<uint8_t>(arguments.Number("pinned"));
  size_t size = sizeof(pinned);
  CHECK(cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &size,
                                  &pinned));
  CHECK(cuptiActivityRegisterCallbacks(LendBuffer, CountKernels));
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));

  static KernelImage before = {.name = "before"};
  static KernelImage stuck = {.name = "stuck", .duration_ns = fake::kForever};
  static KernelImage bad_write = {.name = "bad_write", .fault = cudaErrorIllegalAddress};
  LaunchAndWait(before, 1000);
  if (arguments.Word(0) == "hang") {
    Launch(stuck);
  } else {
    Launch(bad_write);
    CHECK(cudaDeviceSynchronize() != cudaErrorIllegalAddress);
  }
  CHECK(cuptiActivityFlushAll(arguments.Number("forced")));
  Say("kernels=" + std::to_string(kernels) + " timed=" + std::to_string(timed));
}
