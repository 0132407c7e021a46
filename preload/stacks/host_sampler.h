// While the program makes no CUDA calls, a thread of ours looks at what its threads do instead.
// It sends no signals and takes no lock of the program's.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "preload/sources/data_source.h"
#include "preload/stacks/python_threads.h"
#include "preload/support/service_thread.h"

namespace warpline::preload {

class CallStacks;
class Tracer;

class HostSampler : public DataSource {
 public:
  // Null with --stacks off.
  static std::unique_ptr<DataSource> Create(Tracer& tracer);
  HostSampler(Tracer& tracer, CallStacks& stacks);

  void WriteEarlyRecords() override;
  void OnTracing(wlt::ThreadWriter& /*writer*/) override { thread_.Wake(); }
  void Finish() override;

 private:
  // A thread that has made CUDA calls.
  struct Caller {
    uint64_t last_call_ns = 0;
    bool in_call = false;
  };
  // Samples of one thread that all showed the same.
  struct Run {
    wlt::HostState state;
    uint64_t seen_ns;
  };

  uint64_t Tick();
  void Sample(uint64_t now_ns);
  void AddPythonThreads(uint64_t now_ns, std::map<uint32_t, wlt::HostState>& states);
  bool IsBusyWithCuda(uint32_t thread, uint64_t now_ns) const;
  uint64_t LastCallOf(uint32_t thread) const;
  void End(const Run& run, uint64_t end_ns);
  void CatchUpWithCalls();
  void EndAll(uint64_t now_ns);

  Tracer& tracer_;
  CallStacks& stacks_;
  wlt::ThreadWriter& writer_;
  ServiceThread thread_;
  std::unique_ptr<PythonThreads> python_;
  std::map<uint32_t, Caller> callers_;
  std::map<uint32_t, Run> runs_;
  uint64_t last_id_ = 0;
  uint64_t began_ns_ = 0;  // A state from before it would move the trace's start.
  uint64_t sampled_ns_ = 0;
  uint64_t interval_ns_ = 0;  // Which the last sample stands for.
  uint64_t rest_ns_ = 0;
};

}  // namespace warpline::preload
