"""The limits of one translation, whose cost can be doubly exponential in the formula."""

from __future__ import annotations

from typing import NoReturn

from feint.support.errors import LimitError
from feint.support.limits import Watch

MAX_STATES = 50_000
MAX_TRANSITIONS = 20_000_000
MAX_STEPS = 5_000_000
"""A step is about one comparison of two clauses."""

_STEPS_BETWEEN_POLLS = 20_000


class Effort:
    def __init__(self, watch: Watch | None) -> None:
        self._watch = watch
        self._steps = 0
        self._next_poll = 0

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps < self._next_poll:
            return
        self._next_poll = self._steps + _STEPS_BETWEEN_POLLS
        if self._steps > MAX_STEPS:
            refuse(MAX_STEPS, "steps to build")
        if self._watch is not None:
            self._watch.check()


def refuse(limit: int, unit: str) -> NoReturn:
    raise LimitError(
        f"The property's automaton needs more than the limit of {limit:,} {unit}. "
        "Lower its step bounds, or split it into simpler properties."
    )
