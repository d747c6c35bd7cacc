"""Total and long-run rewards, as the reward until a run settles in an end component.

Almost every run ends up in one. Here it may stop there instead, and is paid what staying for ever
would be worth: nothing for a total, the component's gain for a mean. See de Alfaro, Formal
Verification of Probabilistic Systems (1997). Rewards are negated for a maximum, and called costs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from feint.model.query import Direction, SteadyState
from feint.solver.arena import Arena
from feint.solver.numbers import LOWER, UPPER, Bools, Indices, Values, negated
from feint.solver.reductions.stopping import with_stop
from feint.solver.unbounded.objectives import RewardUntil, between
from feint.solver.unbounded.reachability import Advice, Outcome, only
from feint.support.errors import UndecidedError

_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Settling:
    model: Arena
    """With the costs of the steps before the stop as its rewards."""
    direction: Direction
    loops: Bools
    """The choices with which a run can stay for ever. Each gets a copy that stops."""
    gains: Values
    """By node: the cost of stopping."""
    limits: tuple[float, float]
    """What the value can be at all, and so at the frontier."""
    pumps: Bools | None = None
    """For a total: the choices of negative cost that can be repeated for ever."""

    @staticmethod
    def total(arena: Arena, direction: Direction) -> Settling:
        graph, arena = arena.graph, _with_costs(arena, direction)
        assert arena.reward is not None
        moving = graph.spread(~arena.frontier)
        inside = graph.kernel.end_components(moving)[1]
        pumps = inside & (arena.reward < 0)
        if pumps.any() and (inside & (arena.reward > 0)).any():
            raise UndecidedError(
                "The total reward is not defined: runs can go on earning both positive and "
                "negative rewards for ever. Use C<=k, Cdiscount=γ, F or LRA."
            )
        loops = graph.kernel.end_components(inside & (arena.reward == 0))[1]
        gains = graph.zeros(3, graph.states)
        return Settling(arena, direction, loops, gains, _limits(arena), pumps)

    @staticmethod
    def mean(arena: Arena, direction: Direction) -> Settling:
        from feint.solver.reductions.gain import least_gains  # SciPy is slow to import.

        graph, cost = arena.graph, _with_costs(arena, direction).reward
        assert cost is not None
        gains, loops = least_gains(graph, graph.spread(~arena.frontier), cost)
        free = replace(arena, reward=graph.zeros(graph.choices))
        return Settling(free, direction, loops, gains, _limits(arena))

    @staticmethod
    def share(arena: Arena, objective: SteadyState, direction: Direction) -> Settling:
        reward = arena.graph.zeros(arena.graph.choices)
        reward[arena.graph.spread(arena.holds(objective.condition))] = 1
        return replace(Settling.mean(replace(arena, reward=reward), direction), limits=(0, 1))

    @cached_property
    def arena(self) -> Arena:
        return with_stop(self.model, self._choices, self._stops, Fraction(0))

    @property
    def decided(self) -> Bools:
        return np.append(np.zeros(self.model.graph.states, np.bool_), True)

    def values(self) -> Values:
        costs = self._least(LOWER).values
        if self.model.frontier.any() or (self.gains[LOWER] != self.gains[UPPER]).any():
            costs = between(costs, self._least(UPPER).values, "min")
        return self._rewards(costs)

    def advised(self) -> Outcome:
        """With the frontier in the attacker's favour."""
        outcome, graph = self._least(LOWER, advise=True), self.arena.graph
        advice = list(outcome.advice)
        stops = np.isin(np.arange(graph.choices), self._stops)
        if self.pumps is None:
            # Moving about in a component is free here, but would spoil its gain.
            tie = _TIE * float(abs(self.gains[LOWER]).max())
            is_best = np.logical_or.reduce([hint.regret <= tie for hint in advice])
            advice.append(Advice(only(stops & graph.spread(graph.has_any(stops & is_best))), None))
        elif self.pumps.any():
            advice.append(self._pumping(np.append(self.pumps[self._choices], False), ~stops))
        return Outcome(self._rewards(outcome.values), tuple(advice))

    @cached_property
    def _choices(self) -> Indices:
        graph = self.model.graph
        return np.repeat(
            np.arange(graph.choices), 1 + (self.loops | graph.spread(self.model.frontier))
        )

    @cached_property
    def _stops(self) -> Indices:
        return np.flatnonzero(np.diff(self._choices) == 0) + 1

    def _least(self, row: int, advise: bool = False) -> Outcome:
        """The least cost, with each gain and the frontier at their lower or their upper bound."""
        arena, graph = self.arena, self.arena.graph
        assert arena.reward is not None
        low, high = self.limits if self.direction == "min" else (-self.limits[1], -self.limits[0])
        unseen = low if row == LOWER else high
        cost, gains = arena.reward.copy(), self.gains[row].copy()
        gains[self.model.frontier] = unseen if np.isfinite(unseen) else 0
        cost[graph.spread(arena.frontier)] = 0
        cost[self._stops] = self.model.graph.spread(gains)[self._choices[self._stops]]
        target, everything = self.decided, np.ones(graph.choices, np.bool_)
        endless = np.zeros_like(target)
        if self.pumps is not None and self.pumps.any():
            pumps = np.append(self.model.graph.has_any(self.pumps), False)
            endless = graph.kernel.may_reach(pumps, everything)
        # With no bound on what lies beyond it, the frontier is left to the solver.
        frontier = arena.frontier & ~endless & bool(np.isinf(unseen))
        arena = replace(arena, reward=cost, frontier=frontier, nonnegative_rewards=False)
        task = RewardUntil(arena, "min", target | endless)
        outcome = task.advised() if advise else Outcome(task.values())
        values = outcome.values.copy()
        if frontier.any():
            may_arrive = graph.kernel.may_reach(frontier, everything)
            values[:, may_arrive[arena.roots]] = unseen
        values[:, endless[arena.roots]] = -np.inf
        return replace(outcome, values=values)

    def _pumping(self, pumps: Bools, moving: Bools) -> Advice:
        """Head for an end component with a choice of negative cost, and take that for ever."""
        graph = self.arena.graph
        leader, inside = graph.kernel.end_components(moving)
        towards = graph.has_any(pumps & moving)
        circles = np.isin(leader, leader[towards])
        good = moving & graph.spread(graph.kernel.may_reach(towards, moving))
        good &= (inside | ~graph.spread(circles)) & (pumps | ~graph.spread(towards))
        return Advice(only(good), towards)

    def _rewards(self, costs: Values) -> Values:
        values = costs if self.direction == "min" else negated(costs)
        if self.model.graph.exact:
            return values
        return np.clip(values, *self.limits)


def _with_costs(arena: Arena, direction: Direction) -> Arena:
    assert arena.reward is not None
    return arena if direction == "min" else replace(arena, reward=0 - arena.reward)


def _limits(arena: Arena) -> tuple[float, float]:
    return 0 if arena.nonnegative_rewards else -np.inf, np.inf
