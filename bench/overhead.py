#!/usr/bin/env python3
"""Measure what tracing adds, on a real GPU: untraced, under Warpline, and under other tracers.

Each round runs every tool once on a workload, in shuffled order and on the same pinned cores.
"Added" is the mean of traced minus untraced, with its 95% interval. Every run is logged to stderr.
"""

import argparse
import contextlib
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from traced_job import TOOLS, RunFailed, TracedJob

# Student's t for a two-sided 95% interval, by degrees of freedom.
T_95 = {
    1: 12.71,
    2: 4.30,
    3: 3.18,
    4: 2.78,
    5: 2.57,
    6: 2.45,
    8: 2.31,
    10: 2.23,
    15: 2.13,
    30: 2.04,
}


@dataclass(frozen=True)
class Workload:
    command: str
    unit: str
    tools: str
    figure: str = r"us_per_kernel (\S+)"  # Empty takes the whole run's wall time.
    cores: int = 4
    # PyTorch takes far longer to start than to time. So this many rounds start together on the
    # other cores, and then take turns on the pinned ones while the rest sleep.
    together: int = 0


WORKLOADS = {
    "launch": Workload(
        "storm launch 100000",
        "us a kernel",
        "warpline nsys floor floor-off light light-ev unstarted stopped",
    ),
    "threads": Workload("storm launch 20000 8", "us a kernel", "warpline nsys floor", cores=10),
    "graph": Workload(
        "storm graph 1000", "us a kernel", "warpline nsys floor floor-off light light-ev"
    ),
    "small": Workload(
        "train.py small --steps 100",
        "ms a step",
        "warpline nsys kineto proton floor light torch",
        r"median (\S+)",
        together=2,
    ),
    "large": Workload(
        "train.py large --steps 24", "ms a step", "warpline floor", r"median (\S+)", together=2
    ),
    "start": Workload("storm spin 1 1", "s a run", "warpline nsys", ""),
}
TURNS = 4


@dataclass
class Samples:
    values: list[float] = field(default_factory=list)
    sizes: str = ""


def pin(pid: int, cores: list[int]) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


class Bench:
    def __init__(self, build: Path, workload: Workload, tools: list[str]) -> None:
        self.build = build
        self.workload = workload
        self.results = {tool: Samples() for tool in ["untraced", *tools]}
        self.failures = 0
        cores = sorted(os.sched_getaffinity(0))
        self.pinned = cores[-workload.cores :]
        self.others = cores[: -workload.cores] or cores

    @contextlib.contextmanager
    def watching(self, job: TracedJob, jobs: list[TracedJob]) -> Iterator[None]:
        try:
            yield
        except RunFailed as failure:
            print(f"{job.tool} failed: {failure}\n{job.output()[:1000]}", file=sys.stderr)
            self.failures += 1
            job.clean_up()
            jobs.remove(job)

    def collect(self, jobs: list[TracedJob]) -> None:
        for job in list(jobs):
            with self.watching(job, jobs):
                seconds = job.wait(limit_s=20)
                figure = re.search(self.workload.figure or "us_per_kernel", job.output())
                if figure is None:
                    raise RunFailed("it printed no figure")
                samples = self.results[job.tool]
                samples.sizes = job.check_trace()
                samples.values.append(float(figure[1]) if self.workload.figure else seconds)
                print(f"{job.tool} {samples.values[-1]:.3f} ({seconds:.1f} s)", file=sys.stderr)
                job.clean_up()

    def run_round(self) -> None:
        for tool in random.sample(list(self.results), len(self.results)):
            self.collect([TracedJob(self.build, self.workload.command, tool, self.pinned, 0)])

    def run_together(self) -> None:
        jobs = [
            TracedJob(self.build, self.workload.command, tool, self.others, TURNS)
            for tool in list(self.results) * self.workload.together
        ]
        for job in list(jobs):
            with self.watching(job, jobs):
                job.await_turn(0, limit_s=job.started + 60 - time.perf_counter())
        for turn in range(TURNS):
            for job in random.sample(jobs, len(jobs)):
                with self.watching(job, jobs):
                    pid = job.await_turn(turn, limit_s=0)
                    pin(pid, self.pinned)
                    job.grant_turn(turn)
                    job.await_turn(turn + 1, limit_s=10)
                    pin(pid, self.others)
        for job in jobs:
            job.grant_turn(TURNS)
        self.collect(jobs)

    def run(self, rounds: int, seconds: float) -> None:
        start = time.perf_counter()
        for done in range(math.ceil(rounds / max(self.workload.together, 1))):
            spent = time.perf_counter() - start
            if done > 0 and spent + spent / done > seconds:
                return
            if self.workload.together:
                self.run_together()
            else:
                self.run_round()


def added(traced: list[float], untraced: list[float]) -> tuple[float, float]:
    """The difference of the means, and half the width of its interval (Welch's)."""
    parts = [(statistics.variance(runs) / len(runs), len(runs) - 1) for runs in (traced, untraced)]
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance else 1
    t = T_95[max(key for key in T_95 if key <= max(freedom, 1))]
    return statistics.mean(traced) - statistics.mean(untraced), t * math.sqrt(variance)


def report(workload: Workload, results: dict[str, Samples]) -> None:
    results = {tool: samples for tool, samples in results.items() if len(samples.values) > 1}
    if "untraced" not in results:
        return
    untraced = results["untraced"].values
    print(f"\n{workload.command}: {workload.unit}")
    print(
        f"{'':10}{'runs':>5}{'mean':>8}{'min':>8}{'max':>8}{'added':>18}{'slower':>8}{'of nsys':>9}"
    )
    for tool, samples in results.items():
        runs = samples.values
        line = f"{tool:10}{len(runs):5}{statistics.mean(runs):8.3f}{min(runs):8.3f}{max(runs):8.3f}"
        if tool != "untraced":
            cost, margin = added(runs, untraced)
            line += f"{cost:9.3f} +-{margin:6.3f}{cost / statistics.mean(untraced):8.1%}"
            nsys = added(results["nsys"].values, untraced)[0] if "nsys" in results else 0
            line += f"{cost / nsys:9.2f}" if nsys > 0 else " " * 9
        print(f"{line}  {samples.sizes}".rstrip(), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=math.inf, help="a limit for each workload")
    parser.add_argument("--tools", help=f"some of {','.join(TOOLS)}")
    options = parser.parse_args()
    tools = options.tools.split(",") if options.tools else []
    for asked, known in ((options.workloads, list(WORKLOADS)), (tools, TOOLS)):
        if unknown := set(asked) - set(known):
            parser.error(f"there is no {unknown.pop()}; choose from {', '.join(known)}")
    if options.rounds < 2:
        parser.error("an interval needs at least two rounds")
    built = all(
        (options.build / file).exists() for file in ("examples/storm", "bench/cupti_floor.so")
    )
    if not shutil.which("nvidia-smi") or not built:
        parser.error("this needs a GPU, and `cmake --build build --target all examples benchmarks`")

    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    failures = 0
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        bench = Bench(options.build.resolve(), workload, tools or workload.tools.split())
        bench.run(options.rounds, options.seconds)
        report(workload, bench.results)
        failures += bench.failures
    if failures:
        print(f"\n{failures} runs failed and are left out.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
