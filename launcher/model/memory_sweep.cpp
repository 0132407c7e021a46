#include "launcher/model/memory_sweep.h"

#include <algorithm>

#include "launcher/model/excerpt.h"

namespace warpline {

MemorySweep::MemorySweep(Source& source, const Attribution* attribution, MemoryOptions options)
    : process_(source.process()),
      attribution_(attribution),
      options_(std::move(options)),
      holders_(process_),
      spans_(KeptSpans(source)),
      seeks_tail_start_(IsTail(process_)) {
  if (options_.at_ns) stops_.emplace(*options_.at_ns, Stop{Stop::Kind::kChosen});
}

void MemorySweep::LookAt(uint32_t device, uint64_t time_ns) {
  stops_.emplace(time_ns, Stop{Stop::Kind::kLook, device});
}

const std::vector<StepRange>& MemorySweep::steps() const {
  static const std::vector<StepRange> none;
  return attribution_ == nullptr ? none : attribution_->steps();
}

void MemorySweep::Add(const Batch& batch) {
  if (seeks_tail_start_) FindTailStart(batch);
  NoteActivity(batch);
  for (const wlt::FailedAllocation& row : batch.rows<wlt::FailedAllocation>())
    growth_.NoteRefusal(DeviceOfMemory(row), row.start_ns);
  const uint64_t settled_ns = last_stop_ns_;
  AddReadings(batch);
  AddStepEnds();
  due_ns_ = 0;
  Apply(order_.Add(batch));
  AdvanceTo(std::min(settled_ns, order_.next_ns()));
}

// Its oldest allocation may be days older than its first chunk.
void MemorySweep::FindTailStart(const Batch& batch) {
  uint64_t start_ns = UINT64_MAX;
  for (const Call& call : batch.calls) start_ns = std::min(start_ns, call.end_ns);
  for (const Range& range : batch.ranges) start_ns = std::min(start_ns, range.end_ns);
  batch.plain.ForEach([&](const auto& rows) {
    for (const auto& row : rows) start_ns = std::min(start_ns, EndOf(row));
  });
  if (start_ns == UINT64_MAX) return;
  seeks_tail_start_ = false;
  std::erase_if(spans_, [&](const TimeSpan& span) { return span.to_ns < start_ns; });
  if (!spans_.empty()) spans_.front().from_ns = std::max(spans_.front().from_ns, start_ns);
}

void MemorySweep::NoteActivity(const Batch& batch) {
  uint64_t& until_ns = active_until_ns_;
  for (const Work& work : batch.work) until_ns = std::max(until_ns, work.launch_ns);
  for (const LaunchCount& row : batch.rows<LaunchCount>())
    until_ns = std::max(until_ns, row.start_ns);
  for (const Allocation& row : batch.rows<Allocation>()) {
    until_ns = std::max(until_ns, row.start_ns);
    if (!row.unfinished) continue;
    LiveAmount& unfreed = unfreed_[holders_.IdOf(row)];
    unfreed.bytes += row.bytes;
    ++unfreed.count;
  }
}

void MemorySweep::AddStop(uint64_t time_ns, const Stop& stop) {
  stops_.emplace_hint(stops_.end(), time_ns, stop);
  last_stop_ns_ = std::max(last_stop_ns_, time_ns);
}

void MemorySweep::AddReadings(const Batch& batch) {
  for (const wlt::Counter& row : batch.rows<wlt::Counter>()) {
    if (row.kind != wlt::CounterKind::kMemoryUsedBytes) continue;
    // It comes when it has ended, so its start may be behind us.
    const uint64_t time_ns =
        std::max({row.start_ns, now_ns_, spans_.empty() ? 0 : spans_[0].from_ns});
    if (time_ns <= row.end_ns) AddStop(time_ns, {Stop::Kind::kReading, row.device, row.value});
  }
}

void MemorySweep::AddStepEnds() {
  for (; seen_steps_ < steps().size(); ++seen_steps_) {
    open_steps_.push_back(seen_steps_);
    has_torch_steps_ |= steps()[seen_steps_].from_torch;
  }
  std::erase_if(open_steps_, [&](size_t index) {
    const StepRange& step = steps()[index];
    if (step.finished && step.from_torch == has_torch_steps_) {
      AddStop(step.end_ns, {.kind = Stop::Kind::kStepEnd, .value = index});
    }
    return step.finished;
  });
}

void MemorySweep::Apply(std::span<const MemoryChange> changes) {
  for (const MemoryChange& change : changes) {
    if (change.time_ns > due_ns_) AdvanceTo(change.time_ns);
    const size_t device = live_.Apply(change);
    growth_.Add(change, device);
    if (!is_inside()) continue;
    if (!change.is_free) LookForPeak(device, change.time_ns);
    TellLevel(device, change.time_ns);
  }
  if (!changes.empty()) now_ns_ = changes.back().time_ns;
}

void MemorySweep::AdvanceTo(uint64_t time_ns) {
  while (true) {
    uint64_t bound_ns = UINT64_MAX;
    if (!seeks_tail_start_ && bounds_crossed_ / 2 < spans_.size()) {
      const TimeSpan& span = spans_[bounds_crossed_ / 2];
      bound_ns = is_inside() ? span.to_ns : span.from_ns;
    }
    const uint64_t stop_ns = stops_.empty() ? UINT64_MAX : stops_.begin()->first;
    due_ns_ = std::min(bound_ns, stop_ns);
    if (due_ns_ >= time_ns) return;
    if (is_inside() ? bound_ns < stop_ns : bound_ns <= stop_ns) {
      CrossBound();
    } else {
      Make(stops_.extract(stops_.begin()).mapped(), stop_ns);
    }
  }
}

void MemorySweep::CrossBound() {
  const TimeSpan span = spans_[bounds_crossed_ / 2];
  if (bounds_crossed_++ == 0) growth_.BeginKnownPart(span.from_ns);
  for (size_t device = 0; device < live_.devices().size(); ++device) {
    if (is_inside()) LookForPeak(device, span.from_ns);
    TellLevel(device, is_inside() ? span.from_ns : std::min(span.to_ns, process_.end_ns));
  }
}

void MemorySweep::TellLevel(size_t device, uint64_t time_ns) const {
  if (!options_.on_level) return;
  const MemorySplit split = live_.Split(device);
  options_.on_level(live_.devices()[device].id, time_ns, is_inside() ? &split : nullptr);
}

MemoryMoment MemorySweep::MomentOf(size_t device, uint64_t time_ns) {
  return {.time_ns = time_ns,
          .bytes = live_.devices()[device].bytes,
          .knows_tensors = live_.KnowsTensors(device),
          .beyond_bytes = Track(device).beyond_bytes,
          .holdings = Holdings(device, false)};
}

void MemorySweep::Make(const Stop& stop, uint64_t time_ns) {
  // What a cut keeps of a time outside it is only a part.
  if (!is_inside()) return;
  if (stop.kind == Stop::Kind::kChosen) chosen_ns_ = time_ns;
  if (stop.kind == Stop::Kind::kStepEnd) growth_.EndStep(steps()[stop.value]);
  for (size_t device = 0; device < live_.devices().size(); ++device) {
    Tracked& tracked = Track(device);
    const MemorySplit split = live_.Split(device);
    if (stop.kind == Stop::Kind::kChosen) {
      tracked.result.chosen = MomentOf(device, time_ns);
    } else if (stop.kind == Stop::Kind::kLook && stop.device == live_.devices()[device].id) {
      options_.on_look(stop.device, MomentOf(device, time_ns));
    } else if (stop.kind == Stop::Kind::kStepEnd && options_.lists_steps) {
      const NameId name = steps()[stop.value].name;
      tracked.result.steps.push_back({name, time_ns, split.tensors, split.held()});
    } else if (stop.kind == Stop::Kind::kReading && stop.device == live_.devices()[device].id) {
      // Against what was held at the reading, since ours changes faster than the rest.
      tracked.beyond_bytes = stop.value - std::min(stop.value, split.held());
      DeviceMemory& result = tracked.result;
      if (!result.peak.beyond_bytes) result.peak.beyond_bytes = tracked.beyond_bytes;
      if (result.chosen && !result.chosen->beyond_bytes) {
        result.chosen->beyond_bytes = tracked.beyond_bytes;
      }
    }
  }
}

void MemorySweep::LookForPeak(size_t device, uint64_t time_ns) {
  Tracked& tracked = Track(device);
  DeviceMemory& result = tracked.result;
  const MemorySplit split = live_.Split(device);
  result.most_held_bytes = std::max(result.most_held_bytes, split.held());
  result.most_tensor_bytes = std::max(result.most_tensor_bytes, split.tensors);
  const std::pair level(split.in_use(), split.held());
  if (level <= tracked.peak) return;
  tracked.peak = level;
  result.peak.time_ns = time_ns;
  result.peak.beyond_bytes = tracked.beyond_bytes;
  live_.Mark(device);
}

MemorySweep::Tracked& MemorySweep::Track(size_t device) {
  if (device >= tracked_.size()) tracked_.resize(device + 1);
  return tracked_[device];
}

std::vector<Holding> MemorySweep::Holdings(size_t device, bool at_peak) const {
  return LargestHoldings(holders_, live_.Shares(device, at_peak), options_.most_holdings);
}

std::string MemorySweep::StepAt(uint64_t time_ns) const {
  const auto found = std::ranges::find_if(steps(), [&](const StepRange& step) {
    return step.start_ns <= time_ns && time_ns <= step.end_ns;
  });
  return found == steps().end() ? "" : process_.names[found->name];
}

DeviceMemory MemorySweep::Conclude(size_t device, bool lists_unfreed) {
  DeviceMemory result = std::move(Track(device).result);
  result.device = live_.devices()[device].id;
  result.peak.bytes = live_.devices()[device].marked_bytes;
  result.peak.holdings = Holdings(device, true);
  // The device's first allocation came later.
  if (chosen_ns_ && !result.chosen) result.chosen = {.time_ns = *chosen_ns_};
  for (MemoryMoment* moment : {&result.peak, result.chosen ? &*result.chosen : &result.peak}) {
    moment->knows_tensors = live_.KnowsTensors(device);
    moment->step = StepAt(moment->time_ns);
  }
  result.growth = growth_.Growth(device);
  std::vector<LiveMemory::Share> unfreed;
  for (const auto& [holder, amount] : unfreed_) {
    if (lists_unfreed && holders_[holder].device == result.device)
      unfreed.push_back({holder, amount});
  }
  result.never_freed = LargestHoldings(holders_, unfreed, options_.most_holdings);
  return result;
}

MemoryUse MemorySweep::Finish() {
  Apply(order_.Finish());
  AdvanceTo(UINT64_MAX);
  if (is_inside()) CrossBound();
  MemoryUse use{.has_tensors = holders_.has_tensors(), .has_torch_pool = holders_.has_torch_pool()};
  if (spans_.empty()) return use;
  use.known = {spans_.front().from_ns, spans_.back().to_ns};
  growth_.Finish(std::min(active_until_ns_, use.known.to_ns));
  for (uint32_t id = 0; id < holders_.size(); ++id) {
    use.has_allocator |= holders_[id].kind <= HolderKind::kAllocatorGraphs;
    use.lacks_owners |= holders_[id].kind == HolderKind::kUnknown;
  }
  // Frameworks keep their caches to the end, and a killed program had no chance to free anything.
  const bool lists_unfreed = process_.ending.kind == Ending::Kind::kExit && !use.has_allocator &&
                             process_.property(wlt::property::kPython).empty();
  for (size_t device = 0; device < live_.devices().size(); ++device) {
    if (live_.devices()[device].marks != 0) use.devices.push_back(Conclude(device, lists_unfreed));
  }
  std::ranges::sort(use.devices, {}, &DeviceMemory::device);
  return use;
}

MemoryUse ReadMemory(Source& source, const MemoryOptions& options, Account* account) {
  Attribution attribution(source.process());
  MemorySweep sweep(source, &attribution, options);
  Account read = ReadProcess(source, [&](const Batch& batch) { sweep.Add(batch); },
                             {.attribution = &attribution});
  if (account != nullptr) *account = std::move(read);
  return sweep.Finish();
}

}  // namespace warpline
