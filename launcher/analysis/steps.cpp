#include "launcher/analysis/steps.h"

#include <algorithm>

#include "launcher/model/gpu_time.h"

namespace warpline {
namespace {

// Far more than a launch takes to reach an idle GPU.
constexpr uint64_t kHeldUpNs = 100'000;

}  // namespace

Outliers FindOutliers(std::vector<uint64_t> durations_ns) {
  constexpr size_t kMinSteps = 5;
  if (durations_ns.size() < kMinSteps) return {};
  const uint64_t median = Median(durations_ns);
  for (uint64_t& ns : durations_ns) ns = std::max(ns, median) - std::min(ns, median);
  return {median, median + std::max(median / 2, 6 * Median(std::move(durations_ns)))};
}

void StepTimer::Add(const Batch& batch) {
  weights_.Add(batch);
  steps_.resize(attribution_.steps().size());
  for (const Range& range : batch.ranges) {
    if (range.kind == RangeKind::kSampleWindow) samples_.push_back({range.start_ns, range.end_ns});
  }
  for (const Work& work : batch.work) {
    const uint32_t number = attribution_.Of(work).step;
    if (number == 0) continue;
    Step& step = steps_[number - 1];
    step.has_untimed_work |= !work.timed();
    if (!work.timed()) continue;
    step.gpu_ns += weights_.Of(work) * GpuNs(work, batch.shape_of(work));
    step.work_end_ns = std::max(step.work_end_ns, work.end_ns);
    if (work.start_ns >= step.work_start_ns) continue;
    step.work_start_ns = work.start_ns;
    step.was_held_up = work.start_ns > work.launch_ns + kHeldUpNs;
  }
}

// A window or a cut in time lacks the step before its first, whose work the GPU may still have been
// doing.
uint64_t StepTimer::GuessEndOfStepBefore(const Step& first) const {
  if (!first.was_held_up) return 0;
  if (!process_.property(wlt::property::kSteps).empty()) return first.work_start_ns;
  const bool is_cut_in_time =
      selection_ && selection_->rule() == Selection::Rule::kOverlap && !selection_->spans().empty();
  return is_cut_in_time ? std::min(selection_->spans().front().from_ns, first.work_start_ns) : 0;
}

TimeSpan StepTimer::SpanOf(const Step& step, uint64_t previous_end_ns) const {
  if (process_.is_watched()) return {step.start_ns, step.end_ns};
  if (const auto known = work_before_.find(step.start_ns); known != work_before_.end()) {
    previous_end_ns = std::max(previous_end_ns, known->second);
  } else if (previous_end_ns == 0) {
    previous_end_ns = GuessEndOfStepBefore(step);
  }
  const uint64_t end_ns = std::max(step.finished ? step.end_ns : step.start_ns, step.work_end_ns);
  // Steps on different threads may overlap, and the later one end first.
  const bool follows = previous_end_ns < end_ns;
  return {follows ? std::max(step.start_ns, previous_end_ns) : step.start_ns, end_ns};
}

std::vector<Step*> StepTimer::InOrderOfStart() {
  steps_.resize(attribution_.steps().size());
  std::vector<Step*> order;
  for (size_t index = 0; index < steps_.size(); ++index) {
    static_cast<StepRange&>(steps_[index]) = attribution_.steps()[index];
    order.push_back(&steps_[index]);
  }
  std::ranges::stable_sort(order, {}, &Step::start_ns);
  return order;
}

const std::vector<Step>& StepTimer::All() {
  const Selection samples(samples_, Selection::Rule::kLaunch);
  uint64_t previous_end_ns = 0;
  Step* around = nullptr;
  for (Step* const next : InOrderOfStart()) {
    Step& step = *next;
    step.is_partly_sampled = process_.is_light() && !samples.Holds(step.start_ns, step.end_ns);
    step.is_in_cut =
        !selection_ || (process_.is_watched() ? selection_->Touches(step.start_ns, step.end_ns)
                                              : step.work_end_ns != 0 || step.has_untimed_work);
    step.span = SpanOf(step, previous_end_ns);
    step.aside_ns = 0;
    if (step.is_aside && around != nullptr && step.start_ns < around->end_ns) {
      const uint64_t from_ns = std::max(step.span.from_ns, around->span.from_ns);
      const uint64_t to_ns = std::max(from_ns, std::min(step.span.to_ns, around->span.to_ns));
      around->aside_ns += std::min(to_ns - from_ns, around->duration_ns());
      continue;
    }
    around = step.is_aside ? nullptr : &step;
    if (step.is_in_cut || previous_end_ns != 0) previous_end_ns = step.span.to_ns;
  }
  MarkClipped();
  MarkWhole();
  return steps_;
}

void StepTimer::MarkClipped() {
  // A range picks the same part of each step.
  if (!selection_ || selection_->rule() == Selection::Rule::kLaunch || selection_->spans().empty())
    return;
  const TimeSpan cut = selection_->spans().front();
  Step* last = nullptr;
  for (Step& step : steps_) {
    step.is_clipped = step.start_ns < cut.from_ns;
    if (step.is_in_cut) last = &step;
  }
  // The GPU may lag the host, and work past the cut is not seen.
  if (last != nullptr && cut.to_ns < process_.end_ns) last->is_clipped = true;
}

void StepTimer::MarkWhole() {
  bool has_torch_steps = false;
  std::optional<uint64_t> last_timed_ns;
  for (Step& step : steps_) {
    step.is_whole = step.is_in_cut && !step.is_clipped && step.finished && !step.is_aside &&
                    !step.is_partly_sampled;
    has_torch_steps |= step.is_whole && step.from_torch;
    if (step.is_timed()) last_timed_ns = std::max(last_timed_ns.value_or(0), step.start_ns);
  }
  // Where no step is timed, as with GPU tracing off, the host's times are all there is.
  const bool may_have_lost_times = !process_.is_watched() && !process_.ending.is_success();
  // But a cut may hold just those whose times were lost.
  const bool is_cut_from_timed = selection_ && process_.property(wlt::property::kGpuTrace) != "off";
  const uint64_t until_ns =
      may_have_lost_times ? last_timed_ns.value_or(is_cut_from_timed ? 0 : UINT64_MAX) : UINT64_MAX;
  for (Step& step : steps_) {
    step.is_whole &= step.from_torch == has_torch_steps && step.start_ns <= until_ns;
  }
}

std::vector<Step> StepTimer::Finished() {
  std::vector<Step> steps = All();
  std::erase_if(steps, [](const Step& step) { return !step.is_whole; });
  return steps;
}

}  // namespace warpline
