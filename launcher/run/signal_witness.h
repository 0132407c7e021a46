#pragma once

#include <sys/types.h>

namespace warpline {

// A signal does not say whether it was sent to the launcher alone, and must be passed on, or to the
// whole job, as a terminal or a scheduler sends it. Passing on the second kind would give the
// program two Ctrl-Cs or two checkpoint requests. The witness is an idle process beside the
// program: what reaches it has reached the program too.
class SignalWitness {
 public:
  // The signals to be asked about must be blocked already.
  SignalWitness();
  ~SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  // Waits a moment for the signal to arrive, and consumes it.
  bool Received(int signal) const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace warpline
