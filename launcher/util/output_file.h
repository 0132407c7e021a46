// Writing a result so that a failure leaves nothing half-written and nothing lost.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpline {

struct OutputRules {
  bool overwrite = false;  // -f
  // Files and folders being read. They are never replaced, even with -f.
  std::vector<std::string> inputs = {};
};

// Throws UserError if `path` may not be written, so that a command can refuse before long work.
void CheckOutput(const std::string& path, const OutputRules& rules);

// Buffers bytes into a temporary file beside `path`, which Commit renames. Without a Commit, or on
// Ctrl-C, the temporary file is removed. Takes no locks. Every failure is a UserError.
class OutputFile {
 public:
  OutputFile(std::string path, const OutputRules& rules);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Write(std::string_view bytes);
  void Commit();

  const std::string& path() const { return path_; }
  // For a library that writes the file itself, in place of Write.
  const std::string& temporary_path() const { return temporary_path_; }
  uint64_t bytes_written() const { return bytes_written_; }

 private:
  void WriteThrough(std::string_view bytes);
  void Rename();

  std::string path_;
  std::string temporary_path_;  // Empty for a device or pipe, which is written in place.
  std::string buffer_;
  uint64_t bytes_written_ = 0;
  int descriptor_ = -1;
  bool overwrite_;
};

}  // namespace warpline
