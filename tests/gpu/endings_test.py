"""The trace outlives the job."""

import signal

from gpu_case import BUILD, GpuCase, Trace, example, main

ENDINGS = {
    "return": 0,
    "_exit": 0,
    "abort": -signal.SIGABRT,
    "segv": -signal.SIGSEGV,
    "kill": -signal.SIGKILL,
    "term": -signal.SIGTERM,
    "reset": 0,
    "fault": 1,
}


class Endings(GpuCase):
    def alone(self, name, *command, status, **variables):
        """Records with no launcher."""
        path = self.folder / f"{name}.wlt"
        variables |= {"LD_PRELOAD": str(BUILD / "lib/libwarpline.so"), "WARPLINE_OUTPUT": str(path)}
        return Trace(path, self.run_job(*command, status=status, **variables))

    def assert_kernel(self, trace, name, count, untimed):
        row = trace.kernel(name)
        self.assertEqual((row["count"], row["untimed"]), (count, untimed))

    def test_every_ending_after_a_pause(self):
        for how, status in ENDINGS.items():
            with self.subTest(how):
                trace = self.alone(how, example("endings"), how, 500, status=status)
                self.assert_kernel(trace, "before", 1000, 0)

    def test_every_ending_at_once(self):
        for how, status in ENDINGS.items():
            with self.subTest(how):
                trace = self.alone(how, example("endings"), how, status=status)
                self.assertEqual(trace.kernel("before")["count"], 1000)

    def test_event_timer_through_a_kill_and_a_reset(self):
        for how in ("kill", "reset", "fault"):
            with self.subTest(how):
                command = (example("endings"), how, 500)
                trace = self.alone(how, *command, status=ENDINGS[how], WARPLINE_TIMER="events")
                self.assert_kernel(trace, "before", 1000, 0)

    def test_fault(self):
        trace = self.trace(example("endings"), "fault", status=1, keep="fault")
        self.assert_kernel(trace, "before", 1000, 0)
        self.assertEqual(trace.process["fault"]["error"], "cudaErrorIllegalAddress")
        self.assertEqual(trace.process["fault"]["function"], "cudaDeviceSynchronize")
        self.assertEqual(trace.process["in_flight"], ["bad_write"])
        self.assertIn("compute-sanitizer", trace.job.stderr)

    def test_assert_and_trap(self):
        for scene, kernel in (("assert", "asserts"), ("trap", "traps")):
            trace = self.trace(example("scenes"), scene, status=1)
            self.assert_kernel(trace, "inside", 100, 0)
            self.assertEqual(trace.process["fault"]["suspects"], [kernel])

    def test_hang(self):
        trace = self.trace(example("endings"), "hang", status=128 + signal.SIGKILL, keep="hang")
        self.assert_kernel(trace, "before", 1000, 0)
        self.assertEqual(trace.process["in_flight"], ["stuck"])

    def test_hang_beside_work(self):
        trace = self.trace(example("scenes"), "hang", status=128 + signal.SIGALRM)
        # CUPTI holds back the times of all that the thread launched after the stuck kernel.
        self.assert_kernel(trace, "inside", 1001, 1000)
        (backlog,) = trace.process["backlogs"]
        self.assertEqual((backlog["oldest"], backlog["queued_names"]), ("nap", ["outside"]))
        (blocked,) = trace.process["blocked_threads"]
        self.assertEqual(blocked["function"], "cudaStreamSynchronize")

    def test_killed_while_saturated(self):
        row = self.alone("busy", example("scenes"), "saturated", status=-9).kernel("nap")
        self.assertEqual(row["count"], 450)
        self.assertGreaterEqual(row["count"] - row["untimed"], 100)

    def test_long(self):
        trace = self.trace(example("endings"), "long")
        self.assert_whole(trace, 1001)
        self.assertGreater(trace.kernel("stuck")["total_ns"], 4e9)


if __name__ == "__main__":
    main()
