// The words for memory that reports, findings and the page share. Names in them are raw.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/memory_use.h"

namespace warpline {

inline constexpr char kRecordTensorsAdvice[] =
    "Record with --memory to see the live tensors by line, and with --torch by module too.";

struct MemoryPart {
  std::string_view keyword;  // For JSON: "tensors".
  std::string_view title;
  uint64_t bytes = 0;
  bool is_restated = false;              // Its bytes are those of the parts before it.
  std::vector<const Holding*> holdings;  // Into the moment.
};

// Those that are known. Only a restated one overlaps others.
std::vector<MemoryPart> PartsOf(const MemoryMoment& moment);
std::string_view PartKeyword(HolderKind kind);

std::string Size(uint64_t bytes);                             // "4.00 MiB"
std::string MemoryName(uint32_t device);                      // "GPU 0"
std::string TimeSince(uint64_t origin_ns, uint64_t time_ns);  // "1.20 s"
std::string DescribeRate(const MemoryGrowth& growth);         // "+32 MiB a step"
std::string DescribeGrowth(const MemoryGrowth& growth);       // That, ", train.py:10, blocks.2"

}  // namespace warpline
