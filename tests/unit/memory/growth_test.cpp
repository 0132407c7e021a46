// Leaks, and what only looks like one.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <map>
#include <random>

#include "tests/unit/memory/memory_test.h"

namespace warpline::test {
namespace {

class Growth : public MemoryTest {
 protected:
  // Each step makes an activation of changing size, and `leaks(step)` bytes at line 10.
  static void Train(AllocatingJob& job, uint32_t steps,
                    const std::function<uint64_t(uint32_t)>& leaks) {
    std::minstd_rand random(1);
    job.Tensor(kGiB, 3);
    job.Steps(steps, [&](uint32_t step) {
      const wlt::Allocation activation = job.Tensor((1 + random() % 500) * kMiB, 9, "blocks.1");
      if (const uint64_t bytes = leaks(step)) job.Tensor(bytes, 10, "blocks.2");
      job.Free(activation);
    });
  }

  Words Growing(const Words& flags = {}) const { return Each(Gpu(flags).at("growth"), "text"); }
};

constexpr char kLeak[] = "+32 MiB a step, train.py:10, blocks.2";

TEST_F(Growth, ALeakIsNamedByRateLineAndModule) {
  for (const uint32_t steps : {8, 30, 700}) {
    AllocatingJob job(NewTrace());
    job.steps_in_chunk = 100;
    Train(job, steps, [](uint32_t) { return 32 * kMiB; });
    job.recorder->Close(0);
    EXPECT_THAT(Growing(), ElementsAre(kLeak)) << steps;
  }
  EXPECT_THAT(Text("memory"), HasSubstr(kLeak));
  EXPECT_THAT(Text("analyze"), StartsWith("1. GPU memory keeps growing [memory-growth]"));
  const Json finding = Read("analyze").at("findings").at(0);
  EXPECT_EQ(finding.at("causes").at(0).at("line"), 10);
  EXPECT_NEAR(finding.at("at_stake_bytes").get<double>() / (32 * kMiB), 700, 10);
}

TEST_F(Growth, ASmallLeakComesAfterTheFindingsAboutTime) {
  AllocatingJob job(NewTrace());
  Train(job, 30, [](uint32_t) { return kMiB; });
  job.recorder->Close(0);
  EXPECT_THAT(Each(Read("analyze").at("findings"), "id"),
              ElementsAre("host-bound", "memory-growth"));
}

TEST_F(Growth, ALeakThatIsRareOrBeginsLateIsFound) {
  for (const bool is_late : {false, true}) {
    AllocatingJob job(NewTrace());
    Train(job, 120,
          [&](uint32_t step) { return (is_late ? step >= 90 : step % 10 == 0) ? 30 * kMiB : 0; });
    job.recorder->Close(0);
    const Json growth = Gpu().at("growth");
    ASSERT_EQ(growth.size(), 1U) << is_late;
    EXPECT_NEAR(growth[0].at("bytes_per_step").get<double>() / kMiB, is_late ? 30 : 3, 0.001);
  }
}

TEST_F(Growth, ALeakIsFoundWhereverItBegins) {
  for (uint32_t first = 0; first <= 90; first += 6) {
    AllocatingJob job(NewTrace());
    Train(job, 120, [&](uint32_t step) { return step >= first ? 32 * kMiB : 0; });
    job.recorder->Close(0);
    EXPECT_THAT(Growing(), ElementsAre(kLeak)) << first;
  }
}

TEST_F(Growth, WhatWarmsUpFillsOrComesAndGoesIsNoLeak) {
  AllocatingJob job(NewTrace());
  std::minstd_rand random(2);
  std::vector<wlt::Allocation> epoch;
  std::map<uint32_t, wlt::Allocation> kept;  // By line, until the next step.
  Train(job, 100, [&](uint32_t step) {
    if (step < 40) job.Tensor(kMiB, 20);
    if (random() % (step + 1) < 3) job.Tensor(kMiB, 21);
    epoch.push_back(job.Tensor(kMiB, 22));
    if (step % 26 == 25) {
      for (const wlt::Allocation& row : std::exchange(epoch, {})) job.Free(row);
    }
    for (uint32_t line = 100; line < 150; ++line) {
      if (step != 0) job.Free(kept[line]);
      kept[line] = job.Tensor((1 + random() % 100) * kMiB, line);
    }
    return step < 2 ? kGiB : 0;
  });
  job.recorder->Close(0);
  EXPECT_THAT(Growing(), IsEmpty());
  EXPECT_THAT(Text("analyze"), Not(HasSubstr("memory-growth")));
}

TEST_F(Growth, WithoutStepsTheRateIsPerSecond) {
  AllocatingJob job(NewTrace());
  for (int i = 0; i < 1000; ++i) {
    const wlt::Allocation scratch = job.Allocate(Kind::kDevice, kGiB, job.Stack(0, "/job/tidy"));
    job.Allocate(Kind::kDevice, kMiB, job.Stack(0, "/job/app"));
    job.Free(scratch);
    job.now_ns += 7'000'000;
  }
  job.recorder->Close(0);
  const Json growth = Gpu().at("growth");
  EXPECT_THAT(Each(growth, "place"), ElementsAre("app+0x1a2b"));
  EXPECT_NEAR(growth.at(0).at("bytes_per_second").get<double>() / kMiB, 100, 1);
}

TEST_F(Growth, WithoutTensorsTheAllocatorIsSeenToGrow) {
  AllocatingJob job(NewTrace());
  job.Segment(10 * kGiB, 3);
  job.Steps(40, [&](uint32_t step) { job.Segment(20 * kMiB, step % 4 == 0 ? 11 : 10); });
  job.recorder->Close(0);
  EXPECT_THAT(Growing(),
              ElementsAre("+20 MiB a step, PyTorch's allocator, asking most at train.py:10"));
  EXPECT_THAT(Text("analyze"), HasSubstr("--memory"));
}

TEST_F(Growth, WithPyTorchsPoolBackendRecordingTensorsIsNotAdvised) {
  AllocatingJob job(NewTrace());
  const NameId stack = job.Stack(10, kSitePackages + "torch/lib/libc10_cuda.so");
  job.Steps(40, [&](uint32_t) { job.Allocate(Kind::kPool, 20 * kMiB, stack); });
  job.recorder->Close(0);
  for (const char* command : {"memory", "analyze"}) {
    EXPECT_THAT(Text(command), HasSubstr("+20 MiB a step"));
    EXPECT_THAT(Text(command), Not(HasSubstr("--memory")));
  }
}

TEST_F(Growth, WithoutStepsTheAllocatorGrowsOnlyWhereALineAsksAgainAndAgain) {
  for (const bool is_start_up : {false, true}) {
    AllocatingJob job(NewTrace());
    job.tick_ns = 20'000'000;
    for (uint32_t i = 0; i < 100; ++i) job.Segment(20 * kMiB, 10 + (is_start_up ? i / 25 : i % 4));
    job.Launch();
    job.recorder->Close(0);
    EXPECT_EQ(Growing().size(), is_start_up ? 0U : 1U);
  }
}

TEST_F(Growth, WhatCameBeforeTheStepsIsStartUp) {
  AllocatingJob job(NewTrace());
  for (int i = 0; i < 2000; ++i) job.Tensor(kMiB, 3);
  job.Steps(10, [](uint32_t) {});
  job.now_ns += 40'000'000;
  job.Tensor(kMiB, 3);
  job.Launch();
  job.recorder->Close(0);
  EXPECT_THAT(Growing(), IsEmpty());
}

TEST_F(Growth, AModuleThatIsANumberIsCalledOne) {
  AllocatingJob job(NewTrace());
  job.Steps(10, [&](uint32_t) { job.Tensor(kMiB, 12, "4"); });
  job.recorder->Close(0);
  EXPECT_THAT(Growing(), ElementsAre("+1 MiB a step, train.py:12, module 4"));
}

TEST_F(Growth, IsReadAfterAKillAndFromACut) {
  const wlt::RecorderOptions options = NewTrace();
  const pid_t pid = fork();
  if (pid == 0) {
    AllocatingJob job(options);
    Train(job, 45, [](uint32_t) { return 32 * kMiB; });
    raise(SIGKILL);
  }
  ASSERT_EQ(waitpid(pid, nullptr, 0), pid);
  EXPECT_THAT(Growing(), ElementsAre(kLeak));
  const Json gpu = Gpu({"--at", "end"});
  EXPECT_EQ(gpu.at("at").at("in_use_bytes"), kGiB + 32 * kMiB * 45);
  EXPECT_THAT(gpu.at("never_freed"), IsEmpty());
  EXPECT_THAT(Growing({"--from", gpu.at("steps").at(30).at("end_ns").dump() + "ns"}),
              ElementsAre(kLeak));
}

TEST_F(Growth, ACutDoesNotBlameTheAllocatorForWhatTheTensorsExplain) {
  AllocatingJob job(NewTrace());
  job.Steps(1000, [&](uint32_t step) {
    if (step % 20 == 0) job.Segment(20 * kMiB, 9);
    job.Tensor(kMiB, 10);
  });
  job.recorder->Close(0);
  EXPECT_THAT(Growing({"--steps", "900-930"}), ElementsAre("+1 MiB a step, train.py:10"));
}

TEST_F(Growth, ACutAfterALeakHasEndedBlamesNothing) {
  AllocatingJob job(NewTrace());
  job.tick_ns = 10'000'000;
  job.Steps(1000, [&](uint32_t step) {
    if (step % 100 == 0) job.Segment(100 * kMiB, 9);
    job.Tensor(kMiB, 10);
  });
  job.now_ns += 3'000'000'000;
  const uint64_t cut_ns = job.Tick();
  job.Launch();
  job.recorder->Close(0);
  EXPECT_THAT(Growing({"--from", Time(cut_ns)}), IsEmpty());
}

TEST_F(Growth, AShortWarmUpBeforeACutIsNoLeak) {
  AllocatingJob job(NewTrace());
  job.Steps(30, [&](uint32_t step) {
    job.tick_ns = step < 20 ? 10'000'000 : 10'000;
    if (step < 20) job.Segment(20 * kMiB, 9);
  });
  job.recorder->Close(0);
  EXPECT_THAT(Growing({"--steps", "22-29"}), IsEmpty());
}

TEST_F(Growth, ALeakOfDaysIsReadFromWhatKeepLastLeft) {
  constexpr uint32_t kHours = 72;
  for (const bool leaks : {true, false}) {
    wlt::RecorderOptions options = NewTrace();
    options.keep_last_bytes = 32 << 10;
    AllocatingJob job(options);
    std::minstd_rand random(3);
    const auto work = [&] {
      job.Steps(10, [&](uint32_t) {
        for (int i = 0; i < 100; ++i) job.Free(job.Tensor(1 + random() % kMiB, 9));
      });
    };
    for (int i = 0; i < 20; ++i) job.Tensor(kGiB, 3);
    for (uint32_t hour = 0; hour < kHours; ++hour) {
      job.now_ns += 3'600'000'000'000;
      if (leaks) job.Tensor(64 * kMiB, 10, "blocks.2");
    }
    for (int i = 0; i < 16; ++i) work();
    job.recorder->Close(0);

    for (const bool is_converted : {false, true}) {
      const Json gpu = Gpu({"--at", "end"});
      EXPECT_EQ(gpu.at("at").at("in_use_bytes"), 20 * kGiB + (leaks ? 64 * kMiB * kHours : 0));
      ASSERT_EQ(gpu.at("growth").size(), leaks ? 1U : 0U) << is_converted;
      if (leaks) {
        EXPECT_THAT(gpu["growth"][0].at("text").get<std::string>(),
                    HasSubstr("an hour, train.py:10"));
        EXPECT_NEAR(gpu["growth"][0].at("bytes_per_second").get<double>() * 3600 / kMiB, 64, 2);
      }
      EXPECT_THAT(Text("memory"), HasSubstr("--keep-last deleted the start"));
      // Old allocations do not move the time from which --from counts.
      EXPECT_LT(gpu.at("at").at("time_ns").get<uint64_t>(), 3'600'000'000'000U);
      EXPECT_THAT(Warpline({"memory", path_, "--at", "5h"}).err,
                  HasSubstr("outside what was kept"));
      if (!is_converted) Text("convert", {"-o", path_ + ".one.wlt"});
      path_ += ".one.wlt";
    }
  }
}

}  // namespace
}  // namespace warpline::test
