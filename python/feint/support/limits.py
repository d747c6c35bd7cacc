"""The clock and the memory gauge of one run."""

from __future__ import annotations

import time

import psutil

from feint.support.errors import LimitError


class Watch:
    """Tells long computations, which poll it, when to give up."""

    def __init__(self, timeout: float | None = None, max_memory: int | None = None) -> None:
        self.timeout = timeout
        self.max_memory = max_memory
        self._start = time.monotonic()
        self._memory, self._next_reading = 0, 0.0

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def exceeded(self, time_share: float = 1.0, memory_share: float = 1.0) -> str | None:
        """Which limit, if any, the run has used more than the given share of."""
        if self.timeout is not None and self.elapsed() > self.timeout * time_share:
            return "the time limit (--timeout)"
        if self.max_memory is not None and self._held() > self.max_memory * memory_share:
            return f"the memory limit of {self.max_memory / 2**30:.3g} GiB (--max-memory)"
        return None

    def check(self) -> None:
        if limit := self.exceeded():
            raise LimitError(f"The run reached {limit}.")

    def _held(self) -> int:
        # A reading costs as much as many a step between two polls.
        if (now := self.elapsed()) >= self._next_reading:
            self._memory, self._next_reading = resident_memory(), now + 0.005
        return self._memory


def resident_memory() -> int:
    return int(psutil.Process().memory_info().rss)
