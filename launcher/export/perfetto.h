#pragma once

#include "launcher/export/timeline.h"
#include "launcher/util/output_file.h"

namespace warpline {

// Writes all processes as one Perfetto trace. The caller commits `file`. Throws UserError.
ExportNotes ExportPerfetto(Trace& trace, OutputFile& file);

}  // namespace warpline
