#pragma once

namespace warpline {

// Whether a source that read ahead on a thread of its own would only take time from another reader.
bool AreAllCoresReading();

}  // namespace warpline
