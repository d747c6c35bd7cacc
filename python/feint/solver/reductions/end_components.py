"""Total and long-run rewards, as the reward until a run settles in an end component.

Almost every run ends up in one. Here it may stop there instead, and is paid what staying for ever
would be worth: nothing for a total, the component's gain for a mean. See de Alfaro, Formal
Verification of Probabilistic Systems (1997). Rewards are negated for a maximum, and called costs.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from feint.ir.query import Direction, SteadyState
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import LOWER, UPPER, Bools, Indices, Values, negated
from feint.solver.reductions.stopping import with_stop
from feint.solver.unbounded.objectives import RewardUntil, between
from feint.solver.unbounded.reachability import OptimalChoices, Optimised, only
from feint.support.errors import UndecidedError

_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Settling:
    model: LabelledMdp
    """Its rewards are the costs of the steps before the stop."""
    direction: Direction
    loops: Bools
    """The choices with which a run can stay for ever. Each gets a copy that stops."""
    gains: Values
    """By node: the cost of stopping."""
    limits: tuple[float, float]
    """The least and the greatest possible value, which the frontier may take."""
    pumps: Bools | None = None
    """For a total: the choices of negative cost that can be repeated for ever."""

    @staticmethod
    def total(mdp: LabelledMdp, direction: Direction) -> Settling:
        graph, mdp = mdp.graph, _with_costs(mdp, direction)
        assert mdp.reward is not None
        moving = graph.spread(~mdp.frontier)
        inside = graph.kernel.end_components(moving)[1]
        pumps = inside & (mdp.reward < 0)
        if pumps.any() and (inside & (mdp.reward > 0)).any():
            raise UndecidedError(
                "The total reward is not defined: runs can go on earning both positive and "
                "negative rewards for ever. Use C<=k, Cdiscount=γ, F or LRA."
            )
        loops = graph.kernel.end_components(inside & (mdp.reward == 0))[1]
        gains = graph.zeros(3, graph.states)
        return Settling(mdp, direction, loops, gains, _limits(mdp), pumps)

    @staticmethod
    def mean(mdp: LabelledMdp, direction: Direction) -> Settling:
        from feint.solver.unbounded.mean_costs import least_gains  # SciPy is slow to import.

        graph, cost = mdp.graph, _with_costs(mdp, direction).reward
        assert cost is not None
        gains, loops = least_gains(graph, graph.spread(~mdp.frontier), cost)
        free = replace(mdp, reward=graph.zeros(graph.choices))
        return Settling(free, direction, loops, gains, _limits(mdp))

    @staticmethod
    def share(mdp: LabelledMdp, objective: SteadyState, direction: Direction) -> Settling:
        reward = mdp.graph.zeros(mdp.graph.choices)
        reward[mdp.graph.spread(mdp.holds(objective.condition))] = 1
        return dataclasses.replace(
            Settling.mean(replace(mdp, reward=reward), direction), limits=(0, 1)
        )

    @cached_property
    def mdp(self) -> LabelledMdp:
        return with_stop(self.model, self.model_choices, self._stops, Fraction(0))

    @property
    def decided(self) -> Bools:
        return np.append(np.zeros(self.model.graph.states, np.bool_), True)

    def values(self) -> Values:
        costs = self._least(LOWER).values
        if self.model.frontier.any() or (self.gains[LOWER] != self.gains[UPPER]).any():
            costs = between(costs, self._least(UPPER).values, "min")
        return self._rewards(costs)

    def with_choices(self, is_wary: bool = False) -> Optimised:
        """With the frontier in the attacker's favour, unless it `is_wary`."""
        outcome, graph = self._least(UPPER if is_wary else LOWER, with_choices=True), self.mdp.graph
        optimal = list(outcome.optimal)
        stops = np.isin(np.arange(graph.choices), self._stops)
        if self.pumps is None:
            # Moving about in a component is free here, but would spoil its gain.
            tie = _TIE * float(abs(self.gains[LOWER]).max())
            is_best = np.logical_or.reduce([part.regret <= tie for part in optimal])
            optimal.append(
                OptimalChoices(only(stops & graph.spread(graph.has_any(stops & is_best))), None)
            )
        elif self.pumps.any():
            optimal.append(self._pumping(np.append(self.pumps[self.model_choices], False), ~stops))
        return Optimised(self._rewards(outcome.values), tuple(optimal))

    @cached_property
    def model_choices(self) -> Indices:
        graph = self.model.graph
        return np.repeat(
            np.arange(graph.choices), 1 + (self.loops | graph.spread(self.model.frontier))
        )

    @cached_property
    def _stops(self) -> Indices:
        return np.flatnonzero(np.diff(self.model_choices) == 0) + 1

    def _least(self, row: int, with_choices: bool = False) -> Optimised:
        """The least cost, with each gain and the frontier at their lower or their upper bound."""
        mdp, graph = self.mdp, self.mdp.graph
        assert mdp.reward is not None
        low, high = self.limits if self.direction == "min" else (-self.limits[1], -self.limits[0])
        unseen = low if row == LOWER else high
        cost, gains = mdp.reward.copy(), self.gains[row].copy()
        gains[self.model.frontier] = unseen if np.isfinite(unseen) else 0
        cost[graph.spread(mdp.frontier)] = 0
        cost[self._stops] = self.model.graph.spread(gains)[self.model_choices[self._stops]]
        target, everything = self.decided, graph.all_choices
        endless = np.zeros_like(target)
        if self.pumps is not None and self.pumps.any():
            pumps = np.append(self.model.graph.has_any(self.pumps), False)
            endless = graph.kernel.may_reach(pumps, everything)
        # With no bound on what lies beyond it, the frontier is left to the solver.
        frontier = mdp.frontier & ~endless & bool(np.isinf(unseen))
        mdp = replace(mdp, reward=cost, frontier=frontier, nonnegative_rewards=False)
        task = RewardUntil(mdp, "min", target | endless)
        outcome = task.with_choices() if with_choices else Optimised(task.values())
        values = outcome.values.copy()
        if frontier.any():
            may_arrive = graph.kernel.may_reach(frontier, everything)
            values[:, may_arrive[mdp.roots]] = unseen
        values[:, endless[mdp.roots]] = -np.inf
        return replace(outcome, values=values)

    def _pumping(self, pumps: Bools, moving: Bools) -> OptimalChoices:
        """Head for an end component with a choice of negative cost, and take that for ever."""
        graph = self.mdp.graph
        leader, inside = graph.kernel.end_components(moving)
        towards = graph.has_any(pumps & moving)
        circles = np.isin(leader, leader[towards])
        good = moving & graph.spread(graph.kernel.may_reach(towards, moving))
        good &= (inside | ~graph.spread(circles)) & (pumps | ~graph.spread(towards))
        return OptimalChoices(only(good), towards)

    def _rewards(self, costs: Values) -> Values:
        values = costs if self.direction == "min" else negated(costs)
        if self.model.graph.exact:
            return values
        return np.clip(values, *self.limits)


def _with_costs(mdp: LabelledMdp, direction: Direction) -> LabelledMdp:
    assert mdp.reward is not None
    return mdp if direction == "min" else replace(mdp, reward=0 - mdp.reward)


def _limits(mdp: LabelledMdp) -> tuple[float, float]:
    return 0 if mdp.nonnegative_rewards else -np.inf, np.inf
