"""analyze finds the flaw in each of examples/flaws, and nothing in its fixed twin."""

from gpu_case import ROOT, GpuCase, example, main


class Flaws(GpuCase):
    def findings(self, name, variant):
        # Started by a bare name, so that a kept trace holds no path.
        trace = self.trace(f"./{name}", variant, keep=f"{name}-{variant}")
        return {finding["id"]: finding for finding in trace.report("analyze")["findings"]}

    def test_examples(self):
        names = sorted(source.stem for source in (ROOT / "examples/flaws").glob("*.cu"))
        self.assertTrue(names)
        for name in names:
            (self.folder / name).symlink_to(example(name))
            with self.subTest(name, variant="flawed"):
                self.assertIn(name.replace("_", "-"), self.findings(name, "flawed"))
            with self.subTest(name, variant="fixed"):
                self.assertEqual(self.findings(name, "fixed"), {})


if __name__ == "__main__":
    main()
