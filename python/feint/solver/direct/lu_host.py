"""Orders the states for the core's sparse LU, within the limits on time and memory.

SuperLU can't be interrupted, so an order that may take longer than a moment gets another process.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from feint.solver.numbers import Indices
from feint.solver.process import Process
from feint.support.limits import SCIPY_ENTRIES, Watch
from feint.support.resources import available_memory

if TYPE_CHECKING:
    from feint.solver.direct.ordering import Rows

Poll = Callable[[], None]

_MOMENT = 5e8
"""In the core's units of work, which are about a nanosecond."""
_BYTES_AN_ENTRY = 20
_BYTES_A_ROW = 500
_BYTES_OF_A_PROCESS = 100 * 2**20


class Room:
    """The memory for decompositions. Components that are solved side by side wait for theirs."""

    def __init__(self, watch: Watch) -> None:
        self._size = min(watch.room(), available_memory())
        self._taken, self._changed = 0, threading.Condition()

    def take(self, size: int, poll: Poll) -> bool:
        with self._changed:
            while self._taken + size > self._size >= size:
                self._changed.wait(0.025)
                poll()
            self._taken += size * (size <= self._size)
        return size <= self._size

    def give_back(self, size: int) -> None:
        with self._changed:
            self._taken -= size
            self._changed.notify_all()


class LuHost:
    """For one component, as in `cpp/solve/lu_host.hpp`. Where it fails, other methods go on."""

    def __init__(self, room: Room) -> None:
        self._room, self._held = room, 0

    def order(self, pattern: Rows, work: float, poll: Poll) -> Indices | None:
        entries, rows, is_apart = len(pattern[0]), len(pattern[2]) - 1, work > _MOMENT
        size = _BYTES_AN_ENTRY * entries + _BYTES_A_ROW * rows + _BYTES_OF_A_PROCESS * is_apart
        if entries > SCIPY_ENTRIES or not self.reserve(size, poll):
            return None
        return _order_apart(pattern, poll) if is_apart else _order_here(pattern)

    def reserve(self, size: float, poll: Poll) -> bool:
        self.close()
        if has_room := self._room.take(int(size), poll):
            self._held = int(size)
        return has_room

    def close(self) -> None:
        self._room.give_back(self._held)
        self._held = 0


def _order_here(pattern: Rows) -> Indices | None:
    from feint.solver.direct.ordering import minimum_degree  # SciPy is slow to import.

    try:
        return minimum_degree(pattern)
    except (MemoryError, RuntimeError):
        return None


def _order_apart(pattern: Rows, poll: Poll) -> Indices | None:
    try:
        process = Process("feint.solver.direct.ordering")
        answer: Indices | Exception = process.ask(pattern, poll)
    except (EOFError, OSError):
        return None
    process.kill()
    return None if isinstance(answer, Exception) else answer
