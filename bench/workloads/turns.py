"""Lets bench/overhead.py start many slow-starting jobs at once and then time them one by one."""

import os
import time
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
        Path(folder, "waiting").rename(Path(folder, f"waiting-{turn}"))
        while not Path(folder, f"go-{turn}").exists():
            time.sleep(0.01)
        if turn < int(count):
            yield from range(turn, steps, int(count))
