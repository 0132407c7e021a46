// An nvprof file stores a call as a number (a cbid) in the runtime's or the driver's table.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpline::nvvp {

struct CallId {
  bool runtime = false;
  uint32_t cbid = 0;  // 0 for a call that nvvp and nvprof do not know.
};

// Takes a name without version or stream suffix.
CallId FindCallId(std::string_view name);

// An unknown id gives "runtime call 500".
std::string CallName(CallId id);

}  // namespace warpline::nvvp
