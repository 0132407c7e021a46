#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "launcher/run/options.h"

namespace warpline {

// The traced program's process. It shares the launcher's process group, terminal and descriptors,
// and depends on the launcher for nothing once it runs.
class Job {
 public:
  // Forks, so that the pid is known for %p, but does not start the program yet.
  Job(const std::string& path, const std::vector<std::string>& arguments);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  pid_t pid() const { return pid_; }

  // Starts the program with these variables added, passes signals on until it ends, and returns
  // waitpid's status. Throws UserError if it cannot be started.
  int Run(const Variables& variables);

 private:
  void Start(const Variables& variables);

  std::string path_;
  pid_t pid_ = -1;
  int socket_ = -1;
  bool reaped_ = false;
};

}  // namespace warpline
