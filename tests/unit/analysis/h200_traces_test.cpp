// What real jobs' traces must say. tests/README.md tells what each job was.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>

#include "tests/support/harness.h"

namespace warpline::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class H200Traces : public testing::Test {
 protected:
  using Json = nlohmann::json;
  using Words = std::vector<std::string>;

  static std::string PathOf(const std::string& job) {
    return SourcePath("tests/traces/h200/" + job + ".wlt");
  }

  static Outcome Run(const std::string& job, Words command) {
    command.insert(command.begin() + 1, PathOf(job));
    return Warpline(command);
  }

  static Json Read(const std::string& job, Words command) {
    command.emplace_back("--json");
    return Json::parse(Run(job, std::move(command)).out);
  }

  // That key of each finding with that id.
  static Words Findings(const std::string& job, const std::string& id, const std::string& key) {
    const Json report = Read(job, {"analyze"});
    Words values;
    for (const Json& finding : report.at("findings")) {
      if (finding.at("id") == id) values.push_back(finding.at(key));
    }
    return values;
  }

  static Json Growth(const std::string& job, Words cut = {}) {
    cut.insert(cut.begin(), "memory");
    return Read(job, cut).at("processes").at(0).at("devices").at(0).at("growth");
  }

  static double MeanIn(const std::string& range, const std::string& quantity) {
    const Json process = Read("matrix_products", {"info", "--range", range}).at("processes").at(0);
    return process.at("devices").at(0).at("health").at(quantity).at("mean");
  }
};

