#!/usr/bin/env python3
"""Show where a workload's CPU time goes under each tool, on a real GPU. It needs `perf`.

The jobs run as in overhead.py. Only their timed turns are sampled, so start-up and exit are left
out. "Job" is the program's threads with the driver's and CUPTI's. "Ours" is Warpline's two, or the
floor's one.
"""

import argparse
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from cost_table import print_table
from overhead import WORKLOADS, Bench, Workload, parse_options
from traced_job import TracedJob

SAMPLES_A_SECOND = 5000
OWN_THREAD_PREFIX = "warpline"
PARTS = {
    "driver": r"libcuda\.so",
    "libc": r"libc\.so|libstdc\+\+|ld-linux|\[vdso\]",
    "CUPTI": r"libcupti",
    "Warpline": r"libwarpline",
    "kernel": r"\[kernel",
    "rest": r"",
}


def part_of(library: str) -> str:
    return next(part for part, pattern in PARTS.items() if re.search(pattern, library))


def start_perf(job: TracedJob) -> subprocess.Popen[bytes]:
    flags = f"-q -N -B --sample-cpu -e cpu-clock -F {SAMPLES_A_SECOND} -p {job.pid}".split()
    return subprocess.Popen(["perf", "record", *flags, "-o", job.folder / "perf.data"])


def read_samples(job: TracedJob, cores: list[int]) -> Iterator[tuple[int, str, str, str]]:
    """Gives a count with its thread's name, its library and its function."""
    flags = ["--stdio", "-q", "-t", "\t", "-F", "sample,comm,dso,sym", "-s", "comm,dso,sym"]
    flags += ["-C", ",".join(map(str, cores))]
    report = subprocess.check_output(
        ["perf", "report", *flags, "-i", job.folder / "perf.data"], text=True, errors="replace"
    )
    for line in filter(None, report.splitlines()):
        count, thread, library, function = map(str.strip, line.split("\t", 3))
        yield int(count), thread, library, function.removeprefix("[.] ")


class ProfiledBench(Bench):
    def __init__(self, build: Path, workload: Workload, tools: list[str]) -> None:
        super().__init__(build, workload, tools)
        self.runs: Counter[str] = Counter()
        self.by_part: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.by_function: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def take_turns(self, jobs: list[TracedJob]) -> None:
        recorders = [start_perf(job) for job in jobs]
        try:
            time.sleep(2)  # perf does not say when it has attached.
            super().take_turns(jobs)
        finally:
            for recorder in recorders:
                recorder.send_signal(signal.SIGINT)
            for recorder in recorders:
                recorder.wait()
        for job in jobs:
            self.add(job)

    def add(self, job: TracedJob) -> None:
        self.runs[job.tool] += 1
        # A job is on the pinned cores only during its turns.
        for count, thread, library, function in read_samples(job, self.pinned):
            if thread.startswith(OWN_THREAD_PREFIX):
                self.by_part[job.tool]["ours"] += count
                continue
            self.by_part[job.tool].update({"job": count, part_of(library): count})
            self.by_function[job.tool][f"{library} {function}"] += count

    def in_unit(self, tool: str, samples: int) -> float:
        return samples / self.runs[tool] / SAMPLES_A_SECOND * self.workload.seconds_to_unit()

    def print_parts(self) -> None:
        columns = ["job", *PARTS, "ours"]
        print(f"\nCPU time, {self.workload.unit}")
        print(" " * 10 + "".join(f"{column:>10}" for column in columns))
        for tool, samples in self.by_part.items():
            cells = (f"{self.in_unit(tool, samples[column]):10.3f}" for column in columns)
            print(f"{tool:10}{''.join(cells)}", flush=True)

    def print_functions(self, pattern: str) -> None:
        for tool, samples in self.by_function.items():
            matching = [item for item in samples.most_common() if re.search(pattern, item[0])]
            for function, count in matching[:20]:
                print(f"{tool:10}{self.in_unit(tool, count):10.3f}  {function[:100]}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", metavar="REGEX", help="list the job's 20 costliest of these")
    options = parse_options(parser, rounds=3)
    if not shutil.which("perf"):
        parser.error("perf was not found; put it on the PATH")
    names = options.workloads or [name for name in WORKLOADS if WORKLOADS[name].turns]
    if not all(WORKLOADS[name].turns for name in names):
        parser.error("start-up has no turns to sample; time it with overhead.py")
    failures = 0
    for name in names:
        workload = WORKLOADS[name]
        tools = options.tools or workload.tools.split()
        bench = ProfiledBench(options.build.resolve(), workload, tools)
        bench.run(options.rounds, options.seconds)
        print_table(f"{workload.command}, while sampled: {workload.unit}", bench.results)
        bench.print_parts()
        if options.functions:
            bench.print_functions(options.functions)
        failures += bench.failures
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
