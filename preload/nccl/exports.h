// The NCCL functions that the library stands in for, as dlsym needs to know them.
#pragma once

#include <string_view>

namespace warpline::preload {

bool IsNcclExport(std::string_view name);

// Our wrapper around `address`, which a look-up of `name` in a library gave; `address` itself if
// the wrapper already serves another copy of NCCL.
void* WrapNcclAddress(std::string_view name, void* address);

}  // namespace warpline::preload
