// --help, the manual page and shell completion.
#pragma once

#include <string>
#include <vector>

#include "launcher/cli/command.h"

namespace warpline {

struct FlagGroup {
  std::string heading;
  std::vector<const Flag*> flags;
};

// The flags that are not hidden, under their headings, in order of first appearance.
std::vector<FlagGroup> VisibleFlags(const Command& command);

std::string Usage(const Command& command);  // "warpline info [flags] TRACE..."
std::string Signature(const Flag& flag);    // "-o, --output FILE"

std::string CommandHelp(const Command& command);
std::string Overview(const std::vector<Command>& commands);

std::string ManualPage(const std::vector<Command>& commands);
std::string BashCompletion(const std::vector<Command>& commands);

}  // namespace warpline
