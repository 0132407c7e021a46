#include "launcher/viewer/occupancy.h"

#include <algorithm>

namespace warpline {
namespace {

constexpr uint64_t kWarpSize = 32;
constexpr uint64_t kRegisterUnit = 256;

uint64_t RoundUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

// The register file is split among the schedulers, and a warp's registers lie within one part.
uint64_t BlocksByRegisters(const Device& device, const WorkShape& kernel, uint64_t block_warps) {
  const auto& fields = device.fields;
  const uint64_t parts = fields[wlt::kComputeMajor] == 6 && fields[wlt::kComputeMinor] == 0 ? 2 : 4;
  const uint64_t per_warp = RoundUp(kernel.registers * kWarpSize, kRegisterUnit);
  return fields[wlt::kMaxRegistersPerMultiprocessor] / parts / per_warp * parts / block_warps;
}

uint64_t BlocksBySharedMemory(const Device& device, const WorkShape& kernel) {
  const bool ampere_or_later = device.fields[wlt::kComputeMajor] >= 8;
  uint64_t reserved = device.fields[wlt::kReservedSharedBytesPerBlock];
  // nvprof files do not say how much the driver keeps for itself.
  if (reserved == 0 && ampere_or_later) reserved = 1024;
  const uint64_t per_block =
      RoundUp(reserved + kernel.static_shared_bytes + kernel.dynamic_shared_bytes,
              ampere_or_later ? 128 : 256);
  if (per_block == 0) return UINT64_MAX;
  return device.fields[wlt::kMaxSharedBytesPerMultiprocessor] / per_block;
}

}  // namespace

std::optional<Occupancy> ComputeOccupancy(const Device& device, const WorkShape& kernel) {
  const uint64_t threads = uint64_t{kernel.block[0]} * kernel.block[1] * kernel.block[2];
  if (threads == 0 || kernel.registers == 0) return std::nullopt;
  for (const auto field :
       {wlt::kComputeMajor, wlt::kMaxWarpsPerMultiprocessor, wlt::kMaxBlocksPerMultiprocessor,
        wlt::kMaxRegistersPerMultiprocessor, wlt::kMaxSharedBytesPerMultiprocessor}) {
    if (device.fields[field] == 0) return std::nullopt;
  }
  const uint64_t max_warps = device.fields[wlt::kMaxWarpsPerMultiprocessor];
  const uint64_t block_warps = RoundUp(threads, kWarpSize) / kWarpSize;
  const uint64_t by_warps = max_warps / block_warps;
  const uint64_t by_registers = BlocksByRegisters(device, kernel, block_warps);
  const uint64_t by_shared_memory = BlocksBySharedMemory(device, kernel);
  const uint64_t by_blocks = device.fields[wlt::kMaxBlocksPerMultiprocessor];
  const uint64_t blocks = std::min({by_warps, by_registers, by_shared_memory, by_blocks});
  // The kernel ran, so a result of none means that the numbers are wrong.
  if (blocks == 0) return std::nullopt;
  return Occupancy{.blocks = static_cast<uint32_t>(blocks),
                   .warps = static_cast<uint32_t>(blocks * block_warps),
                   .max_warps = static_cast<uint32_t>(max_warps),
                   .limited_by_warps = blocks == by_warps,
                   .limited_by_registers = blocks == by_registers,
                   .limited_by_shared_memory = blocks == by_shared_memory,
                   .limited_by_blocks = blocks == by_blocks};
}

}  // namespace warpline
