// A GPU's health in words.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/model/account.h"
#include "launcher/model/health.h"

namespace warpline {

// "a page fault: a kernel used a bad address"
std::string_view XidMeaning(uint64_t number);

struct ReportedXid {
  uint32_t device = 0;
  uint64_t number = 0;
  XidError error;
};

std::vector<ReportedXid> XidsOf(const Account& account);
// Those that came after the fault was seen, or shortly before.
std::vector<ReportedXid> XidsOfFault(const Account& account);

// "GPU 0 reported XID 31 at 1.20 s: a page fault, ...", with times from the process's start.
std::string DescribeXid(const Process& process, const Account& account, const ReportedXid& xid);
// "XID 31 on GPU 0"
std::string XidLabel(const ReportedXid& xid);

// "GPU 0: 412 of 700 W, 1,755 of 1,980 MHz, up to 71 °C, not throttled"
std::vector<std::string> HealthLines(const Account& account);
// The same for processes whose GPUs had the same kinds of throttling and XID errors.
std::string HealthTroubles(const Account& account);
// "the power cap and heat", the longest first.
std::string ThrottleReasonsText(const GpuHealth& gpu);
// "1,755 MHz"
std::string FormatMegahertz(double megahertz);

}  // namespace warpline
