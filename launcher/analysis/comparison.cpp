#include "launcher/analysis/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "launcher/analysis/run_profile.h"
#include "launcher/model/cut_time.h"
#include "launcher/model/labels.h"
#include "launcher/util/error.h"
#include "launcher/util/text.h"
#include "writer/common/values.h"

namespace warpline {
namespace {

// One run does not show how clocks and placement differ between runs, so noise has a floor.
constexpr double kDriftShare = 0.02;
constexpr double kDriftNsPerLaunch = 100;
constexpr double kMinNoiseNs = 1000;
constexpr double kStandardErrors = 3;
constexpr double kMostLostShare = 0.01;

// What each run's sums are divided by.
struct Units {
  double before = 1;
  double after = 1;
};

double NoiseOf(const Amount& before, const Amount& after, Units units) {
  if (before.count == 0 || after.count == 0) return 0;
  const double a = units.before * units.before;
  const double b = units.after * units.after;
  // Outliers are noise as far as both runs have them. Beyond that they are the change.
  const double variance = before.variance / a + after.variance / b +
                          2 * std::min(before.outlier_variance / a, after.outlier_variance / b);
  const double drift_ns =
      kDriftShare * before.ns + kDriftNsPerLaunch * static_cast<double>(before.count);
  return std::max(kStandardErrors * std::sqrt(variance),
                  std::max(drift_ns, kMinNoiseNs) / units.before);
}

Change ChangeOf(const std::string& name, const Amount& before, const Amount& after, Units units) {
  return {.name = name,
          .before_ns = before.ns / units.before,
          .after_ns = after.ns / units.after,
          .before_count = static_cast<double>(before.count) / units.before,
          .after_count = static_cast<double>(after.count) / units.after,
          .noise_ns = NoiseOf(before, after, units)};
}

std::vector<Change> ChangesOf(Amounts before, Amounts after, Units units) {
  for (const auto& [name, amount] : after) before.try_emplace(name);
  std::vector<Change> changes;
  for (const auto& [name, amount] : before) {
    changes.push_back(ChangeOf(name, amount, after[name], units));
  }
  std::ranges::stable_sort(changes, std::greater(),
                           [](const Change& change) { return std::abs(change.delta_ns()); });
  return changes;
}

// Each run folds other names, so one that only the other run has may be among them.
void FoldAlike(Amounts& ranges, const Amounts& others) {
  if (!others.contains(kOtherRanges)) return;
  Amount& folded = ranges[kOtherRanges];
  for (auto range = ranges.begin(); range != ranges.end();) {
    const bool is_shared = others.contains(range->first);
    if (!is_shared) folded += range->second;
    range = is_shared ? std::next(range) : ranges.erase(range);
  }
}

// Whole steps vary by more than their kernels do one by one.
void WidenNoise(Amount& total, const Amount& steps) {
  total.variance = std::max(total.variance, steps.variance);
  total.outlier_variance = std::max(total.outlier_variance, steps.outlier_variance);
}

void NoteStalls(const RunSteps& steps, const std::string& name, std::vector<std::string>& notes) {
  if (steps.slowest.empty()) return;
  std::vector<std::string> stalls;
  stalls.reserve(steps.slowest.size());
  for (const SlowStep& step : steps.slowest) {
    stalls.push_back(fmt::format("\"{}\" took {} at {:.3f}s", step.name,
                                 FormatDuration(static_cast<double>(step.duration_ns)),
                                 static_cast<double>(step.start_ns) / 1e9));
  }
  const uint64_t count = steps.count() - steps.wall_ns.usual.count;
  notes.push_back(fmt::format("{} has {}: {}{}. Its other steps take {} on average.", name,
                              Counted(count, "stall"), fmt::join(stalls, ", "),
                              count > stalls.size() ? ", and more" : "",
                              FormatDuration(steps.wall_ns.usual.mean)));
}

// As where a loop waits for its next batch outside the range that marks the step.
void NoteTimeBetweenSteps(const RunSteps& before, const RunSteps& after,
                          std::vector<std::string>& notes) {
  constexpr double kNotableShare = 0.05;
  const double turn_ns = before.wall_ns.all.mean + before.between_ns.mean;
  if (std::abs(after.between_ns.mean - before.between_ns.mean) <= kNotableShare * turn_ns) return;
  notes.push_back(fmt::format(
      "The usual time between two steps went from {} to {}. It is in no step, so the time per step "
      "leaves it out. To count it, put the step's range around the whole turn of the loop.",
      FormatDuration(before.between_ns.mean), FormatDuration(after.between_ns.mean)));
}

RunSteps CheckedSteps(Trace& trace, const std::string& name, std::vector<std::string>& notes) {
  if (std::ranges::any_of(trace.sources, [](auto& s) { return s->process().is_light(); })) {
    throw UserError(name + " was recorded in light mode, which times only samples of the GPU " +
                    "work. Record it with --mode full.");
  }
  RunSteps steps = ReadSteps(trace);
  if (steps.all_gpu_ns == 0 && !(steps.watched && steps.count() != 0)) {
    throw UserError(name + " has no timed GPU work to compare. `warpline info` says why.");
  }
  if (!steps.failure.empty()) notes.push_back(fmt::format("In {}, {}.", name, steps.failure));
  if (steps.lost_records != 0) {
    notes.push_back(fmt::format("{} has {} dropped or untimed, so its GPU time is understated.",
                                name, Counted(steps.lost_records, "record")));
  }
  return steps;
}

void NoteEstimates(const RunSteps& steps, const RunProfile& profile, const std::string& name,
                   std::vector<std::string>& notes) {
  if (!steps.watched) return;
  notes.push_back(name +
                  " was watched. Its wall times are exact; its GPU times are estimates without "
                  "copies, and their error is part of the noise.");
  if (profile.unmeasured == 0) return;
  notes.back() += fmt::format(" They leave out {} with no sample of the same kernel and size.",
                              Counted(profile.unmeasured, "launch", "launches"));
}

// What changes GPU times though the program is the same.
std::set<std::string> Conditions(const Trace& trace) {
  std::set<std::string> conditions;
  for (const auto& source : trace.sources) {
    const Process& process = source->process();
    for (const auto& [id, device] : process.devices) conditions.insert(device.name);
    if (process.is_watched()) {
      conditions.insert("--mode watch");
    } else if (process.property(wlt::property::kTimer) == "events") {
      conditions.insert("--timer events");
    }
  }
  return conditions;
}

Amount RunTime(const Trace& trace) {
  std::vector<TimeSpan> parts;
  for (const auto& source : trace.sources) {
    const Process& process = source->process();
    ForEachPartInCut(source->selection, {process.start_ns, process.end_ns},
                     [&](TimeSpan part) { parts.push_back(part); });
  }
  const uint64_t ns = NsWithinCut(Selection(std::move(parts), Selection::Rule::kOverlap), {});
  return {.count = 1, .ns = static_cast<double>(ns)};
}

// Its length is then that of what was kept, however long the run took.
bool NoteIfTail(const Trace& trace, const std::string& name, std::vector<std::string>& notes) {
  if (std::ranges::none_of(trace.sources, [](auto& s) { return s->process().is_tail; }))
    return false;
  notes.push_back(name + " holds only the end of its run, since older records were deleted.");
  return true;
}

}  // namespace

Comparison Compare(Trace& before, const std::string& before_name, Trace& after,
                   const std::string& after_name) {
  Comparison result;
  const RunSteps steps_before = CheckedSteps(before, before_name, result.notes);
  const RunSteps steps_after = CheckedSteps(after, after_name, result.notes);
  result.memory = {steps_before.memory, steps_after.memory};
  if (Conditions(before) != Conditions(after)) {
    result.notes.push_back(fmt::format("The runs were not timed alike: {} against {}.",
                                       fmt::join(Conditions(before), ", "),
                                       fmt::join(Conditions(after), ", ")));
  }
  if (auto note = CompareClocks(steps_before.clocks, before_name, steps_after.clocks, after_name)) {
    result.notes.push_back(*note);
  }
  result.per_step = steps_before.representative() && steps_after.representative();
  // Finished steps stand for a run that was ended early, as by a time limit.
  result.ended_early = steps_after.faulted || (!steps_after.failure.empty() && !result.per_step);
  if (!result.per_step) {
    result.is_of_tails |= NoteIfTail(before, before_name, result.notes);
    result.is_of_tails |= NoteIfTail(after, after_name, result.notes);
  }
  result.is_understated =
      result.ended_early || static_cast<double>(steps_after.lost_records) >
                                kMostLostShare * static_cast<double>(steps_after.kernels);
  RunProfile a = ReadProfile(before, steps_before, result.per_step);
  RunProfile b = ReadProfile(after, steps_after, result.per_step);

  result.is_estimated = steps_before.watched || steps_after.watched;
  result.is_understated |= result.is_estimated && (a.kernels.empty() || b.kernels.empty());
  NoteEstimates(steps_before, a, before_name, result.notes);
  NoteEstimates(steps_after, b, after_name, result.notes);

  Units units;
  if (result.per_step) {
    result.before_steps = steps_before.count();
    result.after_steps = steps_after.count();
    units = {static_cast<double>(result.before_steps), static_cast<double>(result.after_steps)};
    result.step_time =
        ChangeOf("step time", steps_before.wall_ns.Sum(), steps_after.wall_ns.Sum(), units);
    if (!steps_before.watched) WidenNoise(a.total, steps_before.gpu_ns.Sum());
    if (!steps_after.watched) WidenNoise(b.total, steps_after.gpu_ns.Sum());
    NoteTimeBetweenSteps(steps_before, steps_after, result.notes);
    NoteStalls(steps_before, before_name, result.notes);
    NoteStalls(steps_after, after_name, result.notes);
  } else if (steps_before.count() + steps_after.count() != 0) {
    result.notes.push_back(
        fmt::format("{} has no steps that hold most of its GPU time, so whole runs are compared.",
                    steps_before.representative() ? after_name : before_name));
  }
  result.run_time = ChangeOf("run time", RunTime(before), RunTime(after), {});
  result.gpu_time = ChangeOf("GPU time", a.total, b.total, units);
  result.kernels = ChangesOf(a.kernels, b.kernels, units);
  FoldAlike(a.ranges, b.ranges);
  FoldAlike(b.ranges, a.ranges);
  if (a.ranges.contains(kOtherRanges))
    result.notes.push_back(wlt::Split(kFoldedRangesRemark, "\n").front());
  result.ranges = ChangesOf(std::move(a.ranges), std::move(b.ranges), units);
  const bool is_labelled = steps_before.labelled && steps_after.labelled;
  if (is_labelled && (a.labels_only_some_replays || b.labels_only_some_replays)) {
    result.notes.push_back(fmt::format(
        "{} timed graphs whole outside its detail windows, so modules and operators are not "
        "compared. Save a window with `warpline convert --from --to`, and compare that.",
        a.labels_only_some_replays ? before_name : after_name));
  } else if (is_labelled) {
    result.modules = ChangesOf(a.modules, b.modules, units);
    result.ops = ChangesOf(a.ops, b.ops, units);
  }
  // What one run never sampled is not new or gone.
  for (auto* changes : {&result.kernels, &result.ranges, &result.modules, &result.ops}) {
    for (Change& change : *changes) {
      const bool is_counted = changes == &result.kernels;
      const auto is_unknown = [&](const RunSteps& steps, const RunProfile& run, double count) {
        return steps.watched && count == 0 && (!is_counted || run.unsampled.contains(change.name));
      };
      if (is_unknown(steps_before, a, change.before_count) ||
          is_unknown(steps_after, b, change.after_count)) {
        change.noise_ns = std::abs(change.delta_ns());
      }
    }
  }
  return result;
}

}  // namespace warpline
