// Flaw: rank 1 gets twice rank 0's share of each step's work.
// Fix: equal shares.
//
// So that one GPU is enough, the two ranks take turns on it and pass a token in place of a
// collective.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "example.cuh"

// The ranks' standard input and output are pipes to each other.
static void AwaitToken() {
  if (std::getchar() == EOF) std::exit(1);
}

static void PassToken() {
  std::putchar('.');
  std::fflush(stdout);
}

static int RunRank(int rank, bool flawed) {
  const int microseconds = flawed ? 2000 * (rank + 1) : 3000;
  CHECK(cudaFree(nullptr));
  if (rank == 1) PassToken();
  for (int step = 0; step < 20; ++step) {
    AwaitToken();
    {
      const NvtxRange range("step " + std::to_string(step));
      LaunchCompute(microseconds);
      CHECK(cudaDeviceSynchronize());
    }
    PassToken();
  }
  if (rank == 0) AwaitToken();
  return Finish();
}

static void StartRank(char** argv, const char* rank, int input, int output) {
  if (fork() != 0) return;
  dup2(input, STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  setenv("RANK", rank, 1);
  setenv("LOCAL_RANK", rank, 1);
  setenv("WORLD_SIZE", "2", 1);
  execv("/proc/self/exe", argv);
  _exit(1);
}

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  if (const char* rank = std::getenv("RANK")) return RunRank(std::atoi(rank), flawed);
  int pipes[2][2];
  if (pipe2(pipes[0], O_CLOEXEC) != 0 || pipe2(pipes[1], O_CLOEXEC) != 0) return 1;
  StartRank(argv, "0", pipes[0][0], pipes[1][1]);
  StartRank(argv, "1", pipes[1][0], pipes[0][1]);
  for (const auto& ends : pipes) {
    close(ends[0]);
    close(ends[1]);
  }
  bool failed = false;
  for (int status = 0; wait(&status) > 0;) failed |= status != 0;
  return failed ? 1 : 0;
}
