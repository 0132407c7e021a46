// Turning a trace's raw strings and numbers into text for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warpline {

// The C++ name for a mangled one; any other text is returned as it is.
std::string Demangle(const std::string& name);

// A kernel's name without return type, namespaces and parameters, and with its template arguments
// cut down to what tells it from its siblings. Takes a mangled name.
std::string ShortKernelName(const std::string& name);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

// Valid UTF-8 on one line, with control characters escaped, so that it cannot steer a terminal.
std::string Printable(std::string_view text);

// A CSV cell, quoted and on one line. Text that a spreadsheet would run as a formula gets a ' in
// front.
std::string CsvText(std::string_view text);

// The terminal columns that printable text takes.
size_t DisplayWidth(std::string_view text);

// Printable text in at most `width` columns. The middle goes, since names differ at both ends.
std::string Elide(std::string_view text, size_t width);

std::string FormatDuration(double ns);    // "12.3 ms"
std::string FormatBytes(double bytes);    // "4.00 MiB"
std::string FormatCount(uint64_t count);  // "1,234,567"

// "1 kernel", "1,200 kernels". `many` is for plurals that take more than an "s".
std::string Counted(uint64_t count, std::string_view one, std::string_view many = {});

}  // namespace warpline
