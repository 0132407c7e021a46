// A run reduced to what `diff` compares: sums of GPU time, each with how much it would vary.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "launcher/analysis/memory_peak.h"
#include "launcher/analysis/throttling.h"
#include "launcher/model/trace.h"

namespace warpline {

// Running mean and variance, by Welford's method.
struct Samples {
  uint64_t count = 0;
  double mean = 0;
  double squares = 0;  // Of deviations from the mean.

  void Add(double value);
  void Add(const Samples& other);
  double variance() const { return count > 1 ? squares / static_cast<double>(count - 1) : 0; }
};

struct Amount {
  uint64_t count = 0;  // Pieces of GPU work.
  double ns = 0;
  double variance = 0;          // Of `ns`, were there no outliers,
  double outlier_variance = 0;  // and what they add to it.

  Amount& operator+=(const Amount& other);
};
using Amounts = std::map<std::string, Amount>;

// Outliers are kept apart, or a few stalls would pass for noise and hide themselves.
struct Series {
  Samples all;
  Samples usual;

  void Add(const Samples& samples, bool are_outliers);
  Amount Sum() const;
};

// A step that took far longer than most of its process.
struct SlowStep {
  std::string name;       // Raw.
  uint64_t start_ns = 0;  // Since the trace's start.
  uint64_t duration_ns = 0;
};

// The steps of one run that a comparison uses: the finished ones, but for the first as warm-up.
struct RunSteps {
  static constexpr size_t kMostNamed = 5;

  Series gpu_ns;
  Series wall_ns;
  Samples between_ns;  // Each process's usual time from one step's end to the next one's start.
  std::vector<SlowStep> slowest;   // The slowest first.
  std::vector<TimeSpan> launched;  // By source: from the first such step's start to the last's end.
  uint64_t all_gpu_ns = 0;         // In steps or not.
  uint64_t upload_ns = 0;          // Of copies before the first step, as of a model's weights.
  uint64_t finished_gpu_ns = 0;    // With the first step.
  uint64_t lost_records = 0;       // Dropped or untimed.
  uint64_t kernels = 0;
  std::string failure;  // How the first process that did not end well ended.
  bool faulted = false;
  bool labelled = false;  // By --torch.
  bool watched = false;
  RunClocks clocks;
  MemoryPeak memory;

  uint64_t count() const { return wall_ns.all.count; }
  // A few steps before a long replayed or unlabelled loop do not stand for the run.
  bool representative() const {
    return count() != 0 && 2 * finished_gpu_ns + upload_ns >= all_gpu_ns;
  }
};

struct RunProfile {
  Amount total;
  uint64_t unmeasured = 0;          // Launches for which watch mode has no estimate,
  std::set<std::string> unsampled;  // and the kernels that ran but have no time of their own.
  Amounts kernels;                  // By mangled name, with copies and memsets by theirs.
  Amounts ranges;                   // These three by innermost label.
  Amounts modules;
  Amounts ops;
  bool labels_only_some_replays = false;  // Watch mode timed the others whole.
};

RunSteps ReadSteps(Trace& trace);
// With `within_steps`, takes only the work launched in them.
RunProfile ReadProfile(Trace& trace, const RunSteps& steps, bool within_steps);

}  // namespace warpline
