// Linking GPU work to calls, and what the account concludes.
#include "launcher/model/account_text.h"
#include "launcher/model/cuda_errors.h"
#include "tests/support/memory_source.h"
#include "tests/unit/format/fixture.h"

namespace warpline::test {
namespace {

using Strings = std::vector<std::string>;

class Accounts : public ::testing::Test {
 protected:
  Accounts() { NextBatch(); }

  void NextBatch() { source_.batches.emplace_back(); }
  Batch& batch() { return source_.batches.back(); }

  Call& AddCall(const std::string& function, uint32_t correlation, uint16_t result = 0) {
    now_ns_ += 100;
    return batch().calls.emplace_back(Call{.start_ns = now_ns_,
                                           .end_ns = now_ns_ + 10,
                                           .correlation = correlation,
                                           .function = source_.info.names.Intern(function),
                                           .thread = 1,
                                           .result = result,
                                           .kind = wlt::ClassifyCall(function)});
  }

  Call& AddLaunch(uint32_t correlation, const std::string& kernel = "k", uint32_t stream = 7) {
    Call& call = AddCall("cudaLaunchKernel", correlation);
    call.kernel = source_.info.names.Intern(kernel);
    call.stream = stream;
    return call;
  }

  Work& AddWork(uint32_t correlation, const std::string& kernel = "k", uint32_t stream = 7) {
    const WorkShape shape{
        .name = source_.info.names.Intern(kernel), .context = 1, .stream = stream};
    if (batch().shapes.empty() || batch().shapes.back() != shape) batch().shapes.push_back(shape);
    return batch().work.emplace_back(Work{now_ns_ + 20, now_ns_ + 30, 0, correlation,
                                          static_cast<uint32_t>(batch().shapes.size() - 1)});
  }

  Account Read() { return Contents(source_).account; }

