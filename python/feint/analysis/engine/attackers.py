"""The attacked run: explore under an attack, solve, and judge against the clean run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from feint import _core
from feint.analysis.engine import bracketing
from feint.analysis.engine.faulty_sensors import FaultySensors
from feint.analysis.engine.solving import Solved, solve_explored, solve_under
from feint.analysis.engine.verdict import Outcome, judge
from feint.explore.controllers import Views
from feint.explore.explorer import Explorer
from feint.model.query import Direction, Query
from feint.solver.problem import Solution
from feint.support.settings import Settings
from feint.threats.perturbations import Perturbations


@dataclass(frozen=True)
class FixedAttacker:
    """Shows one given view in each state."""

    views: Views

    def judge(
        self, explorer: Explorer, query: Query, clean: Solved, alpha: Fraction | None = None
    ) -> Outcome:
        attacked = solve_under(explorer, query, self.views)
        explored = attacked.explored
        if explored.is_unattacked and not (clean.explored.has_ties or explored.has_ties):
            attacked = Solved(explored, clean.solutions, is_unattacked=clean.complete)
        return judge(query, clean, attacked, alpha, is_fixed=True)


class OptimalAttacker:
    """Shows whichever allowed view does most harm, on at most `budget` steps."""

    def __init__(
        self, allowed: Perturbations, settings: Settings, budget: int | None = None
    ) -> None:
        self.allowed, self.budget = allowed, budget
        matched = allowed.policy.matched
        is_wide = (
            allowed.neighbourhood.size > bracketing.WIDE_FROM
            and settings.uses("bracketing")
            and settings.uses("view-skipping")
            and matched.on_disabled != "error"
            and not (matched.stochastic or settings.shield)
        )
        self.search = (
            _core.WitnessSearch(allowed.policy.agent, allowed.neighbourhood) if is_wide else None
        )
        """Holds the witnesses, if the threat is too wide to enumerate."""

    def judge(
        self, explorer: Explorer, query: Query, clean: Solved, alpha: Fraction | None = None
    ) -> Outcome:
        if self.search is None:
            attacked = self._enumerate(explorer, query, clean)
            return judge(query, clean, _no_better_than(clean, attacked), alpha)
        bracket = bracketing.Bracket(explorer, query, self.search, self.budget)
        for attacked in bracket.narrowing(self.allowed.neighbourhood.size):
            outcome = judge(query, clean, _no_better_than(clean, attacked), alpha)
            if not attacked.complete and outcome.verdict in ("robust", "not robust"):
                explorer.log.note(
                    "The search of this wide threat ended once the verdict was settled."
                )
                break
        return outcome

    def _enumerate(self, explorer: Explorer, query: Query, clean: Solved) -> Solved:
        controller = self.allowed.controller(explorer.settings)
        explored = explorer.explore(explorer.scope(query.objective), controller)
        is_powerless = self.budget == 0 or explored.is_unattacked
        if is_powerless and not clean.explored.has_ties and clean.complete:
            rows = (self.budget or 0) + 1
            solutions = {d: _repeated(clean.solutions[d], rows) for d in query.directions}
            return Solved(explored, solutions, is_unattacked=True)
        return solve_explored(explorer, explored, query.objective, query.directions, self.budget)


Attacker = FixedAttacker | OptimalAttacker | FaultySensors


def _repeated(solution: Solution, rows: int) -> Solution:
    arrays: dict[str, Any] = {
        name: np.repeat(array, rows, axis=0)
        for name in ("value", "lower", "upper", "miss")
        if (array := getattr(solution, name)) is not None
    }
    return replace(solution, exact=solution.exact and solution.exact * rows, **arrays)


def _no_better_than(clean: Solved, attacked: Solved) -> Solved:
    """An attacker may do nothing, so what is proved of the clean run bounds the worst case."""

    def tightened(direction: Direction, solution: Solution) -> Solution:
        before = clean.solutions[direction]
        worse = np.maximum if direction == "max" else np.minimum
        if solution.complete and before.complete:
            solution = replace(solution, value=worse(solution.value, before.value))
        if direction == "max":
            return replace(solution, lower=worse(solution.lower, before.lower))
        return replace(solution, upper=worse(solution.upper, before.upper))

    solutions = {d: tightened(d, solution) for d, solution in attacked.solutions.items()}
    return replace(attacked, solutions=solutions)
