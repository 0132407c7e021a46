#include "launcher/nvvp/table_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "writer/values.h"

namespace warpline::nvvp {

TableWriter::TableWriter(Database& database, std::string_view table, std::string_view columns) {
  std::string definitions = "_id_ INTEGER PRIMARY KEY";
  std::string row = "(NULL";
  for (const std::string& column : wlt::Split(columns, " ")) {
    const std::vector<std::string> sides = wlt::Split(column, "=");
    const std::vector<std::string> name = wlt::Split(sides.front(), ":");
    definitions += fmt::format(", {} {}", name.front(), name.size() > 1 ? name.back() : "INT");
    row += sides.size() > 1 ? "," + sides.back() : ",?";
    values_per_row_ += sides.size() > 1 ? 0 : 1;
  }
  database.Execute(fmt::format("CREATE TABLE {}({})", table, definitions));
  const std::vector<std::string> rows(kRowsPerStatement, row + ")");
  insert_.emplace(database, fmt::format("INSERT INTO {} SELECT * FROM (VALUES {}) LIMIT ?", table,
                                        fmt::join(rows, ",")));
}

void TableWriter::Flush() {
  insert_->BindInteger(values_per_row_ * kRowsPerStatement + 1, bound_ / values_per_row_);
  insert_->Step();
  bound_ = 0;
}

}  // namespace warpline::nvvp
