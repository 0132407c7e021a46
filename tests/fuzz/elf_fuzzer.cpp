// The program that `run` and `doctor` inspect.
#include "launcher/run/elf.h"
#include "tests/fuzz/drive.h"

void warpline::fuzz::Feed(std::string_view input) { ReadElf(AsFile(input)); }
