// Finds the one among numbered modules, such as layers.0 to layers.31, that costs far more than
// the rest. It goes by the kernels' labels alone, so it holds for replayed graphs too.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "launcher/model/attribution.h"
#include "launcher/model/watching.h"

namespace warpline {

inline constexpr size_t kMostOddSiblings = 8;  // That a report names.

struct OddSibling {
  std::string module;     // The innermost that holds the difference: "layers.3.mlp".
  std::string peers;      // What it was held against: "layers.[0-2,4-7].mlp".
  uint64_t ns = 0;        // Of its kernels,
  uint64_t usual_ns = 0;  // and of the median peer's, had that run as often.
  uint64_t all_ns = 0;    // Of all the process's kernels that were judged.
  // The modules directly below it that have a part in the excess, the largest first.
  std::vector<std::pair<std::string, uint64_t>> parts;
  TimeSpan example;  // One of its kernels.

  uint64_t excess_ns() const { return ns - usual_ns; }
  double ratio() const { return static_cast<double>(ns) / static_cast<double>(usual_ns); }
};

struct KernelSum {
  uint64_t ns = 0;
  uint64_t count = 0;
  uint64_t longest_ns = 0;
  uint64_t next_longest_ns = 0;

  KernelSum& operator+=(const KernelSum& other) {
    ns += other.ns;
    count += other.count;
    next_longest_ns =
        std::max({next_longest_ns, other.next_longest_ns, std::min(longest_ns, other.longest_ns)});
    longest_ns = std::max(longest_ns, other.longest_ns);
    return *this;
  }
};

// The kernels for which one module is the innermost.
struct ModuleKernels {
  std::array<KernelSum, 2> halves;  // Of the run.
  std::set<Label> operators;
  TimeSpan last = {0, 0};
};

// The largest excess first. None lies within another.
std::vector<OddSibling> FindOddSiblings(const std::map<std::string, ModuleKernels>& modules,
                                        uint64_t all_ns);

// Gathers what that needs from one process.
class SiblingTimer {
 public:
  SiblingTimer(const Process& process, const Attribution& attribution)
      : process_(process), attribution_(attribution), windows_(process) {}

  void Add(const Batch& batch);
  std::vector<OddSibling> Finish();

 private:
  // The run's length is not known ahead, so periods double whenever they are used up.
  static constexpr size_t kPeriods = 8;
  struct Module {
    std::array<KernelSum, kPeriods> periods;
    ModuleKernels kernels;
  };

  void DoublePeriods();

  const Process& process_;
  const Attribution& attribution_;
  DetailWindows windows_;
  SampleWeights weights_;
  std::map<NameId, Module> modules_;
  uint64_t kernels_ = 0;  // In modules.
  uint64_t kernels_per_period_ = 1;
  uint64_t all_ns_ = 0;
};

}  // namespace warpline
