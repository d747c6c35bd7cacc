"""The attacked run: explore the loop with its channel, solve, and judge against the clean run."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.channels.searches import Search
from feint.engine import bracketing
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.solving import (
    Solved,
    deepening,
    in_fractions_if_needed,
    is_endless,
    solve_explored,
    within_limits,
)
from feint.engine.ties import most_favourable
from feint.engine.verdict import Judgement, judge
from feint.ir.query import Direction, Query
from feint.solver.problem import Solution

SETTLED_EARLY = (
    "This threat allows too many perturbations to try them all. The search ended once its bounds "
    "were close enough to judge."
)
_ENOUGH_RUNS = (
    "The policy has too many memory states to list. Exploring ended once the bounds were close "
    "enough to judge."
)
_OPEN_IMPACT = (
    "The clean value is known only within bounds, so an impact is proved only from the farther "
    "one. A threshold, as in P<=0.05, does not depend on the clean value."
)


def judge_attacked(
    explorer: Explorer,
    query: Query,
    clean: Solved,
    alpha: Fraction | None = None,
    explored: Explored | None = None,
) -> Judgement:
    """`explored` is the attacked model, if it has been explored for another direction."""
    assert explorer.controller is not None
    explorer.log.begin_run(is_attacked=True)
    if obstacle := explorer.controller.obstacle:
        from feint.channels.real_search import no_bounds

        explorer.log.note(no_bounds(obstacle), kind="open")
    return in_fractions_if_needed(
        explorer,
        lambda each: _judge(each, query, clean, alpha, explored if each is explorer else None),
    )


def _judge(
    explorer: Explorer,
    query: Query,
    clean: Solved,
    alpha: Fraction | None,
    explored: Explored | None,
) -> Judgement:
    controller, is_adversary = explorer.controller, explorer.channel.is_adversary
    assert controller is not None
    favourable = most_favourable(explorer.unattacked(), query, clean)

    def judged(attacked: Solved) -> Judgement:
        attacked = _no_better_than(clean, attacked) if is_adversary else attacked
        return judge(
            query, clean, attacked, alpha, is_fixed=not is_adversary, favourable=favourable
        )

    bracket = None
    if isinstance(controller, Search):
        bracket = bracketing.Bracket(explorer, query, controller)
    for attacked in bracket.narrowing() if bracket else _listed(explorer, query, clean, explored):
        judgement = judged(attacked)
        if controller.obstacle and judgement.verdict == "robust":
            # Only a bound that no value can break gets here.
            unproved = {d: replace(s, complete=False) for d, s in attacked.solutions.items()}
            judgement = judge(
                query, clean, dataclasses.replace(attacked, solutions=unproved), alpha
            )
            return replace(judgement, verdict="undecided")
        if bracket and not attacked.complete and judgement.verdict in ("robust", "not robust"):
            explorer.log.note(SETTLED_EARLY, kind="method")
            break
        is_partial = is_endless(explorer) and attacked.explored.sparse.frontier.any()
        if is_partial and judgement.verdict in ("robust", "not robust"):
            explorer.log.note(_ENOUGH_RUNS, kind="method")
            break
    is_open = judgement.verdict == "undecided" and not clean.complete
    if is_endless(explorer) and alpha is not None and is_open:
        explorer.log.note(_OPEN_IMPACT, kind="advice")
    if not bracket or (proved := bracket.with_proved_rounding(attacked)) is attacked:
        return judgement
    if proved and proved.complete >= attacked.complete:
        second = judged(proved)
        if second.verdict == judgement.verdict != "undecided":
            return second
    explorer.log.note_over_reals()
    return judgement


def _listed(
    explorer: Explorer, query: Query, clean: Solved, explored: Explored | None
) -> Iterator[Solved]:
    assert explorer.controller is not None
    solve = partial(_solve, query, clean)
    rounds: Iterable[Solved]
    if is_endless(explorer) and (explored is None or explored.sparse.frontier.any()):
        rounds = deepening(explorer, query.objective, solve)
    else:
        rounds = [within_limits(explorer, query.objective, solve, explored)]
    for solved in rounds:
        yield bracketing.only_witnessed(solved, query) if explorer.controller.obstacle else solved


def _solve(query: Query, clean: Solved, explorer: Explorer, explored: Explored) -> Solved:
    is_powerless = explored.budget == 0 or explored.is_unattacked
    if is_powerless and not clean.explored.has_ties and clean.complete:
        rows = (explored.budget or 0) + 1
        solutions = {d: _repeated(clean.solutions[d], rows) for d in query.directions}
        return Solved(explored, solutions, is_unattacked=True)
    return solve_explored(explorer, explored, query.objective, query.directions)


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
    return dataclasses.replace(attacked, solutions=solutions)
