// The job behaves as it would untraced.
#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "tests/recording/recording.h"

namespace warpline::test {
namespace {

class Transparency : public EachTimerTest {
 protected:
  void ExpectUnchanged(const Words& command, const Variables& variables = {}) {
    const Outcome untraced = Execute(Untraced(command, variables));
    const Outcome traced = Execute(Timed(command, variables));
    EXPECT_EQ(traced.status, untraced.status);
    EXPECT_EQ(traced.out, untraced.out);
    EXPECT_EQ(traced.err, untraced.err);
  }

  // The driver's counts of waits, contexts and captured events; not of the events made.
  static std::string Audit(Launch launch) {
    launch.environment["FAKE_AUDIT"] = "1";
    const Outcome outcome = Execute(launch);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(Has(outcome.out, "audit waits="));
    return outcome.out.substr(0, outcome.out.rfind(" events="));
  }
};
WARPLINE_FOR_EACH_TIMER(Transparency);

TEST_P(Transparency, AProcessWithoutCudaGetsNoThreadFileOrLibrary) {
  ExpectUnchanged(Script({"push range", "pop", "fork 1", "footprint", "footprint", "exit 7"}));
  EXPECT_TRUE(std::filesystem::is_empty(scratch_.path()));
}

TEST_P(Transparency, AMachineWithoutAGpuGivesTheSameError) {
  const Outcome outcome = Execute(Timed(Script({"try-sync"}), {{"FAKE_DEVICES", "0"}}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "sync 100\n");
}

TEST_P(Transparency, NoSignalHandlerIsInstalled) {
  ExpectUnchanged(Script({"launch work", "sync", "handlers"}));
}

TEST_P(Transparency, ResultsErrorsAndErrnoAreKept) { ExpectUnchanged({Program("tour"), "errors"}); }

TEST_P(Transparency, LookUpsFindWhatTheyWouldFindUntraced) {
  ExpectUnchanged({Program("driver_loaded"), "probe"});
}

TEST_P(Transparency, NoWaitAndNoContextIsAdded) {
  for (const char* scenario : {"launches", "copies", "graph", "annotations"}) {
    const Words command = {Program("tour"), scenario};
    EXPECT_EQ(Audit(Timed(command, {{"FAKE_DEVICES", "2"}})), Audit(Untraced(command))) << scenario;
  }
}

TEST_P(Transparency, ACaptureIsNotDisturbed) {
  // Work is outstanding, on a stream that is then captured, for several of the tracer's ticks.
  const Words command = Script({"stream", "launch outstanding 3 150000", "capture 3",
                                "launch node 2", "sleep 400", "launch node", "replay", "sync"});
  EXPECT_EQ(Audit(Timed(command)), Audit(Untraced(command)));
  const Recorded run = ReadOnlyProcess();
  EXPECT_EQ(run.TimedKernels()["outstanding"], 3);
  EXPECT_EQ(run.account.captured_launches, 3);
  EXPECT_EQ(run.account.untimed_kernels, 0);
}

TEST_P(Transparency, LaunchesBesideACaptureAreTimedAndDoNotBreakIt) {
  const Words command = Script({"stream", "capture 6", "launch node", "spawn 2", "stream",
                                "launch beside 50", "join", "sleep 300", "replay", "sync"});
  EXPECT_EQ(Audit(Timed(command)), Audit(Untraced(command)));
  EXPECT_EQ(ReadOnlyProcess().TimedKernels()["beside"], 50);
}

TEST_P(Transparency, AStreamFirstUsedUnderCaptureIsNotQueried) {
  const Words command = Script({"stream", "capture 1", "launch node 2", "replay", "sync"});
  EXPECT_EQ(Audit(Timed(command)), Audit(Untraced(command)));
}

TEST_P(Transparency, AThreadMayBeCancelledInsideACall) {
  for (const char* program : {"script", "script_static"}) {
    const Recorded run =
        Record(Timed({Program(program), "stream", "spawn 3", "stream", "stick stuck", "sync-stream",
                      "sleep 300", "cancel", "launch after 5", "sync-stream"}));
    EXPECT_EQ(run.TimedKernels(), (Counts{{"after", 5}})) << program;
  }
}

// The tracer's start-up opens files, and its log and the event timer's wait are cancellation
// points.
TEST_P(Transparency, APendingCancellationWaitsForTheProgramsOwnCode) {
  const Recorded run = Record(Timed(Script({"spawn 4", "cancel-self", "launch work 200 300",
                                            "sleep 1", "launch never", "join", "sync"}),
                                    {{"WARPLINE_LOG", "debug"}}));
  EXPECT_EQ(run.TimedKernels(), (Counts{{"work", 200}}));
}

TEST_P(Transparency, ChildrenForkedBeforeCudaAreEachTraced) {
  const Outcome outcome =
      Execute(Timed(Script({"fork 2", "launch first 3", "sync", "fork 2", "launch second 4", "sync",
                            "launch parent 5", "sync"})));
  EXPECT_EQ(outcome.out, "child 0\nchild 0\n");
  std::set<Counts> kernels;
  for (const Recorded& process : ReadRecorded(trace_)) kernels.insert(process.TimedKernels());
  EXPECT_EQ(kernels, (std::set<Counts>{{{"first", 3}}, {{"second", 4}}, {{"parent", 5}}}));
}

TEST_P(Transparency, ChildrenForkedAfterCudaExitCleanly) {
  WARPLINE_SKIP_IF_SANITIZED("can hang in the child of a process with threads.");
  const Recorded run =
      Record(Timed(Script({"launch work 10", "repeat 20 6", "launch work", "fork 4", "push worker",
                           "pop", "try-sync", "exit 5", "launch work 10", "sync"})));
  std::string expected;
  for (int i = 0; i < 20; ++i) expected += "sync 3\nchild 5\n";
  EXPECT_EQ(outcome_.out, expected);
  EXPECT_EQ(run.TimedKernels(), (Counts{{"work", 40}}));
  EXPECT_EQ(run.process().ending.code, 0);
  EXPECT_TRUE(run.account.errors.empty());
}

TEST_P(Transparency, AChildThatExecsIsTraced) {
  const Outcome outcome = Execute(Timed(Script(
      {"launch parent 2", "fork 3", "exec", "launch child 3", "sync", "launch parent 2", "sync"})));
  EXPECT_EQ(outcome.out, "child 0\n");
  std::set<Counts> kernels;
  for (const Recorded& process : ReadRecorded(trace_)) kernels.insert(process.TimedKernels());
  EXPECT_EQ(kernels, (std::set<Counts>{{{"parent", 4}}, {{"child", 3}}}));
}

TEST_P(Transparency, AnotherPreloadedLibraryGetsItsOwnNext) {
  const std::string neighbour = Program("libneighbour.so");
  const std::string library = BuildPath("lib/libwarpline.so");
  const Words orders = {neighbour + ":" + library, library + ":" + neighbour};
  for (const std::string& order : orders) {
    Launch launch = Timed({Program("kernels")});
    launch.environment["LD_PRELOAD"] = order;
    EXPECT_EQ(Record(launch).TimedKernels(), (Counts{{"_Z4workv", 10}})) << order;
    EXPECT_EQ(outcome_.out, "neighbour saw 10: launched 10\n") << order;
  }
}

TEST_P(Transparency, ARelativeOutputSurvivesAChangeOfFolder) {
  const Recorded run = Record(Timed(Script({"launch work 5", "chdir /", "launch work 5", "sync"}),
                                    {{"WARPLINE_OUTPUT", "run.wlt"}}));
  EXPECT_EQ(run.TimedKernels(), (Counts{{"work", 10}}));
}

TEST_P(Transparency, ABadSettingIsReportedAndTheJobIsStillTraced) {
  const Recorded run = Record(Timed({Program("kernels")}, {{"WARPLINE_MAX_SIZE", "plenty"}}));
  EXPECT_TRUE(Has(outcome_.err, "WARPLINE_MAX_SIZE"));
  EXPECT_EQ(run.account.kernels, 10);
}

TEST_P(Transparency, MemoryStaysFlat) {
  WARPLINE_SKIP_IF_SANITIZED("holds on to freed memory.");
  constexpr long kLaunchesPerRound = 50L * 500;
  const Words steps = {"repeat 28 5", "repeat 50 3", "launch work 500",
                       "sync",        "sleep 1",     "memory"};
  EXPECT_EQ(Record(Timed(Script(steps))).account.launches, 28 * kLaunchesPerRound);
  std::istringstream lines(outcome_.out);
  std::string label;
  std::array<long, 28> kilobytes = {};
  for (long& value : kilobytes) ASSERT_TRUE(lines >> label >> value);
  EXPECT_LT(kilobytes.back() - kilobytes[3], 16 * 1024);
  // Pools grow in the odd round in which the tracer's threads fall behind, and a chunk fills over
  // several rounds. A leak grows in every stretch that is longer than that.
  constexpr long kStretch = 8;
  long least_growth = kilobytes.back();
  for (size_t i = 3 + kStretch; i < kilobytes.size(); ++i)
    least_growth = std::min(least_growth, kilobytes[i] - kilobytes[i - kStretch]);
  constexpr long kMaxBytesPerLaunch = 1;
  EXPECT_LT(least_growth * 1024, kMaxBytesPerLaunch * kStretch * kLaunchesPerRound) << outcome_.out;
}

}  // namespace
}  // namespace warpline::test
