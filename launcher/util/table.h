// Aligned text for terminals.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace warpline {

struct Terminal {
  size_t width = 0;  // 0 is unlimited, as for a file or a pipe.
  bool styled = false;

  // Honours COLUMNS, NO_COLOR and TERM=dumb.
  static Terminal Of(FILE* stream);

  std::string Bold(std::string_view text) const;
  // Breaks printable text at spaces. Lines after the first are indented; each ends in a newline.
  std::string Wrap(std::string_view text, size_t indent = 0) const;
};

class Table {
 public:
  enum class Align : uint8_t { kRight, kLeft };
  struct Column {
    std::string heading;
    Align align = Align::kRight;  // Left-aligned columns are elided where the table is too wide.
    bool optional = false;        // Left out, last first, rather than elide the others to a stub.
  };

  explicit Table(std::vector<Column> columns);

  // Takes raw text and makes it printable. Cells missing at the end stay empty.
  void AddRow(std::vector<std::string> cells);
  std::string Render(const Terminal& terminal = {}) const;

 private:
  // 0 for a column that is left out.
  std::vector<size_t> FitColumns(size_t width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;  // The headings first.
};

}  // namespace warpline
