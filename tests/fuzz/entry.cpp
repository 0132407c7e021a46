#include <cstdint>

#include "launcher/util/error.h"
#include "tests/fuzz/drive.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    warpline::fuzz::Feed({reinterpret_cast<const char*>(data), size});
  } catch (const warpline::UserError&) {
    return 0;
  }
  return 0;
}
