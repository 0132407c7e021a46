// A library whose constructor uses CUDA, before the tracer's own constructor has run.
#include "tests/programs/program.h"

__attribute__((constructor)) static void LaunchEarly() {
  static program::KernelImage image = {.name = "early"};
  program::LaunchAndWait(image, 7);
}
