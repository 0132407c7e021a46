// Power, clocks, throttling and XID errors, from the fake NVML to the reports.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "launcher/open/open_trace.h"
#include "tests/recording/recording.h"

namespace warpline::test {
namespace {

namespace fs = std::filesystem;
using Kind = wlt::CounterKind;
using Values = std::set<uint64_t>;
using nlohmann::json;

const Words kJob = {"launch work 10", "sync", "await go"};

template <typename Condition>
bool Eventually(const Condition& holds) {
  for (int tries = 0; tries < 3000; ++tries, usleep(20'000)) {
    if (holds()) return true;
  }
  return false;
}

class HealthTest : public RecordingTest {
 protected:
  ~HealthTest() override {
    for (const fs::path& file : SharedFiles()) fs::remove(file);
  }

  // On a host of this test's own, so that it shares no poller with other tests.
  Launch Job(const Words& steps, Variables variables = {}) const {
    variables.insert({{"FAKE_HOST", std::to_string(getpid())},
                      {"FAKE_NVML_STATE", scratch_ / "state"},
                      {"FAKE_NVML_LOG", scratch_ / "log"}});
    return Preloaded(Script(steps), variables);
  }
  static std::vector<fs::path> SharedFiles() {
    const std::string host = fmt::format("-{}-{:08x}-", geteuid(), __builtin_bswap32(getpid()));
    std::vector<fs::path> files;
    for (const auto& file : fs::directory_iterator("/dev/shm")) {
      if (Has(file.path(), host)) files.push_back(file.path());
    }
    return files;
  }

  void Tell(const std::string& lines) const {
    std::ofstream(scratch_ / "state", std::ios::app) << lines + "\n";
  }
  size_t Polls(const Child& job) const {
    std::ifstream log(scratch_ / "log");
    size_t count = 0;
    for (std::string line; std::getline(log, line);) {
      count += line == fmt::format("poll {}", job.pid()) ? 1 : 0;
    }
    return count;
  }
  bool AwaitPolls(const Child& job, size_t more) const {
    const size_t wanted = Polls(job) + more;
    return Eventually([&] { return Polls(job) >= wanted; });
  }
  void Finish(Child& job) {
    Release("go");
    outcome_ = job.Wait();
    EXPECT_EQ(outcome_.status, 0);
    EXPECT_EQ(outcome_.err, "");
  }
  void RunForPolls(size_t polls, const Variables& variables = {}) {
    fs::remove_all(trace_);
    fs::remove(scratch_ / "go");
    Child job(Job(kJob, variables));
    ASSERT_TRUE(Eventually([&] { return Polls(job) >= polls; }));
    Finish(job);
  }
  // Runs a job until its trace has the note, and expects no other harm.
  void ExpectOnlyANote(const Launch& launch, const std::string& note) {
    Child job(launch);
    ASSERT_TRUE(job.AwaitOutput("awaiting"));
    EXPECT_TRUE(Eventually([&] { return Has(ReadOnlyProcess().Explanations(), note); }))
        << ReadOnlyProcess().Explanations();
    Finish(job);
    EXPECT_EQ(outcome_.out, "awaiting go\n");
    EXPECT_TRUE(Has(Report({"info"}), "Complete trace of 1 process: 10 kernels"));
    EXPECT_EQ(CountLines(ReadOnlyProcess().Explanations()), 1);
  }

  std::vector<wlt::Counter> Rows(Kind kind, pid_t pid = 0) const {
    std::vector<wlt::Counter> rows;
    for (const auto& source : OpenTrace({trace_}).sources) {
      if (pid != 0 && source->process().pid != static_cast<uint32_t>(pid)) continue;
      ReadProcess(*source, [&](const Batch& batch) {
        for (const wlt::Counter& row : batch.rows<wlt::Counter>()) {
          if (row.kind == kind) rows.push_back(row);
        }
      });
    }
    return rows;
  }
  Values Seen(Kind kind, pid_t pid = 0) const {
    Values values;
    for (const wlt::Counter& row : Rows(kind, pid)) values.insert(row.value);
    return values;
  }
};

TEST_F(HealthTest, EachQuantityIsRecordedForTheGpuWithTheSameUuid) {
  Tell("0 power 1\n2 power 412000\n2 clock 1755\n2 celsius 71\n2 memory 4096");
  Tell("2 sm 90\n2 tensor 62\n2 dram 20");
  RunForPolls(4, {{"FAKE_HIDDEN_GPUS", "2"}});
  const std::map<Kind, uint64_t> expected = {
      {Kind::kPowerMilliwatts, 412'000}, {Kind::kPowerLimitMilliwatts, 700'000},
      {Kind::kSmMegahertz, 1755},        {Kind::kMaxSmMegahertz, 1980},
      {Kind::kMemoryMegahertz, 2619},    {Kind::kCelsius, 71},
      {Kind::kThrottleReasons, 0},       {Kind::kMemoryUsedBytes, 4096},
      {Kind::kSmPermille, 900},          {Kind::kTensorPermille, 620},
      {Kind::kDramPermille, 200}};
  for (const auto& [kind, value] : expected) {
    EXPECT_EQ(Seen(kind), Values{value}) << static_cast<int>(kind);
  }
  EXPECT_EQ(ReadOnlyProcess().Explanations(), "");
  EXPECT_TRUE(Has(Report({"info"}),
                  "Health   GPU 0: 412 of 700 W, 1,755 of 1,980 MHz, up to 71 °C, tensor cores "
                  "62%, not throttled"));
  EXPECT_EQ(SharedFiles().size(), 0);
}

TEST_F(HealthTest, IsOnInEveryModeUnlessTurnedOff) {
  RunForPolls(1, {{"WARPLINE_MODE", "light"}});
  EXPECT_EQ(Seen(Kind::kPowerMilliwatts), Values{300'000});
  RunForPolls(1, {{"WARPLINE_MODE", "watch"}});
  EXPECT_EQ(Seen(Kind::kPowerMilliwatts), Values{290'000});
  fs::remove(scratch_ / "log");
  Record(Job({"launch work", "sync", "sleep 200"}, {{"WARPLINE_HEALTH", "off"}}));
  EXPECT_FALSE(fs::exists(scratch_ / "log"));
  EXPECT_EQ(ReadOnlyProcess().account.health, nullptr);
}

TEST_F(HealthTest, OutsideACaptureWindowOnlyMemoryIsKept) {
  Child job(Job({"start", "launch work", "sync", "stop", "await go"},
                {{"WARPLINE_PROFILE_FROM_START", "off"}}));
  ASSERT_TRUE(job.AwaitOutput("awaiting") && AwaitPolls(job, 2));
  Tell("0 clock 345\n0 memory 4096");
  ASSERT_TRUE(AwaitPolls(job, 2));
  Finish(job);
  EXPECT_FALSE(Seen(Kind::kSmMegahertz).contains(345));
  EXPECT_TRUE(Seen(Kind::kMemoryUsedBytes).contains(4096));
}

TEST_F(HealthTest, AMigInstanceHasItsOwnMemoryActivityAndXids) {
  Tell("0 instance_memory 8192\n0 tensor 40");
  Child job(Job(kJob, {{"FAKE_MIG", "1"}, {"FAKE_DEVICES", "2"}}));
  ASSERT_TRUE(AwaitPolls(job, 1));
  Tell("0 xid 13 6\n0 xid 31 5\n1 xid 48\n0 xid 79");
  ASSERT_TRUE(AwaitPolls(job, 3));
  Finish(job);
  EXPECT_EQ(Seen(Kind::kXid), (Values{31, 79}));
  EXPECT_EQ(Seen(Kind::kMemoryUsedBytes), Values{8192});
  EXPECT_EQ(Seen(Kind::kTensorPermille), Values{400});
  EXPECT_EQ(Seen(Kind::kSmMegahertz), Values{1980});
  EXPECT_TRUE(Has(ReadOnlyProcess().Explanations(), "GPU 0 is a MIG instance"));
}

TEST_F(HealthTest, OneProcessPollsForAllAndAnotherTakesOverWhenItIsKilled) {
  Child first(Job(kJob));
  ASSERT_TRUE(AwaitPolls(first, 1));
  Child second(Job(kJob));
  ASSERT_TRUE(second.AwaitOutput("awaiting"));
  Tell("0 clock 1500");
  ASSERT_TRUE(Eventually([&] { return Seen(Kind::kSmMegahertz, second.pid()).contains(1500); }));
  EXPECT_EQ(Polls(second), 0);

  const pid_t killed = first.pid();
  kill(killed, SIGKILL);
  first.Wait();
  Tell("0 clock 1200");
  ASSERT_TRUE(AwaitPolls(second, 2));
  const pid_t survivor = second.pid();
  Finish(second);
  EXPECT_TRUE(Seen(Kind::kSmMegahertz, killed).contains(1980));
  EXPECT_TRUE(Seen(Kind::kSmMegahertz, survivor).contains(1200));
  EXPECT_EQ(SharedFiles().size(), 0);
}

TEST_F(HealthTest, AReadingFromBeforeAProcessBeganIsNotItsOwn) {
  Child job(Job(kJob + Words{"exec", "launch second", "sync", "sleep 100"}));
  ASSERT_TRUE(AwaitPolls(job, 2));
  Finish(job);
  const std::vector<Recorded> images = ReadRecorded(trace_);
  ASSERT_EQ(images.size(), 2);
  EXPECT_GE(images[1].process().start_ns, images[0].process().end_ns);
}

TEST_F(HealthTest, WhatKeepLastLeavesHasItsLimitsToo) {
  Child job(
      Job({"until told 3", "launch work 20", "sync", "sleep 10"}, {{"WARPLINE_KEEP_LAST", "1s"}}));
  ASSERT_TRUE(AwaitPolls(job, 1));
  ASSERT_TRUE(Eventually([&] { return Has(Warpline({"info", trace_}).out, "Only the end"); }));
  ASSERT_TRUE(AwaitPolls(job, 2));
  Release("told");
  Finish(job);
  EXPECT_TRUE(Has(Report({"info"}), "300 of 700 W, 1,980 of 1,980 MHz"));
}

TEST_F(HealthTest, ThrottlingIsFoundAndDiffWarnsOfIt) {
  const Words steps = {"launch work 10 50000", "sync", "await go"};
  const auto run = [&] {
    fs::remove(scratch_ / "go");
    Child job(Job(steps));
    ASSERT_TRUE(job.AwaitOutput("awaiting") && AwaitPolls(job, 3));
    Finish(job);
  };
  run();
  EXPECT_FALSE(Has(Report({"analyze"}), "[throttling]"));
  fs::rename(trace_, scratch_ / "cool.wlt");
  Tell("0 clock 990\n0 reasons 32\n0 celsius 88");
  run();
  const std::string analysis = Report({"analyze"});
  EXPECT_TRUE(Has(analysis, "GPU 0 is throttled [throttling]"));
  EXPECT_TRUE(Has(analysis, "heat held its SM clock at 990 MHz"));
  EXPECT_TRUE(Has(Report({"diff", scratch_ / "cool.wlt"}), "990 MHz"));
}

TEST_F(HealthTest, AFaultsBannerGivesItsXidThoughTheProgramDiesAtOnce) {
  Child job(Job(kJob + Words{"fault bad", "try-sync", "abort"}, {{"WARPLINE_MODE", "watch"}}));
  ASSERT_TRUE(AwaitPolls(job, 1));
  Tell("0 xid 31");
  Release("go");
  EXPECT_EQ(job.Wait().status, 128 + SIGABRT);
  const std::string info = Report({"info"});
  EXPECT_TRUE(Has(info.substr(0, info.find("\n\n")), "GPU 0 reported XID 31 at"));
  EXPECT_FALSE(Has(info, "may be another's"));
  const json process = json::parse(Report({"info", "--json"}))["processes"][0];
  EXPECT_EQ(process["fault"]["xids"], json::array({31}));
  EXPECT_EQ(process["devices"][0]["health"]["xids"][0]["count"], 1);
}

TEST_F(HealthTest, AProgramsXidMayBeAnothersIfNoFaultWasSeen) {
  Child job(Job(kJob));
  ASSERT_TRUE(AwaitPolls(job, 1));
  Tell("0 xid 31\n0 xid 63");
  ASSERT_TRUE(AwaitPolls(job, 3));
  Finish(job);
  const std::string info = Report({"info"});
  EXPECT_TRUE(Has(info, "bad address. This process saw no fault, so it may be another's.\n"));
  EXPECT_TRUE(Has(info, "at the next reset.\n"));
}

TEST_F(HealthTest, ARefusalToStartCostsANote) {
  ExpectOnlyANote(Job(kJob, {{"FAKE_NVML_REFUSAL", "4"}}),
                  "NVML did not start (Insufficient Permissions)");
}

TEST_F(HealthTest, AnUnknownUuidCostsANote) {
  Tell("0 refuse_uuid 6");
  ExpectOnlyANote(Job(kJob), "NVML did not find it by its UUID (Not Found)");
}

TEST_F(HealthTest, AMissingLibraryCostsANote) {
  // The program looks in ../fakes first. An empty file there hides a real NVML too.
  for (const char* folder : {"fakes", "programs"}) fs::create_directory(scratch_ / folder);
  WriteFile(scratch_ / "fakes/libnvidia-ml.so.1", "");
  fs::copy(Program("script"), scratch_ / "programs");
  Launch launch = Job(kJob);
  launch.arguments[0] = scratch_ / "programs/script";
  ExpectOnlyANote(launch, "libnvidia-ml.so.1 could not be loaded");
}

TEST_F(HealthTest, WhatIsRefusedIsLeftOutAndTheRestIsKept) {
  Tell("0 refuse_power 3\n0 refuse_celsius 4\n0 refuse_gpm_sample 4");
  ExpectOnlyANote(Job(kJob),
                  "\"Insufficient Permissions\" for GPU 0, so the trace lacks some or "
                  "all of: temperature, SM activity, tensor activity, DRAM activity.");
  EXPECT_EQ(Seen(Kind::kCelsius), Values{});
  EXPECT_EQ(Seen(Kind::kTensorPermille), Values{});
  EXPECT_EQ(Seen(Kind::kPowerMilliwatts), Values{290'000});
}

TEST_F(HealthTest, AnOlderGpuHasNoActivityAndNoNote) {
  Tell("0 has_gpm 0");
  RunForPolls(3);
  EXPECT_EQ(Seen(Kind::kSmPermille), Values{});
  EXPECT_EQ(ReadOnlyProcess().Explanations(), "");
}

TEST_F(HealthTest, AStuckNvmlHoldsUpNeitherGpuTimesNorTheExit) {
  RunForPolls(1, {{"FAKE_NVML_POLL_MS", "1000000"}});
  const Recorded run = ReadOnlyProcess();
  EXPECT_EQ(run.TimedKernels(), (Counts{{"work", 10}}));
  EXPECT_TRUE(run.account.missing.empty());
  EXPECT_TRUE(Has(run.Explanations(), "NVML did not answer"));
}

TEST_F(HealthTest, AChildForkedDuringAPollCanUseNvml) {
  WARPLINE_SKIP_IF_SANITIZED("can hang in the child of a process with threads.");
  Child job(Job(kJob + Words{"fork 1", "call nvmlInit_v2"},
                {{"FAKE_NVML_POLL_MS", "200"}, {"LD_PRELOAD", Fake("libnvidia-ml.so.1")}}));
  ASSERT_TRUE(AwaitPolls(job, 1));
  Finish(job);
  EXPECT_EQ(outcome_.out, "awaiting go\nchild 0\n");
}

}  // namespace
}  // namespace warpline::test
