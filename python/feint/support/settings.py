"""How a run computes: its shortcuts, threads and precision."""

from __future__ import annotations

from msgspec import Struct

from feint.support.resources import available_cores
from feint.support.shortcuts import SHORTCUTS


class Settings(Struct, frozen=True):
    exact: bool = False
    tie_tolerance: float = 0.0
    given_threads: int | None = None
    shortcuts: frozenset[str] = frozenset(SHORTCUTS)
    counts_starts: bool = False

    @property
    def threads(self) -> int:
        return self.given_threads or available_cores()

    def uses(self, shortcut: str) -> bool:
        return shortcut in self.shortcuts
