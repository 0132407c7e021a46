#include "launcher/model/out_of_memory.h"

#include <fmt/format.h>

#include <algorithm>

#include "launcher/model/account_text.h"
#include "launcher/model/memory_text.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

constexpr size_t kMostInBanner = 3;

std::string LabelsText(const OutOfMemory& failure) {
  std::vector<std::string> labels;
  if (!failure.asker.module.empty()) labels.push_back("module " + failure.asker.module);
  if (!failure.asker.op.empty()) labels.push_back("operator " + failure.asker.op);
  if (!failure.moment.step.empty()) labels.push_back(failure.moment.step);
  if (labels.empty()) return "";
  return fmt::format("    in {}\n", Printable(fmt::format("{}", fmt::join(labels, ", "))));
}

std::string HeldText(const OutOfMemory& failure) {
  std::string text;
  for (const MemoryPart& part : PartsOf(failure.moment)) {
    if (part.bytes == 0) continue;
    text += fmt::format("  {:>10}  {}\n", Size(part.bytes), part.title);
    for (size_t i = 0; i < std::min(part.holdings.size(), kMostInBanner); ++i) {
      const Holding& holding = *part.holdings[i];
      text += fmt::format("  {:>10}    {}\n", Size(holding.amount.bytes),
                          Printable(holding.holder.Describe()));
    }
  }
  return text.empty() ? ""
                      : fmt::format("  What held {}:\n{}", MemoryName(failure.asker.device), text);
}

uint32_t FullestGpu(const MemoryUse& use) {
  const auto found = std::ranges::max_element(use.devices, {}, [](const DeviceMemory& memory) {
    const bool is_known = memory.device != kHostMemory && memory.chosen;
    return is_known ? memory.chosen->split().held() : 0;
  });
  return found == use.devices.end() ? 0 : found->device;
}

// `use` was read at the time of the request.
OutOfMemory TellOutOfMemory(const Process& process, const Refusal& refusal, const MemoryUse& use) {
  const FailedAllocation& request = refusal.request;
  OutOfMemory failure{request,
                      process.names[refusal.call],
                      AskerOf(process, request),
                      {.time_ns = request.start_ns}};
  if (refusal.call != 0) failure.asker.device = FullestGpu(use);
  MemoryMoment& moment = failure.moment;
  if (const DeviceMemory* memory = use.Of(failure.asker.device)) {
    moment = memory->chosen.value_or(moment);
    failure.growth = memory->growth;
  }
  const bool is_torch = request.kind == AllocationKind::kTensor;
  failure.lacks_tensors = use.lacks_tensors() || (is_torch && !use.has_tensors);
  if (is_torch && !use.has_tensors) {
    // PyTorch's error says how much of its memory is tensors.
    moment.knows_tensors = true;
    moment.bytes[HolderKind::kTensor] = request.tensor_bytes;
    const uint64_t held = moment.bytes[HolderKind::kAllocator] +
                          moment.bytes[HolderKind::kUnknown] +
                          moment.bytes[HolderKind::kAllocatorGraphs];
    moment.bytes[HolderKind::kAllocator] += std::max(request.reserved_bytes, held) - held;
  }
  if (request.device_total_bytes != 0 && failure.asker.device != kHostMemory) {
    const uint64_t taken = request.device_free_bytes + moment.split().held();
    moment.beyond_bytes = request.device_total_bytes - std::min(request.device_total_bytes, taken);
  }
  return failure;
}

}  // namespace

MemoryHolder AskerOf(const Process& process, const FailedAllocation& request) {
  MemoryHolders holders(process);
  MemoryHolder asker = holders[holders.IdOf({.device = request.device,
                                             .stack = request.stack,
                                             .module = request.module,
                                             .kind = request.kind})];
  asker.op = process.names[request.op];
  return asker;
}

