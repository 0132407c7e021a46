#include "preload/stacks/host_sampler.h"

#include <algorithm>
#include <ctime>

#include "preload/stacks/call_stacks.h"
#include "preload/stacks/thread_activity.h"
#include "preload/thread_state.h"
#include "preload/tracer.h"
#include "writer/common/host_sampling.h"

namespace warpline::preload {
namespace {

using wlt::kMillisecond;
using wlt::ThreadActivity;
using wlt::host_sampling::kSilenceNs;
using wlt::host_sampling::kTickNs;

// While calls go on, or one waits for the GPU, and in a long silence.
constexpr uint64_t kSlowIntervalNs = 100 * kMillisecond;
constexpr uint64_t kSamplesPerSilence = 50;
// However many threads there are, sampling takes no more of a core than one part in so many.
constexpr uint64_t kRestPerWork = 20;

uint64_t Since(uint64_t time_ns, uint64_t now_ns) { return now_ns - std::min(time_ns, now_ns); }

uint64_t OwnCpuNs() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * wlt::kSecond + used.tv_nsec;
}

bool ShowsTheSame(const wlt::HostState& a, const wlt::HostState& b) {
  return a.stack == b.stack && a.activity == b.activity && a.gil_holder == b.gil_holder;
}

}  // namespace

std::unique_ptr<DataSource> HostSampler::Create(Tracer& tracer) {
  CallStacks* stacks = tracer.launch_path().stacks;
  // With no calls recorded, there is no telling when they stop.
  if (stacks == nullptr || tracer.settings().api_trace == wlt::ApiTrace::kNone) return nullptr;
  return std::make_unique<HostSampler>(tracer, *stacks);
}

HostSampler::HostSampler(Tracer& tracer, CallStacks& stacks)
    : tracer_(tracer), stacks_(stacks), writer_(*tracer.recorder().AttachThread(0)) {
  if (const PythonRuntime* python = stacks.python()) {
    python_ = std::make_unique<PythonThreads>(*python, stacks.table(), StackTable::Use::kSample);
  }
}

void HostSampler::WriteEarlyRecords() {
  began_ns_ = wlt::NowNs();
  thread_.Start([this] { return Tick(); }, "warpline-host");
}

void HostSampler::Finish() {
  thread_.Stop([this] { EndAll(wlt::NowNs()); });
}

uint64_t HostSampler::Tick() {
  const CaptureWindow::State window = tracer_.window().state();
  if (window == CaptureWindow::State::kClosed) {
    EndAll(wlt::NowNs());
    return wlt::NowNs() + kSlowIntervalNs;
  }
  callers_.clear();
  uint64_t last_call_ns = 0;
  bool any_in_call = false;
  ForEachThread([&](const ThreadState& thread) {
    const Caller caller = {thread.last_call_ns.load(std::memory_order_relaxed),
                           thread.in_call.load(std::memory_order_relaxed)};
    if (caller.last_call_ns != 0) callers_[thread.id] = caller;
    last_call_ns = std::max(last_call_ns, caller.last_call_ns);
    any_in_call |= caller.in_call;
  });
  const uint64_t now_ns = wlt::NowNs();
  std::erase_if(runs_, [&](auto& entry) {
    const Run& run = entry.second;
    const uint64_t called_ns = LastCallOf(entry.first);
    if (called_ns <= run.state.start_ns) return false;
    End(run, run.seen_ns + interval_ns_ / 2);
    return true;
  });

  // Between light mode's samples calls go unseen, and only a hang's place is wanted.
  const bool sees_calls = window != CaptureWindow::State::kCounting;
  const uint64_t silence_ns = Since(last_call_ns, now_ns);
  const bool is_silent = sees_calls && !any_in_call && silence_ns >= kSilenceNs;
  const uint64_t wanted_ns =
      is_silent ? std::clamp(silence_ns / kSamplesPerSilence, kTickNs, kSlowIntervalNs)
                : kSlowIntervalNs * (sees_calls ? 1 : 10);
  const uint64_t interval_ns = std::max(wanted_ns, rest_ns_);
  if (Since(sampled_ns_, now_ns) >= interval_ns) {
    // Outside a silence a sample stands for little more than its moment.
    interval_ns_ = is_silent ? interval_ns : kTickNs;
    const uint64_t cpu_ns = OwnCpuNs();
    Sample(now_ns);
    rest_ns_ = (rest_ns_ * 3 + (OwnCpuNs() - cpu_ns) * kRestPerWork) / 4;
  }
  return now_ns + (sees_calls ? kTickNs : kSlowIntervalNs);
}

