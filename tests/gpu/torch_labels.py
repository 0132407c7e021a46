#!/usr/bin/env python3
"""Checks --torch on a GPU: the share of kernel time attributed, torch.compile and CUDA graphs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WARPLINE = Path(os.environ["BUILD"]) / "bin/warpline"
OUT = Path(os.environ["OUT"])
STEPS = 20
# A pool of compilers takes longer to start than the one kernel takes to compile.
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def warpline(*arguments):
    command = [WARPLINE, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def record(name, *program):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run.wlt")
        warpline("--quiet", "--torch", "-o", folder, sys.executable, *program)
        warpline("convert", "-f", folder, "-o", OUT / name)
    return OUT / name


def by(grouping, trace):
    report = json.loads(warpline("summary", "--by", grouping, "--json", trace))
    return report, {row["name"]: row for row in report["rows"]}


def check_training():
    trace = record("torch-train.wlt", "bench/workloads/train.py", "small", "--steps", str(STEPS))
    report, modules = by("module", trace)
    share = 1 - report["outside"]["kernel_ns"] / report["all"]["kernel_ns"]
    print(f"kernel time in a module or the optimizer: {100 * share:.1f}%")
    assert share >= 0.95
    assert {"layers.0.linear1", "optimizer.AdamW"} <= modules.keys(), list(modules)
    assert {"aten::linear", "AddmmBackward0"} <= by("op", trace)[1].keys()
    assert list(by("step", trace)[1]) == [f"step {n}" for n in range(10 + STEPS)]


def check_compile_and_graphs():
    trace = record("torch-compile.wlt", "tests/gpu/programs/compile_and_graphs.py")
    modules = by("module", trace)[1]
    assert modules["Compiled"]["kernels"] > 0, list(modules)
    assert by("range", trace)[1]["replay"]["kernels"] == 3 * 2
    print("torch.compile and CUDA graphs work")


check_training()
check_compile_and_graphs()
