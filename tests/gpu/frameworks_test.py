"""PyTorch, Triton and CuPy are recorded exactly, also beside their own profilers."""

import importlib.util
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_case import FRAMEWORKS, TRAIN, GpuCase, example, main

SMALL = (TRAIN, "small", "--steps", 100)


class Frameworks(GpuCase):
    def program(self, name, *arguments, **options):
        return self.trace(sys.executable, FRAMEWORKS, name, *arguments, **options)

    def test_training_has_the_kernels_that_torch_profiler_counts(self):
        python = sys.executable
        jobs = (
            lambda: self.run_job(python, FRAMEWORKS, "train_under_profiler", *SMALL),
            lambda: self.trace(python, *SMALL, keep="train", WARPLINE_LOG="debug"),
            lambda: self.trace(python, *SMALL, flags="--timer events", keep="train_events"),
            lambda: self.trace(python, *SMALL, flags="--mode light", keep="train_light"),
            lambda: self.trace(python, *SMALL, "--peer", "kineto"),
            lambda: self.program("train_under_profiler", *SMALL),
        )
        with ThreadPoolExecutor(len(jobs)) as pool:
            reference, trace, events, light, beside, both = pool.map(lambda job: job(), jobs)
        kernels = json.loads(reference.stdout.splitlines()[-1])["kernels"]
        size = sum(file.stat().st_size for file in trace.path.iterdir())
        print(f"[{kernels} kernels, {size / trace.info['events']:.2f} bytes an event]", flush=True)
        self.assert_whole(trace, kernels)
        self.assertEqual(trace.info["launches"], kernels)
        self.assertNotIn("needs its callbacks", trace.job.stderr)

        self.assert_whole(events, kernels)
        self.assertEqual(events.counts("kernels"), trace.counts("kernels"))
        self.assertEqual(light.counts("kernels"), trace.counts("kernels"))

        self.assert_whole(beside, kernels)
        self.assertGreater(int(re.search(r"peer_bytes (\d+)", beside.job.stdout)[1]), 500 * kernels)

        # Here the profiler takes CUPTI before CUDA has started.
        self.assert_whole(both, kernels)
        self.assertEqual(both.printed()["kernels"], kernels)
        ours_us = sum(row["total_ns"] for row in both.summary["kernels"]) / 1000
        self.assertAlmostEqual(both.printed()["gpu_us"] / ours_us, 1, delta=0.01)

    def test_before_during_and_after_torch_profiler(self):
        trace = self.program("profiler_twice", TEARDOWN_CUPTI="1")
        self.assert_whole(trace, 5000)
        for span in trace.printed():
            self.assertEqual((span["kernels"], span["nested"]), (1000, 1000))
            self.assertLess(abs(span["median_lag_us"]), 100)

    def test_beside_proton(self):
        trace = self.trace(sys.executable, TRAIN, "small", "--steps", 5, "--peer", "proton")
        self.assert_whole(trace, trace.info["launches"])

    def test_triton_cupy_and_forked_workers(self):
        for name in ("triton_kernel", "cupy_kernels", "forked_workers"):
            with self.subTest(name):
                trace = self.program(name)
                self.assert_whole(trace, trace.printed()["kernels"])

    def test_cupti_12(self):
        triton = Path(importlib.util.find_spec("triton").origin).parent
        library = next(triton.rglob("libcupti.so.12"))
        for command, kernels in ((("launch", 5000), 7000), (("graph", 9), 7000)):
            trace = self.trace(example("storm"), *command, WARPLINE_CUPTI=str(library))
            self.assert_whole(trace, kernels)
            self.assertEqual(trace.process["properties"]["cupti_path"], str(library))
        hang = self.trace(example("endings"), "hang", status=137, WARPLINE_CUPTI=str(library))
        self.assertEqual((hang.info["kernels"], hang.info["untimed_kernels"]), (1001, 1))


if __name__ == "__main__":
    main()
