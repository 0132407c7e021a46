#include "launcher/run/snapshot.h"

#include <fmt/format.h>

#include <filesystem>

#include "launcher/run/messages.h"
#include "launcher/util/error.h"
#include "writer/folder.h"

namespace warpline {
namespace {

namespace fs = std::filesystem;

std::string CreateFreshFolder(std::string name) {
  while (name.ends_with('/')) name.pop_back();
  if (name.ends_with(".wlt")) name.resize(name.size() - 4);
  for (int number = 1;; ++number) {
    std::string folder = fmt::format("{}-snapshot-{}.wlt", name, number);
    if (!fs::exists(folder) && fs::create_directory(folder)) return folder;
  }
}

// Copies, since a hard link would go on changing with the job.
void CopyImages(const std::string& from, const fs::path& to) {
  for (const wlt::ProcessImage& image : wlt::ListProcessImages(from)) {
    for (const fs::path file : image.files) {
      std::error_code error;
      fs::copy_file(file, to / file.filename(), error);
      // A flight recorder may just have deleted its oldest segment.
      if (error && error != std::errc::no_such_file_or_directory) throw std::system_error(error);
    }
  }
}

}  // namespace

std::string TakeSnapshot(const std::string& folder, const std::string& output) {
  std::string created;
  try {
    if (!output.empty() && (fs::exists(output) || !fs::create_directories(output))) {
      throw UserError(fmt::format("{} exists. Choose another name with -o.", ShellWord(output)));
    }
    created = output.empty() ? CreateFreshFolder(folder) : output;
    CopyImages(folder, created);
    return created;
  } catch (const std::system_error& error) {
    std::error_code ignored;
    if (!created.empty()) fs::remove_all(created, ignored);
    throw UserError(fmt::format("cannot write a snapshot of {}: {}. Choose another place with -o.",
                                ShellWord(folder), error.code().message()));
  }
}

}  // namespace warpline
