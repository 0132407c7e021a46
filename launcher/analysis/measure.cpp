#include "launcher/analysis/measure.h"

#include <algorithm>
#include <span>
#include <utility>

#include "launcher/analysis/device_sweep.h"
#include "launcher/analysis/heavy_steps.h"
#include "launcher/analysis/steps.h"
#include "launcher/analysis/wall_time.h"
#include "launcher/model/gpu_time.h"
#include "launcher/model/imported.h"
#include "launcher/model/memory_sweep.h"

namespace warpline {
namespace {

// GPU records arrive out of order, by as much as CUPTI holds back between two flushes.
constexpr size_t kReorderWindow = 1 << 18;

// With fewer, the steps are too few to spare the first.
constexpr size_t kMinSteps = 3;
constexpr size_t kMaxWarmUpSteps = 5;

std::span<const Step> AfterWarmUp(std::span<const Step> steps, uint64_t limit) {
  steps = steps.subspan(1);
  for (size_t i = 1; i < kMaxWarmUpSteps && steps.front().duration_ns() > limit; ++i) {
    steps = steps.subspan(1);
  }
  return steps;
}

SlowSteps FindSlowSteps(std::span<const Step> steps, Outliers outliers) {
  const auto [median, limit] = outliers;
  SlowSteps slow = {.steps = steps.size(),
                    .median_ns = median,
                    .median_gpu_ns = Median(ValuesOf(steps, &Step::gpu_ns))};
  for (const Step& step : steps) {
    slow.total_ns += step.duration_ns();
    if (step.duration_ns() <= limit) continue;
    slow.excess.Add(Incident{.ns = step.duration_ns() - median,
                             .span = step.span,
                             .name = step.name,
                             .size = step.gpu_ns});
  }
  return slow;
}

// Shares out the parts of gaps among the steps that they lie in.
void ExplainSlowSteps(std::span<const Step> steps, uint64_t limit_ns,
                      const std::vector<GapPart>& parts, SlowSteps& slow) {
  if (slow.excess.count == 0) return;
  for (const GapPart& part : parts) {
    const auto [from_ns, to_ns] = part.span;
    auto step = std::ranges::upper_bound(steps, from_ns, {},
                                         [](const Step& next) { return next.span.to_ns; });
    for (; step != steps.end() && step->span.from_ns < to_ns; ++step) {
      const uint64_t start_ns = std::max(from_ns, step->span.from_ns);
      const uint64_t end_ns = std::max(start_ns, std::min(to_ns, step->span.to_ns));
      const uint64_t ns = Scaled(part.ns, end_ns - start_ns, to_ns - from_ns);
      Blames& blames = step->duration_ns() > limit_ns ? slow.excess.blames : slow.usual;
      blames.ns[part.blame] += ns;
      blames.AddRange(part.range, ns);
    }
  }
}

class Measurer {
 public:
  Measurer(Source& source, const Attribution& attribution, Measurement& result)
      : process_(source.process()),
        selection_(source.selection),
        attribution_(attribution),
        steps_(attribution.steps()),
        cut_range_(process_.property(kCutRangeProperty)),
        result_(result),
        explainer_(process_),
        windows_(process_) {}

  void Add(const Batch& batch) {
    host_.AddCalls(batch.calls, process_.names);
    explainer_.Add(batch);
    windows_.Add(batch);
    const bool is_watched = process_.is_watched();
    result_.first_launches.Add(batch);
    for (const auto* ranges : {&batch.ranges, &batch.open_ranges}) {
      for (const Range& range : *ranges) {
        if (!range.is_nvtx() || (!cut_range_.empty() && process_.names[range.name] == cut_range_)) {
          host_.AddBlindSpot(range.start_ns);
        }
      }
    }
    for (const Work& work : batch.work) {
      if (!RunsOnGpu(batch.shape_of(work))) continue;
      // Between samples the GPU was not idle, only unseen.
      if (is_watched && !windows_.Holds(work)) continue;
      if (work.timed()) {
        Activity activity = DescribeWork(process_, work, batch.shape_of(work));
        activity.stack = attribution_.Of(work).stack;
        activity.launch_stack = attribution_.Of(work).launch_stack;
        AddActivity(activity);
      } else {
        host_.AddBlindSpot(work.launch_ns);
      }
    }
    if (pending_.size() >= kReorderWindow * 3 / 2) Sweep(kReorderWindow);
  }

