#include "launcher/model/health.h"

#include <algorithm>
#include <utility>

#include "launcher/model/cut_time.h"

namespace warpline {
namespace {

using wlt::CounterKind;

constexpr size_t kMostStretches = 3;
constexpr size_t kMostXidNumbers = 64;
// A GPU may give clocks and no reasons.
constexpr size_t kMostPending = 4096;

TimeSpan Overlap(TimeSpan a, TimeSpan b) {
  return {std::max(a.from_ns, b.from_ns), std::min(a.to_ns, b.to_ns)};
}

void KeepIfLong(TimeSpan stretch, std::vector<TimeSpan>& longest) {
  if (Length(stretch) == 0) return;
  longest.insert(std::ranges::upper_bound(longest, Length(stretch), std::greater(), Length),
                 stretch);
  if (longest.size() > kMostStretches) longest.pop_back();
}

void AddXid(const wlt::Counter& row, GpuHealth& gpu) {
  if (gpu.xids.size() == kMostXidNumbers && !gpu.xids.contains(row.value)) return;
  XidError& error = gpu.xids[row.value];
  if (++error.count == 1) error.first_ns = row.start_ns;
  error.last_ns = row.start_ns;
}

}  // namespace

void Level::Add(uint64_t value, uint64_t for_ns) {
  Add({for_ns, static_cast<double>(value) * static_cast<double>(for_ns), value});
}

void Level::Add(const Level& other) {
  if (other.ns == 0) return;
  ns += other.ns;
  sum += other.sum;
  peak = std::max(peak, other.peak);
}

bool GpuHealth::knows_throttling() const {
  return (*this)[CounterKind::kThrottleReasons].ns != 0 &&
         (*this)[CounterKind::kSmMegahertz].ns != 0;
}

Level GpuHealth::megahertz() const {
  if (!knows_throttling()) return (*this)[CounterKind::kSmMegahertz];
  Level level = throttled_megahertz;
  level.Add(unthrottled_megahertz);
  return level;
}

bool IsOfKnownDevice(const Process& process, const wlt::Counter& row) {
  return process.devices.contains(row.device);
}

void HealthTally::Add(const Batch& batch) {
  for (const wlt::Counter& row : batch.rows<wlt::Counter>()) {
    if (row.kind > CounterKind::kXid || !IsOfKnownDevice(source_.process(), row)) continue;
    GpuHealth& gpu = health_.gpus[row.device];
    if (row.kind == CounterKind::kXid) {
      AddXid(row, gpu);
      continue;
    }
    gpu.levels[static_cast<size_t>(row.kind)].Add(
        row.value, NsWithinCut(source_.selection, {row.start_ns, row.end_ns}));
    if (row.kind != CounterKind::kSmMegahertz && row.kind != CounterKind::kThrottleReasons)
      continue;
    Pending& pending = pending_[row.device];
    auto& queue = row.kind == CounterKind::kSmMegahertz ? pending.clocks : pending.reasons;
    if (queue.size() == kMostPending) queue.pop_front();
    queue.push_back(row);
    Match(pending, gpu);
  }
}

std::shared_ptr<const Health> HealthTally::Finish() {
  if (health_.gpus.empty()) return nullptr;
  for (const auto& [device, pending] : pending_) {
    KeepIfLong(pending.throttled, health_.gpus[device].longest_throttled);
  }
  return std::make_shared<Health>(std::move(health_));
}

void HealthTally::Match(Pending& pending, GpuHealth& gpu) const {
  while (!pending.clocks.empty() && !pending.reasons.empty()) {
    const wlt::Counter clock = pending.clocks.front();
    const wlt::Counter reasons = pending.reasons.front();
    AddClock(Overlap({clock.start_ns, clock.end_ns}, {reasons.start_ns, reasons.end_ns}),
             clock.value, reasons.value, pending, gpu);
    (clock.end_ns <= reasons.end_ns ? pending.clocks : pending.reasons).pop_front();
  }
}

void HealthTally::AddClock(TimeSpan span, uint64_t megahertz, uint64_t reasons, Pending& pending,
                           GpuHealth& gpu) const {
  const uint64_t ns = NsWithinCut(source_.selection, span);
  if (ns == 0 || (reasons & ThrottleReason::kIdle) != 0) return;
  bool is_throttled = false;
  for (size_t i = 0; i < kThrottleReasons.size(); ++i) {
    if (!kThrottleReasons[i].IsIn(reasons)) continue;
    is_throttled = true;
    gpu.reason_ns[i] += ns;
  }
  (is_throttled ? gpu.throttled_megahertz : gpu.unthrottled_megahertz).Add(megahertz, ns);
  if (!is_throttled) return;
  if (source_.selection) {
    const std::vector<TimeSpan>& parts = source_.selection->spans();
    span = Overlap(span, {parts.front().from_ns, parts.back().to_ns});
  }
  if (span.from_ns > pending.throttled.to_ns) {
    KeepIfLong(std::exchange(pending.throttled, span), gpu.longest_throttled);
  }
  pending.throttled.to_ns = span.to_ns;
}

}  // namespace warpline
