"""A system of Bellman equations with one solution, and the way that Storm is to solve it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from feint.model.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import (
    ROUNDOFF,
    VALUE,
    Bools,
    Floats,
    Indices,
    Numbers,
    States,
    Values,
    certain,
    simplest_fractions,
    widened,
)
from feint.support.errors import UndecidedError

if TYPE_CHECKING:
    from feint.solver.storm.handover import StormModel

PRECISION = 1e-9
"""Relative. Far below the promised 1e-6, so that differences of large values keep that too."""
SMALL = 2000
"""Up to this many states, iteration that crawls gives way to rational arithmetic."""
_MEDIUM = 100_000
"""Up to this many, so does iteration for a probability that is stuck near [0, 1]."""
_STUCK = 0.999
_FINEST_PRECISION = 1e-12
_ROUNDING = 1e-11
_FLOOR = 1e-20
"""Added to every probability, since one that underflows never gets a relative precision."""
_NEAR_UNDERFLOW = 1e-280


@dataclass(eq=False)
class System:
    """Equations over classes of states. The last two are sinks, and the first of them the goal."""

    graph: Graph
    origin: Indices
    reward: Numbers | None
    direction: Direction

    @staticmethod
    def of(
        source: Graph,
        class_of: States,
        classes: int,
        kept: Bools,
        reward: Numbers | None,
        direction: Direction,
    ) -> System:
        rows, origin, repeats = source.kernel.quotient(class_of, classes, kept)
        graph = Graph(*rows, source.watch)
        if source.exact:
            graph, repeats = _with_exact_weights(graph, source, class_of, origin)
        if reward is not None:
            reward = np.concatenate([reward[origin] * repeats, graph.zeros(2)])
        return System(graph, origin, reward, direction)

    def solve(self, precision: float, keep: bool) -> Values:
        """Unless told to `keep` them, gives up its arrays before Storm needs the memory."""
        states, sums = self.graph.states, self.reward is not None
        query = f'{"R" if sums else "P"}{self.direction}=? [ F "goal" ]'
        if self.graph.exact:
            return certain(self._in_storm().fractions(query))
        if states <= SMALL:
            if precision >= _ROUNDING:
                iterations = max(10_000, 1000 * states)
                bounds = self._in_storm().bounds(query, precision / 10, iterations)
                if _has_converged(bounds, precision):
                    return _between(bounds[:, :states], 0 if sums else _FLOOR)
            return self._solve_in_fractions(query)

        model = self._in_storm()
        if not sums and states <= _MEDIUM:
            # With more sweeps than states, no path is too long to have been felt.
            bounds = model.bounds(query, precision / 2, max(100_000, 2 * states))
            if _has_converged(bounds, precision):
                return _between(bounds[:, :states], _FLOOR)
            if (bounds[1] - bounds[0]).max() > _STUCK:
                return self._solve_in_fractions(query)
        if not keep:
            del self.graph, self.origin, self.reward
        if not sums:
            bounds = model.bounds(query, precision / 2)
            del model
            return _between(bounds[:, :states], _FLOOR)
        # Interval iteration starts from an upper bound, which overflows on large models.
        precision = max(precision, _FINEST_PRECISION)
        value = model.values(query, precision)
        del model
        if value[:-2].min() < _NEAR_UNDERFLOW:
            raise UndecidedError(
                "Some rewards are reached too rarely for floating point to follow. Try --exact."
            )
        return widened(certain(value), _error(value, 2 * precision + _ROUNDING))

    def _solve_in_fractions(self, query: str) -> Values:
        graph = self.graph.rationalised()
        rational = replace(
            self,
            graph=replace(graph, fractions=graph.weights()),
            reward=None if self.reward is None else simplest_fractions(self.reward),
        )
        value = rational._in_storm().fractions(query).astype(np.float64)
        # A value is a ratio of sums of products with one weight from each state, so the weights'
        # own rounding grows by no more than twice the number of states.
        widest = int(np.diff(graph.first_branch).max())
        return widened(certain(value), _error(value, 2 * graph.states * (widest + 8) * ROUNDOFF))

    def _in_storm(self) -> StormModel:
        from feint.solver.storm.handover import StormModel

        sums, goal = self.reward is not None, self.graph.states - 2
        graph = self.graph if sums or self.graph.exact else _with_floor(self.graph)
        is_goal = np.zeros(graph.states, np.bool_)
        is_goal[goal : goal + 1 + sums] = True
        return StormModel(graph, {"goal": is_goal}, self.reward)

    def regret(self, value: Numbers) -> Floats:
        graph = self.graph
        worth = graph.mean(value[graph.target]) + (0 if self.reward is None else self.reward)
        extreme = np.maximum if self.direction == "max" else np.minimum
        best = graph.spread(extreme.reduceat(worth, graph.first_choice[:-1]))
        if graph.exact:
            return np.where(worth == best, 0.0, np.inf)[:-2]
        regret: Floats = abs(worth - best) / np.maximum(
            best, _FLOOR if self.reward is None else 1e-300
        )
        return regret[:-2]


def _with_floor(graph: Graph) -> Graph:
    """The last sink gets a chance of _FLOOR to reach the goal, and else leads to a new sink."""
    goal, sink, branches = graph.states - 2, graph.states, len(graph.target)
    return Graph(
        np.append(graph.first_choice, graph.choices + 1),
        np.append(graph.first_branch[:-1], [branches + 1, branches + 2]),
        np.append(graph.target[:-1], np.array([goal, sink, sink], np.uint32)),
        np.append(graph.probability[:-1], [_FLOOR, 1, 1]),
        graph.watch,
    )


def _has_converged(bounds: Floats, precision: float) -> bool:
    lower, upper = bounds
    return bool(np.isfinite(bounds).all() and (abs(upper - lower) <= precision * lower).all())


def _between(bounds: Floats, floor: float) -> Values:
    lower, upper = bounds
    values = np.stack([lower, (lower + upper) / 2, upper])
    error = _error(values[VALUE], _ROUNDING)
    values -= floor
    return widened(values, error)


def _error(value: Floats, relative: float) -> Floats:
    """Never 0: only graph analysis makes a value certain."""
    return value * relative + 1e-300


def _with_exact_weights(
    quotient: Graph, source: Graph, class_of: States, origin: Indices
) -> tuple[Graph, Numbers]:
    """Repeats in fractions the sums that the kernel made in doubles."""
    assert source.fractions is not None
    owners = quotient.spread(np.arange(quotient.states)).tolist()
    weights: list[Fraction] = []
    repeats = []
    for owner, choice in zip(owners, origin.tolist(), strict=False):
        source.watch.check()
        branches = slice(source.first_branch[choice], source.first_branch[choice + 1])
        mass: dict[int, Fraction] = defaultdict(Fraction)
        targets = class_of[source.target[branches]].tolist()
        for target, weight in zip(targets, source.fractions[branches], strict=True):
            mass[target] += weight
        staying = mass.pop(owner, 0)
        leaving = sum(mass.values(), Fraction())
        weights += [mass[target] / leaving for target in sorted(mass)]
        repeats.append(1 + staying / leaving)
    return replace(quotient, fractions=np.array([*weights, 1, 1], object)), np.array(
        repeats, object
    )