uint64_t HostSampler::LastCallOf(uint32_t thread) const {
  const auto caller = callers_.find(thread);
  return caller != callers_.end() ? caller->second.last_call_ns : 0;
}

bool HostSampler::IsBusyWithCuda(uint32_t thread, uint64_t now_ns) const {
  const auto caller = callers_.find(thread);
  return caller != callers_.end() &&
         (caller->second.in_call || Since(caller->second.last_call_ns, now_ns) < kSilenceNs);
}

void HostSampler::AddPythonThreads(uint64_t now_ns, std::map<uint32_t, wlt::HostState>& states) {
  const PythonRuntime* runtime = stacks_.python();
  if (runtime == nullptr) return;
  const std::vector<PythonThreads::Thread>& threads = python_->List();
  const auto holder = std::ranges::find(threads, true, &PythonThreads::Thread::holds_gil);
  const bool is_collecting = python_->IsCollectingGarbage();
  for (const PythonThreads::Thread& thread : threads) {
    if (IsBusyWithCuda(thread.id, now_ns)) continue;
    wlt::HostState state{.activity = ActivityOf(thread.id)};
    if (state.activity == ThreadActivity::kSleeping && !thread.holds_gil &&
        holder != threads.end() && FutexOf(thread.id) - runtime->state < runtime->state_bytes) {
      state.activity = ThreadActivity::kWaitingForGil;
    }
    // For other threads it would only cut their runs into pieces.
    if (thread.holds_gil || state.activity == ThreadActivity::kWaitingForGil) {
      state.gil_holder = holder->id;
      if (is_collecting) state.activity = ThreadActivity::kCollectingGarbage;
    }
    state.stack = python_->StackOf(thread);
    states[thread.id] = state;
  }
}

void HostSampler::Sample(uint64_t now_ns) {
  std::map<uint32_t, wlt::HostState> states;
  AddPythonThreads(now_ns, states);
  for (const auto& [thread, caller] : callers_) {
    if (!states.contains(thread) && !IsBusyWithCuda(thread, now_ns)) {
      states[thread] = {.activity = ActivityOf(thread)};
    }
  }
  const uint64_t change_ns = now_ns - std::min(interval_ns_, Since(sampled_ns_, now_ns)) / 2;
  sampled_ns_ = now_ns;
  CatchUpWithCalls();
  std::erase_if(runs_, [&](auto& entry) {
    const auto state = states.find(entry.first);
    if (state != states.end() && ShowsTheSame(state->second, entry.second.state)) return false;
    End(entry.second, change_ns);
    return true;
  });
  for (auto& [thread, state] : states) {
    if (state.activity == ThreadActivity::kUnknown && state.stack == 0) continue;
    state.start_ns = std::max({change_ns, LastCallOf(thread), began_ns_});
    state.id = ++last_id_;
    state.thread = thread;
    const auto [run, is_new] = runs_.try_emplace(thread, Run{state});
    run->second.seen_ns = now_ns;
    if (is_new) writer_.Append(state);
  }
}

void HostSampler::End(const Run& run, uint64_t end_ns) {
  const uint64_t call_ns = LastCallOf(run.state.thread);
  if (call_ns > run.state.start_ns) end_ns = std::min(end_ns, call_ns);
  wlt::HostState ended = run.state;
  ended.end_ns = std::max(end_ns, ended.start_ns);
  writer_.Append(ended);
}

// Calls may have come since the tick began, and a run must not reach past them.
void HostSampler::CatchUpWithCalls() {
  if (runs_.empty()) return;
  ForEachThread([this](const ThreadState& thread) {
    const auto caller = callers_.find(thread.id);
    if (caller != callers_.end()) caller->second.last_call_ns = thread.last_call_ns;
  });
}

void HostSampler::EndAll(uint64_t now_ns) {
  CatchUpWithCalls();
  for (auto& [thread, run] : runs_) End(run, std::min(now_ns, run.seen_ns + interval_ns_ / 2));
  runs_.clear();
}

}  // namespace warpline::preload
