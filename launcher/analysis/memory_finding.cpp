#include "launcher/analysis/memory_finding.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "launcher/model/memory_failures.h"
#include "launcher/model/memory_text.h"

namespace warpline {
namespace {

constexpr uint64_t kLeastGrownBytes = 1 << 20;
constexpr uint64_t kLargeBytes = 64 << 20;
constexpr size_t kMostHolders = 5;

uint64_t GrownBytes(const DeviceMemory& memory) {
  uint64_t bytes = 0;
  for (const MemoryGrowth& growth : memory.growth) bytes += growth.grown_bytes;
  return bytes;
}

std::string AdviceFor(const MemoryHolder& holder, const MemoryUse& use) {
  if (holder.is_tensor() || (holder.kind == HolderKind::kAllocator && use.has_torch_pool)) {
    return "Look for a list, dict or running sum that keeps these tensors, or a result whose "
           "autograd graph holds them. Keep .item() or .detach().cpu() instead.";
  }
  if (holder.kind != HolderKind::kAllocator) {
    return holder.library.empty()
               ? "Free these allocations, or make them once and use them again."
               : "Destroy the handles, plans or buffers that this makes, or use them again.";
  }
  return use.has_tensors ? "The cache grows though the tensors do not, as when their sizes keep "
                           "changing. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
                         : kRecordTensorsAdvice;
}

Finding Describe(const Process& process, const Measurement& measurement,
                 const DeviceMemory& memory) {
  const MemoryGrowth& worst = memory.growth.front();
  const auto device = process.devices.find(memory.device);
  const uint64_t size =
      device == process.devices.end() ? 0 : device->second.fields[wlt::kMemoryBytes];
  Finding finding{
      .id = "memory-growth",
      .title =
          memory.device == kHostMemory ? "Pinned memory keeps growing" : "GPU memory keeps growing",
      .evidence = fmt::format("{}. The process came to hold {} of {}{}.", DescribeGrowth(worst),
                              Size(memory.most_held_bytes), MemoryName(memory.device),
                              RanOutOfMemory(measurement.account) ? ", and ran out of memory" : ""),
      .advice = AdviceFor(worst.holder, measurement.memory),
      .where = {worst.span},
      .at_stake_bytes = GrownBytes(memory)};
  if (size != 0) {
    finding.share =
        std::min(1.0, static_cast<double>(finding.at_stake_bytes) / static_cast<double>(size));
  }
  for (const MemoryGrowth& growth : memory.growth) {
    if (finding.causes.size() == kMostHolders) break;
    MemoryGrowth without_line = growth;
    without_line.holder.line = {};
    const bool is_only_line = without_line.holder.Describe() == MemoryHolder().Describe() &&
                              growth.holder.kind != HolderKind::kAllocator;
    finding.causes.push_back(
        {.keyword = "growth",
         .text = is_only_line ? DescribeRate(growth) : DescribeGrowth(without_line),
         .line = growth.holder.line,
         .bytes = growth.grown_bytes});
  }
  return finding;
}

}  // namespace

void AddMemoryGrowth(const Trace& trace, const std::vector<Measurement>& measurements,
                     std::vector<Finding>& findings) {
  std::optional<Finding> worst;
  size_t processes = 0;
  for (size_t i = 0; i < measurements.size(); ++i) {
    const std::vector<DeviceMemory>& devices = measurements[i].memory.devices;
    const auto memory = std::ranges::max_element(devices, {}, GrownBytes);
    if (memory == devices.end() || GrownBytes(*memory) < kLeastGrownBytes) continue;
    ++processes;
    if (worst && worst->at_stake_bytes >= GrownBytes(*memory)) continue;
    worst = Describe(trace.sources[i]->process(), measurements[i], *memory);
    worst->process = i;
  }
  if (!worst) return;
  worst->processes = processes;
  findings.insert(worst->at_stake_bytes >= kLargeBytes ? findings.begin() : findings.end(), *worst);
}

}  // namespace warpline
