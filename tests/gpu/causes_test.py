"""Warpline names the planted line of each example that has one, and nothing in its fixed twin."""

import os
import signal
import subprocess
import sys
import time

from gpu_case import EXAMPLES, WARPLINE, GpuCase, example, main, planted


class Causes(GpuCase):
    def text(self, *arguments):
        text = " ".join(self.run_job(WARPLINE, *arguments).stdout.split())
        print(text[:1500])
        return text

    def check_finding(self, name, words):
        flawed = self.trace(sys.executable, self.script(name), keep=name)
        top = flawed.report("analyze")["findings"][0]["causes"][0]
        self.assertIn(words, self.text("analyze", flawed.path))
        self.assertEqual(
            f"{os.path.basename(top['file'])}:{top['line']}", planted(self.script(name))
        )
        fixed = self.trace(sys.executable, self.script(name), "fixed", keep=f"{name}-fixed")
        # On a slow host, uploading the weights is over 5% of so short a run, and rightly found.
        others = [
            finding
            for finding in fixed.report("analyze")["findings"]
            if {cause["function"] for cause in finding["causes"]} != {"make_model"}
        ]
        self.assertEqual(others, [])

    def test_slow_loader(self):
        self.check_finding("slow_loader", "waiting for the DataLoader")

    def test_garbage(self):
        self.check_finding("garbage", "garbage collection")

    def test_item_in_loop(self):
        self.check_finding("item_in_loop", ".item()")

    def check_fault(self, source, *command):
        flawed = self.trace(*command, status=1, keep=source.stem)
        banner = flawed.job.stderr[flawed.job.stderr.index("GPU fault") :].split("\n\n")[0]
        print(banner)
        self.assertIn(planted(source), banner)
        self.assertIsNone(self.trace(*command, "fixed").process["fault"])

    def test_bad_index(self):
        self.check_fault(self.script("bad_index"), sys.executable, self.script("bad_index"))

    def test_bad_write(self):
        self.check_fault(EXAMPLES / "bad_write.cu", example("bad_write"))

    def test_stuck_rank(self):
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "4"]
        command.append(self.script("stuck_rank"))
        path = self.folder / "stuck.wlt"
        place = planted(self.script("stuck_rank"))
        with subprocess.Popen([WARPLINE, "-o", path, *command], stdout=subprocess.PIPE) as job:
            try:
                next(line for line in job.stdout if line.startswith(b"step 4"))
                deadline = time.monotonic() + 10
                while place not in self.text("info", path) and time.monotonic() < deadline:
                    time.sleep(1)
                time.sleep(1)
                text = self.text("info", path)
            finally:
                job.send_signal(signal.SIGTERM)
        self.keep(path, "stuck_rank")
        for report in (text, self.text("info", path)):
            self.assertRegex(report, rf"(?i)rank 3\b.{{0,80}}{place}.*ranks 0-2")
        fixed = self.trace(*command, "fixed")
        self.assertNotIn(place, self.text("info", fixed.path))


if __name__ == "__main__":
    main()
