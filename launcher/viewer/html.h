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
  // What the trace was opened with. Such a page quotes them in its command for a closer look.
  std::vector<std::string> paths = {};
  Cut cut = {};
};

// Says on stderr if the page had to leave out the events. The caller commits the file.
void ExportHtml(Trace& trace, OutputFile& file, const HtmlOptions& options = {});

}  // namespace warpline
