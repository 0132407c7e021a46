"""Trains a compiled model and replays a CUDA graph. Fails on a graph break or a wrong result."""

import torch
from torch._dynamo.utils import counters


class Compiled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(64, 64, bias=False)

    def forward(self, x):
        return self.linear(x).relu()


x = torch.ones(8, 64, device="cuda")
model = Compiled().cuda()
compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(5):
    optimizer.zero_grad()
    compiled(x).sum().backward()
    optimizer.step()
torch.testing.assert_close(compiled(x), model(x))
assert counters["stats"]["unique_graphs"] == 1, counters
assert not counters["inductor"]["cudagraph_skips"], counters

two_kernels = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Sigmoid())
two_kernels(x)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = two_kernels(x)
x.fill_(2)
with torch.cuda.nvtx.range("replay"):
    for _ in range(3):
        graph.replay()
torch.testing.assert_close(y, two_kernels(x))
