"""The network's answers, kept from one exploration to the next."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from feint import _core

if TYPE_CHECKING:
    from feint.languages.model import Model
    from feint.policies.matching import MatchedPolicy
    from feint.policies.policy import Policy

P = ParamSpec("P")
T = TypeVar("T")


class Stopwatch(Generic[P, T]):
    """A function that adds up the time spent in it."""

    def __init__(self, function: Callable[P, T]) -> None:
        self._function = function
        self.seconds = 0.0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        start = time.perf_counter()
        try:
            return self._function(*args, **kwargs)
        finally:
            self.seconds += time.perf_counter() - start


@dataclass(frozen=True)
class Wiring:
    """All that makes the cached answers what they are."""

    model: Model
    policy: Policy
    threads: int | None
    tie_tolerance: float
    is_remembering: bool


class Actor:
    """A policy in a model, with what it has answered so far."""

    def __init__(self, wiring: Wiring, margin: int, cache_bytes: int) -> None:
        matched = wiring.policy.match(wiring.model, threads=wiring.threads)
        program = wiring.model.program
        self.matched: MatchedPolicy = matched
        self.margin = margin
        self.controlled = [program.actions.index(action) for action in matched.actions]
        """The program's action for each of the policy's."""
        self.ranges = [
            (program.variables[i].low, program.variables[i].high) for i in matched.variables
        ]
        self.scores: Stopwatch[Any, Any] = Stopwatch(matched.scores)
        self.gradient: Stopwatch[Any, Any] = Stopwatch(matched.gradient)
        self.gradient_signs: dict[bytes, bytes] | None = {} if wiring.is_remembering else None
        self.agent = _core.Agent(
            program.variables,
            matched.variables,
            margin,
            matched.actions,
            matched.on_disabled,
            wiring.tie_tolerance,
            self.scores,
            matched.is_raw,
            cache_bytes if wiring.is_remembering else 0,
        )

    @property
    def seconds(self) -> float:
        return self.scores.seconds + self.gradient.seconds


class Cache:
    """Pass one as `cache=` to let calls with the same Model and Policy share the network's answers.

    It holds those of the latest pair, and serves one thread at a time.
    """

    def __init__(self) -> None:
        self._latest: tuple[Wiring, Actor] | None = None

    def _actor(self, wiring: Wiring, margin: int, cache_bytes: int) -> Actor:
        if not self._latest or self._latest[0] != wiring or self._latest[1].margin < margin:
            self._latest = wiring, Actor(wiring, margin, cache_bytes)
        return self._latest[1]
