// What `warpline info` prints.
#pragma once

#include <string>
#include <vector>

#include "launcher/model/trace.h"

namespace warpline {

// `accounts` has one for each of the trace's sources.
std::string OverviewText(const Trace& trace, const std::vector<Account>& accounts);
std::string OverviewJson(const Trace& trace, const std::vector<Account>& accounts);

}  // namespace warpline
