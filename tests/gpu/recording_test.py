"""CUDA programs in C++ are recorded exactly."""

from gpu_case import BUILD, WARPLINE, GpuCase, Trace, example, main

STORM_WARM_UP = 2000


class Recording(GpuCase):
    def test_stream_sum_holds_exactly_the_profiled_span(self):
        (self.folder / "stream_sum").symlink_to(example("stream_sum"))
        flags = "-o stream_sum.nvvp -f --csv --profile-from-start off ./stream_sum"
        job = self.run_job(WARPLINE, *flags.split())
        self.keep(self.folder / "stream_sum.wlt", "stream_sum")
        self.assertIn("(correct)", job.stdout)
        for name in ("stream_sum.wlt", "stream_sum.nvvp"):
            trace = Trace(self.folder / name, job)
            self.assert_whole(trace, 24)
            self.assertEqual(trace.kernels(), {"square": 12, "sum": 12})
            self.assertEqual(sorted(trace.counts("copies").values()), [12, 12, 12])
            calls = {"cudaLaunchKernel": 24, "cudaMemcpyAsync": 24, "cudaMemsetAsync": 12}
            self.assertEqual(trace.counts("calls"), calls | {"cudaStreamSynchronize": 12})
            self.assertEqual(trace.counts("ranges"), {"pass": 3})

    def test_plain_preload_gives_the_same_kernels(self):
        path = self.folder / "plain.wlt"
        library = str(BUILD / "lib/libwarpline.so")
        job = self.run_job(example("stream_sum"), LD_PRELOAD=library, WARPLINE_OUTPUT=str(path))
        plain = Trace(path, job)
        self.assert_whole(plain, 33)
        self.assertEqual(plain.kernels(), self.trace(example("stream_sum")).kernels())
        self.assertEqual(plain.process["errors"], [])

    def test_launches_keep_their_name_and_link_without_callbacks(self):
        trace = self.trace(example("storm"), "launch", 20000, 4, WARPLINE_LOG="debug", keep="storm")
        self.assert_whole(trace, 80000 + STORM_WARM_UP)
        self.assertEqual(trace.counts("calls")["cudaLaunchKernel"], 80000 + STORM_WARM_UP)
        self.assertIn("No more callbacks for cudaLaunchKernel", trace.job.stderr)
        self.assertNotIn("needs its callbacks", trace.job.stderr)

    def test_switching_under_load(self):
        for flags in ("--mode light", "--delay 150ms --duration 100ms") * 3:
            trace = self.trace(example("storm"), "launch", 60000, 8, flags=flags)
            self.assertTrue(trace.info["complete"], trace.process["missing"])
            if "light" in flags:
                self.assertEqual(trace.info["kernels"], 480000 + STORM_WARM_UP)

    def test_driver_only(self):
        for timer in ("cupti", "events"):
            trace = self.trace(example("driver_only"), flags=f"--timer {timer}")
            self.assert_whole(trace, 1000)
            self.assertEqual(trace.kernels(), {"from_ptx": 1000})
            self.assertEqual(trace.counts("calls")["cuLaunchKernelEx"], 300)
            self.assertEqual(sum(trace.counts("copies").values()), 2)

    def test_graph_replay(self):
        nodes = 101 * 500
        self.assert_whole(self.trace(example("storm"), "graph", 100), STORM_WARM_UP + nodes)
        for flags in ("--graph-trace graph", "--timer events"):
            trace = self.trace(example("storm"), "graph", 100, flags=flags)
            self.assert_whole(trace, STORM_WARM_UP)
            self.assertEqual(sorted(trace.kernels().values()), [101, STORM_WARM_UP])
        light = self.trace(example("storm"), "graph", 100, flags="--mode light")
        self.assertEqual(light.info["kernels"], STORM_WARM_UP + nodes)

    def test_graph_nodes_keep_their_times_and_end_with_the_window(self):
        replays = (example("storm"), "graph", 2000)
        mean_ns = self.trace(*replays).kernel("empty")["average_ns"]
        for flags in ("--mode light", "--mode light", "--delay 600ms --duration 100ms"):
            trace = self.trace(*replays, flags=flags, keep="graph_window")
            row = trace.kernel("empty")
            self.assertAlmostEqual(row["average_ns"] / mean_ns, 1, delta=0.2, msg=flags)
            self.assertTrue(trace.info["complete"], trace.process["missing"])
            if "light" in flags:
                self.assertLess(row["sampled"], 50_000)

    def test_a_thousand_windows(self):
        trace = self.trace(example("scenes"), "windows", flags="--profile-from-start off")
        self.assert_whole(trace, 1000)
        self.assertEqual(trace.kernels(), {"inside": 1000})

    def test_windows_with_pauses_between(self):
        for start in ("on", "off"):
            trace = self.trace(example("scenes"), "pauses", flags=f"--profile-from-start {start}")
            self.assert_whole(trace, 600)
            self.assertEqual(trace.kernels(), {"inside": 400, "nap": 200})
            (memsets,) = trace.summary["copies"]
            self.assertEqual((memsets["count"], memsets["bytes"]), (400, 400 * 64))

    def test_capture_range(self):
        trace = self.trace(example("scenes"), "ranges", flags="--capture-range step:3:2")
        self.assertEqual(trace.kernels(), {"inside": 4 + 5})

    def test_all_calls(self):
        trace = self.trace(example("stream_sum"), flags="--profile-api-trace all")
        self.assert_whole(trace, 33)
        self.assertEqual(trace.info["launches"], 33)
        self.assertIn("cuCtxGetCurrent", trace.counts("calls"))

    def test_failed_calls(self):
        trace = self.trace(example("scenes"), "failures")
        errors = {error["function"]: error["error"] for error in trace.process["errors"]}
        self.assertEqual(set(errors), {"cudaSetDevice", "cudaMalloc", "cudaLaunchKernel"})
        self.assertEqual(errors["cudaMalloc"], "cudaErrorMemoryAllocation")
        self.assert_whole(trace, 1)

    def test_polls_are_folded(self):
        trace = self.trace(example("scenes"), "polls")
        self.assertGreater(trace.counts("calls")["cudaStreamQuery"], 1000)
        self.assertLess(trace.info["events"], 50)

    def test_unified_memory(self):
        flags = "--unified-memory-profiling per-process-device"
        trace = self.trace(example("scenes"), "managed", flags=flags, keep="managed")
        self.assert_whole(trace, 1)
        self.assertGreaterEqual(len(trace.summary["unified_memory"]), 3)

    def test_event_times_agree_with_cupti(self):
        means = [
            self.trace(example("storm"), "spin", 2000, 100, flags=f"--timer {timer}").kernel("spin")
            for timer in ("cupti", "events")
        ]
        cupti_ns, events_ns = (row["average_ns"] for row in means)
        print(f"[CUPTI {cupti_ns:.0f} ns, events {events_ns:.0f} ns]", end=" ", flush=True)
        self.assertAlmostEqual(events_ns / cupti_ns, 1, delta=0.05)


if __name__ == "__main__":
    main()
