#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/nvvp/database.h"
#include "launcher/nvvp/schema.h"

namespace warpline::nvvp {

// Makes a table and fills it, many rows to a statement, which is twice as fast as one.
class TableWriter {
 public:
  // Spaces separate the columns after `_id_`. "name:BLOB" gives a type other than INT, and
  // "name=0" a value that every row has. Readers go by position, so the order matters.
  TableWriter(Database& database, std::string_view table, std::string_view columns);

  // The next values, for the columns that have no fixed one.
  template <typename... Values>
  void Add(const Values&... values) {
    (Put(values), ...);
  }
  void Flush();

 private:
  // Unsigned 32-bit values are stored as signed ones, as nvprof does.
  void Put(uint32_t value) { PutInteger(static_cast<int32_t>(value)); }
  template <typename Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void Put(Number value) { PutInteger(static_cast<int64_t>(value)); }
  template <typename Number, size_t kCount>
  void Put(const std::array<Number, kCount>& blob) {
    insert_->BindBlob(++bound_, {reinterpret_cast<const char*>(blob.data()), sizeof(blob)});
    FlushIfFull();
  }
  void Put(const std::string& text) {
    insert_->BindText(++bound_, text);
    FlushIfFull();
  }
  void PutInteger(int64_t value) {
    insert_->BindInteger(++bound_, value);
    FlushIfFull();
  }
  void FlushIfFull() {
    if (bound_ == values_per_row_ * kRowsPerStatement) Flush();
  }

  static constexpr int kRowsPerStatement = 32;
  std::optional<Statement> insert_;
  int values_per_row_ = 0;
  int bound_ = 0;
};

}  // namespace warpline::nvvp
