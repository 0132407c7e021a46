// A .wlt file's header, index and chunk framing.
#include "tests/fuzz/drive.h"

void warpline::fuzz::Feed(std::string_view input) { ConsumeTrace(AsFile(input)); }
