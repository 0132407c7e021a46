// nvprof's flags that Warpline has no use for, so that old scripts get an answer that helps.
#pragma once

#include <string>
#include <vector>

#include "launcher/run/options.h"

namespace warpline {

std::vector<Flag> NvprofFlags(RunOptions& options);

// Throws UserError for a refused flag. Returns a note for each one that has no effect.
std::vector<std::string> CheckNvprofFlags(const RunOptions& options);

}  // namespace warpline
