// The timeline as one HTML file that needs no server, network or install.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/model/trace.h"
#include "launcher/util/output_file.h"

namespace warpline {

struct HtmlOptions {
  static constexpr uint64_t kDefaultMaxEvents = 5'000'000;

  // Beyond this many events the page keeps only an overview and a summary.
  uint64_t max_events = kDefaultMaxEvents;
  // How that page's command for a closer look names the trace. If empty, by the first input.
  std::vector<std::string> trace_arguments = {};
};

// Says on stderr if the page had to leave out the events. Throws UserError.
void ExportHtml(Trace& trace, const std::string& path, const OutputRules& rules,
                const HtmlOptions& options = {});

}  // namespace warpline
