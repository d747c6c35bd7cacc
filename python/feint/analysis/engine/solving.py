"""From an explored model to the values of a property, with proved bounds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from feint.analysis.results import Bounds, Values
from feint.explore.controllers import Views
from feint.explore.explorer import Explored, Explorer
from feint.model.query import Direction, Objective, Probability, Query
from feint.solver.problem import NeedsExactError, Solution
from feint.solver.solve import solve
from feint.support.errors import LimitError

BOTH: tuple[Direction, ...] = ("min", "max")


@dataclass(frozen=True, eq=False)
class Solved:
    """An explored model with its solution for each direction."""

    explored: Explored
    solutions: dict[Direction, Solution]
    is_unattacked: bool = False
    """The attacker changes no action, so the values are the clean ones by construction."""
    searched: int = 0
    """If the values come from a safety search: the number of states that it saw."""

    @property
    def states(self) -> int:
        return self.searched or self.explored.sparse.states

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
            self.states,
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


def solve_under(explorer: Explorer, query: Query, views: Views | None = None) -> Solved:
    """The values when the policy is shown `views`, or else the truth."""
    scope = explorer.scope(query.objective)
    explored = explorer.explore(scope, views)
    # An impact is measured from the most favourable way to break ties.
    directions = BOTH if explored.has_ties else query.directions
    try:
        return solve_explored(explorer, explored, query.objective, directions)
    except NeedsExactError:
        if explorer.settings.exact:
            raise
        explored = explorer.explore(scope, views, with_fractions=True)
        return solve_explored(explorer, explored, query.objective, directions)


def solve_explored(
    explorer: Explorer,
    explored: Explored,
    objective: Objective,
    directions: Iterable[Direction],
    budget: int | None = None,
) -> Solved:
    """A limit, or a frontier in `explored`, leaves solutions that are only bounds."""
    sparse, settings, log = explored.sparse, explorer.settings, explorer.log
    is_chain = len(sparse.decision) == sparse.states
    solutions: dict[Direction, Solution] = {}
    for direction in directions:
        if is_chain and solutions:
            solutions[direction] = next(iter(solutions.values()))
            continue
        try:
            with log.phase("solve"):
                solutions[direction] = solve(
                    sparse,
                    objective,
                    direction,
                    budget=budget,
                    exact=settings.exact and not sparse.frontier.any(),
                    watch=explorer.watch,
                    in_core=settings.uses("core-solver"),
                    threads=settings.threads,
                )
        except LimitError as error:
            log.note_unfinished("Solving", error)
            solutions[direction] = unknown(objective, ((budget or 0) + 1, len(sparse.initial)))
        else:
            if not solutions[direction].complete and not sparse.frontier.any():
                log.note("Rounding errors leave the value open by more than 10⁻⁶.")
    return Solved(explored, solutions)


def unknown(objective: Objective, shape: tuple[int, ...]) -> Solution:
    """What holds of any value of this kind."""
    least, greatest = (0.0, 1.0) if isinstance(objective, Probability) else (-np.inf, np.inf)
    return Solution(np.zeros(shape), np.full(shape, least), np.full(shape, greatest), False)
