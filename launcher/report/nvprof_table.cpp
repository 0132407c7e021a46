#include "launcher/report/nvprof_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "launcher/util/text.h"

namespace warpline::report {
namespace {

constexpr size_t kNumberWidth = 8;

struct Unit {
  std::string_view name;
  double size;
};
constexpr Unit kTimeUnits[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};
constexpr Unit kByteUnits[] = {{"B", 1}, {"KB", 1 << 10}, {"MB", 1 << 20}, {"GB", 1 << 30}};
constexpr Unit kRateUnits[] = {{"B/s", 1}, {"KB/s", 1 << 10}, {"MB/s", 1 << 20}, {"GB/s", 1 << 30}};

// Sizes step by 1,024, but change unit at 1,000.
Unit UnitFor(double value, Quantity quantity) {
  const auto& units = quantity == Quantity::kTime    ? kTimeUnits
                      : quantity == Quantity::kBytes ? kByteUnits
                                                     : kRateUnits;
  return *std::find_if(units, std::end(units) - 1,
                       [&](Unit unit) { return value < 1000 * unit.size; });
}

Unit ColumnUnit(const Column& column, const Style& style) {
  if (column.quantity == Quantity::kPercent) return {"%", 1};
  if (column.quantity < Quantity::kTime) return {"", 1};
  const auto* chosen = std::ranges::find(kTimeUnits, style.unit, &Unit::name);
  if (column.quantity == Quantity::kTime && chosen != std::end(kTimeUnits)) return *chosen;
  return UnitFor(column.largest, column.quantity);
}

bool IsWhole(Unit unit) { return unit.name == "ns" || unit.name == "B"; }

// As many decimals as fit in `width`.
std::string Digits(double value, Unit unit, size_t width) {
  value /= unit.size;
  if (width == 0) return fmt::format("{:.{}f}", value, IsWhole(unit) ? 0 : 6);
  const int room = static_cast<int>(width);
  if (value >= 1000 || (value > 0 && value < 0.01))
    return fmt::format("{:.{}e}", value, std::max(room - 6, 0));
  if (IsWhole(unit)) return fmt::format("{:.0f}", value);
  for (int decimals = room - 2;; --decimals) {
    std::string digits = fmt::format("{:.{}f}", value, decimals);
    if (digits.size() <= width || decimals == 0) return digits;
  }
}

}  // namespace

std::string WithUnit(double value, Quantity quantity, size_t width) {
  const Unit unit = UnitFor(value, quantity);
  return Digits(value, unit, width == 0 ? 0 : width - unit.name.size()).append(unit.name);
}

std::string NvprofTable::Heading() const {
  std::vector<std::string> headings;
  std::vector<std::string> units;
  for (const Column& column : columns_) {
    headings.push_back(style_.csv ? CsvText(column.heading) : column.heading);
    units.emplace_back(ColumnUnit(column, style_).name);
  }
  return bare() ? Line(headings) + Line(units) : Line(headings);
}

std::string NvprofTable::Row(std::span<const Cell> cells) const {
  std::vector<std::string> texts;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (const auto* number = std::get_if<double>(&cells[i])) {
      texts.push_back(Number(columns_[i], *number));
    } else if (const auto* text = std::get_if<std::string>(&cells[i])) {
      texts.push_back(style_.csv ? CsvText(*text) : Printable(*text));
    } else {
      texts.emplace_back(style_.csv ? "" : "-");
    }
  }
  return Line(texts);
}

std::string NvprofTable::Number(const Column& column, double value) const {
  if (column.quantity <= Quantity::kCount) return fmt::format("{:.0f}", value);
  if (column.quantity == Quantity::kPercent && !style_.csv)
    return fmt::format("{:.2f}{}", value, bare() ? "" : "%");
  if (bare()) return Digits(value, ColumnUnit(column, style_), style_.csv ? 0 : kNumberWidth);
  return WithUnit(value, column.quantity,
                  kNumberWidth + (column.quantity == Quantity::kRate ? 2 : 0));
}

std::string NvprofTable::Line(const std::vector<std::string>& cells) const {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (i > 0) line += style_.csv ? "," : "  ";
    if (!style_.csv)
      line.append(columns_[i].width - std::min(columns_[i].width, DisplayWidth(cells[i])), ' ');
    line += cells[i];
  }
  if (!style_.csv && cells.back().empty()) line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

}  // namespace warpline::report
