#pragma once

#include <string_view>

namespace warpline::preload {

bool IsCuptiExport(std::string_view name);

// What a program should get when it looks up a CUPTI function and finds it at `address`.
void* WrapCuptiAddress(const char* name, void* address);

}  // namespace warpline::preload
