#include "launcher/model/stream_progress.h"

#include <algorithm>

namespace warpline {
namespace {

constexpr size_t kMaxUntimed = 1 << 18;
constexpr size_t kMaxQueuedNames = 8;

void AddOnce(std::vector<std::string>& list, std::string name) {
  if (std::ranges::find(list, name) == list.end()) list.push_back(std::move(name));
}

}  // namespace

void StreamProgress::AddTimed(const WorkShape& shape, uint64_t order_ns, uint64_t end_ns) {
  Lane& lane = lanes_[shape.stream];
  lane.timed_until_ns = std::max(lane.timed_until_ns, order_ns);
  lane.last_end_ns = std::max(lane.last_end_ns, end_ns);
  timed_until_ns_ = std::max(timed_until_ns_, order_ns);
  if (shape.kind == WorkKind::kKernel && order_ns >= lane.last_kernel.order_ns) {
    lane.last_kernel = {order_ns, 0, shape.name, shape.kind};
  }
  if (context_ == 0) context_ = shape.context;
  has_many_contexts_ |= shape.context != 0 && shape.context != context_;
}

void StreamProgress::AddUntimed(const WorkShape& shape, uint64_t order_ns, uint64_t start_ns,
                                uint32_t thread) {
  if (++added_since_pruning_ == kMaxUntimed / 2) Prune();
  Lane& lane = lanes_[shape.stream];
  if (untimed_count_ >= kMaxUntimed && !lane.untimed.empty()) {
    ++lane.uncounted;
    return;
  }
  ++untimed_count_;
  lane.untimed.push_back({order_ns, start_ns, shape.name, shape.kind, thread, shape.stream});
  if (context_ == 0) context_ = shape.context;
  has_many_contexts_ |= shape.context != 0 && shape.context != context_;
}

void StreamProgress::AddSuccessfulWait(const Call& call, const std::string& function) {
  if (function.ends_with("StreamSynchronize")) {
    if (call.stream == 0) return;
    uint64_t& waited_until_ns = lanes_[call.stream].waited_until_ns;
    waited_until_ns = std::max(waited_until_ns, call.start_ns);
  } else if (!function.ends_with("EventSynchronize")) {
    device_waited_until_ns_ = std::max(device_waited_until_ns_, call.start_ns);
  }
}

// With several contexts we cannot tell which one a device-wide wait was for.
uint64_t StreamProgress::WaitedUntil(const Lane& lane) const {
  return std::max(lane.waited_until_ns, has_many_contexts_ ? 0 : device_waited_until_ns_);
}

uint64_t StreamProgress::DoneUntil(uint32_t stream, const Lane& lane) const {
  // An unknown stream can only be the known one if there is just one.
  const bool is_only_stream = stream == 0 && lanes_.size() <= 2;
  return std::max(WaitedUntil(lane), is_only_stream ? timed_until_ns_ : lane.timed_until_ns);
}

// A graph's nodes share one launch time and need not run in order, so equal times prove nothing.
std::vector<StreamProgress::Untimed> StreamProgress::Unfinished(uint32_t stream,
                                                                const Lane& lane) const {
  const uint64_t done_ns = DoneUntil(stream, lane);
  std::vector<Untimed> unfinished;
  std::ranges::copy_if(lane.untimed, std::back_inserter(unfinished), [&](const Untimed& work) {
    return work.order_ns >= done_ns || work.order_ns == 0;
  });
  std::ranges::stable_sort(unfinished, {}, &Untimed::order_ns);
  return unfinished;
}

void StreamProgress::Prune() {
  added_since_pruning_ = 0;
  untimed_count_ = 0;
  for (auto& [stream, lane] : lanes_) {
    lane.untimed = Unfinished(stream, lane);
    if (lane.untimed.empty()) lane.uncounted = 0;
    untimed_count_ += lane.untimed.size();
  }
}

std::string StreamProgress::NameOf(const Untimed& work, const Names& names) {
  if (work.kind == WorkKind::kCopy) return "[copy]";
  if (work.kind == WorkKind::kMemset) return "[memset]";
  if (work.kind == WorkKind::kGraph) return "[graph launch]";
  return work.name == 0 ? "[unnamed kernel]" : names[work.name];
}

std::map<uint32_t, StreamProgress::Untimed> StreamProgress::OldestOfEachThread() const {
  std::map<uint32_t, Untimed> oldest;
  for (const auto& [stream, lane] : lanes_) {
    for (const Untimed& work : Unfinished(stream, lane)) {
      if (work.thread == 0) continue;
      Untimed& first = oldest.try_emplace(work.thread, work).first->second;
      if (work.order_ns < first.order_ns) first = work;
    }
  }
  return oldest;
}

const StreamProgress::Untimed* StreamProgress::HolderOf(const Untimed& work,
                                                        const std::map<uint32_t, Untimed>& oldest) {
  const auto first = oldest.find(work.thread);
  const bool holds = first != oldest.end() && first->second.stream != work.stream &&
                     first->second.order_ns < work.order_ns;
  return holds ? &first->second : nullptr;
}

std::string StreamProgress::Holder(const Names& names) const {
  const std::map<uint32_t, Untimed> oldest = OldestOfEachThread();
  for (const auto& [stream, lane] : lanes_) {
    for (const Untimed& work : lane.untimed) {
      if (const Untimed* holder = HolderOf(work, oldest)) return NameOf(*holder, names);
    }
  }
  return {};
}

std::vector<StreamBacklog> StreamProgress::Backlogs(const Names& names,
                                                    bool in_launch_order) const {
  const auto oldest_of_thread =
      in_launch_order ? OldestOfEachThread() : std::map<uint32_t, Untimed>();
  std::vector<StreamBacklog> backlogs;
  for (const auto& [stream, lane] : lanes_) {
    const std::vector<Untimed> unfinished = Unfinished(stream, lane);
    if (unfinished.empty()) continue;
    const Untimed& oldest = unfinished.front();
    StreamBacklog& backlog = backlogs.emplace_back(
        StreamBacklog{.stream = stream,
                      .oldest = NameOf(oldest, names),
                      .since_ns = std::max({oldest.start_ns, oldest.order_ns, lane.last_end_ns}),
                      .queued = unfinished.size() - 1 + lane.uncounted});
    if (const Untimed* holder = HolderOf(oldest, oldest_of_thread)) {
      backlog.held_behind = NameOf(*holder, names);
    }
    for (size_t i = 1; i < unfinished.size() && backlog.queued_names.size() < kMaxQueuedNames;
         ++i) {
      AddOnce(backlog.queued_names, NameOf(unfinished[i], names));
    }
  }
  std::stable_partition(backlogs.begin(), backlogs.end(),
                        [](const StreamBacklog& backlog) { return backlog.held_behind.empty(); });
  return backlogs;
}

std::vector<std::string> StreamProgress::Suspects(const Names& names, uint64_t seen_ns) const {
  std::vector<std::string> suspects;
  for (const auto& [stream, lane] : lanes_) {
    const std::vector<Untimed> unfinished = Unfinished(stream, lane);
    // A copy's time may be missing though it finished, and it is kernels that fault.
    const auto kernel = std::ranges::find_if(unfinished, [](const Untimed& work) {
      return work.kind == WorkKind::kKernel || work.kind == WorkKind::kGraph;
    });
    if (kernel != unfinished.end() && kernel->order_ns <= seen_ns) {
      AddOnce(suspects, NameOf(*kernel, names));
    }
  }
  return suspects;
}

std::vector<std::string> StreamProgress::LastKernels(const Names& names, uint64_t seen_ns) const {
  std::vector<std::string> kernels;
  for (const auto& [stream, lane] : lanes_) {
    const uint64_t order_ns = lane.last_kernel.order_ns;
    if (order_ns > WaitedUntil(lane) && order_ns <= seen_ns) {
      AddOnce(kernels, NameOf(lane.last_kernel, names));
    }
  }
  return kernels;
}

}  // namespace warpline
