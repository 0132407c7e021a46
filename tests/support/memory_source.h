#pragma once

#include <vector>

#include "launcher/model/source.h"

namespace warpline::test {

// A process whose events a test writes out by hand.
class MemorySource : public Source {
 public:
  Process info;
  std::vector<Batch> batches;

  Process& process() override { return info; }

  uint64_t EstimateEvents() const override {
    uint64_t events = 0;
    for (const Batch& batch : batches) {
      events += batch.calls.size() + batch.work.size() + batch.ranges.size();
    }
    return events;
  }

  void Read(TimeSpan /*span*/, const std::function<void(Batch&)>& handler) override {
    for (Batch batch : batches) handler(batch);
  }
};

}  // namespace warpline::test
