#pragma once

#include <memory>

#include "launcher/cluster/clock_fit.h"
#include "launcher/model/source.h"

namespace warpline {

// The same process on the reference host's clock. GPU work keeps its durations exactly.
std::unique_ptr<Source> CorrectClock(std::unique_ptr<Source> source,
                                     const ClockCorrection& correction);

}  // namespace warpline