  // `steady_ns` is when the first step after the warm-up began, or 0 to leave nothing out.
  void Finish(uint64_t steady_ns) {
    Sweep(0);
    for (auto& [device, sweep] : sweeps_) {
      sweep.Finish();
      result_.device_spans[device] = sweep.span();
    }
    // What precedes the first step is set-up, unless most of the work is there.
    const bool keeps_all = steady_ns == 0 || 2 * before_steps_ns_ > all_kernels_ns_;
    for (const Stage& stage : stages_) {
      const bool is_set_up = &stage == stages_.data();
      if (stage.start_ns >= steady_ns || (is_set_up && keeps_all)) result_.losses.Add(stage.losses);
    }
    if (!keeps_all) return;
    result_.kernels.Add(first_kernels_);
    result_.communication.Add(first_communication_);
  }

  const std::vector<GapPart>& long_gap_parts() const { return explainer_.long_parts(); }

 private:
  // Which steps are warm-up shows only at the end, so the early ones' losses are kept apart.
  struct Stage {
    uint64_t start_ns;  // Of its step.
    Losses losses;
  };

  bool IsBeforeStep(size_t index, const Activity& activity) const {
    const uint64_t ns = activity.launch_ns != 0 ? activity.launch_ns : activity.start_ns;
    return index >= steps_.size() || ns < steps_[index].start_ns;
  }

  void WatchForNewStep(const Activity& kernel) {
    // The set-up and a step that a cut has clipped are stages too.
    if (stages_.size() == kMaxWarmUpSteps + 2 || IsBeforeStep(next_step_, kernel)) return;
    while (!IsBeforeStep(next_step_, kernel)) ++next_step_;
    for (auto& [device, sweep] : sweeps_) sweep.Settle();
    const uint64_t start_ns = std::exchange(stage_start_ns_, steps_[next_step_ - 1].start_ns);
    stages_.push_back({start_ns, std::exchange(result_.losses, {})});
  }

  void AddActivity(const Activity& activity) {
    pending_.push_back(activity);
    if (activity.launch_ns == 0) ++result_.unlinked;
    if (!activity.is_kernel()) return;
    all_kernels_ns_ += activity.duration_ns();
    if (IsBeforeStep(0, activity)) before_steps_ns_ += activity.duration_ns();
    // Ranks are compared by these, so each leaves out the same: no more than its first step.
    const bool is_first = IsBeforeStep(1, activity);
    Tally& kernels = is_first ? first_kernels_ : result_.kernels;
    Tally& communication = is_first ? first_communication_ : result_.communication;
    (activity.kind == Activity::Kind::kKernel ? kernels : communication)
        .Add(
            Incident{.ns = activity.duration_ns(), .span = activity.span(), .name = activity.name});
  }

  // The GPU may be far behind the host, and in a gap it was then doing what the cut leaves out.
  void WatchForCutEdge(const Activity& activity) {
    if (!selection_ || selection_->rule() != Selection::Rule::kLaunch) return;
    const std::vector<TimeSpan>& spans = selection_->spans();
    const auto span = std::ranges::lower_bound(spans, activity.launch_ns, {}, &TimeSpan::to_ns);
    if (activity.launch_ns == 0 || span == spans.end()) return;
    const bool is_new = std::exchange(last_parts_[activity.device], span->from_ns) != span->from_ns;
    if (is_new || (cuts_replays_ && activity.is_graph_node)) host_.AddBlindSpot(activity.start_ns);
  }

  DeviceSweep& SweepOf(uint32_t device) {
    const uint64_t multiprocessors = DeviceField(process_, device, wlt::kMultiprocessors);
    return sweeps_.try_emplace(device, multiprocessors, is_warm_, host_, explainer_, result_.losses)
        .first->second;
  }

  void Sweep(size_t held_back) {
    explainer_.Sort();
    std::ranges::sort(pending_, {},
                      [](const Activity& a) { return std::pair(a.start_ns, a.end_ns); });
    const std::span<const Activity> ready(pending_.data(), pending_.size() - held_back);
    for (const Activity& activity : ready) {
      WatchForCutEdge(activity);
      if (!SweepOf(activity.device).Add(activity)) ++result_.late;
      if (activity.is_kernel()) WatchForNewStep(activity);
    }
    if (held_back != 0) {
      host_.ForgetBefore(ready.front().start_ns);
      explainer_.ForgetBefore(ready.front().start_ns);
    }
    pending_.erase(pending_.begin(), pending_.begin() + static_cast<ptrdiff_t>(ready.size()));
  }

