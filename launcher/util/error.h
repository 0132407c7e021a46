#pragma once

#include <stdexcept>

namespace warpline {

// A failure that the user can cure. Its message names the file or flag, the cause and the cure;
// the launcher prints it and returns 2.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace warpline
