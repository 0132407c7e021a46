"""Lets bench/overhead.py start many jobs at once and then time them one by one."""

import os
from collections.abc import Iterator
from pathlib import Path


def turns(steps: int) -> Iterator[int]:
    """Counts the steps. With BENCH_TURNS=COUNT:FOLDER, waits for a turn before each share."""
    if "BENCH_TURNS" not in os.environ:
        yield from range(steps)
        return
    count, folder = os.environ["BENCH_TURNS"].split(":", 1)
    for turn in range(int(count) + 1):
        Path(folder, "waiting").write_text(str(os.getpid()))
        with open(Path(folder, "go"), "rb", buffering=0) as go:
            go.read(1)
        if turn < int(count):
            yield from range(turn, steps, int(count))
