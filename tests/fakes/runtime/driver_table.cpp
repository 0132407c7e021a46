#include "tests/fakes/runtime/driver_table.h"

#include <dlfcn.h>

namespace fake {
namespace {

using LookUp = decltype(&cuGetProcAddress_v2);

decltype(&cuDevicePrimaryCtxRelease) release_context = nullptr;

// The real runtime, too, tidies up after the driver has shut down, and is refused.
__attribute__((destructor)) void TidyUp() {
  if (release_context != nullptr) release_context(0);
}

DriverTable LookUpAll(LookUp look_up, cuuint64_t flags) {
  DriverTable table{};
#define FAKE_LOOK_UP(name, version) \
  look_up(#name, reinterpret_cast<void**>(&table.name), version, flags, nullptr);
  FAKE_DRIVER_FUNCTIONS(FAKE_LOOK_UP)
#undef FAKE_LOOK_UP
  return table;
}

Driver Start() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return {.status = cudaErrorInsufficientDriver};
  auto look_up = reinterpret_cast<LookUp>(dlsym(library, "cuGetProcAddress_v2"));
  look_up("cuGetProcAddress", reinterpret_cast<void**>(&look_up), 12000, 0, nullptr);

  Driver driver;
  driver.legacy = LookUpAll(look_up, CU_GET_PROC_ADDRESS_DEFAULT);
  driver.per_thread = LookUpAll(look_up, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  driver.status = driver.legacy.cuInit(0);
  if (driver.status != CUDA_SUCCESS) return driver;
  const void* link = nullptr;
  if (driver.legacy.cuGetExportTable(&link, &kToolLinkId) != CUDA_SUCCESS) {
    return {.status = cudaErrorSystemDriverMismatch};  // It is a real driver.
  }
  driver.link = static_cast<const ToolLink*>(link);
  release_context = driver.legacy.cuDevicePrimaryCtxRelease;
  // Start-up makes driver calls outside any runtime call.
  int devices = 0;
  driver.legacy.cuDeviceGetCount(&devices);
  return driver;
}

}  // namespace

const Driver& StartedDriver() {
  static const Driver driver = Start();
  return driver;
}

}  // namespace fake
