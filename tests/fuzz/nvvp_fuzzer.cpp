// An nvprof file.
#include "launcher/nvvp/import.h"
#include "tests/fuzz/drive.h"

void warpline::fuzz::Feed(std::string_view input) { Consume(*OpenNvvp(AsFile(input))); }
