#include "launcher/viewer/occupancy.h"

#include <gtest/gtest.h>

#include <tuple>

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#endif

namespace warpline {
namespace {

struct Gpu {
  const char* name;
  int major, minor, warps, blocks, shared_kib;
};

constexpr Gpu kH100 = {"H100", 9, 0, 64, 32, 228};

Device DeviceOf(const Gpu& gpu) {
  Device device;
  device.fields[wlt::kComputeMajor] = gpu.major;
  device.fields[wlt::kComputeMinor] = gpu.minor;
  device.fields[wlt::kMaxWarpsPerMultiprocessor] = gpu.warps;
  device.fields[wlt::kMaxBlocksPerMultiprocessor] = gpu.blocks;
  device.fields[wlt::kMaxSharedBytesPerMultiprocessor] = gpu.shared_kib * 1024;
  device.fields[wlt::kMaxRegistersPerMultiprocessor] = 65536;
  return device;
}

WorkShape Kernel(uint16_t threads, uint16_t registers, uint32_t shared_bytes) {
  return {.block = {threads, 1, 1}, .registers = registers, .dynamic_shared_bytes = shared_bytes};
}

TEST(Occupancy, CountsTheDriversOwnSharedMemory) {
  // Four blocks of 57 KiB would fill the 228 exactly, were it not for the KiB kept for each.
  const auto occupancy = ComputeOccupancy(DeviceOf(kH100), Kernel(256, 32, 57 * 1024));
  ASSERT_TRUE(occupancy);
  EXPECT_EQ(occupancy->blocks, 3);
  EXPECT_EQ(occupancy->warps, 24);
  EXPECT_TRUE(occupancy->limited_by_shared_memory);
  EXPECT_FALSE(occupancy->limited_by_registers);
}

TEST(Occupancy, IsUnknownWithoutTheFacts) {
  EXPECT_FALSE(ComputeOccupancy(Device{}, Kernel(256, 32, 0)));
  EXPECT_FALSE(ComputeOccupancy(DeviceOf(kH100), Kernel(0, 32, 0)));
  EXPECT_FALSE(ComputeOccupancy(DeviceOf(kH100), Kernel(256, 0, 0)));
}

#if __has_include(<cuda_occupancy.h>)

cudaOccResult AskToolkit(const Gpu& gpu, const WorkShape& kernel) {
  cudaOccDeviceProp device;
  device.computeMajor = gpu.major;
  device.computeMinor = gpu.minor;
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = gpu.warps * 32;
  device.regsPerBlock = device.regsPerMultiprocessor = 65536;
  device.warpSize = 32;
  device.numSms = 80;
  device.sharedMemPerBlock = 48 * 1024;
  device.sharedMemPerMultiprocessor = gpu.shared_kib * 1024;
  device.reservedSharedMemPerBlock = gpu.major >= 8 ? 1024 : 0;
  device.sharedMemPerBlockOptin =
      device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = 1024;
  function.numRegs = kernel.registers;
  function.sharedSizeBytes = kernel.static_shared_bytes;
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = kernel.dynamic_shared_bytes;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  EXPECT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state,
                                                    kernel.block[0], kernel.dynamic_shared_bytes),
            CUDA_OCC_SUCCESS);
  return result;
}

// Returns whether the kernel can run at all.
bool ExpectToolkitsAnswer(const Gpu& gpu, const WorkShape& kernel) {
  const cudaOccResult theirs = AskToolkit(gpu, kernel);
  if (theirs.activeBlocksPerMultiprocessor == 0) return false;
  const Occupancy ours = ComputeOccupancy(DeviceOf(gpu), kernel).value_or(Occupancy{});
  const auto limits = [&](unsigned factor) { return (theirs.limitingFactors & factor) != 0; };
  EXPECT_EQ(
      std::tuple(static_cast<int>(ours.blocks), ours.limited_by_warps, ours.limited_by_registers,
                 ours.limited_by_shared_memory, ours.limited_by_blocks),
      std::tuple(theirs.activeBlocksPerMultiprocessor, limits(OCC_LIMIT_WARPS),
                 limits(OCC_LIMIT_REGISTERS), limits(OCC_LIMIT_SHARED_MEMORY),
                 limits(OCC_LIMIT_BLOCKS)))
      << gpu.name << ", " << kernel.block[0] << " threads, " << kernel.registers << " registers, "
      << kernel.dynamic_shared_bytes << " bytes";
  return true;
}

TEST(Occupancy, EqualsTheToolkitsCalculator) {
  for (const Gpu& gpu :
       {Gpu{"P100", 6, 0, 64, 32, 64}, Gpu{"P40", 6, 1, 64, 32, 96}, Gpu{"V100", 7, 0, 64, 32, 96},
        Gpu{"T4", 7, 5, 32, 16, 64}, Gpu{"A100", 8, 0, 64, 32, 164}, Gpu{"A10", 8, 6, 48, 16, 100},
        Gpu{"L40", 8, 9, 48, 24, 100}, kH100, Gpu{"B200", 10, 0, 64, 32, 228},
        Gpu{"RTX 5090", 12, 0, 48, 24, 100}}) {
    if (gpu.major > __CUDA_OCC_MAJOR__) continue;
    int compared = 0;
    for (const uint16_t threads : {1, 32, 33, 64, 96, 128, 160, 256, 384, 500, 768, 1024}) {
      for (uint16_t registers = 2; registers <= 255; registers += 3) {
        for (const uint32_t shared : {0, 1, 2000, 6272, 6273, 16384, 49152, 58368, 99000, 200000}) {
          WorkShape kernel = Kernel(threads, registers, shared);
          kernel.static_shared_bytes = registers % 2 * 640;
          compared += ExpectToolkitsAnswer(gpu, kernel) ? 1 : 0;
          if (HasFailure()) return;
        }
      }
    }
    EXPECT_GT(compared, 4000) << gpu.name;
  }
}

#else

TEST(Occupancy, EqualsTheToolkitsCalculator) { GTEST_SKIP() << "needs cuda_occupancy.h"; }

#endif

}  // namespace
}  // namespace warpline
