// The summary in nvprof's columns.
#pragma once

#include <string>

#include "launcher/report/range_tally.h"
#include "launcher/report/style.h"
#include "launcher/report/summary.h"

namespace warpline::report {

// One table for all processes and nothing else, as --csv and -u give it.
std::string SummaryTable(Trace& trace, const Summary& summary, const Style& style, bool per_device);

// All that nvprof prints for one process after "Profiling result:". Status lines begin with
// `prefix`.
std::string NvprofSummary(const Process& process, const Summary& summary, const RangeTally& ranges,
                          const Style& style, bool per_device, const std::string& prefix);

}  // namespace warpline::report
