#include "launcher/model/step_drawer.h"

#include <algorithm>

#include "launcher/model/step_plan.h"
#include "writer/format/label_domains.h"

namespace warpline {

StepDrawer::StepDrawer(Source& source) : source_(source), plan_(PlanToDraw(source)) {
  if (has_plan()) domain_ = source.process().names.Intern(kStepDomain);
}

void StepDrawer::Draw(Batch& batch) {
  if (!has_plan()) return;
  uint64_t latest_ns = 0;
  for (const Call& call : batch.calls) {
    latest_ns = std::max(latest_ns, call.start_ns);
    first_call_ns_ = std::min(first_call_ns_, call.start_ns);
  }
  for (auto* ranges : {&batch.ranges, &batch.open_ranges}) {
    for (const Range& range : *ranges)
      latest_ns = std::max({latest_ns, range.start_ns, range.end_ns});
    std::erase_if(*ranges, [&](const Range& range) { return range.domain == domain_; });
  }
  DrawUntil(latest_ns, batch);
}

Batch StepDrawer::Finish() {
  Batch batch;
  if (has_plan()) DrawUntil(UINT64_MAX, batch);
  return batch;
}

bool StepDrawer::MayHoldKeptWork(const PlannedStep& step) const {
  const std::optional<Selection>& cut = source_.selection;
  const uint64_t last_ns = std::max(step.start_ns, step.end_ns - (step.finished ? 1 : 0));
  if (!cut || cut->Touches(step.start_ns, last_ns)) return true;
  // A cut in time also keeps work that was launched before it.
  return cut->rule() == Selection::Rule::kOverlap && last_ns >= first_call_ns_ &&
         cut->Touches(step.start_ns, UINT64_MAX);
}

void StepDrawer::DrawUntil(uint64_t time_ns, Batch& batch) {
  Names& names = source_.process().names;
  for (; next_ < plan_->steps.size() && plan_->steps[next_].start_ns <= time_ns; ++next_) {
    const PlannedStep& step = plan_->steps[next_];
    if (!MayHoldKeptWork(step)) continue;
    open_.push_back({.start_ns = step.start_ns,
                     .end_ns = step.end_ns,
                     .name = names.InternRange(step.name),
                     .domain = domain_,
                     .thread = step.thread,
                     .end_thread = step.thread,
                     .kind = step.kind,
                     .unfinished = !step.finished});
  }
  // An unfinished one holds calls up to the very end, which more than one batch may reach.
  const auto ends = [&](const Range& range) {
    return range.unfinished ? time_ns == UINT64_MAX : range.end_ns <= time_ns;
  };
  for (Range range : open_) {
    if (ends(range)) {
      batch.ranges.push_back(range);
      continue;
    }
    names.Keep(range.name);
    range.end_ns = 0;
    range.unfinished = false;
    batch.open_ranges.push_back(range);
  }
  std::erase_if(open_, ends);
}

}  // namespace warpline
