#include "launcher/util/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

#include "launcher/util/error.h"
#include "launcher/util/text.h"

namespace warpline {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferBytes = 1 << 20;

std::array<std::atomic<const char*>, 64> unfinished_files;

void RemoveUnfinishedAndDie(int signal) {
  for (const auto& slot : unfinished_files) {
    if (const char* path = slot.load()) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void ReplaceUnfinished(const char* old_path, const char* new_path) {
  for (auto& slot : unfinished_files) {
    const char* expected = old_path;
    if (slot.compare_exchange_strong(expected, new_path)) return;
  }
}

void RemoveOnSignal(const char* path) {
  ReplaceUnfinished(nullptr, path);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXFSZ}) {
    struct sigaction current {};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler == SIG_DFL) std::signal(signal, RemoveUnfinishedAndDie);
  }
}

const char* Cure(int error) {
  switch (error) {
    case ENOENT:
      return "Make its folder first, or choose another output path.";
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "Free some space, write elsewhere, or cut the trace with --from and --to.";
    default:
      return "Choose an output path that you can write.";
  }
}

[[noreturn]] void FailToWrite(const std::string& path, int error) {
  throw UserError(
      fmt::format("cannot write {}: {}. {}", Printable(path), std::strerror(error), Cure(error)));
}

[[noreturn]] void RefuseToReplace(const std::string& path) {
  throw UserError(fmt::format("{} already exists. Add -f to replace it, or choose another name.",
                              Printable(path)));
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool IsDeviceOrPipe(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::is_character_file(status) || fs::is_fifo(status);
}

}  // namespace

void CheckOutput(const std::string& path, const OutputRules& rules) {
  if (path.empty()) throw UserError("the output's name is empty. Give one with -o.");
  if (IsDeviceOrPipe(path)) return;
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(path, ignored))) {
    for (const std::string& input : rules.inputs) {
      if (fs::equivalent(path, input, ignored) || fs::equivalent(FolderOf(path), input, ignored)) {
        throw UserError(fmt::format("{} is part of the trace being read. Choose another name.",
                                    Printable(path)));
      }
    }
    if (fs::is_directory(path, ignored)) {
      throw UserError(fmt::format("{} is a folder. Choose another name.", Printable(path)));
    }
    if (!rules.overwrite) RefuseToReplace(path);
  }
  if (access((FolderOf(path) / ".").c_str(), W_OK) != 0) FailToWrite(path, errno);
}

OutputFile::OutputFile(std::string path, const OutputRules& rules)
    : path_(std::move(path)), overwrite_(rules.overwrite) {
  CheckOutput(path_, rules);
  if (IsDeviceOrPipe(path_)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Random, because tasks on several hosts may share the folder and a pid.
    std::random_device random;
    temporary_path_ = FolderOf(path_) / fmt::format(".warpline-{:08x}{:08x}", random(), random());
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) FailToWrite(path_, errno);
  if (!temporary_path_.empty()) RemoveOnSignal(temporary_path_.c_str());
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_path_.empty()) return;
  unlink(temporary_path_.c_str());
  ReplaceUnfinished(temporary_path_.c_str(), nullptr);
}

void OutputFile::Write(std::string_view bytes) {
  bytes_written_ += bytes.size();
  if (buffer_.size() + bytes.size() > kBufferBytes) {
    WriteThrough(buffer_);
    buffer_.clear();
  }
  if (bytes.size() > kBufferBytes) {
    WriteThrough(bytes);
  } else {
    buffer_ += bytes;
  }
}

void OutputFile::Commit() {
  WriteThrough(buffer_);
  buffer_.clear();
  // Network file systems report a full disk only here.
  if (close(std::exchange(descriptor_, -1)) != 0) FailToWrite(path_, errno);
  if (!temporary_path_.empty()) Rename();
}

void OutputFile::WriteThrough(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) FailToWrite(path_, errno);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::Rename() {
  const char* from = temporary_path_.c_str();
  if (!overwrite_) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) == 0) return;
    // Either the name was taken meanwhile, or the file system lacks that flag.
    std::error_code ignored;
    if (fs::exists(fs::symlink_status(path_, ignored))) RefuseToReplace(path_);
  }
  if (std::rename(from, path_.c_str()) != 0) FailToWrite(path_, errno);
}

}  // namespace warpline
