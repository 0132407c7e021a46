// Calls carry their stacks, and the host is sampled while it makes none.
#include "launcher/model/stacks.h"

#include <algorithm>
#include <csignal>
#include <regex>
#include <set>
#include <thread>

#include "tests/recording/recording.h"
#include "writer/common/folder.h"
#include "writer/format/stack_coding.h"

namespace warpline::test {
namespace {

Stack StackOf(const Recorded& run, NameId stack) { return ResolveStack(run.process(), stack); }

std::set<std::string> CallsWithStacks(const Recorded& run) {
  std::set<std::string> names;
  for (const Call& call : run.calls) {
    if (call.stack != 0) names.insert(run.Name(call.function) + (call.captured ? " captured" : ""));
  }
  return names;
}

using NativeStacks = RecordingTest;

TEST_F(NativeStacks, AgreeWithGlibcWithoutFramePointers) {
  for (const char* timer : {"cupti", "events"}) {
    const Recorded run =
        Record(Preloaded({Program("stacks"), "frames"}, {{"WARPLINE_TIMER", timer}}));
    std::string lines;
    for (const Call& call : run.calls) {
      if (call.kind != CallKind::kWait) continue;
      std::string line;
      for (const wlt::RawFrame& frame : wlt::ParseStack(run.Name(call.stack))) {
        EXPECT_FALSE(Has(std::string(frame.path), "libwarpline"));
        if (frame.path.ends_with("/stacks")) line += std::to_string(frame.number) + " ";
      }
      lines += line.substr(line.find(' ') + 1) + "\n";
    }
    EXPECT_EQ(CountLines(lines), 4);
    EXPECT_EQ(lines, outcome_.out);
  }
}

TEST_F(NativeStacks, TheFlagChoosesTheCalls) {
  const Words command = {Program("stacks"), "calls"};
  const Recorded usual = Record(Launched({}, command));
  EXPECT_EQ(CallsWithStacks(usual),
            (std::set<std::string>{"cudaLaunchKernel captured", "cudaMalloc", "cudaFree",
                                   "cudaSetDevice", "cudaStreamSynchronize"}));
  ASSERT_EQ(usual.first_launches.size(), 1);
  EXPECT_EQ(usual.Name(usual.first_launches[0].kernel), "work");

  const Recorded all = Record(Launched({"--stacks", "all"}, command));
  EXPECT_EQ(std::ranges::count(all.calls, 0, &Call::stack), 0);
  EXPECT_TRUE(all.first_launches.empty());

  const Recorded none = Record(Launched({"--stacks", "off"}, Script({"init", "sleep 50", "sync"})));
  EXPECT_TRUE(CallsWithStacks(none).empty());
  EXPECT_TRUE(none.host_states.empty());
}

TEST_F(NativeStacks, AreSafeBesideLoadingThrowingAndForking) {
  const Recorded run = Record(Preloaded({Program("stacks"), "churn", Program("libneighbour.so")}));
  EXPECT_GT(run.calls.size(), 50);
  for (const Call& call : run.calls) {
    if (call.kind == CallKind::kWait) {
      ASSERT_GE(StackOf(run, call.stack).frames.size(), 2);
    }
  }
}

TEST_F(NativeStacks, AHungCallKeepsItsStackThroughAKill) {
  Child job(Preloaded(Script({"stick stuck", "say hanging", "sync"})));
  ASSERT_TRUE(job.AwaitOutput("hanging"));
  while (ReadOnlyProcess().account.blocked_threads.empty()) std::this_thread::yield();
  kill(job.pid(), SIGKILL);
  job.Wait();
  const Recorded run = ReadOnlyProcess();
  ASSERT_TRUE(run.calls.back().unfinished);
  EXPECT_FALSE(StackOf(run, run.calls.back().stack).frames.empty());
}

// What the tests of the sampler share.
class HostSamples : public RecordingTest {
 protected:
  // Reads the running job until it has such a state, in a function of that name if one is given.
  bool AwaitState(ThreadActivity activity, const std::string& function = "") const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (std::chrono::steady_clock::now() < deadline) {
      const Recorded run = ReadOnlyProcess();
      for (const HostState& state : run.host_states) {
        const std::vector<StackFrame> frames = StackOf(run, state.stack).frames;
        const bool is_there =
            function.empty() || (!frames.empty() && frames[0].function == function);
        if (state.activity == activity && is_there) return true;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return false;
  }
};

TEST_F(NativeStacks, AnUnknownPythonGetsANote) {
  const Recorded run =
      Record(Preloaded({Program("kernels")}, {{"LD_PRELOAD", Program("libfuture_python.so")}}));
  EXPECT_EQ(run.TimedKernels(), (Counts{{"_Z4workv", 10}}));
  EXPECT_TRUE(Has(run.Explanations(), "Python 3.99.0 is not one whose stacks"));
}

TEST_F(HostSamples, ANativeThreadHasAnActivityBetweenItsCalls) {
  Child job(Preloaded(Script({"launch before", "await go", "launch after", "sync"})));
  ASSERT_TRUE(job.AwaitOutput("awaiting"));
  ASSERT_TRUE(AwaitState(ThreadActivity::kSleeping));
  Release("go");
  job.Wait();
  const Recorded run = ReadOnlyProcess();
  std::vector<HostState> naps = run.host_states;
  std::erase_if(naps, [](const HostState& it) { return it.activity != ThreadActivity::kSleeping; });
  ASSERT_FALSE(naps.empty());
  const HostState longest =
      std::ranges::max(naps, {}, [](const HostState& it) { return it.end_ns - it.start_ns; });
  EXPECT_EQ(longest.thread, run.process().pid);
  EXPECT_GE(longest.start_ns, run.Kernel("before").launch_ns);
  EXPECT_LE(longest.end_ns, run.calls.back().start_ns);
  EXPECT_FALSE(longest.unfinished);
}

class PythonStacks : public HostSamples, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(python_)) GTEST_SKIP() << "scripts/setup installs " << python_;
  }