  MemorySource source_;
  uint64_t now_ns_ = 1000;
};

TEST_F(Accounts, WorkInheritsFromItsCallAcrossAWrapOfTheIds) {
  const uint32_t ids[] = {UINT32_MAX - 30, UINT32_MAX, 12, 40};
  for (const uint32_t id : ids) AddLaunch(id).thread = id;
  NextBatch();
  for (const int i : {3, 0, 2, 1}) AddWork(ids[i]);
  const auto tag = [](Batch& batch) {
    for (Call& call : batch.calls) call.tag = ~call.correlation;
  };
  const Contents read(source_, {.tag_calls = tag, .gpu_shift_ns = 5});
  ASSERT_EQ(read.all.work.size(), 4U);
  for (const Work& work : read.all.work) {
    EXPECT_EQ(work.thread, work.correlation);
    EXPECT_EQ(work.tag, ~work.correlation);
    EXPECT_EQ(work.start_ns, now_ns_ + 25);
  }
  EXPECT_TRUE(read.account.missing.empty());
}

TEST_F(Accounts, OnlyASuccessfulUncapturedLaunchOwesAKernel) {
  AddLaunch(1, "lost");
  AddLaunch(2).captured = true;
  AddLaunch(3).result = 9;
  AddLaunch(4).unfinished = true;
  AddCall("cudaMemcpyAsync", 5);
  AddCall("cudaStreamQuery", 6, wlt::kNotReady);
  const Contents read(source_);
  EXPECT_EQ(read.account.launches, 2U);
  EXPECT_EQ(read.account.captured_launches, 1U);
  EXPECT_EQ(read.account.untimed_kernels, 1U);
  ASSERT_EQ(read.all.work.size(), 1U);
  EXPECT_TRUE(read.all.work[0].from_launch);
  EXPECT_EQ(read.process->names[read.all.shape_of(read.all.work[0]).name], "lost");
  ASSERT_EQ(read.account.errors.size(), 1U);
  EXPECT_EQ(read.account.errors[0].error, "cudaErrorInvalidConfiguration");

  source_.info.properties[wlt::property::kGpuTrace] = "off";
  EXPECT_EQ(Read().kernels, 0U);
}

TEST_F(Accounts, TheOldestLaunchOfAFlightRecorderMayOutliveItsWork) {
  source_.info.ending.kind = Ending::Kind::kExit;
  AddLaunch(1);
  AddLaunch(2);
  AddWork(2);
  EXPECT_NE(Read().missing.at(0).find("GPU memory is full"), std::string::npos);
  source_.info.is_tail = true;
  EXPECT_NE(Read().missing.at(0).find("--keep-last deleted"), std::string::npos);
}

TEST_F(Accounts, NestedCallsAreOneLaunchAndTheOuterWins) {
  AddCall("cuModuleLoadData", 1);
  AddCall("cuLaunchKernel", 1);
  AddLaunch(1).start_ns = 500;
  AddWork(1);
  AddCall("cuLaunchKernel", 2);
  NextBatch();
  AddLaunch(2).start_ns = 600;
  AddWork(2);
  const Contents read(source_);
  EXPECT_EQ(read.account.launches, 2U);
  EXPECT_EQ(read.account.kernels, 2U);
  EXPECT_EQ(read.all.work.at(0).launch_ns, 500U);
}

TEST_F(Accounts, LaunchesInARowAreNotNestedJustBecauseTheyShareAnId) {
  AddLaunch(1);
  AddLaunch(1);
  AddWork(1);
  AddWork(1);
  const Account account = Read();
  EXPECT_EQ(account.launches, 2U);
  ASSERT_EQ(account.missing.size(), 1U);
  EXPECT_TRUE(account.missing[0].starts_with("CUPTI repeated its correlation id for 1 launch"));
  EXPECT_EQ(Read().kernels, 2U);
}

TEST_F(Accounts, WorkWaitsForACallThatIsStillBlocked) {
  AddWork(1);
  for (int i = 0; i < 5; ++i, NextBatch()) batch().open_calls = {1};
  AddLaunch(1);
  AddWork(99);  // Never gets a call, and is kept all the same.
  const Contents read(source_);
  EXPECT_EQ(read.account.kernels, 2U);
  EXPECT_EQ(read.account.untimed_kernels, 0U);
  EXPECT_EQ(read.all.work.at(0).launch_ns, now_ns_);
  EXPECT_EQ(read.account.gpu_clock_lead_ns, 80U);
}

TEST_F(Accounts, LateWorkStillFindsItsCall) {
  AddLaunch(1, "slow", 8);
  AddCall("cudaGraphLaunch", 2);
  AddWork(2);
  for (uint32_t id = 3; id < 300'000; ++id) {
    if (id % 30'000 == 0) NextBatch();
    AddLaunch(id);
    AddWork(id);
  }
  AddWork(1, "slow", 8);
  AddWork(2);
  const Contents read(source_);
  EXPECT_EQ(read.account.untimed_kernels, 0U);
  EXPECT_EQ(std::ranges::count(read.all.work, 0U, &Work::launch_ns), 0);
}

TEST_F(Accounts, MoreLaunchesWithoutWorkThanTheLinkerHoldsAreAllCounted) {
  constexpr uint32_t kLaunches = 1'200'000;
  const Call model = AddLaunch(1);
  for (uint32_t id = 2; id <= kLaunches; ++id) {
    if (id % 50'000 == 0) NextBatch();
    Call& call = batch().calls.emplace_back(model);
    call.correlation = id;
    call.start_ns += id;
  }
  const Account account = ReadProcess(source_, [](const Batch&) {});
  EXPECT_EQ(account.untimed_kernels, kLaunches);
  EXPECT_EQ(account.backlogs.at(0).queued, kLaunches - 1);
}

TEST_F(Accounts, AFaultIsNarrowedToTheOldestUnfinishedKernelOfEachStream) {
  AddLaunch(1, "lost its time");
  AddLaunch(2, "before");
  AddWork(2, "before");
  AddLaunch(3, "bad_write");
  Work& forced_out = AddWork(3, "bad_write");
  forced_out.start_ns = forced_out.end_ns = 0;
  AddLaunch(4, "never ran");
  AddLaunch(5, "beside", 8);
  AddCall("cudaDeviceSynchronize", 6, 700);
  AddCall("cudaFree", 7, 700);
  const Account account = Read();
  ASSERT_TRUE(account.fault);
  EXPECT_EQ(account.fault.value_or(Fault()).suspects, (Strings{"bad_write", "beside"}));
  const std::string banner = FaultBanner(source_.info, account);
  EXPECT_TRUE(banner.starts_with("GPU fault: cudaErrorIllegalAddress")) << banner;
  EXPECT_NE(banner.find("First seen by cudaDeviceSynchronize"), banner.npos);
  EXPECT_NE(banner.find("compute-sanitizer"), banner.npos);
}

TEST_F(Accounts, AFaultingKernelThatGotTimesIsStillNamed) {
  AddLaunch(1, "cleared", 8);
  AddWork(1, "cleared", 8);
  AddCall("cudaDeviceSynchronize", 2);
  AddLaunch(3, "asserts");
  AddWork(3, "asserts");
  AddCall("cuCtxSynchronize", 4, 710);
  const Fault fault = Read().fault.value_or(Fault());
  EXPECT_EQ(fault.first_seen.error, "CUDA_ERROR_ASSERT");
  EXPECT_EQ(fault.suspects, Strings{"asserts"});
}

TEST_F(Accounts, WorkThatWasWaitedForIsNotInFlight) {
  AddLaunch(1, "done");
  AddCall("cudaDeviceSynchronize", 2);
  EXPECT_EQ(Read().untimed_kernels, 1U);
  EXPECT_TRUE(Read().backlogs.empty());
  AddCall("cudaGraphLaunch", 3).stream = 7;
  EXPECT_EQ(Read().backlogs.at(0).oldest, "[graph launch]");
}

TEST_F(Accounts, WorkThatCuptiHoldsBackBehindAHangIsNotCalledStuck) {
  source_.info.properties[wlt::property::kTimer] = "cupti";
  AddLaunch(1, "stuck", 9);
  AddLaunch(2, "waited for", 6);
  AddCall("cudaStreamSynchronize", 3).stream = 6;
  AddLaunch(4, "later", 7);
  AddLaunch(5, "other thread's", 8).thread = 2;
  const Account account = Read();
  EXPECT_EQ(account.untimed_kernels, 4U);
  Strings seen;
  for (const StreamBacklog& backlog : account.backlogs) {
    seen.push_back(backlog.oldest + "/" + backlog.held_behind);
  }
  EXPECT_EQ(seen, (Strings{"other thread's/", "stuck/", "later/stuck"}));
  EXPECT_NE(HangReport(source_.info, account).find("later may have finished"), std::string::npos);
  EXPECT_NE(account.missing.at(0).find("stuck had not finished"), std::string::npos);

  source_.info.properties[wlt::property::kTimer] = "events";
  EXPECT_EQ(Read().backlogs.at(0).held_behind, "");
}

TEST_F(Accounts, SaysWhyThereAreNoKernels) {
  const auto says = [&](std::string_view phrase) {
    return GapReport(source_.info, Read()).find(phrase) != std::string::npos;
  };
  EXPECT_TRUE(says("launched none"));
  AddCall("cudaMalloc", 1, 100);
  EXPECT_TRUE(says("cudaMalloc failed with cudaErrorNoDevice"));
  source_.info.properties[wlt::property::kFromStart] = "off";
  EXPECT_TRUE(says("Call cudaProfilerStart"));
  AddWork(0);
  EXPECT_EQ(GapReport(source_.info, Read()), "");
}

TEST_F(Accounts, NamesCannotSteerATerminal) {
  source_.info.program = "a\x1b[2J";
  source_.info.streams[7].label = "b\x1b[2J";
  source_.info.AddNote(wlt::NoteLevel::kRemark, "c\x1b[2J");
  AddLaunch(1, "d\x1b[2J");
  AddCall("cudaFree\x1b[2J", 2, 700);
  const Account account = Read();
  for (const auto report : {FaultBanner, HangReport, GapReport}) {
    EXPECT_NE(report(source_.info, account).find("[2J"), std::string::npos);
    EXPECT_EQ(report(source_.info, account).find('\x1b'), std::string::npos);
  }
}

TEST(CudaErrors, AnUnknownCodeIsGivenAsANumber) {
  EXPECT_EQ(CudaErrorName(2, false), "CUDA_ERROR_OUT_OF_MEMORY");
  EXPECT_EQ(CudaErrorName(4321, true), "error 4321");
}

}  // namespace
}  // namespace warpline::test
