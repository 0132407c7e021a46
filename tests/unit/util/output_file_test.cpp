#include "launcher/util/output_file.h"

#include <gtest/gtest.h>

#include <csignal>

#include "launcher/util/error.h"
#include "tests/support/harness.h"

namespace warpline {
namespace {

namespace fs = std::filesystem;

TEST(OutputFile, AppearsWholeOnCommit) {
  const test::ScratchFolder folder;
  const std::string large(3 << 20, 'x');
  OutputFile file(folder / "out", {});
  file.Write("a");
  file.Write(large);
  file.Write("z");
  EXPECT_FALSE(fs::exists(folder / "out"));
  file.Commit();
  EXPECT_TRUE(test::ReadFile(folder / "out") == "a" + large + "z");
}

TEST(OutputFile, LeavesNothingWhenAbandonedOrInterrupted) {
  const test::ScratchFolder folder;
  OutputFile(folder / "out", {}).Write("half");
  const auto interrupt = [&] {
    std::signal(SIGTERM, SIG_DFL);
    const OutputFile file(folder / "out", {});
    std::raise(SIGTERM);
  };
  EXPECT_EXIT(interrupt(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(OutputFile, ReplacesOnlyWhenAllowed) {
  const test::ScratchFolder folder;
  OutputFile late(folder / "out", {});
  test::WriteFile(folder / "out", "old");
  EXPECT_THROW(late.Commit(), UserError);
  EXPECT_THROW(OutputFile(folder / "out", {}), UserError);
  EXPECT_EQ(test::ReadFile(folder / "out"), "old");
  OutputFile(folder / "out", {.overwrite = true}).Commit();
  EXPECT_EQ(test::ReadFile(folder / "out"), "");
}

TEST(OutputFile, NeverReplacesAnInputOrAFolder) {
  const test::ScratchFolder folder;
  test::WriteFile(folder / "in", "trace");
  fs::create_symlink(folder / "in", folder / "link");
  EXPECT_THROW(CheckOutput(folder / "in", {true, {folder / "link"}}), UserError);
  EXPECT_THROW(CheckOutput(folder / "in", {true, {folder.path()}}), UserError);
  EXPECT_THROW(CheckOutput(folder.path(), {true}), UserError);
  EXPECT_THROW(CheckOutput(folder / "absent/out", {true}), UserError);
}

}  // namespace
}  // namespace warpline
