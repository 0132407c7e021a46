// Whose an allocation is: the library that made it, and the user's line and module.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "launcher/model/stacks.h"

namespace warpline {

using wlt::Allocation;
using wlt::AllocationKind;

// Stands for pinned memory where a GPU's number would be.
inline constexpr uint32_t kHostMemory = UINT32_MAX;

template <typename Record>
uint32_t DeviceOfMemory(const Record& row) {
  return row.kind == AllocationKind::kPinned ? kHostMemory : row.device;
}

enum class HolderKind : uint8_t {
  kTensor,
  kGraphTensor,      // Made during a capture.
  kAllocator,        // What PyTorch's allocator took from CUDA. Its tensors lie inside,
  kAllocatorGraphs,  // and those of captures inside this.
  kGraph,            // Graphs' allocation nodes.
  kLibrary,
  kProgram,
  kUnknown,  // The stack has no native frames to tell by.
  kCount,
};

// Allocations that are told of together. Its text is raw.
struct MemoryHolder {
  uint32_t device = 0;
  HolderKind kind = HolderKind::kProgram;
  bool is_managed = false;
  std::string library;  // "NCCL".
  SourceLine line;
  std::string module;
  std::string op;  // Only for want of a line, as in a backward pass.

  bool is_tensor() const { return kind <= HolderKind::kGraphTensor; }
  // "NCCL, train.py:10, blocks.2".
  std::string Describe() const;
  auto operator<=>(const MemoryHolder&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The user's line of an allocation's stack. Empty where it shows only libraries' native code.
SourceLine AllocatingLine(const Process& process, const Stack& stack);

// Numbers one process's holders densely from 0.
class MemoryHolders {
 public:
  explicit MemoryHolders(const Process& process) : process_(process) {}

  uint32_t IdOf(const Allocation& row);
  const MemoryHolder& operator[](uint32_t id) const { return *holders_[id]; }
  size_t size() const { return holders_.size(); }
  bool has_tensors() const { return has_tensors_; }
  bool has_torch_pool() const { return has_torch_pool_; }

 private:
  struct Site {
    NameId stack;
    NameId module;
    NameId op;
    uint32_t device;
    AllocationKind kind;
    bool during_capture;

    bool operator==(const Site&) const = default;
  };
  struct SiteHash {
    size_t operator()(const Site& site) const;
  };

  // A holder with all that follows from the stack alone.
  const MemoryHolder& OfStack(NameId stack);
  MemoryHolder OfSite(const Site& site);

  const Process& process_;
  std::unordered_map<Site, uint32_t, SiteHash> sites_;
  std::unordered_map<NameId, MemoryHolder> stacks_;
  std::map<MemoryHolder, uint32_t> ids_;
  std::vector<const MemoryHolder*> holders_;
  bool has_tensors_ = false;
  bool has_torch_pool_ = false;
};

}  // namespace warpline
