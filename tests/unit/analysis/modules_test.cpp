// The tree of modules, and the sibling that differs from the rest.
#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "launcher/analysis/findings.h"
#include "launcher/analysis/module_tree.h"
#include "launcher/open/open_trace.h"
#include "launcher/report/breakdown_report.h"
#include "tests/support/harness.h"
#include "tests/unit/analysis/model_script.h"

namespace warpline::test {
namespace {

using Paths = std::vector<std::string>;

testing::AssertionResult Has(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in:\n" << text;
}

// "name time(children)", in microseconds.
std::string Outline(const std::vector<ModuleNode>& nodes) {
  std::string text;
  for (const ModuleNode& node : nodes) {
    text +=
        (text.empty() ? "" : ", ") + node.name + " " + std::to_string(node.group.total_ns / 1000);
    if (!node.children.empty()) text += "(" + Outline(node.children) + ")";
  }
  return text;
}

class ModulesTest : public testing::Test {
 protected:
  Breakdown ByModule() { return BreakDown(trace, Grouping::kModule); }
  std::string Tree(TreeShape shape = {}) { return Outline(ModuleTree(ByModule(), shape)); }

  void RunLlama(int layers, const std::map<int, uint64_t>& mlp_us = {}, int passes = 10) {
    for (int pass = 0; pass < passes; ++pass) {
      script.Llama(layers, [&](int i) { return mlp_us.contains(i) ? mlp_us.at(i) : 4; });
    }
  }
  Paths Odd() {
    Paths names;
    for (const OddSibling& odd : ByModule().odd_siblings) names.push_back(odd.module);
    return names;
  }

