// NCCL operations carry their size and a communicator that all ranks name alike.
#include <csignal>
#include <set>

#include "tests/recording/recording.h"

namespace warpline::test {
namespace {

class Collectives : public RecordingTest {
 protected:
  // In the order of their ranks.
  std::vector<Recorded> RecordRanks(const Words& arguments, const Variables& variables = {}) {
    std::filesystem::remove_all(trace_);
    outcome_ = Execute(Preloaded(Words{Program("collectives")} + arguments, variables));
    EXPECT_EQ(outcome_.status, 0) << outcome_.err;
    return ReadRecorded(trace_);
  }
};

Words Describe(const Recorded& rank) {
  Words lines;
  for (const Collective& entry : rank.collectives) {
    lines.push_back(rank.Name(entry.operation) + " #" + std::to_string(entry.sequence) + " " +
                    std::to_string(entry.bytes) + " bytes, rank " + std::to_string(entry.rank) +
                    " of " + std::to_string(entry.size) + ", peer " + std::to_string(entry.peer));
  }
  return lines;
}

TEST_F(Collectives, CarryOperationSizeRankAndPeer) {
  for (const Variables& setting : {Variables{}, Variables{{"WARPLINE_TIMER", "events"}}}) {
    const std::vector<Recorded> ranks = RecordRanks({"operations", "--ranks=3"}, setting);
    ASSERT_EQ(ranks.size(), 3);
    EXPECT_EQ(Describe(ranks[1]), (Words{"ncclBcast #0 10 bytes, rank 1 of 3, peer 1",
                                         "ncclSend #1 24 bytes, rank 1 of 3, peer 2",
                                         "ncclRecv #1 24 bytes, rank 1 of 3, peer 0",
                                         "ncclAllGather #1 200 bytes, rank 1 of 3, peer -1"}));
    for (const Recorded& rank : ranks) {
      ASSERT_EQ(rank.work.size(), 4);
      for (const Collective& entry : rank.collectives) {
        EXPECT_EQ(entry.communicator, ranks[0].collectives.at(0).communicator);
        EXPECT_EQ(entry.thread, rank.process().pid);
        EXPECT_EQ(entry.stream, rank.work[0].is.stream);
      }
    }
  }
}

TEST_F(Collectives, AnotherJobsCommunicatorHasAnotherName) {
  const uint64_t first = RecordRanks({}).at(0).collectives.at(0).communicator;
  EXPECT_NE(RecordRanks({}).at(0).collectives.at(0).communicator, first);
}

TEST_F(Collectives, SplitsAreNamedAlikeOnTheirMembersOnly) {
  // Each communicator as the bytes of its all-reduce and the job ranks in the order it gives them.
  std::map<uint64_t, std::string> communicators;
  for (const Recorded& rank : RecordRanks({"splits", "--ranks=4"})) {
    for (const Collective& entry : rank.collectives) {
      std::string& text = communicators[entry.communicator];
      if (text.empty()) text = std::string(entry.size, '?') + ":" + std::to_string(entry.bytes);
      text.at(entry.rank) = static_cast<char>('0' + rank.process().rank.value_or(9));
      EXPECT_EQ(entry.sequence, 0);
    }
  }
  std::multiset<std::string> found;
  for (const auto& entry : communicators) found.insert(entry.second);
  EXPECT_EQ(found,
            (std::multiset<std::string>{"20:4", "31:4", "123:8", "20:12", "31:12", "0123:16"}));
}

TEST_F(Collectives, AreSeenInAPluginThatLoadedNcclLocally) {
  const Recorded run =
      Record(Preloaded({Program("driver_loaded"), "plugin", Program("libcollectives_plugin.so")}));
  ASSERT_EQ(run.collectives.size(), 3);
  EXPECT_EQ(Describe(run)[2], "ncclAllReduce #2 4096 bytes, rank 0 of 1, peer -1");
}

TEST_F(Collectives, AreSeenThroughDlsym) {
  const Recorded run = Record(Preloaded({Program("driver_loaded"), "nccl"}));
  EXPECT_EQ(Describe(run), Words{"ncclAllReduce #0 64 bytes, rank 0 of 1, peer -1"});
}

TEST_F(Collectives, AreCountedOutsideACaptureWindow) {
  const std::vector<Recorded> ranks =
      RecordRanks({"steps", "--start=3"}, {{"WARPLINE_PROFILE_FROM_START", "off"}});
  EXPECT_EQ(Describe(ranks.at(0)), Words{"ncclAllReduce #2 4096 bytes, rank 0 of 2, peer -1"});
}

TEST_F(Collectives, AHungJobShowsWhoWaitsAndWhoNeverEntered) {
  Child job(Preloaded({Program("collectives"), "steps", "--ranks=3", "--absent=1"}));
  for (const char* line : {"rank 0 waits", "absent", "rank 2 waits"}) {
    ASSERT_TRUE(job.AwaitOutput(line));
  }
  const std::string running = Report({"info"});
  kill(-job.pid(), SIGKILL);
  job.Wait();

  const std::vector<Recorded> ranks = ReadRecorded(trace_);
  ASSERT_EQ(ranks.size(), 3);
  EXPECT_EQ(Describe(ranks[0]).back(), "ncclAllReduce #2 4096 bytes, rank 0 of 3, peer -1");
  EXPECT_EQ(Describe(ranks[1]).back(), "ncclAllReduce #1 4096 bytes, rank 1 of 3, peer -1");
  EXPECT_EQ(Describe(ranks[2]).back(), "ncclAllReduce #2 4096 bytes, rank 2 of 3, peer -1");
  for (const std::string& info : {running, Report({"info"})}) {
    EXPECT_TRUE(Has(info, "ranks 0,2 wait in ncclAllReduce #2"));
    EXPECT_TRUE(Has(info, "Rank 1 never entered it."));
  }
}

}  // namespace
}  // namespace warpline::test