  Launch Scenario(const std::string& name, const Variables& variables = {}) const {
    Launch launch = Preloaded({python_, SourcePath("tests/programs/stacks.py"), name}, variables);
    // Python is not built with the sanitizer that the library may be, whose runtime must be first.
    std::string& preload = launch.environment["LD_PRELOAD"];
    const std::string libraries = Execute({{"ldd", preload}}).out;
    if (std::smatch found; std::regex_search(libraries, found, std::regex("/\\S*lib[at]san\\S*"))) {
      preload = found.str() + ":" + preload;
    }
    return launch;
  }

  const std::string python_ =
      SourcePath(".deps/python3." + std::to_string(GetParam()) + "/bin/python");
};
INSTANTIATE_TEST_SUITE_P(Version, PythonStacks, testing::Range(10, 15),
                         testing::PrintToStringParamName());

TEST_P(PythonStacks, AreThoseThatPythonSees) {
  const Recorded run = Record(Scenario("places"));
  size_t launches = 0;
  for (const Call& call : run.calls) {
    if (call.kind != CallKind::kKernelLaunch) continue;
    std::string text;
    for (const StackFrame& frame : StackOf(run, call.stack).frames) {
      text += frame.file + ":" + std::to_string(frame.line) + " " + frame.function + "\n";
    }
    ASSERT_EQ(text, run.Name(call.kernel));
    ++launches;
  }
  EXPECT_EQ(launches, 910);
  // A wait has the native frames between it and Python too.
  const Stack wait = StackOf(run, run.calls.back().stack);
  ASSERT_NE(wait.user_line(), nullptr);
  EXPECT_FALSE(wait.frames[0].is_python());
  EXPECT_EQ(wait.frames.end()[-2].function, "places");
}

TEST_P(PythonStacks, TheSamplerTellsCausesApartAndOutlivesAKill) {
  Child job(Scenario("causes"));
  const std::tuple<std::string, ThreadActivity, std::string> phases[] = {
      {"slept", ThreadActivity::kSleeping, "nap"},
      {"spun", ThreadActivity::kRunning, "spin"},
      {"shared", ThreadActivity::kWaitingForGil, ""},
      {"collected", ThreadActivity::kCollectingGarbage, "collect"}};
  for (const auto& [phase, activity, function] : phases) {
    ASSERT_TRUE(job.AwaitOutput(phase));
    ASSERT_TRUE(AwaitState(activity, function)) << phase;
    Release(phase);
  }
  ASSERT_TRUE(job.AwaitOutput("never"));
  const auto is_open = [](const HostState& state) { return state.unfinished && state.stack != 0; };
  while (std::ranges::none_of(ReadOnlyProcess().host_states, is_open)) std::this_thread::yield();
  kill(job.pid(), SIGKILL);
  job.Wait();
  const Recorded run = ReadOnlyProcess();
  for (const HostState& state : run.host_states) {
    if (state.activity != ThreadActivity::kWaitingForGil) continue;
    EXPECT_NE(state.gil_holder, 0);
    EXPECT_NE(state.gil_holder, state.thread);
  }
  EXPECT_GE(std::ranges::min(run.host_states, {}, &HostState::start_ns).start_ns,
            wlt::ListProcessImages(trace_).at(0).start_ns);
  const HostState last = std::ranges::max(run.host_states, {}, &HostState::start_ns);
  EXPECT_EQ(StackOf(run, last.stack).frames.end()[-2].function, "causes");
}

TEST_P(PythonStacks, AnAutogradThreadWorksForTheCallerOfBackward) {
  const Recorded run = Record(Scenario("autograd"));
  const std::vector<StackFrame> frames = StackOf(run, run.CallOf(run.work.at(0)).stack).frames;
  ASSERT_GE(frames.size(), 3);
  EXPECT_EQ(frames.end()[-3].function, "backward");
  EXPECT_EQ(frames.end()[-2].function, "autograd");
}

TEST_P(PythonStacks, SamplesOfAHangDoNotAgeWhatLedToIt) {
  const Recorded run =
      Record(Scenario("restless", {{"WARPLINE_KEEP_LAST", "300ms"}, {"WARPLINE_TRACE", "api"}}));
  EXPECT_GT(run.host_states.size(), 2);
  const auto launch = std::ranges::find(run.calls, CallKind::kKernelLaunch, &Call::kind);
  ASSERT_NE(launch, run.calls.end());
  EXPECT_EQ(StackOf(run, launch->stack).frames.at(1).function, "restless");
}

TEST_P(PythonStacks, TheSamplerSurvivesThreadsAndCodeThatComeAndGo) {
  const Recorded run = Record(Scenario("stress"));
  size_t frames = 0;
  for (const HostState& state : run.host_states) {
    for (const StackFrame& frame : StackOf(run, state.stack).frames) {
      ASSERT_TRUE(frame.file == "<string>" || frame.file.starts_with("<frozen ") ||
                  frame.file.ends_with(".py"))
          << frame.file;
      ++frames;
    }
  }
  EXPECT_GT(frames, 0);
}

}  // namespace
}  // namespace warpline::test
