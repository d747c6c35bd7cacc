"""A policy bound to one model, as the core asks it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from feint import _core
from feint.agents.matching import MatchedPolicy
from feint.agents.memory.network import StatefulNetwork
from feint.agents.network import SMALL_NETWORK_ROWS
from feint.ir.program import Program
from feint.support.log import Log

if TYPE_CHECKING:
    from feint.agents.memory.table import Memories

T = TypeVar("T")


class BoundPolicy:
    """Answers for views up to `margin` away from the truth, and remembers its answers.

    The network's time and queries go into `log`. With `cache_bytes` at 0 it remembers nothing.
    """

    def __init__(
        self,
        matched: MatchedPolicy,
        program: Program,
        margin: int,
        tie_tolerance: float,
        cache_bytes: int,
        log: Log,
    ) -> None:
        program = matched.labelled(program)
        self.matched, self.program = matched, program
        self.margin, self.tie_tolerance, self._cache_bytes = margin, tie_tolerance, cache_bytes
        self.controlled = matched.controlled
        """The program's action for each of the policy's."""
        self.ranges = [
            (program.variables[i].low, program.variables[i].high) for i in matched.variables
        ]
        self.gradient_signs: dict[bytes, bytes] | None = {} if cache_bytes else None
        # The core must not hold `self`: the collector can't see a cycle that runs through C++.
        self._meter = _Meter(log)
        self.gradient = self._meter.timed(matched.gradient, are_queries=False)
        self.gradient_of_inputs = self._meter.timed(matched.gradient_of_inputs, are_queries=False)
        self.memories: Memories | None = None
        if isinstance(matched.network, StatefulNetwork):
            from feint.agents.memory.table import Memories

            step = self._meter.timed(matched.step, are_queries=True)
            self.memories = Memories(matched.network, step)
        self.core = _core.Agent(
            program.variables,
            matched.variables,
            margin,
            matched.actions,
            # Under "stop" the labelled program enables every action, so any rule would do.
            "mask" if matched.on_disabled == "stop" else matched.on_disabled,
            tie_tolerance,
            self._meter.timed(matched.scores_of_rows, are_queries=True),
            matched.is_raw,
            cache_bytes,
            matched.sees_enabled,
        )
        if matched.network.is_small:
            self.core.allow_concurrent_calls(SMALL_NETWORK_ROWS)

    def in_program(self, program: Program) -> BoundPolicy:
        """Itself, or the same policy for a program to which a property has added variables."""
        if {v.name for v in program.variables} <= {v.name for v in self.program.variables}:
            return self
        settings = self.margin, self.tie_tolerance, self._cache_bytes
        return BoundPolicy(self.matched, program, *settings, self.log)

    def scores(self, views: NDArray[Any], enabled: NDArray[Any], on_inputs: bool) -> NDArray[Any]:
        """For views that need not be whole, or for the network's inputs. None is remembered."""
        scores = self.matched.scores_of_inputs if on_inputs else self.matched.scores
        return self._meter.timed(scores, are_queries=True)(views, enabled).astype(float)

    @property
    def log(self) -> Log:
        """That of the present call."""
        return self._meter.log

    def report_to(self, log: Log) -> None:
        self._meter.log = log


class _Meter:
    """Counts the time in which the network runs, once even where several calls overlap."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self._lock, self._counted_until = threading.Lock(), 0.0

    def timed(self, network: Callable[..., T], *, are_queries: bool) -> Callable[..., T]:
        def call(views: NDArray[Any], *rest: Any) -> T:
            start = time.perf_counter()
            answer = network(views, *rest)
            with self._lock:
                start, self._counted_until = max(start, self._counted_until), time.perf_counter()
                self.log.count_network(self._counted_until - start, len(views) * are_queries)
            return answer

        return call
