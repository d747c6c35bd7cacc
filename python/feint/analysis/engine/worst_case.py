"""The worst case of one property, for one threat after another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from feint import _core
from feint.analysis.engine import bracketing
from feint.analysis.engine.context import Context
from feint.analysis.engine.precision import Judged, settled
from feint.analysis.engine.solving import Measured, focus_for, measure, solve_explored
from feint.analysis.engine.verdict import impact_of, may_stall, verdict_of
from feint.explore import controllers as steering
from feint.explore.explorer import explore
from feint.explore.scope import has_nested_operator
from feint.model.query import Direction, Query
from feint.solver.problem import Solution
from feint.support.errors import UsageError
from feint.threats.perturbations import Reach


class Baseline:
    """The clean values of a property, computed once."""

    def __init__(self, context: Context, query: Query) -> None:
        self._context, self._query = context, query
        self._known: dict[bool, Measured] = {}

    def __call__(self, exact: bool) -> Measured:
        context, query = self._context, self._query
        if exact not in self._known:
            self._known[exact] = measure(
                context,
                query.objective,
                query.directions,
                lambda: steering.clean(context),
                exact=exact,
            )
        return self._known[exact]


def refuse_unverifiable(query: Query) -> None:
    if has_nested_operator(query.objective):
        raise UsageError(
            f"The property {query.text} has a nested P or R operator. The inner and the outer one "
            "would each pick their own attacker, which can give a false 'robust'. Use check or "
            "impact, where the attack is fixed."
        )
    if query.threshold and (query.threshold.relation[0] == "<") != (query.directions == ("max",)):
        raise UsageError(
            f"The property {query.text} asks whether some attack meets the bound, so 'robust' "
            f"would mislead. Leave out '{query.directions[0]}' to ask whether every attack does."
        )


@dataclass
class WorstCase:
    context: Context
    query: Query
    reach: Reach
    baseline: Baseline
    alpha: Fraction | None = None
    budget: int | None = None
    search: _core.WitnessSearch | None = None
    """Holds the witnesses, if the threat was bracketed."""

    def judge(self) -> Judged:
        return settled(self.context, self.query, self._judge)

    def _judge(self, exact: bool) -> Judged:
        clean = self.baseline(exact)

        def judge(attacked: Measured) -> Judged:
            attacked = _no_better_than(clean, attacked)
            impact = impact_of(clean, attacked, self.query.directions, is_fixed=False)
            return Judged(
                clean, attacked, impact, verdict_of(self.query, attacked, impact, self.alpha)
            )

        def is_settled(attacked: Measured) -> bool:
            verdict = judge(attacked).verdict
            return verdict == "not robust" or (
                verdict == "robust" and not may_stall(self.query, attacked)
            )

        if self._is_wide():
            return judge(self._bracketed(exact, is_settled))
        return judge(self._enumerated(clean, exact))

    def _is_wide(self) -> bool:
        matched = self.context.actor.matched
        return (
            self.reach.neighbourhood.size > bracketing.WIDE_FROM
            and self.context.uses("bracketing")
            and self.context.uses("view-skipping")
            and matched.on_disabled != "error"
            and not matched.stochastic
        )

    def _bracketed(self, exact: bool, is_settled: Callable[[Measured], bool]) -> Measured:
        context, query = self.context, self.query
        self.search = self.search or _core.WitnessSearch(
            context.actor.agent, self.reach.neighbourhood
        )
        bracket = bracketing.Bracket(
            context, self.reach, query.objective, query.directions, self.budget, exact, self.search
        )
        return bracket.narrow(is_settled)

    def _enumerated(self, clean: Measured, exact: bool) -> Measured:
        context, query = self.context, self.query
        permissive = steering.permissive(context, self.reach)
        explored = explore(context, focus_for(context, query.objective), permissive, exact=exact)
        sparse = explored.sparse
        is_powerless = self.budget == 0 or not (sparse.costly.any() or sparse.frontier.any())
        if is_powerless and not clean.has_ties and clean.complete:
            rows = (self.budget or 0) + 1
            solutions = {d: _repeated(clean.solutions[d], rows) for d in query.directions}
            return Measured(explored, solutions, is_untouched=True)
        return solve_explored(
            context, explored, query.objective, query.directions, exact=exact, budget=self.budget
        )


def _repeated(solution: Solution, rows: int) -> Solution:
    arrays: dict[str, Any] = {
        name: np.repeat(array, rows, axis=0)
        for name in ("value", "lower", "upper", "miss")
        if (array := getattr(solution, name)) is not None
    }
    return replace(solution, exact=solution.exact and solution.exact * rows, **arrays)


def _no_better_than(clean: Measured, attacked: Measured) -> Measured:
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
