#include "tests/launch/launch_test.h"

namespace warpline::test {
namespace {

class Ranks : public LaunchTest {
 protected:
  static Environment SlurmTask(const std::string& job, int rank) {
    return {{"SLURM_JOB_ID", job},
            {"SLURM_STEP_ID", "0"},
            {"SLURM_STEP_NUM_TASKS", "8"},
            {"SLURM_PROCID", std::to_string(rank)}};
  }

  // Eight launchers at once, as srun would start them.
  std::vector<Outcome> RunJob(const std::string& job, const Words& words) const {
    std::vector<std::unique_ptr<Child>> ranks(8);
    for (int rank = 0; rank < 8; ++rank) {
      ranks[rank] = std::make_unique<Child>(Plan(words, SlurmTask(job, rank)));
    }
    std::vector<Outcome> outcomes;
    outcomes.reserve(ranks.size());
    for (const auto& rank : ranks) outcomes.push_back(rank->Wait());
    return outcomes;
  }
};

TEST_F(Ranks, ShareTheDefaultNameAndOnlyTheFirstPrints) {
  const std::vector<Outcome> outcomes = RunJob("12", {kernels_, "3"});
  EXPECT_EQ(Kernels("kernels-slurm-12.0.wlt"), Counts(8, 3));
  EXPECT_THAT(outcomes[0].err, HasSubstr("warpline summary kernels-slurm-12.0.wlt"));
  EXPECT_THAT(outcomes[0].err, HasSubstr("cudaLaunchKernel"));
  for (size_t rank = 1; rank < outcomes.size(); ++rank) EXPECT_EQ(outcomes[rank].err, "");
}

TEST_F(Ranks, ForceReplacesAnotherJobButNeverASibling) {
  for (int job = 1; job <= 10; ++job) {
    const std::string number = std::to_string(job);
    for (const Outcome& rank : RunJob(number, {"-qfo", "job.wlt", kernels_, number})) {
      EXPECT_EQ(rank.err, "");
    }
    EXPECT_EQ(Kernels("job.wlt"), Counts(8, job));
  }
  for (const Outcome& rank : RunJob("11", {"-o", "job.wlt", kernels_})) EXPECT_EQ(rank.status, 2);
  EXPECT_EQ(Kernels("job.wlt"), Counts(8, 10));
}

TEST_F(Ranks, AJobThatHasNotUsedCudaYetKeepsItsFolder) {
  const Child first(Plan({"-o", "job.wlt", "sh", "-c", "echo ready; sleep 60"}, SlurmTask("1", 0)));
  ASSERT_TRUE(first.AwaitOutput("ready"));
  EXPECT_THAT(Launcher({"-o", "job.wlt", kernels_}, SlurmTask("2", 0)).err,
              HasSubstr("trace of job slurm-1.0"));
}

TEST_F(Ranks, AJobWhoseFolderWasTakenRecordsBesideIt) {
  Child first(Plan({"-o", "job.wlt", "sh", "-c",
                    "echo ready; until [ -e go ]; do sleep 0.01; done; $0 1", kernels_},
                   SlurmTask("1", 0)));
  ASSERT_TRUE(first.AwaitOutput("ready"));
  Launcher({"-fo", "job.wlt", kernels_, "2"}, SlurmTask("2", 0));
  WriteFile(here_ / "go", "");
  EXPECT_THAT(first.Wait().err, HasSubstr("job-slurm-1.0.wlt"));
  EXPECT_EQ(Kernels("job.wlt"), Counts{2});
  EXPECT_EQ(Kernels("job-slurm-1.0.wlt"), Counts{1});
}

TEST_F(Ranks, OnlyTheChosenOnesRecordAndEachExportsItsOwn) {
  RunJob("1", {"--ranks", "1,4-5", "-o", "job.nvvp", kernels_});
  EXPECT_THAT(Files(),
              ElementsAre("job.rank1.nvvp", "job.rank4.nvvp", "job.rank5.nvvp", "job.wlt"));
  EXPECT_EQ(Kernels("job.wlt"), Counts(3, 10));
}

TEST_F(Ranks, ANameWithTheRankInItIsKeptAsTyped) {
  RunJob("1", {"-o", "r%q{SLURM_PROCID}.nvvp", "--log-file", "r%q{SLURM_PROCID}.log", kernels_});
  EXPECT_EQ(Kernels("r7.nvvp"), Counts{10});
  EXPECT_THAT(ReadFile(here_ / "r7.log"), HasSubstr("cudaLaunchKernel"));
}

TEST_F(Ranks, TorchrunOnSeveralHostsSharesAFolderButNotWithTheNextRun) {
  WriteFile(here_ / "torchrun", "#!/bin/sh\nRANK=$3 WORLD_SIZE=2 exec $4 --sleep-ms=$5\n");
  std::filesystem::permissions(here_ / "torchrun", std::filesystem::perms::owner_all);
  const auto host = [&](const char* rank, const char* sleep_ms) -> Words {
    return {"-o", "job.wlt", "./torchrun", "--nnodes=2", "--node_rank", rank, kernels_, sleep_ms};
  };
  Child first(Plan(host("0", "60000")));
  ASSERT_TRUE(first.AwaitOutput("launched"));
  EXPECT_EQ(Launcher(host("1", "0")).err, "");
  kill(first.pid(), SIGTERM);
  first.Wait();
  EXPECT_EQ(Kernels("job.wlt"), Counts(2, 10));
  ExpectRefusal(host("0", "0"), "Add -f");
}

TEST_F(Ranks, AnyRankAnnouncesItsGpuFault) {
  const Words words = {"-o", "job.wlt", BuildPath("tests/programs/script"), "fault bad", "sync"};
  EXPECT_THAT(Launcher(words, SlurmTask("1", 3)).err, HasSubstr("Kernel in flight: bad"));
}

}  // namespace
}  // namespace warpline::test
