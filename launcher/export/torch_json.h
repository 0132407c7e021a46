#pragma once

#include <cstdint>

#include "launcher/export/timeline.h"
#include "launcher/util/output_file.h"

namespace warpline {

struct TorchJsonOptions {
  uint64_t origin_ns = 0;  // The same for all files of a job.
  uint32_t rank = 0;
  uint32_t world_size = 1;
  bool gzip = false;
};

// Writes one process as Chrome trace events in torch.profiler's conventions. The caller commits
// `file`. Throws UserError.
ExportNotes ExportTorchJson(Source& source, const TorchJsonOptions& options, OutputFile& file);

}  // namespace warpline
