#include "launcher/model/memory_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "launcher/util/text.h"

namespace warpline {
namespace {

// "32 MiB" and "1.5 GiB".
std::string RoundSize(double bytes) {
  std::string text = FormatBytes(bytes);
  const size_t point = text.find('.');
  if (point == std::string::npos) return text;
  const size_t blank = text.find(' ');
  const size_t last = text.find_last_not_of('0', blank - 1);
  const size_t end = last == point ? point : last + 1;
  return text.erase(end, blank - end);
}

}  // namespace

std::string_view PartKeyword(HolderKind kind) {
  switch (kind) {
    case HolderKind::kTensor:
    case HolderKind::kGraphTensor:
      return "tensors";
    case HolderKind::kAllocator:
      return "allocator";
    case HolderKind::kAllocatorGraphs:
    case HolderKind::kGraph:
      return "graph_pools";
    case HolderKind::kLibrary:
      return "libraries";
    default:
      return "program";
  }
}

std::vector<MemoryPart> PartsOf(const MemoryMoment& moment) {
  const MemorySplit split = moment.split();
  std::vector<MemoryPart> parts;
  if (moment.knows_tensors) {
    parts.push_back({"tensors", "Live tensors", split.tensors});
    parts.push_back({"cached", "Cached but unused", split.cached});
    // PyTorch's error gives the sum of the tensors, but none of their lines.
    if (std::ranges::any_of(moment.holdings, [](const Holding& it) {
          return it.holder.kind == HolderKind::kAllocator;
        })) {
      parts.push_back({"allocator", "Those together, by the line that made PyTorch take more",
                       moment.bytes[HolderKind::kAllocator], true});
    }
  } else {
    parts.push_back({"allocator", "PyTorch's tensors and cache, by the line that made it grow",
                     split.allocator});
  }
  parts.push_back({"graph_pools", "Graph pools", split.graph_pools});
  parts.push_back({"libraries", "Libraries", split.libraries});
  parts.push_back({"program", "The program's own", split.program});
  if (moment.beyond_bytes) {
    parts.push_back(
        {"beyond", "Beyond those: contexts, code, other processes", *moment.beyond_bytes});
  }
  for (const Holding& holding : moment.holdings) {
    const HolderKind kind = holding.holder.kind;
    if (moment.knows_tensors && kind == HolderKind::kUnknown) continue;
    const auto part = std::ranges::find(parts, PartKeyword(kind), &MemoryPart::keyword);
    if (part != parts.end()) part->holdings.push_back(&holding);
  }
  return parts;
}

std::string Size(uint64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

std::string MemoryName(uint32_t device) {
  return device == kHostMemory ? "pinned host memory" : fmt::format("GPU {}", device);
}

std::string TimeSince(uint64_t origin_ns, uint64_t time_ns) {
  return FormatDuration(static_cast<double>(time_ns - std::min(time_ns, origin_ns)));
}

std::string DescribeRate(const MemoryGrowth& growth) {
  if (growth.is_per_step) return fmt::format("+{} a step", RoundSize(growth.rate));
  constexpr uint64_t kMinuteNs = 60'000'000'000;
  const uint64_t length_ns = growth.span.to_ns - growth.span.from_ns;
  if (length_ns > 120 * kMinuteNs) return fmt::format("+{} an hour", RoundSize(3600 * growth.rate));
  if (length_ns > 2 * kMinuteNs) return fmt::format("+{} a minute", RoundSize(60 * growth.rate));
  return fmt::format("+{} a second", RoundSize(growth.rate));
}

std::string DescribeGrowth(const MemoryGrowth& growth) {
  const bool is_allocator = growth.holder.kind == HolderKind::kAllocator;
  if (is_allocator && growth.holder.line.empty()) {
    return DescribeRate(growth) + ", PyTorch's allocator";
  }
  return fmt::format("{}, {}{}", DescribeRate(growth),
                     is_allocator ? "PyTorch's allocator, asking most at " : "",
                     growth.holder.Describe());
}

}  // namespace warpline
