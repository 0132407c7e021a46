// An nvprof file opened for reading.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "launcher/model/names.h"
#include "launcher/nvvp/database.h"
#include "launcher/nvvp/schema.h"

namespace warpline::nvvp {

class Profile {
 public:
  explicit Profile(const std::string& path) : database_(Database::OpenToRead(path)) {}

  // A subquery that has the columns named, which spaces separate, whatever the file's version:
  // a column that the table lacks reads 0, and a table that the file lacks has no rows.
  std::string Table(std::string_view table, std::string_view columns) const;
  // The same for a CUPTI_ACTIVITY_KIND_ table.
  std::string Activity(std::string_view kind, std::string_view columns) const {
    return Table(std::string(kTablePrefix).append(kind), columns);
  }
  Statement Query(const std::string& sql) const { return {database_, sql}; }
  Statement Rows(std::string_view kind, std::string_view columns) const {
    return Query("SELECT * FROM " + Activity(kind, columns));
  }

 private:
  Database database_;
};

// The file's string ids as the process's names. An id that leads nowhere is no name.
class StringIds {
 public:
  void Load(const Profile& profile, Names& names);
  NameId operator[](int64_t id) const {
    const auto found = names_.find(id);
    return found == names_.end() ? 0 : found->second;
  }

 private:
  std::unordered_map<int64_t, NameId> names_;
};

ObjectId ParseObjectId(std::string_view blob);

}  // namespace warpline::nvvp
