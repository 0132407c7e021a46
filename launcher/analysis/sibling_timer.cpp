#include "launcher/analysis/siblings.h"
#include "launcher/cluster/collectives.h"

namespace warpline {

void SiblingTimer::Add(const Batch& batch) {
  windows_.Add(batch);
  weights_.Add(batch);
  const bool is_watched = process_.is_watched();
  // A collective's time is mostly its wait for other ranks.
  std::vector<bool> computes;
  computes.reserve(batch.shapes.size());
  for (const WorkShape& shape : batch.shapes) {
    computes.push_back(shape.kind == WorkKind::kKernel &&
                       !IsNcclKernel(process_.names[shape.name]));
  }
  for (const Work& work : batch.work) {
    if (!work.timed() || !computes[work.shape]) continue;
    // Single samples are too few for each module.
    if (is_watched && (!windows_.Holds(work) || weights_.IsSample(work))) continue;
    all_ns_ += work.duration_ns();
    const Origin& origin = attribution_.Of(work);
    const std::optional<Label>& label = origin.label(LabelKind::kModule);
    if (!label) continue;
    if (kernels_ == kPeriods * kernels_per_period_) DoublePeriods();
    Module& module = modules_[label->name];
    module.periods[kernels_++ / kernels_per_period_] += {work.duration_ns(), 1, work.duration_ns()};
    module.kernels.last = {work.start_ns, work.end_ns};
    if (const auto& op = origin.label(LabelKind::kOp)) module.kernels.operators.insert(*op);
  }
}

void SiblingTimer::DoublePeriods() {
  kernels_per_period_ *= 2;
  for (auto& [name, module] : modules_) {
    for (size_t i = 1; i < kPeriods; ++i) {
      const KernelSum moved = std::exchange(module.periods[i], {});
      module.periods[i / 2] += moved;
    }
  }
}

std::vector<OddSibling> SiblingTimer::Finish() {
  const uint64_t middle = (kernels_ / kernels_per_period_ + 1) / 2;
  std::map<std::string, ModuleKernels> by_path;
  for (auto& [name, module] : modules_) {
    for (size_t i = 0; i < kPeriods; ++i) {
      module.kernels.halves[i < middle ? 0 : 1] += module.periods[i];
    }
    by_path[process_.names[name]] = std::move(module.kernels);
  }
  return FindOddSiblings(by_path, all_ns_);
}

}  // namespace warpline
