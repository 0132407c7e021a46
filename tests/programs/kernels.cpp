// The general program: launches N kernels, waits, says so, sleeps and exits. tests/README.md lists
// its flags.
#include <vector>

#include "tests/programs/program.h"

using namespace program;

int main(int argc, char** argv) {
  const Arguments arguments(argc, argv);
  const long count = std::stol(arguments.Word(0, "10"));
  const long threads = arguments.Number("threads", 1);
  const long graph_nodes = arguments.Number("graph");
  const long pace_ms = arguments.Number("pace-ms");
  static const std::string& name = *new std::string(arguments.Text("name", "_Z4workv"));
  static KernelImage work = {.name = name.c_str()};
  work.duration_ns = arguments.Number("kernel-ns", 1000);

  const auto run = [&](cudaStream_t stream, cudaGraphExec_t graph) {
    if (graph == nullptr && pace_ms == 0) return Launch(work, count, stream);
    for (long i = 0; i < count; ++i) {
      graph != nullptr ? CHECK(cudaGraphLaunch(graph, stream)) : Launch(work, 1, stream);
      SleepMs(pace_ms);
    }
  };
  cudaGraphExec_t graph = nullptr;
  if (graph_nodes != 0) {
    cudaStream_t stream = NewStream();
    graph = Captured(stream, [&] { Launch(work, graph_nodes, stream); });
  }
  {
    std::vector<std::jthread> others;
    for (long i = 1; i < threads; ++i) others.emplace_back(run, NewStream(), graph);
    run(nullptr, graph);
  }
  CHECK(cudaDeviceSynchronize());
  Say("launched " + std::to_string(count * threads * std::max(graph_nodes, 1L)));
  SleepMs(arguments.Number("sleep-ms"));
  return static_cast<int>(arguments.Number("exit"));
}
