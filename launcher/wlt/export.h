#pragma once

#include <string>

#include "launcher/model/trace.h"

namespace warpline {

// Writes all processes of the trace, as cut, into one .wlt file at `path`, replacing what is
// there. Throws UserError.
void ExportWlt(Trace& trace, const std::string& path);

}  // namespace warpline
