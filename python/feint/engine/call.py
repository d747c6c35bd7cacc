"""The first steps of every verb: check its options, compile its property, and make its agent."""

from __future__ import annotations

import copy
import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from feint.agents.agent import Agent
from feint.agents.cache import Cache
from feint.agents.memoryless import Greedy, Softmax
from feint.agents.policy import Policy
from feint.engine.options import Options
from feint.engine.scope import scope_of
from feint.frontends.model import Model
from feint.ir.program import Program
from feint.ir.query import Query
from feint.support.checks import non_negative, one_of, whole_number
from feint.support.errors import UsageError
from feint.support.files import PathLike
from feint.support.limits import Watch
from feint.support.log import Log
from feint.support.progress import Listener
from feint.support.resources import memory_limit
from feint.support.settings import Settings
from feint.support.shortcuts import OFF_WHEN_EXHAUSTIVE, SHORTCUTS

if TYPE_CHECKING:
    from feint.agents.shield import Shield

_MAX_CACHE_BYTES = 2**30
_STATES_IF_ENDLESS = 3_000_000
"""Where a run stops that has no limit on time or states, and might otherwise fill the memory."""


class Call:
    """One call of a verb, with its settings, its limits and its log."""

    def __init__(self, model: object, options: Options) -> None:
        if not isinstance(model, Model):
            raise UsageError(f"The model must be a feint.Model, not a {type(model).__name__}.")
        for name in options:
            one_of(name, "option", Options.__annotations__)
        self.settings, self._shield = _settings(options), _shield(options)
        self.model = model._in_arithmetic(self.settings.exact)
        self.cache = options.get("cache")
        self.log = Log(options.get("progress"))
        for note in model._front_end.notes:
            self.log.note(note)
        timeout, states = options.get("timeout"), options.get("max_states")
        self.watch = Watch(
            None if timeout is None else non_negative(timeout, "timeout"),
            memory_limit(options.get("max_memory")),
            None if states is None else whole_number(states, "max_states", 1, 2**62),
            self.log.polled,
        )

    def share(self, count: int, listener: Listener) -> Call:
        """For one of `count` threads: the same time limit, and a part of the cores and memory."""
        share = copy.copy(self)
        share.cache, share.log = None, Log(listener)
        share.watch = self.watch.part(1, 1 / count).reporting_to(share.log.polled)
        share.settings = replace(self.settings, given_threads=self.settings.threads // count)
        return share

    def query(self, query: Query | PathLike) -> Query:
        """The one property that `query` stands for."""
        with self.log.phase("parse"):
            if isinstance(query, Query):
                return self.model.own(query)
            queries = self.model.queries(query)
            if len(queries) != 1:
                raise UsageError(
                    f"This takes one property, and got {len(queries)}. "
                    "Call it for each of model.queries(…)."
                )
            self.model.check_constants_used(queries)
            return queries[0]

    @property
    def time_limit(self) -> int | None:
        """The steps after which an environment cuts each episode off, as far as is known by now."""
        return self.model._front_end.time_limit

    def note_time_limit(self, query: Query) -> None:
        """Say so if the property is about steps that the environment's episodes never take."""
        limit, horizon = self.time_limit, scope_of(query.objective).horizon
        if limit is not None and (horizon is None or horizon > limit):
            self.log.note(
                f"{self.model.name} cuts each episode off after {limit:,} steps, and this property "
                "also depends on later steps. To ask about its episodes, bound it, as in "
                f"F<={limit}.",
                kind="assumption",
            )

    def agent(self, policy: Policy | None, world: Program, margin: int) -> Agent:
        """The policy as it acts in `world`, on views up to `margin` away from the truth."""
        if policy is None:
            raise UsageError("An attack needs a policy to deceive.")
        if not isinstance(policy, Policy):
            raise UsageError(f"The policy must be a feint.Policy, not a {type(policy).__name__}.")
        if world.is_dtmc:
            raise UsageError(
                f"{self.model.name} is a dtmc, which leaves a policy nothing to choose. "
                "Declare it an mdp, or check it without a policy."
            )
        size = min(_MAX_CACHE_BYTES, (self.watch.max_memory or 2**62) // 16)
        size *= self.settings.uses("score-cache")
        with self.log.phase("parse"):
            cache = self.cache or Cache()
            bound = cache._bind(self.model, policy, margin, self.settings, size, self.log)
            bound = bound.in_program(world)
        agent: Agent
        if bound.memories is None:
            agent = Softmax(bound) if bound.matched.stochastic else Greedy(bound)
        else:
            from feint.agents.remembering import Remembering

            agent = Remembering(bound)
            if agent.may_be_endless and self.watch.timeout is None:
                self.watch.max_states = self.watch.max_states or _STATES_IF_ENDLESS
        if self._shield:
            from feint.agents.shielded import Shielded

            if bound.memories is None:  # For any other, `plan` has the better reason.
                self._shield.check_origin(self.model, bound.matched)
            return Shielded(agent, self._shield)
        return agent

    def agent_if_any(self, policy: Policy | None, world: Program) -> Agent | None:
        """For a loop in which nobody attacks."""
        if policy is None and self._shield:
            raise UsageError("A shield needs the policy that it was made for.")
        return None if policy is None else self.agent(policy, world, 0)


def _settings(options: Options) -> Settings:
    without, threads = options.get("without") or (), options.get("threads")
    names = [without] if isinstance(without, str) else without
    off = {one_of(name, "shortcut", SHORTCUTS) for name in names}
    off.update(OFF_WHEN_EXHAUSTIVE if options.get("exhaustive") else ())
    return Settings(
        bool(options.get("exact")),
        non_negative(options.get("tie_tolerance") or 0, "tie_tolerance"),
        None if threads is None else whole_number(threads, "threads", 1, 1024),
        frozenset(SHORTCUTS.keys() - off),
        counts_starts=bool(options.get("count_starts")),
    )


def _shield(options: Options) -> Shield | None:
    if (shield := options.get("shield")) is None:
        return None
    from feint.agents.shield import Shield

    if isinstance(shield, str | os.PathLike):
        return Shield.load(shield)
    if not isinstance(shield, Shield):
        raise UsageError(f"A shield is a feint.Shield or its file, not a {type(shield).__name__}.")
    return shield
