// Launches on two threads until it is killed. The file that it is given holds how many launch calls
// have returned.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/program.h"

using namespace program;

int main(int argc, char** argv) {
  const int file = open(Arguments(argc, argv).Word(0).c_str(), O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, sizeof(uint64_t)));
  const std::atomic_ref returned(*static_cast<uint64_t*>(
      mmap(nullptr, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)));
  static KernelImage work = {.name = "work"};
  const auto run = [&](cudaStream_t stream) {
    while (true) {
      // Bursts, so that a kill finds it both inside and between calls and the cores stay free.
      for (int i = 0; i < 100; ++i, ++returned) Launch(work, 1, stream);
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
  };
  const std::jthread other(run, NewStream());
  Say("running");
  run(nullptr);
}