const OutOfMemory* ExplainOutOfMemory(Source& source, const Account& account,
                                      size_t most_holdings) {
  MemoryFailures* const failures = account.memory_failures.get();
  if (failures == nullptr || !failures->fatal) return nullptr;
  if (!failures->explained) {
    const Refusal& refusal = *failures->fatal;
    const MemoryUse use =
        ReadMemory(source, {.at_ns = refusal.request.start_ns, .most_holdings = most_holdings});
    failures->explained =
        std::make_shared<OutOfMemory>(TellOutOfMemory(source.process(), refusal, use));
  }
  return failures->explained.get();
}

std::string RequestText(const Process& process, const OutOfMemory& failure, uint64_t origin_ns) {
  const FailedAllocation& request = failure.request;
  const MemoryHolder& asker = failure.asker;
  std::string text =
      failure.call.empty()
          ? fmt::format("Out of memory: {} was asked of {} by {}\n", Size(request.bytes),
                        MemoryName(asker.device), ProcessTitle(process))
          : fmt::format("Out of memory: {} failed in {}\n", Printable(failure.call),
                        ProcessTitle(process));
  text += fmt::format("  It was refused at {}", TimeSince(origin_ns, request.start_ns));
  if (request.device_total_bytes != 0 && asker.device != kHostMemory) {
    text += fmt::format(", with {} of {} free", Size(request.device_free_bytes),
                        Size(request.device_total_bytes));
  }
  text += ".\n";
  if (!asker.line.empty() || !asker.library.empty()) {
    text += fmt::format("  Asked for{}{}\n",
                        asker.library.empty() ? "" : " by " + Printable(asker.library),
                        asker.line.empty() ? "" : " at " + Printable(asker.line.Describe()));
  }
  if (!asker.line.text.empty()) text += fmt::format("      {}\n", Printable(asker.line.text));
  return text + LabelsText(failure);
}

std::vector<std::string> OutOfMemoryAdvice(const OutOfMemory& failure) {
  const FailedAllocation& request = failure.request;
  const MemorySplit split = failure.moment.split();
  const bool knows_device = request.device_total_bytes != 0 && failure.asker.device != kHostMemory;
  // PyTorch rounds requests up to segments of as much as this, and CUDA keeps a little back.
  constexpr uint64_t kSlackBytes = 64 << 20;
  std::vector<std::string> advice;
  if (knows_device && request.bytes > request.device_total_bytes) {
    advice.emplace_back("That is more than the whole GPU has. Check the size.");
  } else if (request.kind == AllocationKind::kTensor && knows_device &&
             request.device_free_bytes > request.bytes + kSlackBytes) {
    advice.emplace_back(
        "The GPU had room, so PyTorch's own limit refused it: see "
        "torch.cuda.set_per_process_memory_fraction.");
  } else if (split.cached > request.bytes && split.cached > split.held() / 10) {
    advice.emplace_back(
        request.kind == AllocationKind::kTensor
            ? "The cache had enough, but in pieces. Try "
              "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
            : "PyTorch's cache had enough. Call torch.cuda.empty_cache() before this.");
  } else if (failure.moment.beyond_bytes.value_or(0) > split.held()) {
    advice.emplace_back("Most was not this process's. Look for others on the GPU with nvidia-smi.");
  }
  if (failure.lacks_tensors) advice.emplace_back(kRecordTensorsAdvice);
  return advice;
}

std::string OutOfMemoryBanner(Source& source, const Account& account, uint64_t origin_ns) {
  const OutOfMemory* const failure = ExplainOutOfMemory(source, account);
  if (failure == nullptr) return {};
  std::string text = RequestText(source.process(), *failure, origin_ns) + HeldText(*failure);
  for (size_t i = 0; i < std::min(failure->growth.size(), kMostInBanner); ++i) {
    text += fmt::format("  Growing: {}\n", Printable(DescribeGrowth(failure->growth[i])));
  }
  for (const std::string& sentence : OutOfMemoryAdvice(*failure)) text += "  " + sentence + "\n";
  return failure->moment.holdings.empty() ? text : text + "  `warpline memory` tells more.\n";
}

}  // namespace warpline
