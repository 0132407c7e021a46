"""Python runs this at start-up, because `warpline --torch` puts its folder on PYTHONPATH."""

import os
import sys

import warpline_torch


def _hand_over() -> None:
    """Leaves sys.path as it would be without us, and runs the sitecustomize that we hid."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


warpline_torch.watch_for_torch()
_hand_over()
