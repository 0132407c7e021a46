#!/usr/bin/env python3
"""Measure Warpline's own share of the cost, on the fake driver: instructions, memory and start-up.

Needs valgrind, GNU time and `cmake --build BUILD --target all benchmarks`, and no GPU. It says
nothing about what the real CUPTI adds; overhead.py does.
"""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

# Both are past the launches on which the library checks its shortcuts.
FEW, MANY = 20_000, 60_000
GRAPH_NODES = 500
STARTS = 300
TRUE = "/bin/true"


class Bench:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.untraced = {"LD_LIBRARY_PATH": str(build / "tests/fakes")}
        self.floor = self.untraced | {"CUDA_INJECTION64_PATH": str(build / "bench/cupti_floor.so")}
        self.traced = self.untraced | {
            "LD_PRELOAD": str(build / "lib/libwarpline.so"),
            "WARPLINE_OUTPUT": "run.wlt",
        }

    def program(self, kernels: int, nodes: int, threads: int = 1, kernel_ns: int = 1) -> list[str]:
        return [
            str(self.build / "tests/programs/kernels_static"),
            str(kernels // max(nodes, 1) // threads),
            f"--kernel-ns={kernel_ns}",
            f"--graph={nodes}",
            f"--threads={threads}",
        ]

    def run(self, tool: list[str], variables: dict[str, str], job: list[str], folder: str) -> None:
        command = [*tool, "env", *(f"{name}={value}" for name, value in variables.items()), *job]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode or ("LD_PRELOAD" in variables) != (Path(folder) / "run.wlt").exists():
            raise SystemExit(f"{command} failed:\n{done.stderr}")

    def instructions(self, variables: dict[str, str], nodes: int) -> tuple[float, float]:
        """For each further kernel: on the launching thread, and on all others."""
        callgrind = ["valgrind", "--tool=callgrind", "--separate-threads=yes"]
        callgrind += ["--callgrind-out-file=counts", "--trace-children=yes"]
        counts = []
        for kernels in (FEW, MANY):
            with tempfile.TemporaryDirectory() as folder:
                self.run(callgrind, variables, self.program(kernels, nodes), folder)
                totals = [
                    int(re.findall(r"^totals: (\d+)", file.read_text(), re.MULTILINE)[0])
                    for file in sorted(Path(folder).glob("counts-*"))
                ]
            counts.append((totals[0], sum(totals[1:])))
        own, others = ((many - few) / (MANY - FEW) for few, many in zip(*counts, strict=True))
        return own, others

    def report_instructions(self) -> None:
        print(f"{'Instructions added to a kernel':46}{'launching':>10}{'our threads':>13}")
        unstarted = self.traced | {"WARPLINE_PROFILE_FROM_START": "off"}
        for label, variables, baseline, nodes in (
            ("launch, beyond CUPTI's record", self.traced, self.floor, 0),
            ("graph node, beyond CUPTI's record", self.traced, self.floor, GRAPH_NODES),
            ("launch, before cudaProfilerStart", unstarted, self.untraced, 0),
        ):
            ours, base = self.instructions(variables, nodes), self.instructions(baseline, nodes)
            print(f"  {label:44}{ours[0] - base[0]:10.0f}{ours[1] - base[1]:13.0f}", flush=True)

    def report_memory(self) -> None:
        print("Peak memory beyond CUPTI's, MiB")
        # The first four run at the untraced pace of `storm` on an H200.
        for label, job in (
            ("1 million launches", self.program(1_000_000, 0, kernel_ns=4000)),
            ("10 million launches", self.program(10_000_000, 0, kernel_ns=4000)),
            ("10 million launches on 8 threads", self.program(10_000_000, 0, 8, kernel_ns=11000)),
            ("30 million graph nodes", self.program(30_000_000, GRAPH_NODES, kernel_ns=500)),
            ("the same, as fast as the fake can", self.program(30_000_000, GRAPH_NODES)),
        ):
            peaks_kib = []
            for variables in (self.traced, self.floor):
                with tempfile.TemporaryDirectory() as folder:
                    self.run(["time", "--format=%M", "--output=peak"], variables, job, folder)
                    peaks_kib.append(int((Path(folder) / "peak").read_text()))
            print(f"  {label:44}{(peaks_kib[0] - peaks_kib[1]) / 1024:10.1f}", flush=True)

    def report_start(self) -> None:
        added = []
        for _ in range(STARTS):
            took = {}
            for traced in random.sample([True, False], 2):
                start = time.perf_counter()
                subprocess.run([TRUE], env=self.traced if traced else self.untraced, check=True)
                took[traced] = time.perf_counter() - start
            added.append(1000 * (took[True] - took[False]))
        low, median, high = statistics.quantiles(added, n=4)
        print(f"Added to {TRUE}: {median:.2f} ms (quartiles {low:.2f} and {high:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build.resolve()
    if not all(map(shutil.which, ("valgrind", "time"))):
        parser.error("this needs valgrind and GNU time: apt-get install valgrind time")
    if not (build / "bench/cupti_floor.so").exists():
        parser.error("build it first: cmake --build build --target all benchmarks")
    bench = Bench(build)
    bench.report_instructions()
    bench.report_memory()
    bench.report_start()


if __name__ == "__main__":
    main()
