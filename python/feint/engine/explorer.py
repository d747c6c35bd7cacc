"""The wrapper of the core's explorer, which every analysis builds its models with."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint import _core
from feint.agents.agent import Agent
from feint.agents.batch import Batch, Flags, Ints, Poll
from feint.agents.bound_policy import BoundPolicy
from feint.channels.channel import NOBODY, Channel
from feint.channels.controller import Controller
from feint.engine.explored import Explored, sparse_model
from feint.engine.scope import Scope, scope_of
from feint.engine.world import World
from feint.ir.program import Program, Type
from feint.ir.query import Objective
from feint.solver.graph import Method
from feint.support.errors import Reason, UndecidedError
from feint.support.limits import Watch
from feint.support.log import Log
from feint.support.settings import Settings

NO_FRACTIONS = (
    "There is no exact value: the probabilities of the agent's actions are not fractions."
)

# The rest of the time and memory is kept for solving what has been explored.
_TIME_SHARE, _MEMORY_SHARE = 0.75, 0.35
# Solving often needs far less, so the explorer tries for the whole model with twice the share. If
# that is not enough, it gives half back.
_GREATEST_MEMORY_SHARE = 2 * _MEMORY_SHARE
_STATES_AT_ONCE = 2**14


class Explorer(Struct, frozen=True, eq=False):
    """Builds sparse models of one closed loop. With no controller, every choice is left open."""

    world: World
    controller: Controller | None
    truthful: Controller | None
    """That of the same agent when it sees the truth."""
    settings: Settings
    watch: Watch
    log: Log
    with_fractions: bool = False
    """Whether models come with their exact weights, even if the settings don't ask for that."""

    @property
    def agent(self) -> Agent:
        assert self.controller is not None
        return self.controller.agent

    @property
    def policy(self) -> BoundPolicy:
        return self.agent.policy

    @property
    def channel(self) -> Channel:
        return self.controller.channel if self.controller else NOBODY

    @property
    def controlled(self) -> list[int]:
        return self.policy.controlled if self.controller else []

    @property
    def is_stochastic(self) -> bool:
        return self.controller is not None and self.agent.is_stochastic

    @property
    def program(self) -> Program:
        """The world's, with the loop's memory."""
        return self._remembering.program

    @property
    def dynamics(self) -> _core.Dynamics:
        return self._remembering.dynamics

    @property
    def most_compact(self) -> int:
        """Past so many states or choices, their numbers take 64 bits."""
        return _core.MOST_COMPACT if self.settings.uses("compact-indices") else 0

    @property
    def method(self) -> Method:
        return Method.of(self.settings)

    @property
    def _remembering(self) -> World:
        return self.world.remembering(self.controller.memory if self.controller else ())

    def unattacked(self) -> Explorer:
        return replace(self, controller=self.truthful)

    def in_program(self, program: Program) -> Explorer:
        """For a variant of the world's program, such as one with another start."""
        return replace(self, world=self.world.with_program(program))

    def scope(self, objective: Objective) -> Scope:
        scope = scope_of(objective)
        return scope if self.settings.uses("early-stop") else scope.widened()

    def explore(
        self,
        scope: Scope,
        *,
        along: Ints | None = None,
        least_probability: float = 0.0,
        only: Ints | None = None,
        starts: Ints | None = None,
    ) -> Explored:
        """A limit leaves a frontier.

        `along` is the valuations of a run: it starts there, and all other states are sinks.
        A state joins the frontier if no run to it has `least_probability`, or if it is not among
        the valuations `only`. `starts` take the place of the initial states.
        """
        controller, channel = self.controller, self.channel
        with_fractions = self.with_fractions or self.settings.exact
        if with_fractions and self.is_stochastic:
            raise UndecidedError(NO_FRACTIONS)
        has_own_starts = starts is not None
        if along is not None:
            starts, only = along[:1], along
        limits = list[Reason]()
        share = _MEMORY_SHARE if least_probability else _GREATEST_MEMORY_SHARE
        poll = self.poll(memory_share=share, on_stop=limits.append)
        with self.log.phase("explore"), self.filling(poll):
            built = _core.explore(
                self.dynamics,
                controller.core(poll) if controller else None,
                self.controlled,
                scope.atoms,
                scope.rewards,
                scope.decided_by,
                scope.horizon,
                self.watch.max_states,
                self.settings.threads,
                with_fractions,
                bool(controller and controller.is_optimistic),  # It may reach a faulty command.
                poll,
                None if starts is None else self.dynamics.pack(starts),
                None if only is None else self.dynamics.pack(only),
                least_probability,
                lambda: share > _MEMORY_SHARE and Reason.MEMORY_LIMIT in limits,
                caches_outcomes=self.settings.uses("outcome-cache"),
                most_compact=self.most_compact,
            )
            states = len(built.kind)
            self.log.count_near_ties(controller.near_ties if controller else 0)
            self.record(states, built.was_cut_short, built.scaled_sum)
            sparse = sparse_model(self.program, scope, built, with_fractions)
            if channel.cost == "size":
                sparse = replace(sparse, cost=built.amount)
            if along is not None and not built.was_cut_short:
                sparse = replace(sparse, frontier=np.zeros(states, bool))
            keys = built.keys.reshape(states, -1)
            return Explored(
                sparse,
                self._remembering,
                keys,
                built.action,
                built.access,
                () if has_own_starts else self._weights(keys[sparse.initial]),
                channel.budget,
                (built.amount, channel.most_views) if channel.is_random else None,
                tail=self._tail(keys),
            )

    @property
    def has_tail(self) -> bool:
        """Whether the world is known by now to leave some outcomes unlisted."""
        return bool((table := self.world.program.table) and table.has_tail)

    def filling(self, poll: Poll | None = None) -> AbstractContextManager[None]:
        """For a block in which the core may fill the world's table, until `poll` or a limit."""
        table, watch = self.world.program.table, self.watch
        if table is None:
            return nullcontext()
        return table.watched(lambda: poll(0) if poll else watch.exceeded() is not None)

    def _tail(self, keys: NDArray[np.uint64]) -> Flags | None:
        if not ((table := self.world.program.table) and table.has_tail):
            return None
        parts = np.array_split(keys, 1 + len(keys) // _STATES_AT_ONCE)
        is_tail = np.concatenate([table.is_tail(self.dynamics.unpack(part)) for part in parts])
        return is_tail if is_tail.any() else None

    def _weights(self, keys: NDArray[np.uint64]) -> tuple[Fraction, ...]:
        if (weights := self.program.initial_weights) is None:
            return ()
        if len(keys) < len(weights):
            raise UndecidedError("The run reached a limit before it had all its initial states.")
        starts = self.dynamics.unpack(keys)[:, : len(next(iter(weights)))]  # without any memory
        return tuple(weights[tuple(start)] for start in starts.tolist())

    def record(self, states: int, was_cut_short: bool, scaled: tuple[int, float] | None) -> None:
        """Log what the core reports of one exploration."""
        self.log.count_states(states)
        if was_cut_short and states > (self.watch.max_states or states):
            limit = Reason.STATE_LIMIT
            self.log.note(f"Exploring stopped past {self.watch.describe(limit)}.", limit)
        if was_cut_short and (table := self.world.program.table) and (cause := table.why_many()):
            self.log.note_once("many", cause, kind="advice")
        if scaled:
            line, total = scaled
            places = self.program.places
            place = places[line - 1] if 0 < line <= len(places) else f"line {line}"
            self.log.note_once(
                "sums",
                f"{self.program.source}, {place}: the probabilities sum to "
                f"{total:.12g}. They, and any others that are as close, were scaled to one.",
            )

    def poll(
        self,
        time_share: float = _TIME_SHARE,
        memory_share: float = _MEMORY_SHARE,
        on_stop: Callable[[Reason], None] = lambda limit: None,
    ) -> Poll:
        """Ends one exploration while there is still time and memory to solve what it has built."""
        watch, log = self.watch.part(time_share, memory_share), self.log

        def must_stop(states: int) -> bool:
            log.count_states(states)
            if limit := watch.exceeded():
                sentence = f"Exploring stopped early, to stay within {watch.describe(limit)}."
                log.note(sentence, kind="limit")
                on_stop(limit)
            return limit is not None

        return must_stop

    def named(self, values: Ints) -> dict[str, int | bool]:
        """One state for a user to read, less any memory and the variables that were left out."""
        program = self.world.program
        named = {
            variable.name: bool(value) if variable.type == Type.BOOL else int(value)
            for index, (variable, value) in enumerate(zip(program.variables, values, strict=False))
            if index not in program.left_out
        }
        return program.table.named(named) if program.table else named

    def holds(self, node: int, valuations: Ints) -> Flags:
        return _core.Simulator(self.dynamics, [], None, node).inspect(valuations)[1]

    def batch(self, valuations: Ints) -> Batch:
        enabled = _core.Simulator(self.dynamics, self.controlled).inspect(valuations)[0]
        return Batch(self.policy, valuations, enabled, self.poll())