  Trace trace;
  ModelScript script{trace};
};

TEST_F(ModulesTest, ChildrenComeLongestFirstDownToADepth) {
  RunLlama(2, {{1, 30}}, 1);
  EXPECT_EQ(Tree(),
            "Llama 242(model 222(layers.1 150(mlp 90(down 30, gate 30, up 30), attn 60), "
            "layers.0 72(attn 60, mlp 12(down 4, gate 4, up 4))), head 20)");
  EXPECT_EQ(Tree({.depth = 2}), "Llama 242(model 222, head 20)");
}

TEST_F(ModulesTest, ForwardBackwardAndTheOptimizerAreApart) {
  script.Module("Net", [&] { script.Module("Net", [&] { script.Leaf("fc", 10); }); });
  script.Node("fc", [&] { script.Launch(20); });
  script.Node(
      "fc", [&] { script.Launch(3); }, "torch::autograd::AccumulateGrad");
  script.Leaf("optimizer.SGD", 7, "aten::add_");
  EXPECT_EQ(BreakdownText(ByModule(), {.csv = true}),
            "name,percent,gpu_ns,kernel_ns,kernels,copies,nested_ns,parent,depth,modules,"
            "forward_ns,backward_ns,host_ns,calls\n"
            "\"fc\",82.5000,33000,33000,3,0,33000,\"Net\",2,1,10000,23000,605000,1\n"
            "\"optimizer.SGD\",17.5000,7000,7000,1,0,7000,,1,1,0,0,203000,1\n"
            "\"Net\",0.0000,0,0,0,0,33000,,1,1,10000,23000,609000,1\n");
}

TEST_F(ModulesTest, RecomputationIsBackwardAndTakesItsHostTimeOnce) {
  const auto block = [&] { script.Module("block", [&] { script.Leaf("block.fc", 10); }); };
  script.Module("Net", block);
  script.Node("block.fc", [&] {
    block();
    script.Launch(20);
  });
  const ModuleNode net = ModuleTree(ByModule()).at(0);
  EXPECT_EQ(net.group.module.forward_ns, Ns(10));
  EXPECT_EQ(net.group.module.backward_ns, Ns(30));
  EXPECT_EQ(net.host_ns, Ns(207 + 407));
  EXPECT_EQ(net.children.at(0).group.module.calls, 2);
}

TEST_F(ModulesTest, HostTimeStopsAtTheCut) {
  script.Span("Net", 0, 1000, kModuleDomain);
  script.Kernel("k", 150, 160, 5);
  trace.sources[0]->selection.emplace(std::vector{TimeSpan{At(100), At(300)}},
                                      Selection::Rule::kOverlap);
  EXPECT_EQ(ModuleTree(ByModule()).at(0).host_ns, Ns(200));
}

TEST_F(ModulesTest, ASharedModuleIsBelowItsLongestCallerAndCirclesEnd) {
  script.Module("encoder", [&] { script.Leaf("shared", 5); });
  script.Module("decoder", [&] { script.Leaf("shared", 9); });
  script.Module("a", [&] { script.Leaf("b", 2); });
  script.Module("b", [&] { script.Leaf("a", 1); });
  const std::vector<ModuleNode> roots = ModuleTree(ByModule());
  EXPECT_TRUE(Outline(roots).starts_with("decoder 9(shared 14), encoder 5, ")) << Outline(roots);
  EXPECT_EQ(CountNodes(roots), 5);
}

TEST_F(ModulesTest, AModelThatCallsItselfStaysTheRoot) {
  script.Module("Net", [&] {
    script.Launch(1);
    script.Module("cell", [&] { script.Leaf("Net", 10); });
  });
  EXPECT_EQ(Tree(), "Net 11(cell 10)");
}

TEST_F(ModulesTest, RanksAreSummed) {
  script.Module("Net", [&] { script.Leaf("fc", 10); });
  ModelScript other(trace);
  other.Module("Net", [&] { other.Leaf("fc", 30); });
  EXPECT_EQ(Tree(), "Net 40(fc 40)");
  EXPECT_EQ(ByModule().groups.at(0).module.calls, 2);
}

TEST_F(ModulesTest, FoldingKeepsTheOddSiblingApart) {
  RunLlama(8, {{3, 9}});
  EXPECT_EQ(Tree({.depth = 4, .folds = true}),
            "Llama 6110(model 5910(layers.[0-2,4-7] 5040(attn 4200, mlp 840), "
            "layers.3 870(attn 600, mlp 270)), head 200)");
  EXPECT_TRUE(Has(BreakdownText(ByModule(), {.csv = true, .fold = true}),
                  "\"model.layers.[0-2,4-7].mlp.up\",4.5827,280000,280000,70,0,280000,"
                  "\"model.layers.[0-2,4-7].mlp\",5,7,"));
}

TEST_F(ModulesTest, SiblingsOfAnotherBuildOrCostAreNotFolded) {
  script.Leaf("0", 10);
  script.Leaf("1", 100);
  script.Leaf("2", 11);
  script.Module("3", [&] { script.Leaf("3.fc", 10); });
  EXPECT_EQ(Tree({.folds = true}), "1 100, [0,2] 21, 3 10(fc 10)");
}

TEST_F(ModulesTest, TheTableFoldsWhatDoesNotFitAndLeadsToTheOddSibling) {
  RunLlama(32, {{17, 9}});
  const Breakdown breakdown = ByModule();
  const std::string text = BreakdownText(breakdown, {});
  EXPECT_TRUE(Has(text, "      layers.[0-16,18-31]\n"));
  EXPECT_TRUE(Has(text, "        mlp <- odd\n"));
  EXPECT_TRUE(Has(text, "Odd: The kernels of model.layers.17.mlp take 270 us, 2.2 times"));
  EXPECT_TRUE(Has(BreakdownText(breakdown, {.tree_top = 4}), "mlp <- odd\n"));
  EXPECT_TRUE(Has(BreakdownText(breakdown, {.tree_top = 1000}), "      layers.31\n"));
}

TEST_F(ModulesTest, AWidenedMlpIsAFindingThoughTheGpuIsMostlyIdle) {
  RunLlama(8, {{3, 9}});
  const Analysis analysis = Analyze(trace);
  const auto finding = std::ranges::find(analysis.findings, "odd-sibling", &Finding::id);
  ASSERT_NE(finding, analysis.findings.end());
  EXPECT_EQ(finding->title, "model.layers.3.mlp costs more than its siblings");
  EXPECT_TRUE(Has(finding->evidence, "the 120 us that is usual for model.layers.[0-2,4-7].mlp."));
  EXPECT_EQ(finding->at_stake_ns, Ns(150));
  EXPECT_LT(finding->share, 0.01);
  ASSERT_EQ(finding->causes.size(), 3);
  EXPECT_EQ(finding->causes[0].text, "model.layers.3.mlp.down");
  EXPECT_EQ(finding->where.at(0).to_ns - finding->where.at(0).from_ns, Ns(9));
}

TEST_F(ModulesTest, AnyLayerMayBeTheOddOneAndSoMayTwo) {
  RunLlama(8, {{0, 20}, {7, 30}});
  EXPECT_EQ(Odd(), (Paths{"model.layers.7.mlp", "model.layers.0.mlp"}));
}

TEST_F(ModulesTest, OnePassIsEnough) {
  RunLlama(4, {{1, 64}}, 1);
  EXPECT_EQ(Odd(), Paths{"model.layers.1.mlp"});
}

TEST_F(ModulesTest, TheInnermostModuleThatHoldsTheDifferenceIsNamed) {
  for (const std::string layer : {"h.0", "h.1", "h.2", "h.3"}) {
    script.Leaf(layer + ".mlp.up", layer == "h.2" ? 900 : 100);
    script.Leaf(layer + ".mlp.down", 100);
  }
  EXPECT_EQ(Odd(), Paths{"h.2.mlp.up"});
}

// Another process's time slices have fallen on `down` in half of the layers.
TEST_F(ModulesTest, AllOfAWidenedModuleIsNamedThoughItsPeersAgreeOnOnePart) {
  for (int layer = 0; layer < 8; ++layer) {
    const std::string mlp = "h." + std::to_string(layer) + ".mlp.";
    script.Leaf(mlp + "gate", layer == 5 ? 900 : 100);
    script.Leaf(mlp + "down", layer == 5 ? 900 : layer < 4 ? 100 : 300);
    script.Leaf("h." + std::to_string(layer) + ".attn", 100);
  }
  EXPECT_EQ(Odd(), Paths{"h.5.mlp"});
}

TEST_F(ModulesTest, AWindowThatEndsInMidPassMakesNoOddSibling) {
  RunLlama(8, {}, 1);
  for (int again = 0; again < 2; ++again) script.Layer("model.layers.0");
  EXPECT_EQ(Odd(), Paths{});
}

TEST_F(ModulesTest, AutotuningMakesNoOddSibling) {
  for (int tries = 0; tries < 20; ++tries) script.Leaf("model.layers.0.attn", 500);
  RunLlama(8);
  EXPECT_EQ(Odd(), Paths{});
}

TEST_F(ModulesTest, AStallInEachHalfMakesNoOddSibling) {
  for (int half = 0; half < 2; ++half) {
    RunLlama(8, {}, 8);
    script.Leaf("model.layers.4.mlp.up", 1700);
    RunLlama(8, {}, 8);
  }
  EXPECT_EQ(Odd(), Paths{});
}

TEST_F(ModulesTest, CollectivesMakeNoOddSibling) {
  for (int pass = 0; pass < 10; ++pass) {
    RunLlama(8, {}, 1);
    script.Node("model.layers.2.attn", [&] { script.Launch(900, "ncclDevKernel_AllReduce"); });
  }
  EXPECT_EQ(Odd(), Paths{});
}

TEST_F(ModulesTest, AKindOfLayerThatRecursIsNotOdd) {
  RunLlama(24, {{5, 30}, {11, 30}, {17, 30}, {23, 30}});
  EXPECT_EQ(Odd(), Paths{});
}

TEST_F(ModulesTest, SiblingsThatAllDifferHaveNoOddOne) {
  RunLlama(4, {{0, 80}, {1, 40}, {2, 20}, {3, 10}});
  EXPECT_EQ(Odd(), Paths{});
}

// The first block of a stage changes the size, in a ResNet with a further module and in an
// EfficientNet without.
TEST_F(ModulesTest, TheFirstBlockOfAStageDiffersByDesign) {
  for (const std::string stage : {"layer1.", "layer2.", "features.1.", "features.2."}) {
    for (int i = 0; i < 6; ++i) {
      const std::string block = stage + std::to_string(i);
      script.Leaf(block + ".conv1", i == 0 || block == "layer2.4" ? 900 : 300);
      script.Leaf(block + ".conv2", 300);
      if (i == 0 && stage.starts_with("layer")) script.Leaf(block + ".downsample.0", 300);
    }
  }
  EXPECT_EQ(Odd(), Paths{"layer2.4.conv1"});
}

TEST_F(ModulesTest, PlainLayersAreHeldOnlyAgainstTheirKind) {
  for (int i = 0; i < 6; ++i) {
    script.Leaf(std::to_string(3 * i), i == 0 ? 900 : 300);
    script.Leaf(std::to_string(3 * i + 1), 20, "aten::relu");
    script.Leaf(std::to_string(3 * i + 2), 20, "aten::dropout");
  }
  EXPECT_EQ(Odd(), Paths{});
}

TEST(Modules, RecordedModelsHaveNoOddSibling) {
  Paths paths = {SourcePath("tests/traces/train.wlt"), SourcePath("tests/traces/light.wlt")};
  for (const auto& file :
       std::filesystem::directory_iterator(SourcePath("examples/traces/causes"))) {
    paths.push_back(file.path());
  }
  size_t modules = 0;
  for (const std::string& path : paths) {
    Trace trace = OpenTrace({path}, {});
    const Breakdown breakdown = BreakDown(trace, Grouping::kModule);
    for (const OddSibling& odd : breakdown.odd_siblings) ADD_FAILURE() << path << " " << odd.module;
    modules += breakdown.groups.size();
  }
  EXPECT_GT(modules, 30);
}

TEST(Modules, ARecordedLayerWhoseKernelsAreStretchedIsOdd) {
  Trace trace = OpenTrace({SourcePath("tests/traces/train.wlt")}, {});
  Source& source = *trace.sources.at(0);
  Attribution attribution(source.process());
  SiblingTimer siblings(source.process(), attribution);
  const auto add = [&](Batch batch) {
    for (Work& work : batch.work) {
      const std::optional<Label>& module = attribution.Of(work).label(LabelKind::kModule);
      if (module && source.process().names[module->name] == "layers.4.linear2") {
        work.end_ns += work.duration_ns();
      }
    }
    siblings.Add(batch);
  };
  ReadProcess(source, add, {.attribution = &attribution});
  const std::vector<OddSibling> odd = siblings.Finish();
  ASSERT_EQ(odd.size(), 1);
  EXPECT_EQ(odd[0].module, "layers.4.linear2");
  EXPECT_NEAR(odd[0].ratio(), 2, 0.1);
}

TEST(Modules, TheFlagsOfTheTreeAreChecked) {
  const std::string trace = SourcePath("tests/traces/train.wlt");
  EXPECT_TRUE(Has(Warpline({"summary", trace, "--fold"}).err, "Add --by module"));
  EXPECT_TRUE(Has(Warpline({"summary", trace, "--by", "module", "--depth", "0"}).err,
                  "--depth 0 is not a number of levels"));
  const std::string text =
      Warpline({"summary", trace, "--by", "module", "--depth", "2", "--fold"}).out;
  EXPECT_TRUE(Has(text, "  layers.[0-"));
  EXPECT_EQ(text.find("linear1"), std::string::npos) << text;
}

}  // namespace
}  // namespace warpline::test
