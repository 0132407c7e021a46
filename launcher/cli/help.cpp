#include "launcher/cli/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

namespace warpline {
namespace {

constexpr size_t kLineWidth = 100;
constexpr size_t kFlagColumn = 34;
constexpr size_t kCommandColumn = 14;

// `term`, then `text` wrapped into a column that starts at `column`.
std::string Entry(const std::string& term, const std::string& text, size_t column) {
  std::string entry;
  std::string line = "  " + term;
  std::istringstream words(text);
  bool first = true;
  for (std::string word; words >> word; first = false) {
    if (first ? line.size() + 2 > column : line.size() + 1 + word.size() > kLineWidth) {
      entry += line + "\n";
      line.clear();
    }
    line.resize(std::max(line.size() + 1, column), ' ');
    line += word;
  }
  return entry + line + "\n";
}

std::string Examples(const std::string& examples) {
  if (examples.empty()) return {};
  std::string text = "\nExamples:\n";
  std::istringstream lines(examples);
  for (std::string line; std::getline(lines, line);) {
    text += (line.empty() || line.starts_with("  ") ? "" : "  ") + line + "\n";
  }
  return text;
}

}  // namespace

std::vector<FlagGroup> VisibleFlags(const Command& command) {
  std::vector<FlagGroup> groups;
  for (const Flag& flag : command.flags) {
    if (flag.hidden) continue;
    std::string heading = flag.group.empty() ? "Flags" : flag.group;
    if (flag.is_positional()) heading = "Arguments";
    auto group = std::ranges::find(groups, heading, &FlagGroup::heading);
    if (group == groups.end()) group = groups.insert(group, {heading});
    group->flags.push_back(&flag);
  }
  return groups;
}

std::string Signature(const Flag& flag) {
  std::string choices = fmt::format("{}", fmt::join(flag.choices, "|"));
  if (flag.is_positional()) {
    if (!choices.empty()) return choices;
    return flag.names + (std::holds_alternative<std::string*>(flag.target) ? "" : "...");
  }
  std::string names = fmt::format("{}", fmt::join(Spellings(flag), ", "));
  if (!flag.takes_value()) return names;
  return names + " " + (choices.empty() ? flag.value_name : choices);
}

std::string Usage(const Command& command) {
  std::string usage = "warpline " + (command.name == "run" ? "[run]" : command.name);
  if (!std::ranges::all_of(command.flags, &Flag::is_positional)) usage += " [flags]";
  for (const Flag& flag : command.flags) {
    if (flag.required) {
      usage += " " + Signature(flag);
    } else if (flag.is_positional()) {
      usage += " [" + Signature(flag) + "]";
    }
  }
  if (command.program != nullptr) {
    usage += command.name == "run" ? " [--] PROGRAM ..." : " [-- PROGRAM ...]";
  }
  return usage;
}

std::string CommandHelp(const Command& command) {
  std::string text = fmt::format("Usage: {}\n\n{}\n", Usage(command), command.summary);
  for (const FlagGroup& group : VisibleFlags(command)) {
    text += "\n" + group.heading + ":\n";
    for (const Flag* flag : group.flags) text += Entry(Signature(*flag), flag->help, kFlagColumn);
  }
  return text + Examples(command.examples);
}

std::string Overview(const std::vector<Command>& commands) {
  std::string text =
      "Warpline traces any CUDA program without changing it, and shows where the time went.\n\n"
      "Usage: warpline [run] [flags] [--] PROGRAM ...\n"
      "       warpline COMMAND [flags] ...\n\nCommands:\n";
  for (const Command& command : commands) {
    text += Entry(command.name, command.summary, kCommandColumn);
  }
  return text + "\n`warpline COMMAND --help` lists a command's flags; `warpline --version` " +
         "prints the version.\n";
}

}  // namespace warpline
