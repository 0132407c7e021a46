#!/usr/bin/env python3
"""Prints what --torch adds to a step of `train.py small`, over plain tracing.

torch_cost.py [ROUNDS]
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TRAIN = [sys.executable, "bench/workloads/train.py", "small", "--steps", "100"]

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-4:])
with tempfile.TemporaryDirectory() as scratch:
    traced = [Path(os.environ["BUILD"], "bin/warpline"), "--quiet", "-f", "-o", f"{scratch}/t.wlt"]
    prefixes = {"traced": traced, "--torch": [*traced, "--torch"]}
    times = {name: [] for name in prefixes}
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 3):
        for name in random.sample(list(prefixes), len(prefixes)):
            output = subprocess.run(prefixes[name] + TRAIN, check=True, stdout=subprocess.PIPE)
            times[name].append(float(output.stdout.split()[-1]))
for name, values in times.items():
    print(f"{name}: {statistics.median(values):.2f} ms a step ({min(values)} to {max(values)})")
