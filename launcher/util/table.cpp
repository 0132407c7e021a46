#include "launcher/util/table.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "launcher/util/text.h"

namespace warpline {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kReadableWidth = 64;
constexpr size_t kNarrowestWidth = 12;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

size_t TotalWidth(const std::vector<size_t>& widths) {
  size_t total = 0;
  for (const size_t width : widths) total += width == 0 ? 0 : width + kGap;
  return total - std::min(total, kGap);
}

}  // namespace

Terminal Terminal::Of(FILE* stream) {
  Terminal terminal;
  const int descriptor = fileno(stream);
  if (isatty(descriptor) != 0) {
    winsize size{};
    terminal.width =
        ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    terminal.styled = Variable("NO_COLOR").empty() && Variable("TERM") != "dumb";
  }
  const long columns = std::strtol(std::string(Variable("COLUMNS")).c_str(), nullptr, 10);
  if (columns > 0) terminal.width = columns;
  return terminal;
}

std::string Terminal::Bold(std::string_view text) const {
  return styled ? "\x1b[1m" + std::string(text) + "\x1b[0m" : std::string(text);
}

std::string Terminal::Wrap(std::string_view text, size_t indent) const {
  std::string lines;
  size_t used = 0;
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find(' ', text.find_first_not_of(' ')));
    text.remove_prefix(word.size());
    if (width != 0 && used > indent && used + DisplayWidth(word) > width) {
      word.remove_prefix(std::min(word.size(), word.find_first_not_of(' ')));
      lines.append(1, '\n').append(indent, ' ');
      used = indent;
    }
    lines += word;
    used += DisplayWidth(word);
  }
  return lines + '\n';
}

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().push_back(Printable(column.heading));
}

void Table::AddRow(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::vector<size_t> Table::FitColumns(size_t width) const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], DisplayWidth(row[i]));
  }
  if (width == 0) return widths;

  const auto capped = [&](size_t cap) {
    std::vector<size_t> result = widths;
    for (size_t i = 0; i < result.size(); ++i) {
      if (columns_[i].align == Align::kLeft) result[i] = std::min(result[i], cap);
    }
    return result;
  };
  for (size_t i = widths.size(); i-- > 0 && TotalWidth(capped(kReadableWidth)) > width;) {
    if (columns_[i].optional) widths[i] = 0;
  }
  size_t cap = std::min<size_t>(width, 1 << 16);
  while (cap > kNarrowestWidth && TotalWidth(capped(cap)) > width) --cap;
  return capped(cap);
}

std::string Table::Render(const Terminal& terminal) const {
  const std::vector<size_t> widths = FitColumns(terminal.width);
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = Elide(row[i], widths[i]);
      const std::string padding(widths[i] - DisplayWidth(cell), ' ');
      line += columns_[i].align == Align::kLeft ? cell + padding : padding + cell;
      line.append(kGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += &row == &rows_.front() ? terminal.Bold(line) : line;
    text += '\n';
  }
  return text;
}

}  // namespace warpline
