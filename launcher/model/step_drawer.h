// Puts ranges for a process's planned steps in place of the recorded ones in kStepDomain, so that
// reports, the page and exports all see the same steps.
#pragma once

#include <cstdint>
#include <vector>

#include "launcher/model/source.h"

namespace warpline {

struct PlannedStep;
struct StepPlan;

// For one reading of one process.
class StepDrawer {
 public:
  explicit StepDrawer(Source& source);

  // If not, the trace's own ranges will do, and batches stay as they are.
  bool has_plan() const { return plan_ != nullptr; }

  // Takes each batch as the source gives it.
  void Draw(Batch& batch);
  // The steps that outlast all batches.
  Batch Finish();

 private:
  bool MayHoldKeptWork(const PlannedStep& step) const;
  void DrawUntil(uint64_t time_ns, Batch& batch);

  Source& source_;
  const StepPlan* plan_;
  NameId domain_ = 0;
  size_t next_ = 0;
  uint64_t first_call_ns_ = UINT64_MAX;  // Of those that were read.
  std::vector<Range> open_;              // With their ends.
};

}  // namespace warpline
