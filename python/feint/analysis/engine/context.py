"""One call of an analysis: its checked options, its clock, and what it has to say."""

from __future__ import annotations

import numbers
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feint import _core
from feint.analysis.options import SHORTCUTS, Options, Progress
from feint.explore.cache import Actor, Cache, Wiring
from feint.languages.model import Model
from feint.model.program import Program
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import UsageError, suggestion
from feint.support.files import PathLike
from feint.support.limits import Watch, resident_memory
from feint.support.resources import available_cores, memory_limit

_OFF_WHEN_EXHAUSTIVE = ("early-stop", "view-skipping", "bracketing")
_MAX_CACHE_BYTES = 2**30
# The rest of the time and memory is kept for solving what has been explored.
_EXPLORING_TIME = 0.75
_EXPLORING_MEMORY = 0.35


class Context(Watch):
    def __init__(self, model: Model, policy: Policy | None, options: Options) -> None:
        _check_arguments(model, policy, options)
        self.memory = memory_limit(options.get("max_memory"))
        super().__init__(_size(options.get("timeout"), "The timeout"), self.memory)
        self.model, self.policy, self.options = model, policy, options
        self.exact = bool(options.get("exact"))
        self.tie_tolerance = _size(options.get("tie_tolerance"), "The tie tolerance") or 0.0
        self.max_states = _count(options.get("max_states"), "The state limit", 2**62)
        self._given_threads = _count(options.get("threads"), "The number of threads", 1024)
        self.threads = self._given_threads or available_cores()
        self.notes: dict[str, None] = {}
        self.limit_reached = False
        self.near_ties = 0
        self.states = 0
        self._off = _shortcuts_off(options)
        held = min(resident_memory() / self.memory, 1)
        self._exploring_memory = held + _EXPLORING_MEMORY * (1 - held)
        self._seconds = dict.fromkeys(("parse", "explore", "solve"), 0.0)
        self._phase = "parse"
        self._next_report = 0.0
        self._dynamics: _core.Dynamics | None = None
        self._actor: Actor | None = None
        self._queries_before, self._policy_seconds_before = 0, 0.0

    def uses(self, shortcut: str) -> bool:
        return shortcut not in self._off

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def compile(self, query: Query | PathLike) -> Query:
        """The one property that `query` stands for."""
        with self.phase("parse"):
            if not isinstance(query, Query):
                queries = self.model.queries(query)
                if len(queries) != 1:
                    raise UsageError(
                        f"This takes one property, and got {len(queries)}. "
                        "Call it for each of model.queries(…)."
                    )
                self.model.check_constants_used(queries)
                query = queries[0]
            elif query.program.commands != self.model.program.commands:
                raise UsageError("The property was compiled for another model.")
            self.load(query.program)
            return query

    def load(self, program: Program) -> None:
        self._dynamics = _core.Dynamics(program, self.uses("guard-index"))

    def connect(self, margin: int) -> None:
        """Wire the policy to the model, for views up to `margin` away from the truth."""
        if self.policy is None:
            raise UsageError("An attack needs a policy to deceive.")
        if self.model.program.is_dtmc:
            raise UsageError(
                f"{self.model.name} is a dtmc, which leaves a policy nothing to choose. "
                "Declare it an mdp, or check it without a policy."
            )
        wiring = Wiring(
            self.model,
            self.policy,
            self._given_threads,
            self.tie_tolerance,
            self.uses("score-cache"),
        )
        with self.phase("parse"):
            cache = self.options.get("cache") or Cache()
            actor = cache._actor(wiring, margin, min(_MAX_CACHE_BYTES, self.memory // 16))
        self._actor = actor
        self._queries_before, self._policy_seconds_before = actor.agent.queries, actor.seconds

    @property
    def dynamics(self) -> _core.Dynamics:
        assert self._dynamics is not None
        return self._dynamics

    @property
    def actor(self) -> Actor:
        assert self._actor is not None
        return self._actor

    @property
    def queries(self) -> int:
        return self._actor.agent.queries - self._queries_before if self._actor else 0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Count the time of a block under `name`, less that of the network."""
        self._phase = name
        start = time.perf_counter() - self._policy_seconds()
        try:
            yield
        finally:
            self._seconds[name] += time.perf_counter() - self._policy_seconds() - start

    def exceeded(self, time_share: float = 1.0, memory_share: float = 1.0) -> str | None:
        # Every long computation polls this, which makes it the place to report progress.
        report = self.options.get("progress")
        if report is not None and (now := self.elapsed()) >= self._next_report:
            self._next_report = now + 0.025
            phase = "solving" if self._phase == "solve" else "exploring"
            report(Progress(phase, self.states, self.queries, now))
        limit = super().exceeded(time_share, memory_share)
        self.limit_reached |= limit is not None
        return limit

    def must_stop_exploring(self, states: int = 0) -> bool:
        self.states = states or self.states
        if limit := self.exceeded(_EXPLORING_TIME, self._exploring_memory):
            self.note(f"Exploring stopped early, to stay within {limit}.")
        return limit is not None

    def summary(self) -> dict[str, Any]:
        """The fields that every Result has."""
        seconds = self._seconds | {"policy": self._policy_seconds(), "total": self.elapsed()}
        about_network = self.policy.network.notes if self.policy and self._actor else []
        return {
            "limit_reached": self.limit_reached,
            "near_ties": self.near_ties,
            "notes": (*about_network, *self.notes),
            "queries": self.queries,
            "seconds": {
                key: seconds[key] for key in ("parse", "explore", "policy", "solve", "total")
            },
        }

    def lift_time_limit(self) -> None:
        """For work on a result that its call has already returned."""
        self.timeout = None
        self.options = self.options | {"progress": None}

    def _policy_seconds(self) -> float:
        return self._actor.seconds - self._policy_seconds_before if self._actor else 0.0


def _check_arguments(model: object, policy: object, options: Options) -> None:
    if not isinstance(model, Model):
        raise UsageError(f"The model must be a feint.Model, not a {type(model).__name__}.")
    if not isinstance(policy, Policy | None):
        raise UsageError(f"The policy must be a feint.Policy, not a {type(policy).__name__}.")
    for name in options.keys() - Options.__annotations__.keys():
        raise UsageError(f"There is no option '{name}'.{suggestion(name, Options.__annotations__)}")


def _shortcuts_off(options: Options) -> set[str]:
    given = options.get("without") or ()
    off = {given} if isinstance(given, str) else set(given)
    for name in off - SHORTCUTS.keys():
        raise UsageError(f"There is no shortcut '{name}'.{suggestion(str(name), SHORTCUTS)}")
    return off | set(_OFF_WHEN_EXHAUSTIVE if options.get("exhaustive") else ())


def _count(value: int | None, what: str, most: int) -> int | None:
    return None if value is None else whole_number(value, what, 1, most)


def _size(value: object, what: str) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or value < 0 or not value <= sys.float_info.max:
        raise UsageError(f"{what} must be a number that is not negative, not {value!r}.")
    return float(value)
