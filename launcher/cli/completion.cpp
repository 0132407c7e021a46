#include <fmt/format.h>
#include <fmt/ranges.h>

#include "launcher/cli/help.h"

namespace warpline {
namespace {

// With no match, bash falls back to file names.
constexpr char kScript[] = R"script(# Completion for bash, written by `warpline help bash`.
_warpline() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command=run words=
  case ${{COMP_WORDS[1]}} in {alternatives}) ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}} ;; esac
  case $command:$previous:$word in
{cases}  esac
  ((COMP_CWORD == 1)) && [[ $word != -* ]] && words="{names}"
  COMPREPLY=($(compgen -W "$words" -- "$word"))
  if [[ $command == run && $word == [^-./]* && ( $previous != -* || $previous == -- ) ]]; then
    COMPREPLY+=($(compgen -c -- "$word"))
  fi
}}
complete -o default -F _warpline warpline
)script";

std::string Case(const std::string& pattern, const std::vector<std::string>& words) {
  return fmt::format("    {}) words=\"{}\" ;;\n", pattern, fmt::join(words, " "));
}

std::string Cases(const Command& command) {
  std::string values;
  std::string positionals;
  std::vector<std::string> flags = {"--help"};
  for (const Flag& flag : command.flags) {
    if (flag.hidden) continue;
    if (flag.is_positional()) {
      if (!flag.choices.empty()) positionals = Case(command.name + ":*.wlt*:*", flag.choices);
      continue;
    }
    for (const std::string& spelling : Spellings(flag)) {
      flags.push_back(spelling);
      if (!flag.choices.empty())
        values += Case(fmt::format("{}:{}:*", command.name, spelling), flag.choices);
    }
  }
  return values + Case(command.name + ":*:-*", flags) + positionals;
}

}  // namespace

std::string BashCompletion(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands) {
    names.push_back(command.name);
    cases += Cases(command);
  }
  return fmt::format(kScript, fmt::arg("alternatives", fmt::format("{}", fmt::join(names, "|"))),
                     fmt::arg("names", fmt::format("{}", fmt::join(names, " "))),
                     fmt::arg("cases", cases));
}

}  // namespace warpline
