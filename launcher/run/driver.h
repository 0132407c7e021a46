// Tries the CUDA libraries out, as the traced program would.
#pragma once

#include <string>
#include <vector>

#include "launcher/run/program.h"

namespace warpline {

inline constexpr char kDriverLibrary[] = "libcuda.so.1";
inline constexpr char kNoDriver[] =
    "There is no NVIDIA driver here (libcuda.so.1). Run on a machine with a GPU; a container needs "
    "`--gpus all` or `--nv`.";

struct DriverReport {
  int version = 0;  // 13000 for CUDA 13.0.
  std::vector<std::string> devices;
  std::string problem;  // Cause and cure; empty if CUDA starts.
};

// The libcuda that the program would load; empty if there is none.
std::string FindDriver(const Program& program);

DriverReport ProbeDriver(const std::string& path);

struct CuptiReport {
  std::string version;  // "13.0"
  std::string problem;
};

CuptiReport ProbeCupti(const std::string& path);

}  // namespace warpline
