#include "launcher/run/nvprof_flags.h"

#include <fmt/format.h>

#include "launcher/util/error.h"

namespace warpline {
namespace {

enum class Answer : uint8_t { kRefuse, kNote, kAccept };

constexpr char kCounters[] =
    "Warpline traces, and hardware counters need kernels to be replayed. Use Nsight Compute (ncu) "
    "for metrics and events";
constexpr char kSampling[] =
    "Warpline does not sample the CPU. Use `perf record`, or py-spy for Python";

struct NvprofFlag {
  const char* names;
  const char* harmless;  // The value that asks for nothing. Null for a switch.
  Answer answer;
  const char* reason;
};

constexpr NvprofFlag kFlags[] = {
    {"-m,--metrics", "", Answer::kRefuse, kCounters},
    {"-e,--events", "", Answer::kRefuse, kCounters},
    {"--analysis-metrics", nullptr, Answer::kRefuse, kCounters},
    {"--query-metrics", nullptr, Answer::kRefuse, kCounters},
    {"--query-events", nullptr, Answer::kRefuse, kCounters},
    {"--kernels", "", Answer::kRefuse, kCounters},
    {"--devices", "", Answer::kRefuse, kCounters},
    {"--replay-mode", "", Answer::kRefuse, kCounters},
    {"--aggregate-mode", "", Answer::kRefuse, kCounters},
    {"--event-collection-mode", "", Answer::kRefuse, kCounters},
    {"--source-level-analysis", "", Answer::kRefuse, kCounters},
    {"--pc-sampling-period", "", Answer::kRefuse, kCounters},
    {"--cpu-profiling", "off", Answer::kRefuse, kSampling},
    {"--cpu-profiling-explain-ccff", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-frequency", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-max-depth", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-mode", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-percentage-threshold", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-scope", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-show-ccff", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-show-library", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-thread-mode", "", Answer::kRefuse, kSampling},
    {"--cpu-profiling-unwind-stack", "", Answer::kRefuse, kSampling},
    {"--profile-all-processes", nullptr, Answer::kRefuse,
     "Warpline traces only what it starts. Run `warpline bash`, and every program started from "
     "that shell is traced"},
    {"--concurrent-kernels", "on", Answer::kRefuse,
     "Warpline never serialises a job. Set CUDA_LAUNCH_BLOCKING=1 to run one kernel at a time"},
    {"--dependency-analysis", nullptr, Answer::kRefuse,
     "Warpline computes no critical path. `warpline analyze TRACE` says what the GPU waited for"},
    {"--annotate-mpi", "off", Answer::kNote, "MPI calls are not recorded"},
    {"--cpu-thread-tracing", "off", Answer::kNote, "pthread calls are not recorded"},
    {"--system-profiling", "off", Answer::kNote,
     "power, clocks and heat are not recorded; `nvidia-smi dmon` shows them"},
    {"--kernel-latency-timestamps", "off", Answer::kNote,
     "time in queue is always known, from the launching call"},
    {"--profiling-semaphore-pool-size", "", Answer::kNote, "CUPTI sizes the pool itself"},
    {"--track-memory-allocations", "off", Answer::kNote,
     "allocating calls are always recorded, without sizes or addresses"},
    {"--openacc-profiling", "off", Answer::kNote, "OpenACC shows as its CUDA calls and kernels"},
    {"--openmp-profiling", "off", Answer::kNote, "OpenMP shows as its CUDA calls and kernels"},
    {"--profile-child-processes", nullptr, Answer::kAccept, ""},
};

// The flag as it was typed, or nothing if it was absent or harmless.
std::string Given(const NvprofFlag& flag, const RunOptions& options) {
  std::string name = Spellings({.names = flag.names}).back();
  if (flag.harmless == nullptr) return options.nvprof_switches.at(flag.names) ? name : "";
  const std::string& value = options.nvprof_values.at(flag.names);
  return value.empty() || value == flag.harmless ? "" : name + " " + value;
}

}  // namespace

std::vector<Flag> NvprofFlags(RunOptions& options) {
  std::vector<Flag> flags;
  for (const NvprofFlag& flag : kFlags) {
    flags.push_back({.names = flag.names, .hidden = true});
    if (flag.harmless == nullptr) {
      flags.back().target = &options.nvprof_switches[flag.names];
    } else {
      flags.back().target = &options.nvprof_values[flag.names];
    }
  }
  return flags;
}

std::vector<std::string> CheckNvprofFlags(const RunOptions& options) {
  std::vector<std::string> notes;
  for (const NvprofFlag& flag : kFlags) {
    const std::string given = Given(flag, options);
    if (given.empty() || flag.answer == Answer::kAccept) continue;
    if (flag.answer == Answer::kRefuse) {
      throw UserError(fmt::format("{} is not supported: {}.", given, flag.reason));
    }
    notes.push_back(fmt::format("{} has no effect: {}.", given, flag.reason));
  }
  return notes;
}

}  // namespace warpline
