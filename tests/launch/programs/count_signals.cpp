// Prints a line for each SIGRTMIN, and ends at SIGRTMIN + 1.
#include <csignal>
#include <cstdio>

int main() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  sigaddset(&signals, SIGRTMIN + 1);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("ready");
  while (sigwaitinfo(&signals, nullptr) == SIGRTMIN) std::puts("signal");
}
