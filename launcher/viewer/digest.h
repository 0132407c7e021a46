#pragma once

#include <vector>

#include "launcher/model/trace.h"
#include "launcher/viewer/contents.h"
#include "launcher/viewer/survey.h"

namespace warpline::viewer {

// For a trace with too many events: fills the digest's bins and totals and the devices' busy times
// from every event, in bounded memory.
void MakeDigest(Trace& trace, const std::vector<Survey>& surveys, Contents& contents);

}  // namespace warpline::viewer
