"""Bounds on a recurrent policy's values from a covering agent, whose memories are sets of states.

Two things keep such bounds apart: runs that are too unlikely to be followed, and sets so wide that
they leave the action open. Each round weighs the two, and the next one cuts down the greater.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Floats, Ints
from feint.agents.bounds.recurrent_step import StepBounds
from feint.agents.covering import ANY_STATE, UNDEFINED, Covering, OutOfBoundsError, step_bounds
from feint.agents.memory.table import numbered
from feint.agents.remembering import Remembering
from feint.agents.rows import row_keys
from feint.channels.adversary import Adversary
from feint.channels.channel import NOBODY
from feint.channels.controller import Access
from feint.channels.listing import Listing
from feint.channels.sensors import Sensors
from feint.engine.deepening import MOST_STEPS, flows
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.scope import Scope
from feint.engine.solving import solve_explored
from feint.ir.formulas import has_nested_operator
from feint.ir.query import BOTH, Computed, Direction, Objective
from feint.solver.problem import UNCONTROLLED, Solution
from feint.support.errors import FeintError
from feint.support.log import Log

_FIRST_MARGIN, _LEAST_MARGIN = 2.0**-4, 2.0**-17
_FIRST_BITS, _MORE_BITS, _MOST_BITS = 9, 3, 120
_HARM_OF_A_TIE, _HARM_OF_A_CUT = 2.0**-8, 8
"""Guesses, beside that of a run that the sets lose. Many runs may meet where one is cut."""
_MOST_BUDGET = 16
_PICKING_SHARES = 0.6, 0.5
"""Of the time and the memory that are left."""
_MOST_LOST = 2.0**-5
"""If the sets lose track of so likely a run, the round is not worth finishing."""
_NUMBERS_A_STATE = 128
"""Bounding this many takes about as long as exploring a state."""
_WORK_OF_A_LEVEL, _WORK_WITHOUT_TIMEOUT = 300, 3_000_000


class Progress(NamedTuple):
    work: float
    """So far, in states that could have been explored instead."""
    bounds: Solution | None = None
    """At the end of a round. They hold of the value in either direction."""


class _Picked(NamedTuple):
    valuations: Ints
    cut: float
    """The weight of the runs that were not followed, or infinity if a limit came first."""
    blurred: float
    """The weight of those whose action was left open."""


def enclosures(
    explorer: Explorer, objective: Objective, ways: Sequence[Direction], starts: Ints
) -> Iterator[Progress]:
    """Goes on for as long as the limits allow. It is empty if there are no such bounds."""
    try:
        if _can_cover(explorer, objective) and (bounds := step_bounds(explorer.policy)):
            # What an attacker can do is proved only by an attack.
            ways = ways if explorer.channel.is_adversary else BOTH
            yield from _Rounds(explorer, objective, starts, bounds).run(ways)
    except OutOfBoundsError:
        raise
    except FeintError:  # A covering agent may do what the real one never does.
        return


def _can_cover(explorer: Explorer, objective: Objective) -> bool:
    """The views must not depend on the network's state, and more runs must only widen the value."""
    channel, settings = explorer.channel, explorer.settings
    is_listed = isinstance(channel, Adversary) and channel.allowed.is_finite
    return (
        settings.uses("memory-sets")
        and not settings.exact
        and type(explorer.agent) is Remembering
        and (channel is NOBODY or isinstance(channel, Sensors) or is_listed)
        and not (isinstance(objective, Computed) or has_nested_operator(objective))
    )


