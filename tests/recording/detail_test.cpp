// CUPTI comes and goes in a running job: `control detail`, and full mode once it has stopped.
#include <algorithm>
#include <chrono>
#include <regex>
#include <set>
#include <thread>

#include "tests/recording/recording.h"

namespace warpline::test {
namespace {

const Variables kWatch = {{"WARPLINE_MODE", "watch"}};

Variables Watched(Variables more) {
  more.insert(kWatch.begin(), kWatch.end());
  return more;
}

class Detail : public RecordingTest {
 protected:
  Launch Control(const Words& words) const {
    return {Words{BuildPath("bin/warpline"), "control", trace_} + words};
  }
  Outcome Window(const Words& flags = {}) const {
    return Execute(Control(Words{"detail", "--duration", "400ms", "--wait", "1min"} + flags));
  }
  bool AwaitWindow() const {
    for (int tries = 0; tries < 3000; ++tries) {
      if (!ReadOnlyProcess().RangesOf(RangeKind::kSampleWindow).empty()) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return false;
  }
};

// Some work is inside each window, and all of that is timed and has a call of its own.
void ExpectWholeWindows(const Recorded& run, size_t count) {
  const std::vector<Range> windows = run.RangesOf(RangeKind::kSampleWindow);
  ASSERT_EQ(windows.size(), count);
  std::map<uint32_t, int> work_of;
  for (const ShapedWork& work : run.work) {
    ASSERT_NE(work.launch_ns, 0) << run.Name(work.is.name);
    ASSERT_TRUE(run.process().streams.contains(work.is.stream));
    // A launch that the window's end overtakes gets no record, and so names no context.
    ASSERT_TRUE(work.from_launch || run.process().contexts.contains(work.is.context));
    work_of[work.correlation] += work.end_ns != 0 ? 1 : 0;
  }
  std::set<uint32_t> ids;
  for (const Range& window : windows) {
    const size_t before = ids.size();
    for (const Call& call : run.calls) {
      if (!wlt::QueuesWork(call.kind) || call.captured || call.start_ns < window.start_ns ||
          call.end_ns > window.end_ns) {
        continue;
      }
      ASSERT_TRUE(ids.insert(call.correlation).second) << call.correlation;
      ASSERT_EQ(work_of[call.correlation], call.kind == CallKind::kGraphLaunch ? 3 : 1)
          << run.Name(call.function);
    }
    EXPECT_GT(ids.size(), before);
  }
}

// The printed --from and --to hold that window, and none before it.
void ExpectPrinted(const Recorded& run, const Outcome& control, size_t index) {
  std::smatch span;
  ASSERT_TRUE(std::regex_search(control.out, span, std::regex("--from (.*)s --to (.*)s")))
      << control.out;
  const std::vector<Range> windows = run.RangesOf(RangeKind::kSampleWindow);
  const auto seconds = [&](uint64_t ns) {
    return static_cast<double>(ns - run.process().start_ns) / 1e9;
  };
  EXPECT_LE(std::stod(span[1]), seconds(windows.at(index).start_ns));
  EXPECT_GE(std::stod(span[2]), seconds(windows.at(index).end_ns));
  if (index == 0) return;
  EXPECT_GT(std::stod(span[1]), seconds(windows[index - 1].end_ns));
}

TEST_F(Detail, WindowsTimeAllWorkAndCuptiLeavesAfterEach) {
  const Words thread = {"spawn 4", "stream", "until told 2", "launch beside 5 10", "sleep 1"};
  Child job(Preloaded(Script(Words{"stream", "capture 1", "launch node 3", "cupti"} + thread +
                             Words{"say ready", "until told 5", "launch own 20 5", "replay",
                                   "memset 64", "sync-stream", "sleep 1", "join", "sync", "cupti"}),
                      kWatch));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  Outcome last;
  for (int i = 0; i < 3; ++i) {
    last = Window();
    ASSERT_EQ(last.status, 0) << last.err;
    EXPECT_EQ(last.err, "");
  }
  Release("told");
  const Outcome ended = job.Wait();
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_TRUE(ended.out.starts_with("cupti 0\n") && ended.out.ends_with("cupti 6\n")) << ended.out;

  const Recorded run = ReadOnlyProcess();
  ASSERT_NO_FATAL_FAILURE(ExpectWholeWindows(run, 3));
  for (const ShapedWork& work : run.WorkOf(WorkKind::kKernel)) {
    ASSERT_EQ(work.is.stream, run.CallOf(work).stream);
  }
  const Range window = run.RangesOf(RangeKind::kSampleWindow).back();
  EXPECT_GE(window.end_ns - window.start_ns, 400 * kMillisecond);
  ExpectPrinted(run, last, 2);
}

TEST_F(Detail, ThePrintedTimesCountFromARangeThatCameBeforeCuda) {
  Child job(Preloaded(Script({"push set-up", "sleep 600", "pop", "stream", "launch own 1",
                              "say ready", "until told 3", "launch own 1", "sync", "sleep 1"}),
                      kWatch));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  const Outcome window = Window();
  Release("told");
  ASSERT_EQ(job.Wait().status, 0);
  const Recorded run = ReadOnlyProcess();
  ASSERT_LT(run.process().start_ns + 500 * kMillisecond, run.calls.at(0).start_ns);
  ExpectPrinted(run, window, 0);
}

TEST_F(Detail, WorkCollectedBeforeItsLaunchReturnsIsOnItsStream) {
  Child job(
      Preloaded(Script({"stream", "launch own 1", "say ready", "until told 1", "launch own 1"}),
                Watched({{"FAKE_LAUNCH_LINGER_MS", "200"}})));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  ASSERT_EQ(Execute(Control({"detail", "--duration", "1s", "--wait", "1min"})).status, 0);
  Release("told");
  EXPECT_EQ(job.Wait().status, 0);
  const Recorded run = ReadOnlyProcess();
  ASSERT_NO_FATAL_FAILURE(ExpectWholeWindows(run, 1));
  for (const ShapedWork& work : run.WorkOf(WorkKind::kKernel)) {
    EXPECT_EQ(work.is.stream, run.CallOf(work).stream);
  }
}

TEST_F(Detail, AnOldCuptiLinksLaunchesThroughCallbacks) {
  Child job(Preloaded(
      {Program("script_static"), "init", "say ready", "until told 2", "launch own 5", "sleep 1"},
      Watched({{"WARPLINE_CUPTI", Fake("libcupti.so.12")}})));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  for (int i = 0; i < 2; ++i) ASSERT_EQ(Window().status, 0);
  Release("told");
  EXPECT_EQ(job.Wait().status, 0);
  const Recorded run = ReadOnlyProcess();
  EXPECT_EQ(run.process().property(wlt::property::kCuptiVersion), "22");
  ExpectWholeWindows(run, 2);
}

TEST_F(Detail, AKernelThatNeverEndsGivesAMessageAndTheJobGoesOn) {
  Child job(Preloaded(Script({"stream", "stick persistent", "destroy-stream", "stream", "say ready",
                              "until told 2", "launch own", "sync-stream", "cupti"}),
                      kWatch));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  const Outcome refused = Window();
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(Has(refused.err, "did not go idle"));
  Release("told");
  EXPECT_TRUE(job.Wait().out.ends_with("cupti 0\n"));
}

TEST_F(Detail, CuptiLeavesLaterIfTheGpuIsBusyAtTheEnd) {
  Child job(Preloaded(Script({"init", "say ready", "until switched-on", "launch long 1 3500000",
                              "until unrecorded", "cupti", "until cupti-gone", "sync"}),
                      kWatch));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  const Outcome window = Execute(Control({"detail", "--duration", "1s"}));
  EXPECT_EQ(window.status, 0);
  EXPECT_TRUE(Has(window.err, "could not leave yet"));
  EXPECT_TRUE(job.Wait().out.ends_with("cupti 1\n"));
  EXPECT_EQ(ReadOnlyProcess().TimedKernels()["long"], 1);
}

TEST_F(Detail, WaitsForAStreamCaptureToEnd) {
  Child job(Preloaded(Script({"stream", "capture 2", "launch node 3", "await captured",
                              "until told 2", "replay", "sleep 1"}),
                      kWatch));
  ASSERT_TRUE(job.AwaitOutput("awaiting captured"));
  EXPECT_TRUE(
      Has(Execute(Control({"detail", "--duration", "60ms", "--wait", "1500ms"})).out, "no answer"));
  Release("captured");
  ASSERT_TRUE(AwaitWindow());
  Release("told");
  EXPECT_EQ(job.Wait().status, 0);
}

TEST_F(Detail, AProfilerGetsItsRecordsAfterAWindowAndAroundOne) {
  const std::string alone = Execute(Untraced({Program("profiled")})).out;
  Child job(Preloaded({Program("profiled"), "--await-before=1", "--await-during=1"}, kWatch));
  ASSERT_TRUE(job.AwaitOutput("awaiting before"));
  EXPECT_EQ(Window().err, "");
  Release("before");
  ASSERT_TRUE(job.AwaitOutput("awaiting during"));
  EXPECT_TRUE(Has(Window().err, "own profiler"));
  Release("during");
  EXPECT_EQ(job.Wait().out, "awaiting before\nawaiting during\n" + alone);
}

TEST_F(Detail, SharesCuptiWithAProfilerThatCameFirstAndLastsToTheExit) {
  const std::string alone = Execute(Untraced({Program("profiled")})).out;
  Child job(Preloaded({Program("profiled"), "--await-during=1", "--finalize=1"}, kWatch));
  ASSERT_TRUE(job.AwaitOutput("awaiting during"));
  Child control(Control({"detail", "--duration", "10min"}));
  ASSERT_TRUE(AwaitWindow());
  EXPECT_TRUE(Has(Window().err, "Another detail window is open"));
  Release("during");
  EXPECT_EQ(job.Wait().out, "awaiting during\n" + alone);
  EXPECT_TRUE(Has(control.Wait().err, "ended during the window"));
  const Recorded run = ReadOnlyProcess();
  ExpectWholeWindows(run, 1);
  EXPECT_EQ(run.TimedKernels()["during"], 100);
  EXPECT_EQ(run.TimedKernels()["after"], 300);
}

TEST_F(Detail, GoesOnlyToTheRanksAskedFor) {
  std::vector<std::unique_ptr<Child>> ranks;
  for (const char* rank : {"0", "1"}) {
    ranks.push_back(std::make_unique<Child>(Preloaded(
        Script({"init", "await told", "cupti"}), Watched({{"RANK", rank}, {"WORLD_SIZE", "2"}}))));
    ASSERT_TRUE(ranks.back()->AwaitOutput("awaiting"));
  }
  EXPECT_TRUE(Has(Window({"--ranks", "1-4000000000"}).err, "no running process has rank 2"));
  EXPECT_EQ(Window({"--ranks", "1"}).status, 0);
  Release("told");
  EXPECT_TRUE(ranks[0]->Wait().out.ends_with("cupti 0\n"));
  EXPECT_TRUE(ranks[1]->Wait().out.ends_with("cupti 2\n"));
}

TEST_F(Detail, RefusalsGiveTheCure) {
  const auto expect_refusal = [&](const Words& words, const std::string& part) {
    const Outcome refused = Execute(Control(words));
    EXPECT_EQ(refused.status, 2);
    EXPECT_TRUE(Has(refused.err, part));
  };
  const std::pair<Variables, std::string> cases[] = {
      {{{"WARPLINE_MODE", "full"}}, "--mode watch"},
      {{{"WARPLINE_MODE", "light"}}, "--mode watch"},
      {Watched({{"WARPLINE_PROFILE_FROM_START", "off"}}), "`start` first"},
      {Watched({{"FAKE_CUPTI_HOLDER", "Nsight"}}), "held by Nsight"}};
  for (const auto& [variables, cure] : cases) {
    Child job(Preloaded(Script({"init", "await told"}), variables));
    ASSERT_TRUE(job.AwaitOutput("awaiting"));
    expect_refusal({"detail"}, cure);
    Release("told");
    job.Wait();
    std::filesystem::remove(scratch_ / "told");
  }
  expect_refusal({"detail"}, "has ended");
  for (const char* bad : {"0", "soon", "2h"}) {
    expect_refusal({"detail", "--duration", bad}, "--duration takes");
  }
  expect_refusal({"detail", "--ranks", "first"}, "--ranks takes");
  expect_refusal({"stop", "--ranks", "1"}, "only with detail");
}

using StoppedForGood = Detail;

TEST_F(StoppedForGood, CuptiLeavesAndAStartBringsItBack) {
  for (const char* program : {"script", "script_static"}) {
    std::filesystem::remove_all(trace_);
    const std::string go = std::string("go-") + program;
    Child job(Preloaded(
        {Program(program), "push step", "launch first 600", "pop", "until cupti-gone 1",
         "launch outside", "await " + go, "launch second 600 2", "memset 64", "sync", "cupti"},
        {{"WARPLINE_CAPTURE_RANGE", "step"}}));
    ASSERT_TRUE(job.AwaitOutput("awaiting"));
    EXPECT_EQ(Execute(Control({"start"})).status, 0);
    Release(go);
    EXPECT_TRUE(job.Wait().out.ends_with("cupti 3\n"));
    const Recorded run = ReadOnlyProcess();
    EXPECT_EQ(run.TimedKernels(), (Counts{{"first", 600}, {"second", 600}}));
    EXPECT_TRUE(run.EachKernelHasItsOwnLaunch());
    EXPECT_EQ(run.account.missing, Words{});
  }
}

TEST_F(StoppedForGood, CuptiLeavesBesideThreadsAfterTheDurationAndWhenTheTraceIsFull) {
  const Words thread = {"spawn 3", "stream", "until cupti-gone 1", "launch beside 100 0"};
  for (const auto& setting :
       Variables{{"WARPLINE_DURATION", "100ms"}, {"WARPLINE_MAX_SIZE", "64K"}}) {
    std::filesystem::remove_all(trace_);
    const Outcome ended = Execute(
        Preloaded(Script(Words{"init"} + thread + thread + Words{"join", "cupti"}), {setting}));
    EXPECT_TRUE(ended.out.ends_with("cupti 2\n")) << setting.first << ended.err;
  }
}

}  // namespace
}  // namespace warpline::test
