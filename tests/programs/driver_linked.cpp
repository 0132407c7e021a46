// Links the driver itself. Built as a program, and as a plug-in for driver_loaded.
#include <cudaProfiler.h>

#include "tests/programs/driver_work.h"

using namespace program;

namespace {

const DriverFunctions kLinked = {cuInit,
                                 cuDevicePrimaryCtxRetain,
                                 cuCtxSetCurrent,
                                 cuModuleLoadData,
                                 cuModuleGetFunction,
                                 cuMemAlloc,
                                 cuMemcpyHtoD,
                                 cuLaunchKernel,
                                 cuLaunchKernelEx,
                                 cuStreamSynchronize};

void Work(const Arguments&) { DriverWork(kLinked); }

void Window(const Arguments& arguments) {
  Work(arguments);
  CHECK(cuProfilerStart());
  Work(arguments);
  CHECK(cuProfilerStop());
  Work(arguments);
}

// Four launches of a graph built by hand: one kernel, and a child graph of two more.
void NestedGraph(const Arguments&) {
  static KernelImage outer = {.name = "outer"};
  static KernelImage inner = {.name = "inner"};
  CUgraphNode node = nullptr;
  const auto graph_of = [&](KernelImage& image, int count) {
    const CUDA_KERNEL_NODE_PARAMS kernel = {LoadKernel(kLinked, image), 1, 1, 1, 32, 1, 1};
    CUgraph graph = nullptr;
    CHECK(cuGraphCreate(&graph, 0));
    for (int i = 0; i < count; ++i) CHECK(cuGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    return graph;
  };
  CUgraph graph = graph_of(outer, 1);
  CHECK(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, graph_of(inner, 2)));
  CUgraphExec executable = nullptr;
  CUDA_GRAPH_INSTANTIATE_PARAMS options{};
  CHECK(cuGraphInstantiateWithParams(&executable, graph, &options));
  for (int i = 0; i < 4; ++i) CHECK(cuGraphLaunch(executable, nullptr));
  CHECK(cuCtxSynchronize());
}

}  // namespace

extern "C" void RunPlugin() { DriverWork(kLinked); }

int main(int argc, char** argv) {
  return RunScenario({argc, argv}, {{"work", Work}, {"window", Window}, {"graph", NestedGraph}});
}
