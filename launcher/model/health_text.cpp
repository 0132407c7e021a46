#include "launcher/model/health_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "launcher/util/text.h"

namespace warpline {
namespace {

using wlt::CounterKind;

// A program learns of a fault only at its next call that waits or launches.
constexpr uint64_t kLongestUnnoticedNs = 60'000'000'000;

constexpr std::pair<uint64_t, std::string_view> kXidMeanings[] = {
    {8, "the GPU stopped processing"},
    {13, "an exception in a kernel, such as a bad address or instruction; usually a program's bug"},
    {31, "a page fault on the GPU; usually a program's bad address"},
    {32, "corrupt commands reached the GPU; often a fault on the PCIe bus"},
    {43, "the GPU stopped a program's work after its error, and is healthy itself"},
    {45, "the driver cleared away a program's work, after an earlier error or a kill"},
    {48, "a double-bit ECC error in the GPU's memory; the GPU needs a reset"},
    {61, "a warning from one of the GPU's microcontrollers"},
    {62, "one of the GPU's microcontrollers halted; the GPU needs a reset"},
    {63, "a faulty part of the GPU's memory was marked for replacement at the next reset"},
    {64, "a faulty part of the GPU's memory could not be replaced; a hardware fault"},
    {68, "an error in the video decoder"},
    {69, "the graphics engine got an invalid command"},
    {74, "an NVLink error; usually a hardware fault, on this GPU or at the link's other end"},
    {79, "the GPU fell off the bus; a hardware fault, and the host needs a restart"},
    {92, "the GPU's memory has many single-bit ECC errors"},
    {94, "an ECC error in the GPU's memory, which ended only the program that it hit"},
    {95, "an ECC error in the GPU's memory that was not contained; the GPU needs a reset"},
    {109, "a switch between contexts timed out"},
    {119, "the GPU's system processor did not answer the driver; the GPU needs a reset"},
    {120, "an error in the GPU's system processor; the GPU needs a reset"},
    {140, "an ECC error from which the driver could not recover; the GPU needs a reset"},
    {154, "the driver asks for a step of recovery, which the kernel's log names"},
};

// A program causes these, and every process on the GPU hears of them.
constexpr uint64_t kXidsOfPrograms[] = {13, 31, 43, 45, 69};

std::string Rounded(double value) { return FormatCount(std::llround(std::min(value, 1e18))); }

// "412 of 700"
std::string OutOf(double value, const Level& limit, double per_unit) {
  std::string text = Rounded(value / per_unit);
  if (limit.ns == 0) return text;
  return text + " of " + Rounded(static_cast<double>(limit.peak) / per_unit);
}

std::string HealthLine(const GpuHealth& gpu) {
  std::vector<std::string> parts;
  if (const Level& power = gpu[CounterKind::kPowerMilliwatts]; power.ns != 0) {
    parts.push_back(OutOf(power.mean(), gpu[CounterKind::kPowerLimitMilliwatts], 1000) + " W");
  }
  if (const Level clock = gpu.megahertz(); clock.ns != 0) {
    parts.push_back(OutOf(clock.mean(), gpu[CounterKind::kMaxSmMegahertz], 1) + " MHz");
  }
  if (const Level& heat = gpu[CounterKind::kCelsius]; heat.ns != 0) {
    parts.push_back(fmt::format("up to {} °C", heat.peak));
  }
  if (const Level& tensor = gpu[CounterKind::kTensorPermille]; tensor.ns != 0) {
    parts.push_back(fmt::format("tensor cores {:.0f}%", tensor.mean() / 10));
  }
  if (const uint64_t ns = gpu.throttled_megahertz.ns; ns != 0) {
    parts.push_back(fmt::format("throttled for {} by {}", FormatDuration(static_cast<double>(ns)),
                                ThrottleReasonsText(gpu)));
  } else if (gpu.knows_throttling()) {
    parts.emplace_back("not throttled");
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

std::string_view XidMeaning(uint64_t number) {
  for (const auto& [known, meaning] : kXidMeanings) {
    if (known == number) return meaning;
  }
  return "see NVIDIA's catalogue of XID errors, and the kernel's log";
}

std::vector<ReportedXid> XidsOf(const Account& account) {
  std::vector<ReportedXid> xids;
  if (account.health == nullptr) return xids;
  for (const auto& [device, gpu] : account.health->gpus) {
    for (const auto& [number, error] : gpu.xids) xids.push_back({device, number, error});
  }
  std::ranges::stable_sort(xids, {}, [](const ReportedXid& xid) { return xid.error.first_ns; });
  return xids;
}

std::vector<ReportedXid> XidsOfFault(const Account& account) {
  std::vector<ReportedXid> xids = XidsOf(account);
  std::erase_if(xids, [&](const ReportedXid& xid) {
    return !account.fault ||
           xid.error.last_ns + kLongestUnnoticedNs < account.fault->first_seen.first_ns;
  });
  return xids;
}

std::string DescribeXid(const Process& process, const Account& account, const ReportedXid& xid) {
  const uint64_t since_ns = xid.error.last_ns - std::min(xid.error.last_ns, process.start_ns);
  const bool may_be_foreign =
      !account.fault && std::ranges::count(kXidsOfPrograms, xid.number) != 0;
  return fmt::format("GPU {} reported XID {} {}at {}: {}.{}", xid.device, xid.number,
                     xid.error.count > 1 ? Counted(xid.error.count, "time") + ", last " : "",
                     FormatDuration(static_cast<double>(since_ns)), XidMeaning(xid.number),
                     may_be_foreign ? " This process saw no fault, so it may be another's." : "");
}

std::string XidLabel(const ReportedXid& xid) {
  return fmt::format("XID {} on GPU {}", xid.number, xid.device);
}

std::vector<std::string> HealthLines(const Account& account) {
  std::vector<std::string> lines;
  if (account.health == nullptr) return lines;
  for (const auto& [device, gpu] : account.health->gpus) {
    const std::string line = HealthLine(gpu);
    if (!line.empty()) lines.push_back(fmt::format("GPU {}: {}", device, line));
  }
  return lines;
}

std::string HealthTroubles(const Account& account) {
  std::string text;
  if (account.health == nullptr) return text;
  for (const auto& [device, gpu] : account.health->gpus) {
    text += ThrottleReasonsText(gpu);
    for (const auto& [number, error] : gpu.xids) text += fmt::format(" XID {}", number);
  }
  return text;
}

std::string ThrottleReasonsText(const GpuHealth& gpu) {
  std::vector<size_t> order;
  for (size_t i = 0; i < gpu.reason_ns.size(); ++i) {
    if (gpu.reason_ns[i] != 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return gpu.reason_ns[i]; });
  std::string text;
  for (const size_t i : order) {
    if (!text.empty()) text += i == order.back() ? " and " : ", ";
    text += kThrottleReasons[i].text;
  }
  return text;
}

std::string FormatMegahertz(double megahertz) { return Rounded(megahertz) + " MHz"; }

}  // namespace warpline
