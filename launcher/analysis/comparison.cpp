#include "launcher/analysis/comparison.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "launcher/analysis/run_profile.h"
#include "launcher/util/error.h"
#include "launcher/util/text.h"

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
  const double variance = before.variance / (units.before * units.before) +
                          after.variance / (units.after * units.after);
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

RunSteps CheckedSteps(Trace& trace, const std::string& name, std::vector<std::string>& notes) {
  if (std::ranges::any_of(trace.sources, [](auto& s) { return s->process().is_light(); })) {
    throw UserError(name + " was recorded in light mode, which times only samples of the GPU " +
                    "work. Record it with --mode full.");
  }
  RunSteps steps = ReadSteps(trace);
  if (steps.all_gpu_ns == 0) {
    throw UserError(name + " has no timed GPU work to compare. `warpline info` says why.");
  }
  if (!steps.failure.empty()) notes.push_back(fmt::format("In {}, {}.", name, steps.failure));
  if (steps.lost_records != 0) {
    notes.push_back(fmt::format("{} has {} dropped or untimed, so its GPU time is understated.",
                                name, Counted(steps.lost_records, "record")));
  }
  return steps;
}

// What changes GPU times though the program is the same.
std::set<std::string> Conditions(const Trace& trace) {
  std::set<std::string> conditions;
  for (const auto& source : trace.sources) {
    const Process& process = source->process();
    for (const auto& [id, device] : process.devices) conditions.insert(device.name);
    if (process.property(wlt::property::kTimer) == "events") conditions.insert("--timer events");
  }
  return conditions;
}

}  // namespace

Comparison Compare(Trace& before, const std::string& before_name, Trace& after,
                   const std::string& after_name) {
  Comparison result;
  const RunSteps steps_before = CheckedSteps(before, before_name, result.notes);
  const RunSteps steps_after = CheckedSteps(after, after_name, result.notes);
  if (Conditions(before) != Conditions(after)) {
    result.notes.push_back(fmt::format("The runs were not timed alike: {} against {}.",
                                       fmt::join(Conditions(before), ", "),
                                       fmt::join(Conditions(after), ", ")));
  }
  result.per_step = steps_before.representative() && steps_after.representative();
  // Finished steps stand for a run that was ended early, as by a time limit.
  result.is_understated = steps_after.faulted ||
                          (!steps_after.failure.empty() && !result.per_step) ||
                          static_cast<double>(steps_after.lost_records) >
                              kMostLostShare * static_cast<double>(steps_after.kernels);
  RunProfile a = ReadProfile(before, steps_before, result.per_step);
  RunProfile b = ReadProfile(after, steps_after, result.per_step);

  Units units;
  if (result.per_step) {
    result.before_steps = steps_before.gpu_ns.count;
    result.after_steps = steps_after.gpu_ns.count;
    units = {static_cast<double>(result.before_steps), static_cast<double>(result.after_steps)};
    result.step_time =
        ChangeOf("step time", SumOf(steps_before.wall_ns), SumOf(steps_after.wall_ns), units);
    // Whole steps vary by more than their kernels do one by one.
    a.total.variance = std::max(a.total.variance, SumOf(steps_before.gpu_ns).variance);
    b.total.variance = std::max(b.total.variance, SumOf(steps_after.gpu_ns).variance);
  } else if (steps_before.gpu_ns.count + steps_after.gpu_ns.count != 0) {
    result.notes.push_back(
        fmt::format("{} has no steps that hold most of its GPU time, so whole runs are compared.",
                    steps_before.representative() ? after_name : before_name));
  }
  result.gpu_time = ChangeOf("GPU time", a.total, b.total, units);
  result.kernels = ChangesOf(a.kernels, b.kernels, units);
  result.ranges = ChangesOf(a.ranges, b.ranges, units);
  if (steps_before.labelled && steps_after.labelled) {
    result.modules = ChangesOf(a.modules, b.modules, units);
    result.ops = ChangesOf(a.ops, b.ops, units);
  }
  return result;
}

}  // namespace warpline
