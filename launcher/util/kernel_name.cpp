// Implements ShortKernelName of text.h. Libraries launch thousands of operations through a few
// generic kernels, so what tells them apart is a functor buried in the template arguments.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>
#include <vector>

#include "launcher/util/text.h"

namespace warpline {
namespace {

using Pieces = std::vector<std::string_view>;

// In these lists a trailing '*' matches any ending.
// Templates that only pass their argument on.
constexpr std::string_view kWrappers[] = {
    "gpu_kernel*", "gpu_index_kernel", "BinaryFunctor", "AUnaryFunctor", "BUnaryFunctor",
    "ReduceOp",    "func_wrapper_t",   "enable_sm*",    "__nv_*",        "Kernel",
    "Kernel2",     "device_kernel",    "kernel",        "_kernel_agent", "opmath_gpu_kernel*",
};
// Arguments that are the same for all siblings.
constexpr std::string_view kPlumbing[] = {
    "array",      "Array",      "OffsetCalculator",  "TrivialOffsetCalculator",
    "LoadWith*",  "StoreWith*", "TensorList*",       "FusedOptimizerTensorList*",
    "tuple",      "C",          "integral_constant", "cublasGemv*",
    "OpaqueType", "Policy*",    "policy_hub",        "void",
};
constexpr std::string_view kFloats[] = {"float",      "float2",       "float4",    "double",
                                        "__half*",    "Half",         "half_t",    "BFloat16",
                                        "bfloat16_t", "__nv_bfloat*", "__nv_fp8*", "Float8*"};
constexpr std::string_view kIntegers[] = {"int",  "long", "long long",  "short",
                                          "char", "bool", "unsigned *", "signed *"};
constexpr size_t kShortArguments = 32;
constexpr size_t kMostLabels = 2;
constexpr int kDeepestWrapper = 8;

bool IsAmong(std::string_view name, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

// Splits at the separators that no bracket encloses.
Pieces SplitOutside(std::string_view text, std::string_view separator) {
  Pieces pieces;
  size_t start = 0;
  int angles = 0;
  int others = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    others += (c == '(' || c == '{' || c == '[') - (c == ')' || c == '}' || c == ']');
    if (others == 0) angles += (c == '<') - (c == '>');
    if (angles == 0 && others == 0 && at >= start && text.substr(at).starts_with(separator)) {
      pieces.push_back(text.substr(start, at - start));
      start = at + separator.size();
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

struct Entity {
  std::string_view scope;  // The innermost one.
  std::string_view name;
  Pieces arguments;
};

Pieces TemplateArguments(std::string_view segment) {
  const size_t open = segment.find_first_of("<(");
  if (open == std::string_view::npos || segment[open] != '<') return {};
  std::string_view list = segment.substr(open + 1);
  int depth = 1;
  int parentheses = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    parentheses += (list[at] == '(') - (list[at] == ')');
    if (parentheses == 0) depth += (list[at] == '<') - (list[at] == '>');
    if (depth == 0) list = list.substr(0, at);
  }
  while (list.ends_with(' ')) list.remove_suffix(1);
  return list.empty() ? Pieces() : SplitOutside(list, ", ");
}

// A lambda has no name, so it goes by the function or class that holds it.
Entity ParseEntity(std::string_view text) {
  Pieces segments = SplitOutside(text, "::");
  const auto nameless = std::ranges::find_if(segments, [](std::string_view segment) {
    return segment.starts_with('{') || segment.starts_with("operator()");
  });
  if (nameless != segments.begin()) segments.erase(nameless, segments.end());
  const auto bare = [](std::string_view name) { return name.substr(0, name.find_first_of("<(")); };
  return {segments.size() > 1 ? bare(segments[segments.size() - 2]) : std::string_view(),
          bare(segments.back()), TemplateArguments(segments.back())};
}

bool IsValue(std::string_view text) {
  if (text.empty() || text == "true" || text == "false") return true;
  const bool cast = text.front() == '(' && !text.starts_with("(anonymous");
  return cast || text.front() == '-' || std::isdigit(static_cast<unsigned char>(text.front())) != 0;
}

// The element type, for which a floating-point one is a better guess than an index type.
std::string_view ElementType(const Pieces& arguments) {
  std::string_view integer;
  for (const std::string_view argument : arguments) {
    const std::string_view name = ParseEntity(argument).name;
    if (IsAmong(name, kFloats)) return name;
    if (integer.empty() && IsAmong(name, kIntegers)) integer = name;
  }
  return integer;
}

void CollectLabels(const Pieces& arguments, int depth, std::vector<std::string>& labels) {
  for (const std::string_view argument : arguments) {
    if (labels.size() == kMostLabels) return;
    if (IsValue(argument) || argument.ends_with('*')) continue;
    const Entity entity = ParseEntity(argument);
    if (entity.name.empty() || IsAmong(entity.name, kFloats) || IsAmong(entity.name, kIntegers) ||
        IsAmong(entity.name, kPlumbing)) {
      continue;
    }
    if (IsAmong(entity.name, kWrappers) && !entity.arguments.empty()) {
      if (depth < kDeepestWrapper) CollectLabels(entity.arguments, depth + 1, labels);
      continue;
    }
    const std::string_view element = ElementType(entity.arguments);
    std::string label(entity.name);
    if (!element.empty()) label += fmt::format("<{}>", element);
    if (std::ranges::find(labels, label) == labels.end()) labels.push_back(std::move(label));
  }
}

// All the arguments if they are few and plain, as in hand-written kernels; otherwise nothing.
std::string PlainArguments(const Pieces& arguments) {
  Pieces plain;
  for (const std::string_view argument : arguments) {
    if (argument.find_first_of("<{") != std::string_view::npos) return {};
    const size_t cast_end = argument.rfind(')');
    plain.push_back(IsValue(argument) ? argument.substr(cast_end + 1) : ParseEntity(argument).name);
  }
  std::string list = fmt::format("{}", fmt::join(plain, ", "));
  return list.size() <= kShortArguments ? list : std::string();
}

// The C++ runtime does not demangle names of over 1,024 bytes, which CUTLASS exceeds. Their first
// template that is no wrapper can still be picked out: a length, that many bytes, then 'I'.
std::string FirstTemplateName(std::string_view mangled) {
  for (size_t at = 0; at < mangled.size();) {
    size_t length = 0;
    const auto [end, error] =
        std::from_chars(mangled.data() + at, mangled.data() + mangled.size(), length);
    const auto start = static_cast<size_t>(end - mangled.data());
    const bool back_reference = at > 0 && mangled[at - 1] == 'S';
    if (error != std::errc() || back_reference) {
      at = std::max(at + 1, start);
      continue;
    }
    if (length == 0 || length >= mangled.size() - start) break;
    const std::string_view name = mangled.substr(start, length);
    at = start + length;
    if (mangled[at] == 'I' && !IsAmong(name, kWrappers)) return std::string(name);
  }
  return std::string(mangled);
}

// Numba encodes a function's compiler options in tags of a hundred characters.
std::string WithoutAbiTags(std::string_view name) {
  std::string plain;
  for (size_t tag = 0; (tag = name.find("[abi:")) != std::string_view::npos;) {
    const size_t end = name.find(']', tag);
    if (end == std::string_view::npos) break;
    plain += name.substr(0, tag);
    name.remove_prefix(end + 1);
  }
  return plain.append(name);
}

}  // namespace

std::string ShortKernelName(const std::string& name) {
  const bool is_mangled = name.starts_with("_Z");
  // torch.profiler's names come demangled.
  const bool has_parameters =
      name.ends_with(')') && !SplitOutside(name, " ").back().starts_with('(');
  if ((!is_mangled && !has_parameters) || name == "operator()") return name;
  std::string full = Demangle(name);
  if (is_mangled && full == name) return FirstTemplateName(name);
  full = WithoutAbiTags(full);

  Pieces words = SplitOutside(full, " ");
  while (words.size() > 1 && !words.back().ends_with(')')) words.pop_back();  // "[clone .x]"
  const Entity kernel = ParseEntity(words.back());
  if (kernel.name.empty()) return full;

  std::vector<std::string> labels;
  CollectLabels(kernel.arguments, 0, labels);
  const bool generic = IsAmong(kernel.name, kWrappers) && !kernel.scope.empty();
  if (generic && kernel.scope == "cutlass" && !labels.empty()) return labels.front();

  std::string title(kernel.name);
  if (generic) title = fmt::format("{}::{}", kernel.scope, kernel.name);
  std::string arguments = PlainArguments(kernel.arguments);
  if (arguments.empty()) arguments = fmt::format("{}", fmt::join(labels, ", "));
  if (arguments.empty()) arguments = ElementType(kernel.arguments);
  return arguments.empty() ? title : fmt::format("{}<{}>", title, arguments);
}

}  // namespace warpline
