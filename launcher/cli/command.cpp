#include "launcher/cli/command.h"

#include <algorithm>
#include <cerrno>
#include <string_view>

namespace warpline {

#define WARPLINE_COMMAND(factory) Command factory();
#include "launcher/commands/list.inc"
#undef WARPLINE_COMMAND

std::vector<Command> AllCommands() {
  return {
#define WARPLINE_COMMAND(factory) factory(),
#include "launcher/commands/list.inc"
#undef WARPLINE_COMMAND
  };
}

std::vector<std::string> Spellings(const Flag& flag) {
  std::vector<std::string> spellings;
  for (size_t start = 0; start < flag.names.size();) {
    const size_t end = std::min(flag.names.find(',', start), flag.names.size());
    spellings.push_back(flag.names.substr(start, end - start));
    start = end + 1;
  }
  return spellings;
}

bool InvokedAsNvprof() { return std::string_view(program_invocation_short_name) == "nvprof"; }

}  // namespace warpline
