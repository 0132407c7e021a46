#include "launcher/report/style.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "launcher/util/text.h"

namespace warpline::report {
namespace {

void ReplaceAll(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + 1)) {
    text.replace(at, from.size(), to);
  }
}

bool IsNumber(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// "128" becomes "int=128", "3ul" "unsigned long=3" and "(Mode)2" "Mode=2".
std::string WithType(std::string_view value) {
  if (value == "true" || value == "false") return value == "true" ? "bool=1" : "bool=0";
  const size_t cast_end = value.rfind(')');
  if (value.starts_with('(') && cast_end != std::string_view::npos &&
      IsNumber(value.substr(cast_end + 1))) {
    return fmt::format("{}={}", value.substr(1, cast_end - 1), value.substr(cast_end + 1));
  }
  constexpr std::pair<std::string_view, std::string_view> kSuffixes[] = {
      {"", "int"},       {"u", "unsigned int"},      {"l", "long"}, {"ul", "unsigned long"},
      {"ll", "__int64"}, {"ull", "unsigned __int64"}};
  for (const auto& [suffix, type] : kSuffixes) {
    const std::string_view digits = value.substr(0, value.size() - suffix.size());
    if (value.ends_with(suffix) && IsNumber(digits)) return fmt::format("{}={}", type, digits);
  }
  return std::string(value);
}

// The name under which the compiler mangled an anonymous namespace: a length, then that many bytes.
std::string AnonymousNamespace(const std::string& mangled) {
  const size_t start = mangled.find("_GLOBAL__N_");
  if (start == std::string::npos) return {};
  const size_t digits = mangled.find_last_not_of("0123456789", start - 1) + 1;
  return mangled.substr(start, std::strtoul(mangled.c_str() + digits, nullptr, 10));
}

// nvprof has a demangler of its own, which spells things differently and gives up on lambdas.
std::string DemangleLikeNvprof(const std::string& mangled) {
  std::string name = Demangle(mangled);
  if (name == mangled || name.find("{lambda") != std::string::npos) return mangled;
  ReplaceAll(name, "(anonymous namespace)", AnonymousNamespace(mangled));
  ReplaceAll(name, "> >", ">>");
  ReplaceAll(name, "const*", "const *");
  ReplaceAll(name, "const&", "const &");
  if (name.ends_with("()")) name.insert(name.size() - 1, "void");
  std::string typed;
  for (size_t at = 0; at < name.size();) {
    const size_t end = std::min(name.find_first_of("<,>", at), name.size());
    const size_t start = std::min(name.find_first_not_of(' ', at), end);
    typed += name.substr(at, start - at) +
             WithType(std::string_view(name).substr(start, end - start)) + name.substr(end, 1);
    at = end + 1;
  }
  return typed;
}

}  // namespace

std::string Style::FullName(const std::string& name) const {
  if (!demangle) return name;
  return nvprof ? DemangleLikeNvprof(name) : Demangle(name);
}

std::string Style::ShortName(const std::string& name) const {
  return full_names || !demangle ? FullName(name) : ShortKernelName(name);
}

}  // namespace warpline::report
