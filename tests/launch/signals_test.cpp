#include <csignal>

#include "tests/launch/launch_test.h"

namespace warpline::test {
namespace {

class Signals : public LaunchTest {
 protected:
  const std::string counter_ = BuildPath("tests/launch/count_signals");
};

TEST_F(Signals, OneForTheLauncherAloneIsPassedOnAndTheTraceSaysSo) {
  Child job(Plan({"-o", "a.wlt", kernels_, "--sleep-ms=60000"}));
  ASSERT_TRUE(job.AwaitOutput("launched"));
  kill(job.pid(), SIGTERM);
  const Outcome outcome = job.Wait();
  EXPECT_EQ(outcome.status, 128 + SIGTERM);
  EXPECT_THAT(outcome.err, HasSubstr("SIGTERM"));
  EXPECT_EQ(Kernels("a.wlt"), Counts{10});
}

// Real-time signals queue, so a second copy could not merge with the first.
TEST_F(Signals, OneForTheWholeGroupArrivesOnce) {
  Child job(Plan({"-q", counter_}));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  kill(-job.pid(), SIGRTMIN);
  ASSERT_TRUE(job.AwaitOutput("signal"));
  kill(job.pid(), SIGRTMIN + 1);
  EXPECT_EQ(job.Wait().out, "ready\nsignal\n");
}

TEST_F(Signals, TheJobOutlivesTheLauncher) {
  const Child job(
      Plan({"-o", "a.wlt", "sh", "-c",
            "echo ready; until [ -e go ]; do sleep 0.01; done; $0 5; echo done", kernels_}));
  ASSERT_TRUE(job.AwaitOutput("ready"));
  kill(job.pid(), SIGKILL);
  WriteFile(here_ / "go", "");
  ASSERT_TRUE(job.AwaitOutput("done"));
  EXPECT_EQ(Kernels("a.wlt"), Counts{5});
}

TEST_F(Signals, TheLauncherDoesNotWaitForLeftoverChildren) {
  Child job(Plan({"-q", "sh", "-c", "sleep 3600 & exit 3"}));
  const pid_t group = job.pid();
  EXPECT_EQ(job.Wait().status, 3);
  EXPECT_EQ(kill(-group, SIGKILL), 0);
}

TEST_F(Signals, TheStatusSurvivesAnIgnoredSigchld) {
  const Launch launch = {
      {"env", "--ignore-signal=CHLD", launcher_, kernels_, "--exit=9"}, {}, here_.path()};
  EXPECT_EQ(Execute(launch).status, 9);
}

TEST_F(Signals, CtrlCEndsTheShellScriptAroundTheLauncher) {
  // The tests themselves may have been started with SIGINT ignored.
  Child shell({{"env", "--default-signal=INT", "bash", "-c",
                "$0 -q $1 --sleep-ms=60000; echo went on", launcher_, kernels_},
               {},
               here_.path()});
  ASSERT_TRUE(shell.AwaitOutput("launched"));
  kill(-shell.pid(), SIGINT);
  const Outcome outcome = shell.Wait();
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_THAT(outcome.out, Not(HasSubstr("went on")));
}

}  // namespace
}  // namespace warpline::test
