// Lets bench/overhead.py start many jobs at once and then time them one by one.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>

// Calls work(steps). With BENCH_TURNS=COUNT:FOLDER, waits for a turn before each share of them.
template <typename Work>
void take_turns(long steps, Work work) {
  const char* setting = std::getenv("BENCH_TURNS");
  if (setting == nullptr) return work(steps);
  char* colon = nullptr;
  const long count = std::strtol(setting, &colon, 10);
  const std::string folder = colon + 1;
  for (long turn = 0; turn <= count; ++turn) {
    std::ofstream(folder + "/waiting") << getpid();
    std::ifstream(folder + "/go").get();
    if (turn < count) work((steps + turn) / count);
  }
}
