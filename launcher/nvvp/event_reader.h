#pragma once

#include <functional>

#include "launcher/model/source.h"
#include "launcher/nvvp/profile.h"

namespace warpline::nvvp {

// Merges the file's tables, whose rows may be in any order, into batches in time order. SQLite
// sorts each table, on disk if it is large.
void ReadEvents(const Profile& profile, const StringIds& strings, Process& process,
                const std::function<void(Batch&)>& handler);

}  // namespace warpline::nvvp
