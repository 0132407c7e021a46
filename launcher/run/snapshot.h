#pragma once

#include <string>

namespace warpline {

// Copies a trace folder, which may be growing, to `output` or, if that is empty, to a fresh name
// beside it. Returns the new folder. Throws UserError.
std::string TakeSnapshot(const std::string& folder, std::string output);

}  // namespace warpline
