// Running out of memory, and refusals that the program got past.
#include <functional>

#include "tests/unit/memory/memory_test.h"

namespace warpline::test {
namespace {

constexpr uint16_t kOutOfMemory = 2;

class Failures : public MemoryTest {
 protected:
  static void RefuseDriver(AllocatingJob& job) {
    job.Fail("cudaMalloc", kOutOfMemory);
    job.Refuse({.bytes = 2 * kGiB, .stack = job.Stack(12), .kind = Kind::kDevice});
    job.Fail("cudaGetLastError", kOutOfMemory);
  }
  static void RefuseTensor(AllocatingJob& job) {
    job.Refuse({.bytes = 2 * kGiB,
                .device_free_bytes = kGiB,
                .tensor_bytes = 60 * kGiB,
                .reserved_bytes = 61 * kGiB,
                .stack = job.Stack(12),
                .module = job.recorder->Intern("head"),
                .kind = Kind::kTensor});
  }
  static void Leak(AllocatingJob& job, bool with_tensors) {
    job.Segment(kGiB, 3);
    job.Steps(30, [&](uint32_t) {
      job.Segment(2 * kGiB, 10);
      if (with_tensors) job.Tensor(2 * kGiB, 10, "blocks.2");
    });
  }

  bool RanOut(int status, const std::function<void(AllocatingJob&)>& run) {
    AllocatingJob job(NewTrace());
    job.Launch();
    run(job);
    job.recorder->Close(status);
    return !Read("info").at("out_of_memory").empty();
  }
};

TEST_F(Failures, EveryReportBeginsWithTheRequestAndWhatHeldTheRest) {
  AllocatingJob job(NewTrace());
  Leak(job, true);
  RefuseDriver(job);
  RefuseTensor(job);
  job.recorder->Close(1);
  for (const char* command : {"summary", "info", "memory"}) {
    const std::string text = Text(command);
    EXPECT_THAT(text, StartsWith("Out of memory: 2.00 GiB was asked of GPU 0"));
    for (const char* phrase : {"with 1.00 GiB of 80.0 GiB free", "at train.py:12 in main",
                               "module head", "+2 GiB a step, train.py:10, blocks.2", "18.0 GiB"}) {
      EXPECT_THAT(text, HasSubstr(phrase)) << command;
    }
    const Json failure = Read(command).at("out_of_memory").at(0);
    EXPECT_EQ(failure.at("bytes"), 2 * kGiB);
    EXPECT_EQ(failure.at("line"), 12);
    EXPECT_EQ(failure.at("held").at("parts").at("tensors"), 60 * kGiB);
    EXPECT_EQ(failure.at("held").at("parts").at("cached"), kGiB);
    EXPECT_EQ(failure.at("held").at("parts").at("beyond"), 18 * kGiB);
  }
  EXPECT_THAT(Text("summary", {"--by", "line"}), StartsWith("Out of memory"));
  EXPECT_THAT(Text("summary", {"--layout", "nvprof"}), StartsWith("======== Out of memory"));
  EXPECT_THAT(Text("summary", {"--from", "100ms"}), StartsWith("Out of memory"));
  EXPECT_THAT(Text("summary", {"--to", "100ms"}), Not(HasSubstr("Out of memory")));
  EXPECT_THAT(Text("memory", {"--at", "peak"}), HasSubstr("At the peak"));
}

TEST_F(Failures, WithNoFlagPyTorchsErrorSaysHowMuchWasTensors) {
  AllocatingJob job(NewTrace());
  Leak(job, false);
  RefuseTensor(job);
  job.recorder->Close(1);
  const Json parts = Read("info").at("out_of_memory").at(0).at("held").at("parts");
  EXPECT_EQ(parts.at("tensors"), 60 * kGiB);
  EXPECT_EQ(parts.at("cached"), kGiB);
  const std::string text = Text("info");
  EXPECT_THAT(text, HasSubstr("+2 GiB a step, PyTorch's allocator, asking most at train.py:10"));
  EXPECT_THAT(text, HasSubstr("Record with --memory"));
  EXPECT_THAT(text, HasSubstr("PyTorch take more\n    60.0 GiB    train.py:10\n"));
  EXPECT_EQ(parts.at("allocator"), nullptr);
  EXPECT_THAT(Each(Read("info").at("out_of_memory").at(0).at("held").at("holders"), "line"),
              ElementsAre("10", "3"));
}

TEST_F(Failures, ALeakIsNamedThoughItLevelledOffOnceTheGpuWasFull) {
  const auto growth_after = [&](uint32_t level_steps, bool is_refused) {
    AllocatingJob job(NewTrace());
    Leak(job, false);
    job.Steps(level_steps, [&](uint32_t) { job.Free(job.Segment(kGiB, 9)); });
    if (is_refused) RefuseTensor(job);
    job.recorder->Close(1);
    return Each(Gpu().at("growth"), "text");
  };
  EXPECT_THAT(growth_after(8, true),
              ElementsAre("+2 GiB a step, PyTorch's allocator, asking most at train.py:10"));
  EXPECT_THAT(growth_after(8, false), IsEmpty());
  EXPECT_THAT(growth_after(100, true), IsEmpty());
}

TEST_F(Failures, ARefusalThatTheAllocatorRecoveredFromIsNone) {
  EXPECT_FALSE(RanOut(1, [](AllocatingJob& job) {
    const wlt::Allocation cache = job.Segment(79 * kGiB, 3);
    RefuseDriver(job);
    job.Free(cache);
    job.Segment(2 * kGiB, 12);
  }));
  EXPECT_THAT(Text("info"), HasSubstr("cudaErrorMemoryAllocation from cudaMalloc"));
  EXPECT_THAT(Text("memory"), HasSubstr("1 request was refused, and the program went on"));
}

TEST_F(Failures, AnErrorThatWasCaughtIsOneOnlyIfTheWorkEndedThere) {
  const auto then_launch = [](int count) {
    return [count](AllocatingJob& job) {
      RefuseTensor(job);
      for (int i = 0; i < count; ++i) job.Launch();
    };
  };
  EXPECT_TRUE(RanOut(0, then_launch(0)));
  EXPECT_FALSE(RanOut(0, then_launch(2)));
  EXPECT_TRUE(RanOut(1, then_launch(2)));
  EXPECT_FALSE(RanOut(1, then_launch(100)));
  EXPECT_FALSE(RanOut(1, [](AllocatingJob& job) {
    RefuseTensor(job);
    job.Tensor(kGiB, 12);
  }));
}

TEST_F(Failures, AThreadsFailureIsNotFatalIfOthersWorkOnForLong) {
  for (const uint64_t seconds : {1, 60}) {
    const auto run = [&](AllocatingJob& job) {
      job.thread = 101;
      RefuseTensor(job);
      job.now_ns += seconds * 1'000'000'000;
      job.Launch();
    };
    EXPECT_EQ(RanOut(1, run), seconds == 1);
  }
}

TEST_F(Failures, ACallThatAsksForNoSizeCanRunOutToo) {
  EXPECT_TRUE(RanOut(1, [](AllocatingJob& job) {
    job.device = 1;
    job.Segment(79 * kGiB, 3);
    job.Fail("cudaGraphInstantiate", kOutOfMemory, job.Stack(20));
  }));
  const std::string text = Text("info");
  EXPECT_THAT(text, StartsWith("Out of memory: cudaGraphInstantiate failed"));
  EXPECT_THAT(text, HasSubstr("train.py:20"));
  EXPECT_THAT(text, HasSubstr("What held GPU 1"));
  EXPECT_EQ(Read("memory").at("out_of_memory").at(0).at("bytes"), nullptr);
  EXPECT_FALSE(RanOut(1, [](AllocatingJob& job) {
    job.Fail("cudaMalloc", kOutOfMemory);
    job.Fail("cudaMalloc", 0);
  }));
}

TEST_F(Failures, TheAdviceFollowsFromTheNumbers) {
  const std::pair<wlt::FailedAllocation, const char*> cases[] = {
      {{.bytes = 81 * kGiB}, "more than the whole GPU"},
      {{.bytes = kGiB, .device_free_bytes = 70 * kGiB}, "set_per_process_memory_fraction"},
      {{.bytes = kGiB, .tensor_bytes = 60 * kGiB, .reserved_bytes = 79 * kGiB},
       "expandable_segments"},
      {{.bytes = kGiB, .tensor_bytes = kGiB, .reserved_bytes = kGiB}, "nvidia-smi"}};
  for (auto [request, advice] : cases) {
    AllocatingJob job(NewTrace());
    request.kind = Kind::kTensor;
    job.Refuse(request);
    job.recorder->Close(1);
    EXPECT_THAT(Text("memory"), HasSubstr(advice));
  }
}

TEST_F(Failures, RanksThatFailAlikeAreToldOfOnce) {
  wlt::RecorderOptions options = NewTrace();
  for (uint32_t rank = 0; rank < 4; ++rank) {
    options.rank = rank;
    AllocatingJob job(options);
    job.Segment((rank == 0 ? 70 : 61) * kGiB, 3);
    if (rank != 0) RefuseTensor(job);
    job.recorder->Close(1);
  }
  const std::string text = Text("info");
  EXPECT_EQ(text.rfind("Out of memory"), 0U);
  EXPECT_THAT(text, HasSubstr("The same place ran out in ranks 1-3."));
  EXPECT_THAT(Text("memory"), HasSubstr("At the failure"));
  EXPECT_EQ(Read("memory").at("out_of_memory").size(), 3U);
}

}  // namespace
}  // namespace warpline::test
