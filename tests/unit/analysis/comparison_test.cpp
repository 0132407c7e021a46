#include "launcher/analysis/comparison.h"

#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "launcher/report/comparison_report.h"
#include "launcher/util/error.h"
#include "tests/unit/analysis/script.h"

namespace warpline::test {
namespace {

// Each step runs "steady" for 100 us and then "varying", in a range. The first is ten times slower.
Trace Training(const std::vector<uint64_t>& varying, const std::string& step_name = "step") {
  Trace trace;
  Script script(trace);
  for (uint64_t i = 0; i <= varying.size(); ++i) {
    const uint64_t start = 10'000 * i;
    script.Span("update", start + 10, start + 20);
    script.Span(step_name, start, start + 5000);
    script.Kernel("steady", start + 1, start + 5, 100);
    script.Kernel("varying", start + 11, start + 200, i == 0 ? 1000 : varying[i - 1]);
  }
  return trace;
}

Comparison Diff(Trace before, Trace after) { return Compare(before, "a.wlt", after, "b.wlt"); }

TEST(Comparison, IsPerStepWithoutTheFirst) {
  const Comparison diff = Diff(Training({100, 100}), Training({120, 120, 120, 120}));
  EXPECT_TRUE(diff.per_step);
  EXPECT_EQ(std::pair(diff.before_steps, diff.after_steps), std::pair(2UL, 4UL));
  EXPECT_DOUBLE_EQ(diff.gpu_time.before_ns, 200'000);
  EXPECT_DOUBLE_EQ(diff.gpu_time.percent(), 10);
  EXPECT_DOUBLE_EQ(diff.step_time.after_ns, 5'000'000);
  ASSERT_EQ(diff.kernels.size(), 2U);
  EXPECT_EQ(diff.kernels[0].name, "varying");
  EXPECT_TRUE(diff.kernels[0].beyond_noise());
  EXPECT_FALSE(diff.kernels[1].beyond_noise());
  EXPECT_DOUBLE_EQ(diff.kernels[1].noise_ns, 2100);
  ASSERT_EQ(diff.ranges.size(), 1U);
  EXPECT_EQ(diff.ranges[0].name, "update");
  EXPECT_DOUBLE_EQ(diff.ranges[0].delta_ns(), 20'000);
}

TEST(Comparison, IsPerStepThoughLoadingTheWeightsTookLonger) {
  for (const bool is_before_steps : {true, false}) {
    Trace trace;
    Script script(trace);
    const auto upload = [&](uint64_t at) {
      script.Copy(1 << 30, MemoryKind::kPageable, at, at + 5, 90'000);
    };
    if (is_before_steps) upload(0);
    for (uint64_t start = 100'000; start < 105'000; start += 1000) {
      script.Span("step", start, start + 900);
      script.Kernel("steady", start + 1, start + 5, 100);
    }
    if (!is_before_steps) upload(200'000);
    EXPECT_EQ(Diff(Training({100, 100}), std::move(trace)).per_step, is_before_steps);
  }
}

TEST(Comparison, SaysWhenTheTimeBetweenStepsHasChanged) {
  Trace waiting;
  Script script(waiting);
  for (uint64_t start = 0; start < 60'000; start += 20'000) {
    script.Span("step", start, start + 5000);
    script.Kernel("steady", start + 1, start + 5, 100);
  }
  const Comparison diff = Diff(Training({100, 100}), std::move(waiting));
  ASSERT_EQ(diff.notes.size(), 1);
  EXPECT_TRUE(
      diff.notes[0].starts_with("The usual time between two steps went from 5.00 ms to 15.0 ms."))
      << diff.notes[0];
  EXPECT_TRUE(Diff(Training({100, 100}), Training({120, 120})).notes.empty());
}

TEST(Comparison, NoiseIsThreeStandardErrors) {
  const Comparison diff = Diff(Training({90, 110}), Training({110, 110}));
  EXPECT_DOUBLE_EQ(diff.kernels[0].noise_ns, 30'000);
  EXPECT_FALSE(diff.gpu_time.beyond_noise());
}

// 43 steps of 35 ms. A stall adds half a second on the host, or to the kernel.
Trace Stalling(const std::set<uint64_t>& stalls, bool on_gpu = false) {
  Trace trace;
  Script script(trace);
  for (uint64_t step = 0, now = 0; step < 43; ++step) {
    const uint64_t stall = stalls.contains(step) ? 500'000 : 0;
    const uint64_t end = now + 35'000 + step % 3 * 100 + stall;
    script.Span("step " + std::to_string(step), now, end);
    script.Kernel("k", now, now + 5, 30'000 + (on_gpu ? stall : 0));
    now = end;
  }
  return trace;
}

TEST(Comparison, StallsAreAChangeAndAreNamed) {
  for (const bool on_gpu : {false, true}) {
    const Comparison diff = Diff(Stalling({}), Stalling({10, 20, 30, 40}, on_gpu));
    EXPECT_TRUE(diff.step_time.beyond_noise());
    EXPECT_LT(diff.step_time.noise_ns, Ns(1000));
    EXPECT_EQ(diff.gpu_time.beyond_noise(), on_gpu);
    EXPECT_EQ(diff.kernels.at(0).beyond_noise(), on_gpu);
    ASSERT_EQ(diff.notes.size(), 1U);
    EXPECT_TRUE(
        diff.notes[0].starts_with("b.wlt has 4 stalls: \"step 20\" took 535 ms at 1.202s, "))
        << diff.notes[0];
  }
}

TEST(Comparison, StallsThatBothRunsHaveAreNoise) {
  EXPECT_FALSE(Diff(Stalling({9, 19, 29}), Stalling({10, 20, 30, 40})).step_time.beyond_noise());
}

TEST(Comparison, AMicrosecondIsNoise) {
  Trace before;
  Trace after;
  Script(before).Kernel("k", 0, 5, 2);
  Script(after).Kernel("k", 0, 5, 3);
  EXPECT_FALSE(Diff(std::move(before), std::move(after)).kernels.at(0).beyond_noise());
}

TEST(Comparison, IsOfWholeRunsIfOneHasNoSteps) {
  const Comparison diff = Diff(Training({100}), Training({100, 100}, "other"));
  EXPECT_FALSE(diff.per_step);
  EXPECT_DOUBLE_EQ(diff.gpu_time.before_ns, 1'300'000);
  EXPECT_DOUBLE_EQ(diff.gpu_time.after_ns, 1'500'000);
  EXPECT_TRUE(diff.notes.at(0).starts_with("b.wlt has no steps"));
}

TEST(Comparison, ShowsNewAndVanishedKernels) {
  Trace before;
  Trace after;
  Script(before).Kernel("old", 0, 5, 100);
  Script(after).Kernel("fresh", 0, 5, 300);
  const Comparison diff = Diff(std::move(before), std::move(after));
  const std::string text = ComparisonText(diff, {}, {});
  EXPECT_LT(text.find(" new "), text.find(" gone ")) << text;
  EXPECT_NE(text.find(" gone "), std::string::npos) << text;
  EXPECT_NE(ComparisonJson(diff, {}).find("\"change_percent\": null"), std::string::npos);
}

TEST(Comparison, SaysWhenTheGpusDiffer) {
  Trace before = Training({100});
  Trace after = Training({100});
  before.sources[0]->process().devices[0].name = "H100";
  after.sources[0]->process().devices[0].name = "H200";
  EXPECT_EQ(Diff(std::move(before), std::move(after)).notes,
            std::vector<std::string>{"The runs were not timed alike: H100 against H200."});
}

TEST(Comparison, RefusesTracesWhoseGpuTimeIsUnknown) {
  Trace empty;
  const Script script(empty);
  EXPECT_THROW(Diff(Training({100}), std::move(empty)), UserError);
  Trace light = Training({100});
  light.sources[0]->process().properties[wlt::property::kMode] = "light";
  EXPECT_THROW(Diff(std::move(light), Training({100})), UserError);
}

TEST(Gate, FailsOnlyAboveTheLimit) {
  const Comparison slower = Diff(Training({100, 100}), Training({110, 110}));
  EXPECT_TRUE(Gate::Parse("4.9%").Fails(slower));
  EXPECT_FALSE(Gate::Parse("5").Fails(slower));
  EXPECT_FALSE(Gate::Parse("").Fails(slower));
  EXPECT_FALSE(Gate::Parse("0%").Fails(Diff(Training({110}), Training({100}))));
}

constexpr Gate kOnWall = {.limit = 5, .on_wall = true};

TEST(Gate, OnWallSeesASlowerHost) {
  const Comparison slower = Diff(Stalling({}), Stalling({10}));
  EXPECT_FALSE(Gate{5}.Fails(slower));
  EXPECT_TRUE(kOnWall.Fails(slower));
  EXPECT_NE(ComparisonText(slower, kOnWall, {}).find("FAILED: Wall time per step changed by +33.9"),
            std::string::npos);
  EXPECT_FALSE(kOnWall.Fails(Diff(Training({100, 100}), Training({200, 200}))));
}

TEST(Gate, OnWallJudgesTheWholeRunIfThereAreNoSteps) {
  const auto run = [](uint64_t end_us) {
    Trace trace = Training({100}, "other");
    trace.sources[0]->process().end_ns = At(end_us);
    return trace;
  };
  const Comparison slower = Diff(run(100'000), run(110'000));
  EXPECT_DOUBLE_EQ(slower.wall_time().percent(), 10);
  EXPECT_TRUE(kOnWall.Fails(slower));
  EXPECT_FALSE(kOnWall.Fails(Diff(run(100'000), run(104'000))));

  Trace tail = run(110'000);
  tail.sources[0]->process().is_tail = true;
  EXPECT_TRUE(kOnWall.IsUndecided(Diff(run(100'000), std::move(tail))));
  Trace killed = run(50'000);
  killed.sources[0]->process().ending = {Ending::Kind::kSignal, SIGKILL};
  EXPECT_TRUE(kOnWall.IsUndecided(Diff(run(100'000), std::move(killed))));
}

TEST(Gate, RefusesWhatIsNoPercentage) {
  for (const char* text : {"%", "five", "-5%", "5%%", "5 ms", "nan", "inf%"}) {
    EXPECT_THROW(Gate::Parse(text), UserError) << text;
  }
}

Trace Clipped(Trace trace, TimeSpan span) {
  trace.sources[0]->selection.emplace(std::vector{span}, Selection::Rule::kOverlap);
  return trace;
}

TEST(Comparison, CountsOnlyTheStepsThatACutLeavesWhole) {
  const std::vector<uint64_t> steps(10, 100);
  // Each cut falls between a step's two kernels.
  for (const TimeSpan span : {TimeSpan{At(40'150)}, TimeSpan{0, At(60'150)}}) {
    const Comparison diff = Diff(Training(steps), Clipped(Training(steps), span));
    EXPECT_EQ(diff.after_steps, 5U);
    EXPECT_DOUBLE_EQ(diff.gpu_time.after_ns, 200'000);
  }
}

TEST(Gate, DoesNotPassARunThatEndedEarly) {
  const Gate gate = Gate::Parse("5%");
  for (const bool has_steps : {false, true}) {
    const std::string name = has_steps ? "step" : "other";
    Trace killed = Training({100, 100}, name);
    killed.sources[0]->process().ending = {Ending::Kind::kSignal, SIGKILL};
    const Comparison diff = Diff(Training({100, 100, 100}, name), std::move(killed));
    EXPECT_EQ(diff.notes,
              std::vector<std::string>{"In b.wlt, process (pid 100) was killed by SIGKILL."});
    EXPECT_EQ(gate.IsUndecided(diff), !has_steps);
    EXPECT_EQ(ComparisonText(diff, gate, {}).find("Passed") != std::string::npos, has_steps);
  }
}

TEST(Gate, DoesNotPassARunThatLostRecords) {
  Trace lossy = Training({100, 100});
  lossy.sources[0]->process().losses[static_cast<size_t>(wlt::Loss::kCuptiDropped)] = 1;
  const Comparison diff = Diff(Training({100, 100}), std::move(lossy));
  EXPECT_TRUE(Gate::Parse("5%").IsUndecided(diff));
  EXPECT_FALSE(Gate().IsUndecided(diff));
}

}  // namespace
}  // namespace warpline::test
