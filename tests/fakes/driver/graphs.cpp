// Graphs. Their nodes run one after another, whatever their dependencies.
#include <algorithm>

#include "tests/fakes/driver/gpu.h"

namespace fake {
namespace {

void Flatten(const CUgraph_st& graph, std::vector<Operation>& operations) {
  for (const CUgraphNode_st& node : graph.nodes) {
    if (node.child != nullptr) {
      Flatten(*node.child, operations);
    } else {
      operations.push_back(node.operation);
    }
  }
}

}  // namespace

CUgraphExec Instantiate(CUgraph graph) {
  static std::atomic<uint32_t> last_id{0};
  Require(graph != nullptr, CUDA_ERROR_INVALID_VALUE);
  auto* executable = new CUgraphExec_st{last_id += 2, {}};
  Flatten(*graph, executable->operations);
  return executable;
}

void ListNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  *count = nodes == nullptr ? graph->nodes.size() : std::min(*count, graph->nodes.size());
  for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
}

CUgraphNodeType NodeType(CUgraphNode node) {
  constexpr CUgraphNodeType kByKind[] = {CU_GRAPH_NODE_TYPE_KERNEL, CU_GRAPH_NODE_TYPE_MEMCPY,
                                         CU_GRAPH_NODE_TYPE_MEMSET, CU_GRAPH_NODE_TYPE_GRAPH};
  return kByKind[static_cast<size_t>(node->operation.kind)];
}

CUDA_KERNEL_NODE_PARAMS KernelNodeParameters(CUgraphNode node) {
  Require(node->function != nullptr, CUDA_ERROR_INVALID_VALUE);
  const Operation& kernel = node->operation;
  CUDA_KERNEL_NODE_PARAMS parameters = {
      node->function,  kernel.grid[0],  kernel.grid[1],  kernel.grid[2],
      kernel.block[0], kernel.block[1], kernel.block[2], kernel.dynamic_shared_bytes};
  if (node->function->tag == CUfunc_st::kKernel) {
    parameters.func = nullptr;
    parameters.kern = reinterpret_cast<CUkernel>(node->function);
  }
  return parameters;
}

CUgraphNode AddKernelNode(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS& parameters) {
  CUfunction function =
      parameters.func != nullptr ? parameters.func : reinterpret_cast<CUfunction>(parameters.kern);
  return &graph->nodes.emplace_back(KernelNode(
      function,
      {parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ, parameters.blockDimX,
       parameters.blockDimY, parameters.blockDimZ, parameters.sharedMemBytes}));
}

CUgraphNode AddChildNode(CUgraph graph, CUgraph child) {
  graph->nodes.push_back({.operation = {.kind = Operation::Kind::kGraph}, .child = child});
  return &graph->nodes.back();
}

}  // namespace fake
