// How long a program's steps took, on the host and the GPU together.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "launcher/model/attribution.h"
#include "launcher/model/excerpt.h"
#include "launcher/model/watching.h"
#include "launcher/util/median.h"

namespace warpline {

struct Step : StepRange {
  uint64_t work_end_ns = 0;  // Of the GPU work launched in it.
  uint64_t work_start_ns = UINT64_MAX;
  bool was_held_up = false;  // Its first work had to wait for the GPU.
  uint64_t gpu_ns = 0;
  uint64_t aside_ns = 0;           // Of evaluations in the midst of it.
  bool is_partly_sampled = false;  // Light mode timed only some of it.
  bool has_untimed_work = false;
  bool is_in_cut = false;
  bool is_clipped = false;  // By a cut in time.
  bool is_whole = false;    // It counts in statistics: see StepTimer::Finished.
  // From its start, or from when the GPU was done with the step before, until both host and GPU
  // were done with this one. A host that runs ahead of the GPU does not make its steps look short.
  // Watch mode seldom knows when the GPU was done, so there it is the time on the host.
  TimeSpan span;

  uint64_t duration_ns() const { return span.to_ns - span.from_ns - aside_ns; }
  bool is_timed() const { return work_end_ns != 0 && !has_untimed_work; }
};

template <typename Projection>
std::vector<uint64_t> ValuesOf(std::span<const Step> steps, Projection projection) {
  std::vector<uint64_t> values;
  values.reserve(steps.size());
  for (const Step& step : steps) values.push_back(std::invoke(projection, step));
  return values;
}

// Those that are far longer than the rest.
struct Outliers {
  uint64_t median_ns = 0;
  uint64_t limit_ns = UINT64_MAX;  // A longer step is one.
};
// Finds none among too few to tell.
Outliers FindOutliers(std::vector<uint64_t> durations_ns);

class StepTimer {
 public:
  StepTimer(Source& source, const Attribution& attribution)
      : process_(source.process()), selection_(source.selection), attribution_(attribution) {}

  void Add(const Batch& batch);

  // Every step that launched something, by Origin::step - 1, with spans set.
  const std::vector<Step>& All();
  // The steps that ended and that no cut in time or sample has clipped, of one sort and in order.
  // Without the last ones if a kill took their GPU times.
  std::vector<Step> Finished();

 private:
  std::vector<Step*> InOrderOfStart();
  uint64_t GuessEndOfStepBefore(const Step& first) const;
  TimeSpan SpanOf(const Step& step, uint64_t previous_end_ns) const;
  void MarkClipped();
  void MarkWhole();

  const Process& process_;
  const std::optional<Selection>& selection_;
  const Attribution& attribution_;
  const std::map<uint64_t, uint64_t> work_before_ = WorkBeforeSteps(process_);
  std::vector<Step> steps_;
  std::vector<TimeSpan> samples_;
  SampleWeights weights_;
};

}  // namespace warpline
