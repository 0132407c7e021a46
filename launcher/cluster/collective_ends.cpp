#include "launcher/cluster/collective_ends.h"

#include <algorithm>

#include "launcher/cluster/collectives.h"
#include "launcher/model/trace.h"

namespace warpline {
namespace {

constexpr uint64_t kSampleEvents = 20'000;
constexpr size_t kEnoughEnds = 16;
// A job that has had no collective in this many samples' time is taken to have none.
constexpr uint64_t kMostSamples = 32;

}  // namespace

uint64_t SampleLength(Source& source) {
  const Process& process = source.process();
  return (process.end_ns - process.start_ns) / (source.EstimateEvents() / kSampleEvents + 1) + 1;
}

void SampleEnds(Source& source, TimeSpan span, CollectiveEnds& ends) {
  const Process& process = source.process();
  CollectiveLog log(process);
  auto selection = std::exchange(source.selection, Selection({span}, Selection::Rule::kLaunch));
  ReadProcess(source, [&](const Batch& batch) { log.Add(batch); });
  source.selection = std::move(selection);
  for (const CollectiveRun& run : log.Finish()) {
    if (run.kernel != CollectiveRun::Kernel::kTimed) continue;
    if (!EndsTogether(process.names[run.entry.operation])) continue;
    ends[{run.entry.communicator, run.entry.sequence}] = run.end_ns;
  }
}

bool SampleFirstEnds(Source& source, CollectiveEnds& ends) {
  const uint64_t length_ns = SampleLength(source);
  const TimeSpan life{source.process().start_ns, source.process().end_ns};
  TimeSpan span{life.from_ns, life.from_ns};
  for (uint64_t samples = 1; samples <= kMostSamples && ends.size() < kEnoughEnds; samples *= 2) {
    span = {span.to_ns, life.from_ns + samples * length_ns};
    SampleEnds(source, span, ends);
    if (span.to_ns >= life.to_ns) return true;
  }
  return false;
}

}  // namespace warpline
