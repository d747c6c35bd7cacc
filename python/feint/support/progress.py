"""How a long call tells its caller where it is."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast


@dataclass(frozen=True)
class Progress:
    """Where an analysis, a training run or a sweep is. What does not apply is 0."""

    phase: str
    """What is under way, such as "exploring", "solving" or "sampling"."""
    states: int = 0
    """In the model that is being built or solved."""
    queries: int = 0
    """The observations put to the network so far."""
    seconds: float = 0.0
    done: float = 0
    total: float = 0
    """With `done`, for work of a known size: its steps, runs, episodes or jobs."""
    run: str = ""
    """Which model an analysis is at: "clean" or "attacked"."""

    @property
    def share_done(self) -> float:
        """From 0 to 1. A run that reaches its aim ends early."""
        return self.done / self.total if self.total else 0.0

    @property
    def text(self) -> str:
        """The same as `phase`."""
        return self.phase


Listener = Callable[[Progress], None] | None
StageListener = Callable[[str, int, int], None]
"""Takes only `phase`, `done` and `total`. The simulator's functions accept this form too."""


def as_listener(given: Listener | StageListener) -> Listener:
    if given is None:
        return None
    try:
        inspect.signature(given).bind("", 0, 0)
    except (TypeError, ValueError):
        return cast(Listener, given)
    return lambda at: cast(StageListener, given)(at.phase, int(at.done), int(at.total))
