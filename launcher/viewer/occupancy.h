// Theoretical occupancy: how many of a kernel's warps fit on one multiprocessor at once.
#pragma once

#include <cstdint>
#include <optional>

#include "launcher/model/events.h"
#include "launcher/model/process.h"

namespace warpline {

struct Occupancy {
  uint32_t blocks = 0;
  uint32_t warps = 0;
  uint32_t max_warps = 0;
  // Each of these leaves no room for another block.
  bool limited_by_warps = false;
  bool limited_by_registers = false;
  bool limited_by_shared_memory = false;
  bool limited_by_blocks = false;
};

// As the toolkit's calculator gives it with the default carve-out. Empty if the trace lacks the
// device's limits or the kernel's needs.
std::optional<Occupancy> ComputeOccupancy(const Device& device, const WorkShape& kernel);

}  // namespace warpline
