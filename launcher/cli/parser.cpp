#include "launcher/cli/parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "launcher/cli/spelling.h"
#include "launcher/util/error.h"

namespace warpline {
namespace {

[[noreturn]] void Refuse(const Command& command, std::string_view cause) {
  throw UserError(fmt::format("{} See `warpline {} --help`.", cause, command.name));
}

const Flag& FindFlag(const Command& command, const std::string& spelling) {
  std::vector<std::string> known;
  for (const Flag& flag : command.flags) {
    for (std::string& candidate : Spellings(flag)) {
      if (candidate == spelling) return flag;
      known.push_back(std::move(candidate));
    }
  }
  const std::string guess = ClosestWord(spelling, known);
  Refuse(command, fmt::format("{} is not a flag of `{}`.{}", spelling, command.name,
                              guess.empty() ? "" : " Did you mean " + guess + "?"));
}

// Whether the word after `word`, which is a flag or a bundle of short ones, is its value.
bool NeedsNextWord(const Command& command, const std::string& word) {
  if (word.starts_with("--")) {
    const size_t equals = word.find('=');
    return FindFlag(command, word.substr(0, equals)).takes_value() && equals == std::string::npos;
  }
  for (size_t i = 1; i < word.size(); ++i) {
    if (FindFlag(command, {'-', word[i]}).takes_value()) return i + 1 == word.size();
  }
  return false;
}

struct Scan {
  Request request = Request::kRun;
  size_t own_words = 0;  // The rest belong to the traced program.
};

// CLI11 must not see the program's words: it would take "[1,2]" for a list.
Scan ScanFlags(const Command& command, std::span<const std::string> arguments) {
  size_t next = 0;
  for (; next < arguments.size() && arguments[next] != "--"; ++next) {
    const std::string& word = arguments[next];
    if (word == "-h" || word == "--help") return {Request::kHelp};
    if (word == "-V" || word == "--version") return {Request::kVersion};
    if (word.size() < 2 || word[0] != '-') {
      if (command.program != nullptr) break;
      continue;
    }
    // An empty value is mostly a variable that was not set, and must not switch the flag off.
    const bool lacks_value = NeedsNextWord(command, word)
                                 ? ++next == arguments.size() || arguments[next].empty()
                                 : word.starts_with("--") && word.find('=') == word.size() - 1;
    if (lacks_value) Refuse(command, word + " needs a value.");
  }
  return {Request::kRun, command.program != nullptr ? next : arguments.size()};
}

void Store(const Command& command, const Flag& flag, const CLI::results_t& values) {
  for (const std::string& value : values) {
    if (!flag.choices.empty() && std::ranges::count(flag.choices, value) == 0) {
      Refuse(command, fmt::format("{} cannot be \"{}\": choose one of {}.", Spellings(flag).back(),
                                  value, fmt::join(flag.choices, ", ")));
    }
  }
  if (const auto* text = std::get_if<std::string*>(&flag.target)) {
    **text = values.back();
  } else {
    *std::get<std::vector<std::string>*>(flag.target) = values;
  }
}

void Declare(CLI::App& app, const Command& command, const Flag& flag) {
  if (!flag.takes_value()) {
    app.add_flag(flag.names, *std::get<bool*>(flag.target));
    return;
  }
  const CLI::callback_t store = [&](const CLI::results_t& values) {
    Store(command, flag, values);
    return true;
  };
  CLI::Option* option = app.add_option(flag.names, store);
  option->required(flag.required)->take_all();
  if (flag.is_positional() && !std::holds_alternative<std::string*>(flag.target)) {
    option->expected(1, -1)->allow_extra_args();
  }
}

}  // namespace

Request ParseArguments(const Command& command, std::span<const std::string> arguments) {
  const Scan scan = ScanFlags(command, arguments);
  if (scan.request != Request::kRun) return scan.request;

  CLI::App app;
  app.set_help_flag();
  for (const Flag& flag : command.flags) Declare(app, command, flag);
  const auto own = arguments.first(scan.own_words);
  try {
    app.parse(std::vector<std::string>(own.rbegin(), own.rend()));
  } catch (const CLI::ParseError& error) {
    Refuse(command, std::string(error.what()) + ".");
  }
  if (command.program != nullptr) {
    auto rest = arguments.subspan(scan.own_words);
    if (!rest.empty() && rest.front() == "--") rest = rest.subspan(1);
    command.program->assign(rest.begin(), rest.end());
  }
  return Request::kRun;
}

}  // namespace warpline
