// Tries the CUDA libraries out, as the traced program would.
#pragma once

#include <string>
#include <vector>

namespace warpline {

inline constexpr char kDriverLibrary[] = "libcuda.so.1";
inline constexpr char kNoDriver[] =
    "There is no NVIDIA driver here (libcuda.so.1). Run on a machine with a GPU; a container needs "
    "`--gpus all` or `--nv`.";

struct DriverReport {
  std::string path;  // Empty if none was found.
  int version = 0;   // 13000 for CUDA 13.0.
  std::vector<std::string> devices;
  std::string problem;  // Cause and cure; empty if CUDA starts.
};

// `library` is a path, or a name for the loader to find.
DriverReport ProbeDriver(const std::string& library);

struct CuptiReport {
  std::string version;  // "13.0"
  std::string problem;
};

CuptiReport ProbeCupti(const std::string& path);

}  // namespace warpline
