"""The limits of one run on time, memory and states."""

from __future__ import annotations

import copy
import math
import os
import time
from collections.abc import Callable

from feint.support.errors import LimitError, Reason
from feint.support.spelling import setting

MAX_BUDGET = 100_000
"""The most steps that an attacker with a budget may attack."""
SCIPY_ENTRIES = 1_000_000_000
"""The most entries of a matrix for SciPy's LU and graph searches, which count them in 32 bits."""


class Watch:
    """Tells long computations, which poll it, when to give up.

    `on_poll` hears of every poll, with the limit that has been reached, if any.
    """

    def __init__(
        self,
        timeout: float | None = None,
        max_memory: int | None = None,
        max_states: int | None = None,
        on_poll: Callable[[Reason | None], None] = lambda reached: None,
    ) -> None:
        self.timeout, self.max_memory, self.max_states = timeout, max_memory, max_states
        self._on_poll = on_poll
        self._start = time.monotonic()
        self._allowed_memory = max_memory
        self._memory, self._next_reading = 0, 0.0

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def part(self, time_share: float, memory_share: float = 1.0) -> Watch:
        """A watch for one step of the run, which may use these shares of what is left."""
        part = copy.copy(self)
        if self.timeout is not None:
            part.timeout = self.timeout - (1 - time_share) * max(self.timeout - self.elapsed(), 0)
        if (allowed := self._allowed_memory) is not None:
            part._allowed_memory = allowed - int(
                (1 - memory_share) * max(allowed - self._held(), 0)
            )
        return part

    def reporting_to(self, on_poll: Callable[[Reason | None], None]) -> Watch:
        other = copy.copy(self)
        other._on_poll = on_poll
        return other

    def with_timeout(self, seconds: float | None) -> Watch:
        """The same, but with this much time from now on."""
        other = copy.copy(self)
        other.timeout = None if seconds is None else self.elapsed() + seconds
        return other

    def with_any_size(self) -> Watch:
        """The same, but with no limit on states or memory."""
        other = copy.copy(self)
        other.max_states = other._allowed_memory = None
        return other

    def room(self) -> float:
        """The bytes that may still be taken. A step that can't be stopped asks before it starts."""
        allowed = self._allowed_memory
        return math.inf if allowed is None else max(allowed - resident_memory(), 0)

    def require_room(self, size: float, work: str = "It") -> None:
        """Raises LimitError unless `size` more bytes fit."""
        if size > self.room():
            self._on_poll(limit := Reason.MEMORY_LIMIT)
            raise LimitError(
                f"{work} takes about {size / 2**30:.2g} GiB more, which is beyond "
                f"{self.describe(limit)}.",
                reason=limit,
            )

    def exceeded(self) -> Reason | None:
        """The limit on time or memory that has been reached, if any."""
        reached = None
        if self.timeout is not None and self.elapsed() > self.timeout:
            reached = Reason.TIME_LIMIT
        elif self._allowed_memory is not None and self._held() > self._allowed_memory:
            reached = Reason.MEMORY_LIMIT
        self._on_poll(reached)
        return reached

    def check(self) -> None:
        if reached := self.exceeded():
            raise LimitError(f"The run reached {self.describe(reached)}.", reason=reached)

    def describe(self, limit: Reason) -> str:
        if limit == Reason.MEMORY_LIMIT and self.max_memory:
            return (
                f"the memory limit of {self.max_memory / 2**30:.3g} GiB ({setting('max_memory')})"
            )
        if limit == Reason.STATE_LIMIT:
            return f"the state limit of {self.max_states:,} ({setting('max_states')})"
        return f"the time limit ({setting('timeout')})"

    def _held(self) -> int:
        # A reading costs as much as many a step between two polls.
        if (now := self.elapsed()) >= self._next_reading:
            self._memory, self._next_reading = resident_memory(), now + 0.005
        return self._memory


def resident_memory() -> int:
    """In bytes. Linux tells it directly, which spares a small run the import of psutil."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:  # noqa: PTH123
            return int(file.read(256).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        import psutil

        return int(psutil.Process().memory_info().rss)
