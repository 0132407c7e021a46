// The flat tables that SQL, Python and the table exports all get. Their names, columns and types
// stay from release to release; new columns go at the end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/names.h"

namespace warpline::tables {

enum class Type : uint8_t { kInt64, kInt32, kBool, kText };
// "int64", "int32", "bool" or "text".
std::string_view TypeName(Type type);

// What a reading must work out for a column. The rest is left undone.
enum Needs : uint8_t {
  kLabels = 1,
  kLines = 2,
  kWeights = 4,
  kRangeNames = 8,
  kSteps = 16,
  kStepRanges = 32
};

struct ColumnSpec {
  std::string_view name;
  Type type;
  std::string_view meaning;
  uint8_t needs = 0;
};

// Every cell is a number: text is an id in its block's `texts`.
inline constexpr int64_t kNull = std::numeric_limits<int64_t>::min();
inline constexpr size_t kBlockRows = 1 << 15;

// Up to kBlockRows rows of one process.
struct Block {
  size_t rows = 0;
  std::vector<std::span<const int64_t>> columns;  // Those asked for.
  // Valid UTF-8. The ids hold for all of the process's blocks of this table.
  const Names* texts = nullptr;
};
using BlockHandler = std::function<void(const Block&)>;

class Reading;
class RowMaker;
struct Request;

struct TableSpec {
  std::string_view name;
  std::string_view meaning;
  std::vector<ColumnSpec> columns;
  std::function<std::unique_ptr<RowMaker>(Reading&, const Request&, BlockHandler)> start;
  uint8_t needs = 0;  // Whichever columns are asked for.
  bool labels_all_calls = false;
};

// Some of a table's columns.
struct Request {
  const TableSpec* table;
  std::vector<size_t> columns;

  static Request Whole(const TableSpec& table);
  const ColumnSpec& column(size_t place) const { return table->columns[columns[place]]; }
};

const std::vector<TableSpec>& AllTables();

// These two ignore case, and throw a UserError that lists the names.
const TableSpec& TableNamed(std::string_view name);
size_t ColumnNamed(const TableSpec& table, std::string_view name);

// `("name" TEXT, "start_ns" INTEGER)`, for CREATE TABLE.
std::string SqlColumns(const TableSpec& table);

}  // namespace warpline::tables
