// What real jobs' traces must say. tests/README.md tells what each job was.
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "tests/support/harness.h"

namespace warpline::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class H200Traces : public testing::Test {
 protected:
  using Json = nlohmann::json;
  using Words = std::vector<std::string>;

  static Json Read(const std::string& job, Words command) {
    command.insert(command.end(), {"--json", SourcePath("tests/traces/h200/" + job + ".wlt")});
    return Json::parse(Warpline(command).out);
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

  static Json Growth(const std::string& job) {
    return Read(job, {"memory"}).at("processes").at(0).at("devices").at(0).at("growth");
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
