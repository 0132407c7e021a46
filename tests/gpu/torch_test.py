"""--torch: the share of kernel time that it attributes, torch.compile and CUDA graphs."""

import json
import sys

from gpu_case import ROOT, TRAIN, WARPLINE, GpuCase, main


class Torch(GpuCase):
    def by(self, grouping, trace):
        job = self.run_job(WARPLINE, "summary", "--by", grouping, "--json", trace.path)
        report = json.loads(job.stdout)
        return report | {"rows": {row["name"]: row for row in report["rows"]}}

    def test_training(self):
        command = (sys.executable, TRAIN, "small", "--steps", 20)
        trace = self.trace(*command, flags="--torch", keep="train_torch")
        modules = self.by("module", trace)
        share = 1 - modules["outside"]["kernel_ns"] / modules["all"]["kernel_ns"]
        print(f"kernel time in a module or the optimizer: {100 * share:.1f}%")
        self.assertGreaterEqual(share, 0.95)
        self.assertLessEqual({"layers.0.linear1", "optimizer.AdamW"}, set(modules["rows"]))
        self.assertLessEqual({"aten::linear", "AddmmBackward0"}, set(self.by("op", trace)["rows"]))
        self.assertEqual(list(self.by("step", trace)["rows"]), [f"step {n}" for n in range(30)])

    def test_compile_and_graphs(self):
        trace = self.trace(
            sys.executable,
            ROOT / "tests/gpu/programs/compile_and_graphs.py",
            flags="--torch",
            keep="compile_torch",
            TORCHINDUCTOR_COMPILE_THREADS="1",
        )
        self.assertGreater(self.by("module", trace)["rows"]["Compiled"]["kernels"], 0)
        self.assertEqual(self.by("range", trace)["rows"]["replay"]["kernels"], 3 * 2)


if __name__ == "__main__":
    main()
