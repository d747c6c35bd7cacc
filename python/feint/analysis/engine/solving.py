"""From a way of steering the policy to the values of a property."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from feint.analysis.engine.context import Context
from feint.analysis.results import Bounds, Values
from feint.explore.controllers import Access, Steering
from feint.explore.explorer import Explored, explore
from feint.explore.scope import Focus, focus_of
from feint.model.query import Direction, Objective, Probability
from feint.solver.problem import NeedsExactError, Solution
from feint.solver.solve import solve
from feint.support.errors import LimitError

BOTH: tuple[Direction, ...] = ("min", "max")


@dataclass(frozen=True, eq=False)
class Measured:
    explored: Explored
    solutions: dict[Direction, Solution]
    is_untouched: bool = False
    """The attacker changes no action, so the values are the clean ones by construction."""

    @property
    def has_ties(self) -> bool:
        return bool((self.explored.access == Access.TIED).any())

    @property
    def complete(self) -> bool:
        return all(solution.complete for solution in self.solutions.values())

    def values(self, directions: Iterable[Direction]) -> Values:
        """Over all initial states, at the full budget."""
        known, bounds, exact = {}, {}, {}
        for direction in directions:
            solution = self.solutions[direction]
            if not solution.complete:
                bounds[direction] = self.bounds(direction)[-1]
                continue
            known[direction] = self.by_budget(direction)[-1]
            if solution.exact is not None:
                exact[direction] = (max if direction == "max" else min)(solution.exact[-1])
        return Values(
            known.get("min"),
            known.get("max"),
            self.explored.sparse.states,
            {str(key): value for key, value in bounds.items()},
            {str(key): value for key, value in exact.items()},
        )

    def by_budget(self, direction: Direction) -> list[float]:
        return _extremes(self.solutions[direction].value, direction)

    def bounds(self, direction: Direction) -> list[Bounds]:
        solution = self.solutions[direction]
        ends = _extremes(solution.lower, direction), _extremes(solution.upper, direction)
        return list(zip(*ends, strict=True))


def _extremes(values: np.ndarray, direction: Direction) -> list[float]:
    # Adding zero turns -0.0 into 0.0.
    return [float(x) + 0.0 for x in (np.max if direction == "max" else np.min)(values, axis=1)]


def focus_for(context: Context, objective: Objective) -> Focus:
    focus = focus_of(objective)
    return focus if context.uses("early-stop") else focus.widened()


def measure(
    context: Context,
    objective: Objective,
    directions: Iterable[Direction],
    steer: Callable[[], Steering | None],
    *,
    exact: bool,
) -> Measured:
    """Explore and solve, with no budget. Ties add the directions that an impact then needs."""
    focus = focus_for(context, objective)
    explored = explore(context, focus, steer(), exact=exact)
    directions = BOTH if Measured(explored, {}).has_ties else tuple(directions)
    try:
        return solve_explored(context, explored, objective, directions, exact=exact)
    except NeedsExactError:
        if exact:
            raise
        explored = explore(context, focus, steer(), exact=True)
        return solve_explored(context, explored, objective, directions, exact=False)


def solve_explored(
    context: Context,
    explored: Explored,
    objective: Objective,
    directions: Iterable[Direction],
    *,
    exact: bool,
    budget: int | None = None,
) -> Measured:
    sparse = explored.sparse
    is_chain = len(sparse.decision) == sparse.states
    solutions: dict[Direction, Solution] = {}
    for direction in directions:
        if is_chain and solutions:
            solutions[direction] = next(iter(solutions.values()))
            continue
        try:
            with context.phase("solve"):
                solutions[direction] = solve(
                    sparse,
                    objective,
                    direction,
                    budget=budget,
                    exact=exact and not sparse.frontier.any(),
                    watch=context,
                    in_core=context.uses("core-solver"),
                    threads=context.threads,
                )
        except LimitError as error:
            context.note(f"Solving did not finish. {error}")
            solutions[direction] = unknown(objective, ((budget or 0) + 1, len(sparse.initial)))
        else:
            if not solutions[direction].complete and not sparse.frontier.any():
                context.note("Rounding errors leave the value open by more than 10⁻⁶.")
    return Measured(explored, solutions)


def unknown(objective: Objective, shape: tuple[int, ...]) -> Solution:
    """What holds of any value of this kind."""
    least, greatest = (0.0, 1.0) if isinstance(objective, Probability) else (-np.inf, np.inf)
    return Solution(np.zeros(shape), np.full(shape, least), np.full(shape, greatest), False)