  const Process& process_;
  const std::optional<Selection>& selection_;
  const Attribution& attribution_;
  const std::vector<StepRange>& steps_;
  const std::string cut_range_;  // The GPU is not known to be idle between ranges of this name.
  Measurement& result_;
  bool is_warm_ = process_.properties.contains(kWarmProperty);
  bool cuts_replays_ = process_.properties.contains(kCutReplaysProperty);
  HostHistory host_;
  GapExplainer explainer_;
  DetailWindows windows_;
  std::vector<Activity> pending_;
  std::map<uint32_t, DeviceSweep> sweeps_;
  std::map<uint32_t, uint64_t> last_parts_;  // By device: the start of its last work's span.
  std::vector<Stage> stages_;
  uint64_t stage_start_ns_ = 0;
  size_t next_step_ = 0;
  Tally first_kernels_;
  Tally first_communication_;
  uint64_t all_kernels_ns_ = 0;
  uint64_t before_steps_ns_ = 0;
};

// Steps come first. If none of them stands out, other ranges that recur may.
void JudgeWallTime(Source& source, std::span<const Step> steps, RecurringRanges& recurring,
                   Measurement& result) {
  const auto judge = [&](std::span<const Step> all, bool are_ranges) {
    if (result.step_times.empty()) result.step_times = TimesOf(all);
    if (all.size() < kMinSteps) return false;
    const Outliers outliers = FindOutliers(ValuesOf(all.subspan(1), &Step::duration_ns));
    const std::span<const Step> steady = AfterWarmUp(all, outliers.limit_ns);
    SlowSteps slow = FindSlowSteps(steady, outliers);
    if (!Matters(slow, true)) return false;
    slow.are_ranges = are_ranges;
    slow.excess.size = slow.median_gpu_ns = 0;  // A step has too few samples to tell.
    ExplainByHost(source, steady, outliers.limit_ns, slow);
    result.slow_steps = std::move(slow);
    return true;
  };
  if (judge(steps, false)) return;
  result.unjudged_ranges = recurring.left_out();
  for (const std::vector<Step>& family : recurring.Finish()) {
    // Inside even steps, a part that varies costs nothing.
    if (steps.size() >= kMinSteps && std::ranges::any_of(steps, [&](const Step& step) {
          return step.start_ns <= family.front().span.from_ns &&
                 family.front().span.to_ns <= step.end_ns;
        })) {
      continue;
    }
    if (judge(family, true)) return;
  }
}

}  // namespace

bool Matters(const SlowSteps& slow, bool is_watched) {
  if (Matters(slow.excess.ns, Share(slow.excess.ns, slow.total_ns))) return true;
  // In a run of weeks no stall has a notable share, so a long one matters by itself.
  constexpr uint64_t kLongNs = 50'000'000;
  return is_watched && !slow.excess.worst.empty() &&
         slow.excess.worst.front().ns >= std::max(kLongNs, 2 * slow.median_ns);
}

Measurement Measure(Source& source) {
  Measurement result;
  Attribution attribution(source.process(), {.stacks = true});
  Measurer measurer(source, attribution, result);
  StepTimer timer(source, attribution);
  SiblingTimer siblings(source.process(), attribution);
  const bool is_watched = source.process().is_watched();
  RecurringRanges recurring(source);
  MemorySweep memory(source, &attribution);
  const auto add = [&](const Batch& batch) {
    if (is_watched) recurring.Add(batch);
    measurer.Add(batch);
    timer.Add(batch);
    siblings.Add(batch);
    memory.Add(batch);
  };
  result.account = ReadProcess(source, add, {.attribution = &attribution});
  result.memory = memory.Finish();
  const std::vector<Step> steps = timer.Finished();
  result.finished_steps = steps.size();
  result.odd_siblings = siblings.Finish();
  if (is_watched) JudgeWallTime(source, steps, recurring, result);
  if (steps.size() < kMinSteps) {
    measurer.Finish(0);
    return result;
  }
  const Outliers outliers = FindOutliers(ValuesOf(std::span(steps).subspan(1), &Step::duration_ns));
  const std::span<const Step> steady = AfterWarmUp(steps, outliers.limit_ns);
  measurer.Finish(steady.front().start_ns);
  if (is_watched) return result;
  result.slow_steps = FindSlowSteps(steady, outliers);
  result.heavy_steps = FindHeavySteps(steady, outliers.limit_ns);
  ExplainSlowSteps(steady, outliers.limit_ns, measurer.long_gap_parts(), result.slow_steps);
  return result;
}

}  // namespace warpline
