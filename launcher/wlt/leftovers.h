#pragma once

#include <cstdint>
#include <string>

namespace warpline {

// For a process of this host that has ended: moves what its live files hold into its segments, and
// removes them, which frees 20 MiB each. The trace reads the same before, meanwhile and after, so
// on any trouble this just leaves the files be.
void SealLeftovers(const std::string& folder, uint32_t pid);

}  // namespace warpline
