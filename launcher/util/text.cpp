#include "launcher/util/text.h"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>

namespace warpline {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  // 0 if the text does not start with valid UTF-8.
};

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < bytes) return {};
  char32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallest[bytes] || code > 0x10FFFF || surrogate) return {};
  return {code, bytes};
}

// Controls, line separators, and the marks that reverse the direction of what follows.
bool SteersTerminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string Escape(char32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  const auto number = static_cast<uint32_t>(code);
  return code < 0x80 ? fmt::format("\\x{:02x}", number) : fmt::format("\\u{:04x}", number);
}

size_t Columns(char32_t code) {
  const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
  if (within(0x300, 0x36F) || within(0x200B, 0x200F) || within(0xFE00, 0xFE0F)) return 0;
  const bool wide = within(0x1100, 0x115F) || within(0x2E80, 0xA4CF) || within(0xAC00, 0xD7A3) ||
                    within(0xF900, 0xFAFF) || within(0xFF00, 0xFF60) || within(0x1F300, 0x1FAFF) ||
                    within(0x20000, 0x3FFFD);
  return wide ? 2 : 1;
}

// The bytes of the longest start of `text` that fits in `width` columns.
size_t BytesWithin(std::string_view text, size_t width) {
  size_t at = 0;
  while (at < text.size()) {
    const Character next = FirstCharacter(text.substr(at));
    if (Columns(next.code) > width) break;
    width -= Columns(next.code);
    at += std::max<size_t>(next.bytes, 1);
  }
  return at;
}

std::string ThreeDigits(double value, std::string_view unit) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f} {}", value, size < 9.995 ? 2 : size < 99.95 ? 1 : 0, unit);
}

}  // namespace

std::string Demangle(const std::string& name) {
  // Without the prefix test, a kernel called "f" would become "float".
  if (!name.starts_with("_Z") || name.find('\0') != std::string::npos) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return plain ? plain.get() : name;
}

std::string ValidUtf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const size_t bytes = FirstCharacter(text).bytes;
    valid += bytes == 0 ? kReplacement : text.substr(0, bytes);
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return valid;
}

std::string Printable(std::string_view text) {
  std::string line;
  line.reserve(text.size());
  while (!text.empty()) {
    const Character next = FirstCharacter(text);
    if (next.bytes == 0) {
      line += kReplacement;
    } else if (SteersTerminal(next.code)) {
      line += Escape(next.code);
    } else {
      line += text.substr(0, next.bytes);
    }
    text.remove_prefix(std::max<size_t>(next.bytes, 1));
  }
  return line;
}

std::string CsvText(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  const bool formula = first != std::string_view::npos &&
                       std::string_view("=+-@").find(text[first]) != std::string_view::npos;
  std::string cell = formula ? "\"'" : "\"";
  for (const char c : Printable(text)) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Character next = FirstCharacter(text);
    width += Columns(next.code);
    text.remove_prefix(std::max<size_t>(next.bytes, 1));
  }
  return width;
}

std::string Elide(std::string_view text, size_t width) {
  constexpr std::string_view kGap = "...";
  const size_t whole = DisplayWidth(text);
  if (whole <= width) return std::string(text);
  if (width <= kGap.size()) return std::string(kGap.substr(0, width));
  // A generic kernel's template arguments say more than its name.
  const size_t tail = (width - kGap.size()) * (text.ends_with('>') ? 2 : 1) / 3;
  const std::string_view start = text.substr(0, BytesWithin(text, width - kGap.size() - tail));
  std::string_view end = text.substr(BytesWithin(text, whole - tail));
  if (DisplayWidth(end) > tail) end.remove_prefix(FirstCharacter(end).bytes);
  return fmt::format("{}{}{}", start, kGap, end);
}

std::string FormatDuration(double ns) {
  const double size = std::abs(ns);
  if (size < 999.5) return fmt::format("{:.0f} ns", ns);
  if (size < 999.5e3) return ThreeDigits(ns / 1e3, "us");
  if (size < 999.5e6) return ThreeDigits(ns / 1e6, "ms");
  if (size < 999.5e9) return ThreeDigits(ns / 1e9, "s");
  if (size < 7200e9) return ThreeDigits(ns / 60e9, "min");
  return ThreeDigits(ns / 3600e9, "h");
}

std::string FormatBytes(double bytes) {
  if (std::abs(bytes) < 1023.5) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    bytes /= 1024;
    if (std::abs(bytes) < 1023.5) return ThreeDigits(bytes, unit);
  }
  return ThreeDigits(bytes / 1024, "PiB");
}

std::string FormatCount(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t at = digits.size(); at > 3; at -= 3) digits.insert(at - 3, 1, ',');
  return digits;
}

std::string Counted(uint64_t count, std::string_view one, std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  return fmt::format("{} {}{}", FormatCount(count), many.empty() ? one : many,
                     many.empty() ? "s" : "");
}

}  // namespace warpline
