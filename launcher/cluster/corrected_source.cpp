#include "launcher/cluster/corrected_source.h"

#include <algorithm>
#include <utility>

namespace warpline {
namespace {

// Covers the rounding in ClockCorrection::Inverse.
constexpr uint64_t kSlackNs = 8;

class CorrectedSource : public Source {
 public:
  CorrectedSource(std::unique_ptr<Source> source, const ClockCorrection& correction)
      : source_(std::move(source)),
        correction_(correction),
        local_{source_->process().start_ns, source_->process().end_ns} {
    ShowCorrectedLife();
  }

  Process& process() override { return source_->process(); }
  uint64_t EstimateEvents() const override { return source_->EstimateEvents(); }

  void Read(TimeSpan span, const std::function<void(Batch&)>& handler) override {
    const ClockCorrection back = correction_.Inverse();
    const Process& life = process();
    const TimeSpan local{
        span.from_ns <= life.start_ns ? 0 : back.Apply(span.from_ns) - kSlackNs,
        span.to_ns >= life.end_ns ? TimeSpan{}.to_ns : back.Apply(span.to_ns) + kSlackNs};
    // The source ends what is unfinished at the process's end, which it must see on its own clock.
    ShowLocalLife();
    source_->Read(local, [&](Batch& batch) {
      Correct(batch);
      ShowCorrectedLife();
      handler(batch);
      ShowLocalLife();
    });
    ShowCorrectedLife();
  }

 private:
  void ShowLocalLife() {
    source_->process().start_ns = local_.from_ns;
    source_->process().end_ns = local_.to_ns;
  }

  void ShowCorrectedLife() {
    Process& life = source_->process();
    local_ = {life.start_ns, life.end_ns};
    Shift(life);
  }

  template <typename Event>
  void Shift(Event& event) const {
    event.start_ns = correction_.Apply(event.start_ns);
    event.end_ns = correction_.Apply(event.end_ns);
  }

  void Correct(Batch& batch) const {
    for (Call& call : batch.calls) Shift(call);
    for (Range& range : batch.ranges) Shift(range);
    for (Range& range : batch.open_ranges) Shift(range);
    for (Migration& migration : batch.migrations) Shift(migration);
    for (Overhead& overhead : batch.overheads) Shift(overhead);
    for (LaunchCount& count : batch.launch_counts) Shift(count);
    for (Collective& entry : batch.collectives) entry.start_ns = correction_.Apply(entry.start_ns);
    for (Work& work : batch.work) {
      const bool timed = work.timed();
      const uint64_t duration_ns = work.duration_ns();
      Shift(work);
      if (timed) work.start_ns = work.end_ns - duration_ns;
    }
  }

  std::unique_ptr<Source> source_;
  ClockCorrection correction_;
  TimeSpan local_;
};

}  // namespace

std::unique_ptr<Source> CorrectClock(std::unique_ptr<Source> source,
                                     const ClockCorrection& correction) {
  return std::make_unique<CorrectedSource>(std::move(source), correction);
}

}  // namespace warpline
