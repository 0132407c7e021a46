#include "launcher/analysis/run_profile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <span>
#include <tuple>

#include "launcher/analysis/steps.h"
#include "launcher/model/account_text.h"
#include "launcher/model/estimator.h"
#include "launcher/model/gpu_time.h"
#include "launcher/model/labels.h"
#include "launcher/model/memory_failures.h"
#include "launcher/model/memory_sweep.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

// Work that should take the same time whenever it runs. Only the spread within it is noise.
using Alike = std::tuple<WorkKind, CopyKind, NameId, std::array<uint32_t, 3>, uint64_t>;
// Then by the duration's power of two, which finds outliers without keeping each duration.
using SamplesByWork = std::map<std::pair<Alike, uint64_t>, Samples>;
constexpr uint64_t kOutlierOctaves = 3;
constexpr uint64_t kFewestForOutliers = 5;

void AddSample(SamplesByWork& samples, const Work& work, const WorkShape& shape) {
  // Sizes within a factor of two count as alike, which bounds the memory for ever new shapes.
  std::array<uint32_t, 3> grid = shape.grid;
  for (uint32_t& extent : grid) extent = std::bit_width(extent);
  const Alike alike = {shape.kind, shape.copy_kind, shape.name, grid, std::bit_width(shape.bytes)};
  samples[{alike, std::bit_width(work.duration_ns())}].Add(static_cast<double>(work.duration_ns()));
}

void ForEachSum(const SamplesByWork& samples,
                const std::function<void(const Alike&, const Amount&)>& visit) {
  for (auto first = samples.begin(); first != samples.end();) {
    const Alike& work = first->first.first;
    const auto last = samples.upper_bound({work, UINT64_MAX});
    uint64_t count = 0;
    for (auto at = first; at != last; ++at) count += at->second.count;
    Series series;
    uint64_t median_octave = 0;
    for (; first != last; ++first) {
      const uint64_t octave = first->first.second;
      if (2 * series.all.count < count) median_octave = octave;
      series.Add(first->second,
                 count >= kFewestForOutliers && octave >= median_octave + kOutlierOctaves);
    }
    visit(work, series.Sum());
  }
}

// Demangled, since the other run may be a profile, which has only such names.
std::string NameOf(const Process& process, const Alike& work) {
  return Demangle(WorkName(process, {.name = std::get<NameId>(work),
                                     .kind = std::get<WorkKind>(work),
                                     .copy_kind = std::get<CopyKind>(work)}));
}

// The estimates' errors take the place of the spread between launches.
RunProfile EstimatedProfileOf(Source& source, TimeSpan launched) {
  const Process& process = source.process();
  Attribution attribution(process);
  Estimator estimator(process, launched);
  SampleWeights weights = CorrectedWeights(source);
  std::map<std::pair<LabelKind, Label>, Amount> labelled;
  RunProfile profile;
  const std::map<LabelKind, Amounts*> amounts = {{LabelKind::kRange, &profile.ranges},
                                                 {LabelKind::kModule, &profile.modules},
                                                 {LabelKind::kOp, &profile.ops}};
  bool has_whole_graphs = false;
  bool has_nodes = false;
  const auto add = [&](const Batch& batch) {
    estimator.Add(batch);
    weights.Add(batch);
    for (const Work& work : batch.work) {
      if (work.launch_ns < launched.from_ns || work.launch_ns >= launched.to_ns) continue;
      const WorkShape& shape = batch.shape_of(work);
      has_whole_graphs |= shape.kind == WorkKind::kGraph;
      has_nodes |= shape.kind != WorkKind::kGraph && shape.graph != 0;
      const uint64_t weight = weights.Of(work);
      const auto ns = static_cast<double>(weight * GpuNs(work, shape));
      const Amount amount = {weight, ns, ns * ns * (1 - 1 / static_cast<double>(weight))};
      for (const auto& [kind, unused] : amounts) {
        if (const auto& label = attribution.Of(work).label(kind))
          labelled[{kind, *label}] += amount;
      }
    }
  };
  ReadProcess(source, add, {.attribution = &attribution});
  profile.labels_only_some_replays = has_whole_graphs && has_nodes;
  for (const auto& [key, amount] : labelled) {
    const std::string name = LabelName(process, key.second, key.first);
    if (!name.empty()) (*amounts.at(key.first))[name] += amount;
  }
  for (const auto& [subject, estimate] : estimator.Finish()) {
    profile.unmeasured += estimate.unmeasured;
    const std::string name = Demangle(WorkName(process, Estimator::ShapeOf(subject)));
    if (estimate.timed == 0) {
      profile.unsampled.insert(name);
      continue;
    }
    // A margin at 95% is two standard errors.
    profile.kernels[name] +=
        {estimate.timed + estimate.estimated, estimate.total_ns(), estimate.margin_squared / 4};
  }
  return profile;
}