TEST_F(H200Traces, EveryReplayedKernelHasItsModuleThoughTheWindowCameLate) {
  const Json report = Read("llama_replayed_wide", {"summary", "--by", "module"});
  EXPECT_GT(report.at("all").at("kernels"), 10'000);
  EXPECT_EQ(report.at("outside").at("kernel_ns"), 0);
}

TEST_F(H200Traces, TheWidenedLayerIsNamed) {
  EXPECT_THAT(Findings("llama_replayed_wide", "odd-sibling", "range"),
              ElementsAre("model.layers.5.mlp"));
}

TEST_F(H200Traces, NeitherTimeSlicesNorStartUpMakeAFinding) {
  EXPECT_THAT(Findings("llama_replayed_shared_gpu", "odd-sibling", "range"), IsEmpty());
  EXPECT_THAT(Growth("llama_replayed_shared_gpu"), IsEmpty());
}

TEST_F(H200Traces, EachLoopHasItsTrueCountOfSteps) {
  const std::map<std::string, int> counts = {
      {"generate", 22}, {"grad_scaler", 20}, {"lightning", 18}, {"jax", 200}};
  for (const auto& [job, count] : counts) {
    EXPECT_EQ(Read(job, {"summary", "--by", "step"}).at("steps").at("count"), count) << job;
  }
}

TEST_F(H200Traces, DiffComparesTheModulesOfReplaysAlone) {
  const Json diff =
      Read("llama_replayed_shared_gpu", {"diff", PathOf("llama_replayed_wide"), "--steps", "2-30"});
  EXPECT_THAT(diff.at("modules").at(0).at("name").get<std::string>(),
              HasSubstr("model.layers.5.mlp."));
  EXPECT_EQ(diff.at("ops").at(0).at("name"), "aten::linear");
}

TEST_F(H200Traces, WatchModeSaysWhereLabelsInGraphsAreLacking) {
  const Json diff = Read("llama_replayed_wide", {"diff", PathOf("llama_watched")});
  EXPECT_THAT(diff.at("modules"), IsEmpty());
  EXPECT_THAT(diff.at("notes").dump(), HasSubstr("modules and operators are not compared"));
  EXPECT_THAT(Run("llama_watched", {"summary", "--range", "model.layers.5.mlp"}).out,
              HasSubstr("timed only in detail windows"));
}

TEST_F(H200Traces, AModuleInAGraphIsRefusedAsAStep) {
  EXPECT_THAT(Run("llama_replayed_wide", {"summary", "--step", "model.layers.5"}).err,
              HasSubstr("inside a replayed graph cannot be a step"));
}

TEST_F(H200Traces, TheGpuIsNotIdleWhileItRunsWhatARangeLeavesOut) {
  for (const auto& [job, range] :
       {std::pair("llama_replayed_wide", "model.layers.5.mlp"), {"leak", "2"}}) {
    EXPECT_EQ(Run(job, {"analyze", "--range", range}).out.find("[queued-work]"), std::string::npos)
        << job;
  }
}

TEST_F(H200Traces, AChosenStepTakesAsLongAsInTheWhole) {
  for (const std::string job : {"llama_replayed_wide", "generate", "lightning", "leak"}) {
    for (const std::string step : {"1", "6", "7"}) {
      const std::string sql = "SELECT start_ns, duration_ns FROM steps WHERE step = " + step;
      const std::string whole = Run(job, {"query", sql, "--csv"}).out;
      ASSERT_EQ(std::ranges::count(whole, '\n'), 2) << job << step;
      EXPECT_EQ(Run(job, {"query", sql, "--csv", "--steps", step}).out, whole) << job << step;
    }
  }
}

// In both jobs the host runs far ahead of the GPU.
TEST_F(H200Traces, ACutInTimeKeepsTheLabelsOfEarlierLaunchesAlsoWhenSaved) {
  const ScratchFolder scratch;
  const std::string saved = scratch / "part.wlt";
  for (const auto& [job, from, to] :
       {std::tuple("llama_replayed_wide", "693ms", "716ms"), {"leak", "9.3s", "9.6s"}}) {
    ASSERT_EQ(Run(job, {"convert", "-f", "-o", saved, "--from", from, "--to", to}).status, 0);
    for (const char* by : {"step", "module", "line"}) {
      const Json direct = Read(job, {"summary", "--by", by, "--from", from, "--to", to});
      EXPECT_LT(direct.at("outside").at("percent"), 20) << job << by;
      EXPECT_EQ(Json::parse(Warpline({"summary", saved, "--by", by, "--json"}).out), direct)
          << job << by;
    }
  }
}

TEST_F(H200Traces, AClippedStepDoesNotCountTheWaitForEarlierSteps) {
  const Words clipped = {
      "query", "--from", "9.3s", "--to", "9.6s", "--csv", "SELECT min(start_ns) t FROM steps"};
  EXPECT_THAT(Run("leak", clipped).out, testing::StartsWith("\"t\"\n929"));
}

TEST_F(H200Traces, TheTableOfRangesHasTheStepsThatWereFound) {
  const std::string sql = "SELECT name FROM ranges WHERE kind = 'step' ORDER BY start_ns LIMIT 1";
  EXPECT_EQ(Run("llama_replayed_wide", {"query", sql, "--csv"}).out, "\"name\"\n\"step 1\"\n");
}

TEST_F(H200Traces, TheLeakIsNamedAfterRunningOutAndAfterAKill) {
  for (const std::string job : {"leak", "leak_killed"}) {
    EXPECT_EQ(Growth(job).at(0).at("text"), "+32 MiB a step, leak.py:16") << job;
    EXPECT_EQ(Read(job, {"info"}).at("out_of_memory").size(), job == "leak" ? 1U : 0U);
  }
}

TEST_F(H200Traces, ALeakThatFillsTheGpuIsNamedWithNoFlag) {
  const Json failure = Read("leak_fills_gpu", {"info"}).at("out_of_memory").at(0);
  EXPECT_EQ(failure.at("place"), "fill.py:6");
  EXPECT_EQ(failure.at("growth").at(0).at("place"), "fill.py:7");
  EXPECT_EQ(failure.at("held").at("holders").at(0).at("place"), "fill.py:7");
}

TEST_F(H200Traces, ACutNamesThatLeakWhereverItBegins) {
  for (const char* from : {"1s", "3s", "3.5s", "4s", "6s", "8s"}) {
    EXPECT_EQ(Growth("leak_fills_gpu", {"--from", from}).at(0).at("place"), "fill.py:7") << from;
  }
}

TEST_F(H200Traces, LoadingTheModelIsNoLeakUnderAnyCut) {
  EXPECT_THAT(Growth("leak", {"--to", "5s"}), IsEmpty());
  EXPECT_THAT(Growth("llama_replayed_shared_gpu", {"--from", "1.07s"}), IsEmpty());
}

TEST_F(H200Traces, StepsWhoseTimesAKillTookAreNotWholeWhenChosen) {
  EXPECT_EQ(Run("leak_killed",
                {"query", "--csv", "--steps", "5-18", "SELECT count(*) a, sum(whole) b FROM steps"})
                .out,
            "\"a\",\"b\"\n14,0\n");
}

TEST_F(H200Traces, AStepAfterAPrefillThatIsLeftOutKeepsItsTime) {
  const std::string sql = "SELECT start_ns, duration_ns FROM steps WHERE step BETWEEN 10 AND 15";
  for (const std::string job : {"generate", "lightning"}) {
    EXPECT_EQ(Run(job, {"query", sql, "--steps", "10-15"}).out, Run(job, {"query", sql}).out)
        << job;
  }
}

TEST_F(H200Traces, ASavedPartOfManyReplaysHasNoIdleTime) {
  const ScratchFolder scratch;
  const std::string saved = scratch / "part.wlt";
  ASSERT_EQ(Run("llama_watched", {"convert", "--range", "aten::neg", "-o", saved}).status, 0);
  const std::string text = Warpline({"analyze", saved}).out;
  EXPECT_THAT(text, HasSubstr("[slow-steps]"));
  EXPECT_THAT(text, testing::Not(HasSubstr("[host-bound]")));
}

TEST_F(H200Traces, PowerAndTensorActivityFollowTheProducts) {
  EXPECT_NEAR(MeanIn("before", "power_watts"), 126, 1);
  EXPECT_NEAR(MeanIn("products", "power_watts"), 673, 1);
  EXPECT_NEAR(MeanIn("before", "tensor_percent"), 0, 1);
  EXPECT_NEAR(MeanIn("products", "tensor_percent"), 89, 1);
  EXPECT_THAT(Findings("matrix_products", "throttling", "title"),
              ElementsAre("GPU 0 is throttled"));
}

}  // namespace
}  // namespace warpline::test
