"""Labels a PyTorch program's GPU work by module, operator and step.

Every Python process of the job loads this file, so it imports nothing more until the program
itself imports torch, and keeps to syntax that any Python 3 reads.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def warn(message: str) -> None:
    if sys.stderr is not None:
        sys.stderr.write("warpline: --torch: " + message + "\n")


def _after_import(module: "ModuleType") -> None:
    try:
        from warpline_torch import hooks

        if module.__name__ == "torch":
            hooks.install()
        else:
            hooks.hide_from_compiler(module.skip_code)
    except Exception as error:  # noqa: BLE001 - no failure of ours may stop the job.
        _watcher.names = ()
        warn("no labels with this PyTorch and Python (" + str(error) + "). Tracing goes on.")


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _after_import(module)


class _Watcher:
    def __init__(self) -> None:
        self.names = ("torch", "torch._dynamo.eval_frame")  # type: tuple[str, ...]

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in self.names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                # A plain folder that happens to be called torch has no loader.
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


_watcher = _Watcher()


def watch_for_torch() -> None:
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
