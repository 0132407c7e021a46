"""What --torch does to a Python that has no real PyTorch."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HOOK = os.environ["HOOK_FOLDER"]


class StartUp(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def python(self, code, path, program=sys.executable):
        environment = dict(os.environ, PYTHONPATH=":".join(map(str, path)))
        done = subprocess.run(
            [program, "-c", code], env=environment, capture_output=True, text=True, check=True
        )
        return done.stdout, done.stderr

    def test_leaves_path_and_modules_alone(self):
        code = "import sys; print(sys.path, sorted(set(sys.modules) - {%r, %r}))"
        code %= ("sitecustomize", "warpline_torch")
        self.assertEqual(self.python(code, [HOOK, self.folder]), self.python(code, [self.folder]))

    def test_runs_the_users_sitecustomize_once(self):
        (self.folder / "sitecustomize.py").write_text("print('mine'); value = 7")
        code = "import sitecustomize; print(sitecustomize.value)"
        self.assertEqual(self.python(code, [HOOK, HOOK, self.folder]), ("mine\n7\n", ""))

    def test_reports_a_broken_sitecustomize_as_python_would(self):
        (self.folder / "sitecustomize.py").write_text("import absent_module")
        self.assertEqual(self.python("", [HOOK, self.folder]), self.python("", [self.folder]))

    def test_runs_the_sitecustomize_of_a_virtual_environment(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder], check=True)
        (packages,) = self.folder.glob("lib/python*/site-packages")
        (packages / "sitecustomize.py").write_text("print('mine')")
        program = self.folder / "bin/python"
        self.assertEqual(self.python("", [HOOK], program), self.python("", [], program))

    def test_an_unusable_torch_still_imports(self):
        (self.folder / "torch.py").write_text("value = 7")
        code = "import torch; print(torch.value, type(torch.__loader__).__name__)"
        out, err = self.python(code, [HOOK, self.folder])
        self.assertEqual(out, "7 SourceFileLoader\n")
        self.assertRegex(err, r"^warpline: --torch: no labels .* Tracing goes on.\n$")

    def test_looking_for_torch_does_not_load_it(self):
        (self.folder / "torch.py").write_text("print('loaded')")
        code = "import importlib.util; print(importlib.util.find_spec('torch').name)"
        self.assertEqual(self.python(code, [HOOK, self.folder]), ("torch\n", ""))


if __name__ == "__main__":
    unittest.main()
