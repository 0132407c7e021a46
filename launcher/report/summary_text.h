#pragma once

#include <string>

#include "launcher/report/style.h"
#include "launcher/report/summary.h"

namespace warpline::report {

// The default tables, for people.
std::string SummaryText(Trace& trace, const Summary& summary, const Style& style, bool per_device);

// "NVIDIA H100 (0)", followed by the process if the trace has several.
std::string DeviceTitle(Trace& trace, const std::pair<size_t, uint32_t>& id,
                        const DeviceSummary& device);

}  // namespace warpline::report
