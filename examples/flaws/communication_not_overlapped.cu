// Flaw: gradients are reduced only after the last layer, with nothing else to run.
// Fix: reduce each layer's on a second stream while the next layer is computed.
#include "example.cuh"

// NCCL needs a GPU for each rank. This kernel moves no data: it has the name, the small grid and
// the duration of an all-reduce, which is all that a trace shows of one.
__global__ void ncclDevKernel_AllReduce_StandIn(int microseconds) { Spin(microseconds); }

int main(int argc, char** argv) {
  const bool flawed = IsFlawed(argc, argv);
  constexpr int kLayers = 20;
  cudaStream_t compute = NewStream();
  cudaStream_t network = NewStream();
  cudaEvent_t done = nullptr;
  CHECK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  const auto order = [&](cudaStream_t first, cudaStream_t second) {
    CHECK(cudaEventRecord(done, first));
    CHECK(cudaStreamWaitEvent(second, done));
  };
  const auto reduce = [&](int layers) {
    order(compute, network);
    ncclDevKernel_AllReduce_StandIn<<<8, kThreads, 0, network>>>(100 * layers);
  };
  for (int step = 0; step < 10; ++step) {
    for (int layer = 0; layer < kLayers; ++layer) {
      LaunchCompute(400, compute);
      if (!flawed) reduce(1);
    }
    if (flawed) reduce(kLayers);
    order(network, compute);
  }
  return Finish();
}
