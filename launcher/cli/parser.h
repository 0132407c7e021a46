#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "launcher/cli/command.h"

namespace warpline {

enum class Request : uint8_t { kRun, kHelp, kVersion };

// Stores the words after the command's name in the targets of its flags. Throws UserError.
Request ParseArguments(const Command& command, std::span<const std::string> arguments);

}  // namespace warpline
