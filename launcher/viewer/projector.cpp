#include "launcher/viewer/projector.h"

namespace warpline::viewer {

void Projector::Tag(Batch& batch) {
  const auto tag = [&](Call& call, std::span<const Range* const> around) {
    std::vector<uint32_t>& stack = stacks_[call.thread];
    size_t depth = 0;
    while (depth < std::min(stack.size(), around.size()) &&
           nestings_[stack[depth]].range == RangeKey::Of(*around[depth])) {
      ++depth;
    }
    stack.resize(depth);
    for (const Range* range : around.subspan(depth)) {
      nestings_.push_back({stack.empty() ? 0 : stack.back(), RangeKey::Of(*range)});
      stack.push_back(nestings_.size() - 1);
    }
    call.tag = stack.empty() ? 0 : stack.back();
  };
  sweep_.Visit(
      batch, [](const Range&) { return true; }, tag);
}

void Projector::Add(const Batch& batch) {
  for (const Work& work : batch.work) {
    if (work.tag == 0 || !work.timed()) continue;
    const WorkShape& shape = batch.shape_of(work);
    const GpuPlace place{shape.device, shape.context, shape.stream};
    if (runs_.empty() || runs_.back().range != work.tag || runs_.back().place != place) {
      runs_.push_back({.range = work.tag, .place = place});
    }
    runs_.back().span.Add({work.start_ns, work.end_ns});
    runs_.back().gpu_ns += work.duration_ns();
  }
}

std::vector<Projection> Projector::Finish(
    const std::function<std::optional<uint32_t>(const RangeKey&)>& find) const {
  std::vector<std::optional<uint32_t>> ranges;
  ranges.reserve(nestings_.size());
  for (const Nesting& nesting : nestings_) ranges.push_back(find(nesting.range));
  std::vector<Projection> projections;
  std::map<GpuPlace, std::unordered_map<uint32_t, size_t>> indices;
  for (const Projection& run : runs_) {
    auto& by_range = indices[run.place];
    for (uint32_t nesting = run.range; nesting != 0; nesting = nestings_[nesting].outer) {
      const std::optional<uint32_t> range = ranges[nesting];
      if (!range) continue;
      const auto [entry, is_new] = by_range.try_emplace(*range, projections.size());
      if (is_new) projections.push_back({.range = *range, .place = run.place});
      projections[entry->second].span.Add(run.span);
      projections[entry->second].gpu_ns += run.gpu_ns;
    }
  }
  return projections;
}

}  // namespace warpline::viewer
