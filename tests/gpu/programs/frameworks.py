"""Python programs for the GPU tests. Each prints JSON with what it knows to be true."""

import json
import os
import sys
import tempfile


def profiled_events(profile):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "trace.json")
        profile.export_chrome_trace(path)
        with open(path) as file:
            return json.load(file)["traceEvents"]


def kernels_and_lags(events):
    """The kernels, and for each the microseconds from its launch call to its start."""
    kernels = [event for event in events if event.get("cat") == "kernel"]
    calls = {
        event["args"]["correlation"]: event["ts"]
        for event in events
        if event.get("cat") in ("cuda_runtime", "cuda_driver")
    }
    return kernels, [kernel["ts"] - calls[kernel["args"]["correlation"]] for kernel in kernels]


def train_under_profiler():
    """The training workload, whole, as torch.profiler sees it."""
    import runpy

    import torch

    sys.argv = sys.argv[2:]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        runpy.run_path(sys.argv[0], run_name="__main__")
    kernels, _ = kernels_and_lags(profiled_events(profile))
    return {"kernels": len(kernels), "gpu_us": sum(kernel["dur"] for kernel in kernels)}


def profiler_twice():
    """1,000 kernels before, between and after two profiled spans of 1,000."""
    import torch

    values = torch.empty(1024, device="cuda")

    def work():
        for _ in range(1000):
            values.add_(1)
        torch.cuda.synchronize()

    spans = []
    for _ in range(2):
        work()
        with torch.profiler.profile() as profile:
            work()
        events = profiled_events(profile)
        kernels, lags = kernels_and_lags(events)
        operators = [event for event in events if event.get("name") == "aten::add_"]
        launches = [event for event in events if event.get("name") == "cudaLaunchKernel"]
        nested = sum(
            operator["ts"] - 1 <= launch["ts"] <= operator["ts"] + operator["dur"] + 1
            for operator, launch in zip(operators, launches, strict=True)
        )
        spans.append(
            {"kernels": len(kernels), "nested": nested, "median_lag_us": sorted(lags)[500]}
        )
    work()
    return spans


def triton_kernel():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def fill_ones(pointer):
        tl.store(pointer + tl.arange(0, 128), 1.0)

    values = torch.empty(128, device="cuda")
    for _ in range(777):
        fill_ones[(1,)](values)
    torch.cuda.synchronize()
    return {"kernels": 777}


def cupy_kernels():
    import cupy

    raw = cupy.RawKernel('extern "C" __global__ void raw(float* p) { *p = 1; }', "raw")
    values = cupy.empty(128, dtype=cupy.float32)
    for _ in range(400):
        raw((1,), (1,), (values,))
        values += 1
    cupy.cuda.runtime.deviceSynchronize()
    return {"kernels": 800}


def forked_workers():
    import torch

    total = torch.empty(4, device="cuda").fill_(0)
    rows = torch.utils.data.TensorDataset(torch.ones(50, 4))
    loader = torch.utils.data.DataLoader(
        rows, batch_size=None, num_workers=3, pin_memory=True, multiprocessing_context="fork"
    )
    for (row,) in loader:
        total += row.cuda(non_blocking=True)
    assert total.tolist() == [50] * 4
    return {"kernels": 51}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
