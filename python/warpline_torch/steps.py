"""Finds training steps: one ends, and the next begins, when an optimizer has stepped."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpline_torch.native import Native


class Steps:
    """With several optimizers, the one that steps last in a round ends the step.

    The range opened after the final step is never closed, which is how readers know that it is
    no step.
    """

    def __init__(self, native: Native) -> None:
        self._native = native
        self._number = 0
        self._handle: int | None = None
        self._known: set[int] = set()
        self._stepped: set[int] = set()  # Within this step.
        self._last_of_round = 0

    def begin(self) -> None:
        if self._handle is None:
            self._handle = self._native.start_step(self._number)

    def optimizer_stepped(self, optimizer: int) -> None:
        # One that steps twice shows that the last of the round has retired.
        if optimizer not in self._known or optimizer in self._stepped:
            self._last_of_round = optimizer
        self._known.add(optimizer)
        self._stepped.add(optimizer)
        if optimizer == self._last_of_round and self._handle is not None:
            self._stepped.clear()
            self._native.end_step(self._handle)
            self._number += 1
            self._handle = self._native.start_step(self._number)
