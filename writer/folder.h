// A trace folder, as far as it can be known without reading events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpline::wlt {

// One program that ran in one process. exec starts another image with the same pid.
struct ProcessImage {
  std::string stem;  // The start of its files' names, as Recorder::stem gives it.
  std::string host;
  uint32_t pid = 0;
  uint64_t start_ns = 0;
  std::string job;  // As given in RecorderOptions.
  std::optional<uint32_t> rank;
  bool running = false;
  std::vector<std::string> files;  // Paths of all that is its own.
};

// Whether Warpline wrote this regular file: a single-file trace, or one of a folder's files.
bool IsTraceFile(const std::string& path);

// By start time. An image that is just being created, and has no header yet, is left out.
std::vector<ProcessImage> ListProcessImages(const std::string& folder);

// Notes how a child on this host ended, given waitpid's status. Does nothing if the child recorded
// nothing, or if its trace already says so.
void RecordEnding(const std::string& folder, uint32_t pid, int wait_status);

}  // namespace warpline::wlt
