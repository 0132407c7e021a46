#include "launcher/analysis/steps.h"

#include <strings.h>

#include <algorithm>

namespace warpline {

bool IsStepName(std::string_view name) {
  name = name.substr(0, name.find_last_not_of("0123456789 _#:=-") + 1);
  constexpr std::string_view kNames[] = {"step",       "iter",          "iteration",
                                         "train_step", "training_step", "ProfilerStep"};
  return std::ranges::any_of(kNames, [&](std::string_view known) {
    return name.size() == known.size() && strncasecmp(name.data(), known.data(), name.size()) == 0;
  });
}

bool StepFinder::IsStep(const Range& range) const {
  const LabelKind kind = KindOfLabel(process_, range);
  return kind == LabelKind::kStep ||
         (kind == LabelKind::kRange && IsStepName(process_.names[range.name]));
}

uint32_t StepFinder::TagOf(const Range& range) {
  const auto [entry, is_new] = open_.try_emplace({range.start_ns, range.thread, range.name},
                                                 static_cast<uint32_t>(steps_.size() + 1));
  if (is_new) {
    steps_.push_back({.name = range.name,
                      .from_torch = KindOfLabel(process_, range) == LabelKind::kStep,
                      .start_ns = range.start_ns,
                      .end_ns = range.start_ns});
  }
  return entry->second;
}

void StepFinder::Tag(Batch& batch) {
  sweep_.Visit(
      batch, [&](const Range& range) { return IsStep(range); },
      [&](Call& call, std::span<const Range* const> around) {
        const auto torch = std::ranges::find(
            around, LabelKind::kStep, [&](const Range* r) { return KindOfLabel(process_, *r); });
        call.tag = around.empty() ? 0 : TagOf(torch != around.end() ? **torch : *around.front());
      });
  for (const Range& range : batch.ranges) {
    const auto open = open_.find({range.start_ns, range.thread, range.name});
    if (open == open_.end()) continue;
    steps_[open->second - 1].end_ns = range.end_ns;
    steps_[open->second - 1].finished = !range.unfinished;
    open_.erase(open);
  }
}

void StepFinder::Add(const Batch& batch) {
  for (const Work& work : batch.work) {
    if (work.tag == 0 || !work.timed()) continue;
    Step& step = steps_[work.tag - 1];
    step.gpu_ns += work.duration_ns();
    step.work_end_ns = std::max(step.work_end_ns, work.end_ns);
  }
}

const std::vector<Step>& StepFinder::All() {
  uint64_t previous_end_ns = 0;
  for (Step& step : steps_) {
    const uint64_t end_ns = std::max(step.finished ? step.end_ns : step.start_ns, step.work_end_ns);
    // Steps on different threads may overlap, and the later one end first.
    const bool follows = previous_end_ns < end_ns;
    step.span = {follows ? std::max(step.start_ns, previous_end_ns) : step.start_ns, end_ns};
    previous_end_ns = end_ns;
  }
  return steps_;
}

void StepFinder::DropClipped(std::vector<Step>& steps) const {
  if (!selection_) return;
  std::erase_if(steps, [](const Step& step) { return step.work_end_ns == 0; });
  // A range picks the same part of each step.
  if (selection_->rule() == Selection::Rule::kLaunch || steps.empty()) return;
  const TimeSpan cut = selection_->spans().front();
  // The GPU may lag the host, and work past the cut is not seen.
  if (cut.to_ns < process_.end_ns) steps.pop_back();
  std::erase_if(steps, [&](const Step& step) { return step.start_ns < cut.from_ns; });
}

std::vector<Step> StepFinder::Finished() {
  std::vector<Step> steps = All();
  DropClipped(steps);
  std::erase_if(steps, [](const Step& step) { return !step.finished; });
  if (std::ranges::any_of(steps, &Step::from_torch)) {
    std::erase_if(steps, [](const Step& step) { return !step.from_torch; });
  }
  return steps;
}

}  // namespace warpline
