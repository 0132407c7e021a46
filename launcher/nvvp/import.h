#pragma once

#include <memory>
#include <string>

#include "launcher/model/source.h"

namespace warpline {

// Opens a file that nvprof or nvvp wrote, in format version 8 to 28. Such files begin with
// "SQLite format 3". It is never modified. Throws UserError, as does reading a damaged one.
std::unique_ptr<Source> OpenNvvp(const std::string& path);

}  // namespace warpline