RunProfile ProfileOf(Source& source, TimeSpan launched) {
  const Process& process = source.process();
  if (process.is_watched()) return EstimatedProfileOf(source, launched);
  Attribution attribution(process);
  std::map<std::pair<LabelKind, Label>, SamplesByWork> labelled;
  SamplesByWork all;
  const bool is_per_step = launched.to_ns != UINT64_MAX;
  RunProfile profile;
  const std::map<LabelKind, Amounts*> amounts = {{LabelKind::kRange, &profile.ranges},
                                                 {LabelKind::kModule, &profile.modules},
                                                 {LabelKind::kOp, &profile.ops}};
  const auto add = [&](const Batch& batch) {
    for (const Work& work : batch.work) {
      if (!work.timed() || !RunsOnGpu(batch.shape_of(work)) || work.launch_ns < launched.from_ns ||
          work.launch_ns >= launched.to_ns || (is_per_step && attribution.IsAside(work))) {
        continue;
      }
      AddSample(all, work, batch.shape_of(work));
      for (const auto& [kind, unused] : amounts) {
        const std::optional<Label>& label = attribution.Of(work).label(kind);
        if (label) AddSample(labelled[{kind, *label}], work, batch.shape_of(work));
      }
    }
  };
  ReadProcess(source, add, {.attribution = &attribution});
  for (const auto& [key, works] : labelled) {
    const std::string name = LabelName(process, key.second, key.first);
    if (name.empty()) continue;
    Amount& amount = (*amounts.at(key.first))[name];
    ForEachSum(works, [&](const Alike&, const Amount& sum) { amount += sum; });
  }
  ForEachSum(all, [&](const Alike& work, const Amount& sum) {
    profile.kernels[NameOf(process, work)] += sum;
  });
  return profile;
}

std::string FailureOf(const Process& process, const Account& account) {
  if (account.fault) return ProcessTitle(process) + " met " + account.fault->first_seen.error;
  if (RanOutOfMemory(account)) return ProcessTitle(process) + " ran out of memory";
  if (!process.property(kStoppedProperty).empty()) return "recording stopped early";
  // Python's workers end by _exit.
  const Ending& ending = process.ending;
  const bool ended_well = ending.code == 0 && (ending.kind <= Ending::Kind::kAbrupt ||
                                               ending.kind == Ending::Kind::kExec);
  return ended_well || ending.is_unknown()
             ? ""
             : ProcessTitle(process) + " " + DescribeEnding(process.ending);
}

void Merge(Amounts& sum, const Amounts& part) {
  for (const auto& [name, amount] : part) sum[name] += amount;
}

// Takes at least two.
uint64_t UsualTimeBetween(std::span<const Step> steps) {
  std::vector<uint64_t> gaps_ns;
  for (size_t i = 1; i < steps.size(); ++i) {
    const uint64_t from_ns = steps[i].span.from_ns;
    gaps_ns.push_back(from_ns - std::min(from_ns, steps[i - 1].span.to_ns));
  }
  return Median(std::move(gaps_ns));
}

void AddSteps(std::span<const Step> steps, const Process& process, uint64_t origin_ns,
              RunSteps& run) {
  const uint64_t gpu_limit_ns = FindOutliers(ValuesOf(steps, &Step::gpu_ns)).limit_ns;
  const uint64_t wall_limit_ns = FindOutliers(ValuesOf(steps, &Step::duration_ns)).limit_ns;
  for (const Step& step : steps) {
    const bool is_slow = step.duration_ns() > wall_limit_ns;
    run.gpu_ns.Add({1, static_cast<double>(step.gpu_ns)}, step.gpu_ns > gpu_limit_ns);
    run.wall_ns.Add({1, static_cast<double>(step.duration_ns())}, is_slow);
    if (!is_slow) continue;
    run.slowest.push_back({process.names[step.name],
                           step.span.from_ns - std::min(step.span.from_ns, origin_ns),
                           step.duration_ns()});
    std::ranges::sort(run.slowest, {},
                      [](const SlowStep& it) { return std::pair(~it.duration_ns, it.start_ns); });
    if (run.slowest.size() > RunSteps::kMostNamed) run.slowest.pop_back();
  }
}

}  // namespace

void Samples::Add(double value) { Add(Samples{.count = 1, .mean = value}); }