class _Rounds:
    def __init__(
        self, explorer: Explorer, objective: Objective, starts: Ints, bounds: StepBounds
    ) -> None:
        # The sets depend on the order of steps.
        alone = replace(explorer.settings, given_threads=1)
        self._explorer = replace(explorer, settings=alone, log=Log())
        self._objective, self._scope = objective, explorer.scope(objective)
        self._starts, self._bounds, watch = starts, bounds, explorer.watch
        self._work, self._most_work = 0.0, math.inf
        if watch.timeout is None:
            self._most_work = max(_WORK_WITHOUT_TIMEOUT, watch.max_states or 0)
        self._start_anew(_FIRST_MARGIN)

    def run(self, ways: Sequence[Direction]) -> Iterator[Progress]:
        bits = _FIRST_BITS
        while self._margin >= _LEAST_MARGIN and bits <= _MOST_BITS:
            picked = yield from self._likely_states(2.0**-bits)
            bounds = self._solve(picked.valuations, ways)
            yield Progress(self._work, bounds)
            if picked.cut == math.inf or picked.cut == picked.blurred == 0:
                return
            if picked.blurred > _HARM_OF_A_CUT * picked.cut:
                self._start_anew(self._margin / 2)
            else:
                bits += _MORE_BITS

    def _start_anew(self, margin: float) -> None:
        self._margin, self._agent = margin, Covering(self._explorer.policy, self._bounds, margin)
        controller = Listing(self._agent, self._explorer.channel)
        controller.is_optimistic = True
        self._explorer = replace(self._explorer, controller=controller)

    def _explore(self, scope: Scope, **states: Any) -> Explored:
        price, before = max(1, self._bounds.cost / _NUMBERS_A_STATE), self._agent.steps
        self._agent.most_steps = before + (self._most_work - self._work) / price
        explored = self._explorer.explore(scope, **states)
        self._work += (self._agent.steps - before) * price + _WORK_OF_A_LEVEL
        return explored

    def _solve(self, valuations: Ints, ways: Sequence[Direction]) -> Solution | None:
        explored = self._explore(self._scope, only=valuations)
        if (defined := self._defined_part(explored)) is not None:
            explored = self._explore(self._scope, only=defined)
        if len(explored.sparse.initial) != len(self._starts):
            return None
        self._work += explored.sparse.states
        ends = solve_explored(self._explorer, explored, self._objective, ways).solutions
        value = ends[ways[0]].value
        lower = ends["min"].lower if "min" in ends else np.full_like(value, -np.inf)
        upper = ends["max"].upper if "max" in ends else np.full_like(value, np.inf)
        return Solution(value, lower, upper, complete=False)

    def _defined_part(self, explored: Explored) -> Ints | None:
        """If some states may pick a disabled action with no rule: the other expanded ones.

        The frontier must begin before such a step, which may be the one that decides the property.
        """
        if self._explorer.policy.matched.on_disabled != "error":
            return None
        sparse, valuations = explored.sparse, explored.valuations()
        is_undefined = valuations[:, len(self._explorer.world.program.variables)] == UNDEFINED
        first_branch = sparse.first_branch[sparse.first_choice[:-1]]
        may_stray = np.logical_or.reduceat(is_undefined[sparse.target], first_branch)
        return valuations[~may_stray & ~sparse.frontier] if may_stray.any() else None

    def _likely_states(self, least: float) -> Generator[Progress, None, _Picked]:
        """Those to which one run has the probability `least`, whatever is chosen on the way.

        Sets repeat, so a state is followed again when a much likelier run gets to it. Weights have
        a column for each amount of a small budget that the run may have spent.
        """
        explorer, level = self._explorer, self._starts
        watch, budget = explorer.watch.part(*_PICKING_SHARES), explorer.channel.budget
        room, column = watch.max_states or math.inf, len(explorer.world.program.variables)
        amounts = 1 if budget is None or budget > _MOST_BUDGET else budget + 1
        weights, found, blurred = np.ones((len(level), amounts)), [level[:0]], 0.0
        known, numbers = weights.copy(), {key: n for n, key in enumerate(row_keys(level))}
        for _ in range(min(MOST_STEPS, self._scope.horizon or MOST_STEPS)):
            yield Progress(self._work)
            if len(numbers) > room or self._work > self._most_work or watch.exceeded():
                return _Picked(np.concatenate(found), math.inf, blurred)
            step = self._explore(replace(self._scope, horizon=1), starts=level)
            found.append(level)
            sparse, valuations = step.sparse, step.valuations()
            owner = sparse.owner[: sparse.first_choice[len(level)]]
            shares, reached = _shares(step, weights[owner]), np.zeros((sparse.states, amounts))
            choice, target, chance = flows(sparse, np.ones(len(owner)))
            for amount in range(amounts):
                np.maximum.at(reached[:, amount], target, shares[choice, amount] * chance)

            with_set = shares[:, -1] * (level[owner, column] != ANY_STATE)
            lost = (with_set[choice] * chance)[valuations[target, column] >= UNDEFINED]
            is_tied = step.access[: len(owner)] == Access.TIED
            blurred += lost.sum() + _HARM_OF_A_TIE * with_set[is_tied].sum()
            if lost.max(initial=0) > _MOST_LOST:
                return _Picked(np.concatenate(found), 0, blurred)

            rows = numbered(numbers, row_keys(valuations))
            if len(numbers) > len(known):
                known = np.vstack([known, np.zeros((len(numbers), amounts))])
            before = known[rows]
            bar = np.where(before < least, least, 2 * before)
            is_new = np.asarray((reached >= bar).any(axis=1))
            is_noted = is_new[:, None] | (before < least)
            known[rows] = np.where(is_noted, np.maximum(before, reached), before)
            is_new &= valuations[:, column] != UNDEFINED  # It stays on the frontier.
            level, weights = valuations[is_new], reached[is_new]
            if not len(level):
                break
        return _Picked(np.concatenate(found), known[known[:, -1] < least, -1].sum(), blurred)


def _shares(step: Explored, weights: Floats) -> Floats:
    """The weights after the first choices, from those before them."""
    sparse, (count, amounts) = step.sparse, weights.shape
    if step.odds is not None:
        counts, total = step.odds
        is_drawn = sparse.decision[:count] != UNCONTROLLED
        return weights * np.where(is_drawn, counts[:count] / total, 1)[:, None]
    if step.budget != amounts - 1:
        return weights
    costs = sparse.costly if sparse.cost is None else sparse.cost
    before = np.arange(amounts) - costs[:count, None].astype(np.int64)
    return np.where(before < 0, 0, np.take_along_axis(weights, before.clip(0), axis=1))
