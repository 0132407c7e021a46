// The fakes lose what CUPTI 13.0 lost on an H100, or the other tests here would prove little.
#include "tests/recording/recording.h"

namespace warpline::test {
namespace {

class FakeCupti : public RecordingTest {
 protected:
  std::string PlainClient(const Words& arguments) const {
    return Execute(Untraced(Words{Program("plain_client")} + arguments)).out;
  }
};

TEST_F(FakeCupti, APlainFlushWithholdsBuffersWithUnfinishedWork) {
  EXPECT_EQ(PlainClient({"hang"}), "kernels=0 timed=0\n");
  EXPECT_EQ(PlainClient({"hang", "--buffer-kb=32"}), "kernels=906 timed=906\n");
}

TEST_F(FakeCupti, AForcedFlushDestroysTheTimesOfUnfinishedWork) {
  EXPECT_EQ(PlainClient({"hang", "--forced=1"}), "kernels=1001 timed=1000\n");
}

TEST_F(FakeCupti, AFaultDestroysAllTimesUnlessTheyAreInPinnedMemory) {
  EXPECT_EQ(PlainClient({"fault", "--forced=1"}), "kernels=1001 timed=0\n");
  EXPECT_EQ(PlainClient({"fault", "--forced=1", "--pinned=1"}), "kernels=1001 timed=1000\n");
}

}  // namespace
}  // namespace warpline::test
