// Getting libwarpline.so into the job.
#pragma once

#include <string>

#include "launcher/run/program.h"

namespace warpline {

// WARPLINE_LIBRARY, or the library that was installed with this launcher. Throws UserError.
std::string FindPreloadLibrary();

// The job's LD_PRELOAD: `current`, the user's own, and then `library`. Throws UserError.
std::string PreloadList(const std::string& library, const std::string& current,
                        const Program& program);

// The job's PYTHONPATH for --torch: our hook, which lies beside `library`, and then `current`.
std::string TorchPythonPath(const std::string& library, const std::string& current);

}  // namespace warpline
