// What held a process's memory: at its peak, at a chosen time, from step to step and at the end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/model/live_memory.h"
#include "launcher/model/selection.h"

namespace warpline {

struct MemoryMoment {
  uint64_t time_ns = 0;
  std::string step;  // Raw.
  BytesByKind bytes;
  bool knows_tensors = false;
  // What else the device has in use: contexts, code, other processes.
  std::optional<uint64_t> beyond_bytes;
  std::vector<Holding> holdings;  // As LargestHoldings gives them.

  MemorySplit split() const { return bytes.Split(knows_tensors); }
};

struct MemoryGrowth {
  // Of kind kAllocator, it stands for all of PyTorch's allocator, with the line that asked for
  // most.
  MemoryHolder holder;
  bool is_per_step = false;
  double rate = 0;  // Bytes a step, or a second.
  uint64_t grown_bytes = 0;
  uint64_t most_bytes = 0;  // That it came to hold.
  TimeSpan span;
};

struct StepMemory {
  NameId name = 0;
  uint64_t end_ns = 0;
  uint64_t tensor_bytes = 0;
  uint64_t held_bytes = 0;
};

struct DeviceMemory {
  uint32_t device = 0;  // Or kHostMemory.
  MemoryMoment peak;    // When most was in use, not counting PyTorch's unused cache.
  std::optional<MemoryMoment> chosen;
  uint64_t most_held_bytes = 0;
  uint64_t most_tensor_bytes = 0;
  std::vector<MemoryGrowth> growth;  // The most grown first.
  std::vector<Holding> never_freed;  // Only of a program without Python or PyTorch that exited.
  std::vector<StepMemory> steps;
};

struct MemoryUse {
  std::vector<DeviceMemory> devices;  // By number.
  bool has_tensors = false;
  bool has_torch_pool = false;  // PyTorch asks CUDA for each tensor, and reports none itself.
  bool has_allocator = false;   // PyTorch's.
  bool lacks_owners = false;    // Some stacks have no native frames.
  TimeSpan known;               // Before it, only what lived on into it is known.

  // Whether recording with --memory would tell more.
  bool lacks_tensors() const { return has_allocator && !has_tensors && !has_torch_pool; }

  const DeviceMemory* Of(uint32_t device) const {
    for (const DeviceMemory& memory : devices) {
      if (memory.device == device) return &memory;
    }
    return nullptr;
  }
};

}  // namespace warpline
