// Finds the holders whose memory keeps growing.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "launcher/model/attribution.h"
#include "launcher/model/memory_trend.h"
#include "launcher/model/memory_use.h"

namespace warpline {

// Follows a LiveMemory in time order: first through what a cut or --keep-last has left of the
// earlier allocations, and then through the part that is known in full.
class GrowthWatch {
 public:
  GrowthWatch(const Process& process, const MemoryHolders& holders, const LiveMemory& live)
      : process_(process), holders_(holders), live_(live) {}

  // After it has been applied.
  void Add(const MemoryChange& change, size_t device);
  void BeginKnownPart(uint64_t time_ns);
  void EndStep(const StepRange& step);
  void NoteRefusal(uint32_t device_id, uint64_t time_ns);
  // Takes the end of the program's work, after which it may free everything or idle.
  void Finish(uint64_t active_until_ns);

  std::vector<MemoryGrowth> Growth(size_t device) const;

 private:
  std::optional<MemoryGrowth> Judge(std::span<const uint32_t> holders) const;
  std::optional<MemoryTrend> TrendIn(std::span<const MemoryLook> looks,
                                     std::span<const uint32_t> holders) const;
  bool IsRefusedSince(uint64_t time_ns, uint32_t holder) const;
  std::optional<MemoryTrend> JudgeByTime(std::span<const uint32_t> holders) const;
  std::span<const MemoryLook> LooksBeyondSteps() const;
  std::optional<MemoryTrend> JudgeBySurvivors(std::span<const uint32_t> holders) const;
  uint64_t BytesBefore(uint64_t time_ns, uint32_t holder) const;
  std::optional<MemoryGrowth> JudgeAllocator(size_t device) const;
  bool IsDueToTensors(const MemoryGrowth& allocator, std::span<const MemoryGrowth> found,
                      size_t device) const;

  const Process& process_;
  const MemoryHolders& holders_;
  const LiveMemory& live_;
  std::vector<uint64_t> bytes_, most_bytes_;    // By holder.
  std::vector<uint64_t> most_allocator_bytes_;  // By device.
  TimeLooks earlier_, known_;
  StepLooks steps_;
  std::vector<LiveAmount> survivors_;        // By holder, where the known part begins.
  std::map<uint32_t, uint64_t> refused_ns_;  // The last time, by the device's number.
  uint64_t known_from_ns_ = UINT64_MAX;
  uint64_t active_until_ns_ = 0;
  uint64_t step_number_ = 0;
};

}  // namespace warpline
