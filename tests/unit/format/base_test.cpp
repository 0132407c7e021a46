// Chunks that list only how their live allocations differ from those of an earlier chunk.
#include <filesystem>
#include <map>
#include <random>
#include <set>

#include "launcher/open/open_trace.h"
#include "tests/unit/format/fixture.h"

namespace warpline::test {
namespace {

using wlt::Allocation;
using Ids = std::set<uint64_t>;

class Base : public TraceTest {
 protected:
  // Seals a chunk in which so many begin, and so many of the live ones end.
  void Round(Job& job, size_t begins, size_t ends) {
    for (; ends != 0; --ends) {
      auto ended = live_.extract(std::next(live_.begin(), random_() % live_.size()));
      ended.mapped().end_ns = job.TimeOf(job.launches + 1);
      job.calls->Append(ended.mapped());
    }
    for (; begins != 0; --begins) {
      const uint64_t id = ++last_id_;
      live_[id] = {.start_ns = job.TimeOf(job.launches + 1),
                   .id = id,
                   .address = random_(),
                   .module = job.recorder->Intern("module " + std::to_string(id % 7))};
      job.calls->Append(live_[id]);
    }
    job.Launch();
    job.recorder->Flush();
    Ids& ids = truth_[job.launches];
    for (const auto& [id, row] : live_) ids.insert(id);
  }

  // What is live after each chunk that has a launch, by that launch's number.
  std::map<uint32_t, Ids> ReadLive() const {
    std::map<uint32_t, Ids> lists;
    const Trace trace = OpenTrace({folder_});
    Source& source = *trace.sources.at(0);
    source.Read({0, UINT64_MAX}, [&](Batch& batch) {
      if (batch.calls.empty()) return;
      Ids& ids = lists[batch.calls.back().correlation];
      for (const Allocation& row : batch.open_plain.of<Allocation>()) {
        ids.insert(row.id);
        EXPECT_EQ(source.process().names[row.module], "module " + std::to_string(row.id % 7));
      }
    });
    return lists;
  }

  uint64_t TraceBytes() const {
    uint64_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator(folder_)) {
      if (file.path().extension() == ".seg") bytes += file.file_size();
    }
    return bytes;
  }

  std::map<uint32_t, Ids> truth_;

 private:
  std::mt19937 random_{1};
  std::map<uint64_t, Allocation> live_;
  uint64_t last_id_ = 0;
};

TEST_F(Base, EveryChunkGivesTheWholeLiveSet) {
  Job job(options_);
  for (size_t round = 0; round < 60; ++round) {
    Round(job, round == 0 ? 300 : round * 7 % 11, round == 0 ? 0 : round * 5 % 13);
  }
  Round(job, 0, 200);
  Round(job, 1, 1);
  job.recorder->Close(0);
  EXPECT_EQ(ReadLive(), truth_);
}

TEST_F(Base, WhatStaysLiveIsWrittenOnce) {
  Job job(options_);
  Round(job, 5000, 0);
  const uint64_t first_bytes = TraceBytes();
  for (int round = 0; round < 20; ++round) Round(job, 1, 0);
  EXPECT_LT(TraceBytes(), first_bytes * 2);
  // These are still in the live file.
  job.calls->Append(Allocation{.start_ns = 1, .end_ns = 2, .id = 1});
  const Contents contents(folder_);
  EXPECT_EQ(std::ranges::count(contents.all.rows<Allocation>(), true, &Allocation::unfinished),
            5019);
}

TEST_F(Base, IsNeverInADeletedSegment) {
  options_.keep_last_bytes = 32 << 10;
  Job job(options_);
  Round(job, 1500, 0);  // More than a segment's share.
  for (int round = 0; round < 100; ++round) Round(job, 2, 1);
  job.recorder->Close(0);
  EXPECT_LE(TraceBytes(), options_.keep_last_bytes + (4 << 10));
  const std::map<uint32_t, Ids> kept = ReadLive();
  ASSERT_GT(kept.size(), 5);
  ASSERT_LT(kept.size(), 100);
  truth_.erase(truth_.begin(), truth_.find(kept.begin()->first));
  EXPECT_EQ(kept, truth_);
}

TEST_F(Base, ItsLossIsReportedAndCostsNoOtherEvents) {
  Job job(options_);
  Round(job, 5000, 0);
  const uint64_t inside_base = TraceBytes() / 2;
  Round(job, 3, 0);
  job.recorder->Close(0);
  const std::string segment = OnlyFile(folder_, ".seg");
  std::string bytes = ReadFile(segment);
  bytes[inside_base] ^= 1;
  WriteFile(segment, bytes);
  const Contents contents(folder_);
  EXPECT_TRUE(contents.Lacks("has lost a list of the allocations"));
  EXPECT_EQ(contents.all.calls.size(), 1);
  EXPECT_EQ(contents.all.rows<Allocation>().size(), 3);
}

}  // namespace
}  // namespace warpline::test