void Samples::Add(const Samples& other) {
  if (other.count == 0) return;
  const double delta = other.mean - mean;
  const double weight = static_cast<double>(other.count) / static_cast<double>(count + other.count);
  squares += other.squares + delta * delta * static_cast<double>(count) * weight;
  mean += delta * weight;
  count += other.count;
}

Amount& Amount::operator+=(const Amount& other) {
  count += other.count;
  ns += other.ns;
  variance += other.variance;
  outlier_variance += other.outlier_variance;
  return *this;
}

void Series::Add(const Samples& samples, bool are_outliers) {
  all.Add(samples);
  if (!are_outliers) usual.Add(samples);
}

Amount Series::Sum() const {
  const auto count = static_cast<double>(all.count);
  return {all.count, count * all.mean, count * usual.variance(),
          count * std::max(0.0, all.variance() - usual.variance())};
}

RunSteps ReadSteps(Trace& trace) {
  RunSteps run;
  run.launched.resize(trace.sources.size(), TimeSpan{0, 0});
  std::mutex mutex;
  ForEachProcess(trace, [&](size_t index) {
    const Process& process = trace.sources[index]->process();
    Attribution attribution(process);
    StepTimer timer(*trace.sources[index], attribution);
    MemorySweep memory(*trace.sources[index], &attribution);
    uint64_t gpu_ns = 0;
    uint64_t upload_ns = 0;
    bool labelled = false;
    SampleWeights weights;
    const auto add = [&](const Batch& batch) {
      weights.Add(batch);
      timer.Add(batch);
      memory.Add(batch);
      for (const Work& work : batch.work) {
        const uint64_t ns = weights.Of(work) * GpuNs(work, batch.shape_of(work));
        const Origin& origin = attribution.Of(work);
        const bool is_early =
            attribution.steps().empty() || work.launch_ns < attribution.steps()[0].start_ns;
        gpu_ns += ns;
        if (is_early && batch.shape_of(work).kind == WorkKind::kCopy) upload_ns += ns;
        // A replay has its labels from the capture, and no ranges.
        labelled = labelled || origin.label(LabelKind::kModule) || origin.label(LabelKind::kOp);
      }
      labelled = labelled || std::ranges::any_of(batch.ranges, [&](const Range& range) {
                   return KindOfLabel(process, range) == LabelKind::kOp ||
                          KindOfLabel(process, range) == LabelKind::kModule;
                 });
    };
    const Account account = ReadProcess(*trace.sources[index], add, {.attribution = &attribution});
    const std::vector<Step> steps = timer.Finished();
    const MemoryUse use = memory.Finish();

    const std::lock_guard lock(mutex);
    run.memory.Add(use);
    run.all_gpu_ns += gpu_ns;
    run.lost_records += account.dropped + (process.is_watched() ? 0 : account.untimed_kernels);
    run.watched = run.watched || process.is_watched();
    run.kernels += account.kernels;
    run.clocks.Add(account);
    if (run.failure.empty() || account.fault) run.failure = FailureOf(process, account);
    run.faulted = run.faulted || account.fault;
    run.labelled = run.labelled || labelled;
    if (steps.size() < 2) return;
    run.upload_ns += upload_ns;
    for (const Step& step : steps) run.finished_gpu_ns += step.gpu_ns;
    run.between_ns.Add(static_cast<double>(UsualTimeBetween(steps)));
    run.launched[index].from_ns = steps[1].start_ns;
    AddSteps(std::span(steps).subspan(1), process, trace.origin_ns, run);
    for (const Step& step : std::span(steps).subspan(1)) {
      run.launched[index].to_ns = std::max(run.launched[index].to_ns, step.end_ns);
    }
  });
  return run;
}

RunProfile ReadProfile(Trace& trace, const RunSteps& steps, bool within_steps) {
  RunProfile run;
  std::mutex mutex;
  ForEachProcess(trace, [&](size_t index) {
    Source& source = *trace.sources[index];
    const TimeSpan launched = within_steps ? steps.launched[index] : TimeSpan{};
    const RunProfile part = ProfileOf(source, launched);
    const std::lock_guard lock(mutex);
    run.unmeasured += part.unmeasured;
    run.labels_only_some_replays |= part.labels_only_some_replays;
    run.unsampled.insert(part.unsampled.begin(), part.unsampled.end());
    Merge(run.kernels, part.kernels);
    Merge(run.ranges, part.ranges);
    Merge(run.modules, part.modules);
    Merge(run.ops, part.ops);
  });
  for (const auto& [name, amount] : run.kernels) run.total += amount;
  // Numbered steps would give a row each, and are compared as steps.
  std::erase_if(run.ranges, [](const auto& range) { return IsStepName(range.first); });
  return run;
}

}  // namespace warpline
