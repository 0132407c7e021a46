#pragma once

#include <optional>
#include <vector>

#include "launcher/analysis/findings.h"
#include "launcher/analysis/measure.h"

namespace warpline {

// The rank that the others wait for, however little. Takes a measurement for each source.
std::optional<Finding> FindStraggler(const Trace& trace,
                                     const std::vector<Measurement>& measurements);

}  // namespace warpline
