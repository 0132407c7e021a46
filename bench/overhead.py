#!/usr/bin/env python3
"""Measure what tracing adds, on a real GPU: untraced, under Warpline, and under other tracers.

Each round runs every tool once on a workload, in shuffled order and on the same pinned cores.
"Added" is the mean of traced minus untraced, with its 95% interval.
"""

import argparse
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NSYS_FLAGS = "-t cuda,nvtx -s none --cpuctxsw=none --cuda-graph-trace=node"
# Student's t for a two-sided 95% interval, by degrees of freedom.
T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 8: 2.31, 10: 2.23, 15: 2.13, 30: 2.04}

WARPLINE_FLAGS = {
    "warpline": "",
    "light": "--mode light",
    "events": "--timer events",
    "graphs": "--graph-trace graph",
    "torch": "--torch",
    "unstarted": "--profile-from-start off",
    "stopped": "env STORM_STOP=1",
    "light-ev": "--mode light --timer events",
    "no-calls": "--profile-api-trace none",
}


@dataclass(frozen=True)
class Workload:
    command: str
    unit: str
    tools: str
    figure: str = r"us_per_kernel (\S+)"  # Empty takes the whole run's wall time.


WORKLOADS = {
    "launch": Workload("storm launch 150000", "us a kernel", "warpline nsys no-calls light light-ev unstarted stopped"),
    "threads": Workload("storm launch 30000 8", "us a kernel", "warpline nsys"),
    "graph": Workload("storm graph 2000", "us a kernel", "warpline nsys light graphs"),
    "small": Workload(
        "train.py small", "ms a step", "warpline nsys kineto proton light torch", r"median (\S+)"
    ),
    "large": Workload("train.py large --steps 40", "ms a step", "warpline", r"median (\S+)"),
    "start": Workload("storm spin 1 1", "s a run", "warpline nsys", ""),
}


@dataclass
class Samples:
    values: list[float] = field(default_factory=list)
    sizes: str = ""


def find_nsys() -> str:
    bundled = sorted(Path("/opt/nvidia").glob("nsight-*/*/**/target-linux-*/nsys"))
    nsys = shutil.which("nsys") or (str(bundled[-1]) if bundled else "")
    if not nsys:
        sys.exit("overhead.py: nsys was not found. Put it on the PATH, or leave it out of --tools.")
    return nsys


class Bench:
    def __init__(self, build: Path, cores: str) -> None:
        self.build = build
        self.cores = cores
        self.warpline = str(build / "bin/warpline")

    def command(self, workload: Workload, tool: str, trace: Path) -> list[str]:
        program, *arguments = workload.command.split()
        if program.endswith(".py"):
            job = [sys.executable, str(ROOT / "bench/workloads" / program), *arguments]
        else:
            job = [str(self.build / "examples" / program), *arguments]
        if tool in WARPLINE_FLAGS:
            return [self.warpline, "-o", str(trace), *WARPLINE_FLAGS[tool].split(), *job]
        if tool == "nsys":
            return [find_nsys(), "profile", "-o", str(trace.with_suffix("")), *NSYS_FLAGS.split(), *job]
        return job if tool == "untraced" else [*job, "--peer", tool]

    def run(self, workload: Workload, tool: str, samples: Samples, retries: int = 2) -> None:
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) / "trace.wlt"
            command = ["taskset", "-c", self.cores, *self.command(workload, tool, trace)]
            start = time.perf_counter()
            job = subprocess.run(command, capture_output=True, text=True, errors="replace")
            seconds = time.perf_counter() - start
            figure = re.search(workload.figure or "us_per_kernel", job.stdout)
            # nsys fails where it has no importer, but only after the job has run and been recorded.
            recorded = tool != "nsys" or any(Path(folder).iterdir())
            if figure is None or not recorded or (job.returncode != 0 and tool != "nsys"):
                failure = f"overhead.py: {' '.join(command)} failed:\n{job.stdout}{job.stderr}"
                if tool != "nsys" or retries == 0:
                    sys.exit(failure)
                print(failure, "Trying again.", file=sys.stderr)
                return self.run(workload, tool, samples, retries - 1)
            samples.values.append(float(figure[1]) if workload.figure else seconds)
            if tool in WARPLINE_FLAGS:
                samples.sizes = self.check(trace, tool)

    def check(self, trace: Path, tool: str) -> str:
        """A cheap run counts only if its trace is whole."""
        info = json.loads(subprocess.check_output([self.warpline, "info", "--json", str(trace)]))
        if tool in ("unstarted", "stopped"):
            return ""
        if not info["complete"] or info["kernels"] == 0:
            sys.exit(f"overhead.py: the trace of `{tool}` is not whole:\n{json.dumps(info)}")
        size = sum(file.stat().st_size for file in trace.iterdir())
        return f"{size / info['events']:.2f} B/event, {size / info['kernels']:.2f} B/kernel"


def added(traced: list[float], untraced: list[float]) -> tuple[float, float]:
    """The difference of the means, and half the width of its interval (Welch's)."""
    parts = [(statistics.variance(runs) / len(runs), len(runs) - 1) for runs in (traced, untraced)]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance else 1
    t = T_95[max(key for key in T_95 if key <= max(freedom, 1))]
    return statistics.mean(traced) - statistics.mean(untraced), t * math.sqrt(variance)


def report(workload: Workload, results: dict[str, Samples]) -> None:
    untraced = results["untraced"].values
    print(f"\n{workload.command}: {workload.unit}, {len(untraced)} rounds")
    print(f"{'':10}{'mean':>8}{'min':>8}{'max':>8}{'added':>18}{'slower':>8}{'of nsys':>9}")
    for tool, samples in results.items():
        runs = samples.values
        line = f"{tool:10}{statistics.mean(runs):8.3f}{min(runs):8.3f}{max(runs):8.3f}"
        if tool != "untraced":
            cost, margin = added(runs, untraced)
            line += f"{cost:9.3f} +-{margin:6.3f}{cost / statistics.mean(untraced):8.1%}"
            nsys = added(results["nsys"].values, untraced)[0] if "nsys" in results else 0
            line += f"{cost / nsys:9.2f}" if nsys > 0 else " " * 9
        print(f"{line}  {samples.sizes}".rstrip(), flush=True)


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tools", help=f"some of nsys,kineto,proton,{','.join(WARPLINE_FLAGS)}")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}; choose from {', '.join(WORKLOADS)}")
    if options.rounds < 2:
        parser.error("an interval needs at least two rounds")
    if not shutil.which("nvidia-smi") or not (options.build / "examples/storm").exists():
        parser.error("this needs a GPU, and `cmake --build build --target all examples`")

    gpu = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    print(subprocess.check_output(gpu, text=True).strip())
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        pinned = cores[-10:] if name == "threads" else cores[-4:]
        bench = Bench(options.build.resolve(), ",".join(map(str, pinned)))
        tools = options.tools.split(",") if options.tools else workload.tools.split()
        results = {tool: Samples() for tool in ["untraced", *tools]}
        for _ in range(options.rounds):
            for tool in random.sample(list(results), len(results)):
                bench.run(workload, tool, results[tool])
        report(workload, results)


if __name__ == "__main__":
    main()
