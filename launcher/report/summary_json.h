#pragma once

#include <string>

#include "launcher/report/style.h"
#include "launcher/report/summary.h"

namespace warpline::report {

// docs/reports.md lists the keys.
std::string SummaryJson(Trace& trace, const Summary& summary, const Style& style, bool per_device);

}  // namespace warpline::report
