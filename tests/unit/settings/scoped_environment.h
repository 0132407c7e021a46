#pragma once

#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace warpline::test {

// Replaces the whole environment for a while, so that a scheduler around the tests does not show.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const std::map<std::string, std::string>& variables) {
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      before_.emplace_back(*entry);
    }
    clearenv();
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  }

  ~ScopedEnvironment() {
    clearenv();
    for (const std::string& entry : before_) {
      const size_t equals = entry.find('=');
      setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
    }
  }

 private:
  std::vector<std::string> before_;
};

}  // namespace warpline::test
