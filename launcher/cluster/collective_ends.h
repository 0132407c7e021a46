// Samples a process for the moments at which its collectives ended.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "launcher/model/source.h"

namespace warpline {

// By communicator and sequence.
using CollectiveEnds = std::map<std::pair<uint64_t, uint64_t>, uint64_t>;

// Reads from the start until there are enough. All ranks begin with the same collectives, so these
// match however far the clocks are apart. Returns whether that took in the whole process.
bool SampleFirstEnds(Source& source, CollectiveEnds& ends);

void SampleEnds(Source& source, TimeSpan span, CollectiveEnds& ends);

// A time in which the process has about enough events for a sample.
uint64_t SampleLength(Source& source);

}  // namespace warpline
