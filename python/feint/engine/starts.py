"""Which initial states break a threshold: their number, the worst one, and a run from it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import cast

import numpy as np

from feint.agents.batch import Flags
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.run import Answer
from feint.engine.safety_search import reached_on_violation
from feint.engine.solving import Solved, solve_explored
from feint.engine.steps import END, steps_of
from feint.engine.verdict import RELATIONS
from feint.ir import formulas
from feint.ir.query import Computed, Filter, Formula, Not, Or, Query, Until
from feint.results.result import R, Run, Starts
from feint.solver.graph import Graph
from feint.solver.problem import Solution


def with_starts(result: R, answer: Answer) -> R:
    """With the fields `starts`, `start` and `counterexample`."""
    explorer, query, judgement = answer
    solved = judgement.attacked or judgement.clean
    if explorer.settings.counts_starts:
        result = replace(result, starts=judgement.starts or _count(explorer, query, solved))
    if explorer.program.initial_condition is None and not solved.searched:
        return result
    start = violating_start(query, solved)
    if start is not None and _is_about_all_states(query, solved):
        start = _start_outside_filter(explorer, query, solved)
    if start is None:
        return result
    result = replace(result, start=explorer.named(solved.explored.valuations(np.array([start]))[0]))
    # The likeliest path knows nothing of a budget, or of the chances of views, actions and ties.
    is_plain = solved.explored.budget is None and solved.explored.odds is None
    is_plain &= not (explorer.is_stochastic or explorer.settings.tie_tolerance)
    if is_plain and (until := reached_on_violation(query)):
        result = replace(result, counterexample=_run(explorer, solved.explored, until, start))
    return result


def violating_start(query: Query, solved: Solved) -> int | None:
    """Of the initial states that are proved to break the threshold, the one that is furthest."""
    if solved.explored.run is not None:
        return 0
    if query.threshold is None or query.filter or solved.explored.initial_weights:
        return None
    solution = solved.solutions[query.directions[0]]
    starts = np.flatnonzero(_breaking(query, solution)[0])
    sign = 1 if query.threshold.relation[0] == "<" else -1
    return int(starts[(sign * solution.value[-1][starts]).argmax()]) if len(starts) else None


def _is_about_all_states(query: Query, solved: Solved) -> bool:
    """Whether a filter makes the property false in every start, so that none is to blame."""
    return (
        isinstance(query.objective, Computed)
        and any(isinstance(part, Filter) for part in formulas.parts(query.objective))
        and bool(_breaking(query, solved.solutions[query.directions[0]])[0].all())
    )


def _start_outside_filter(explorer: Explorer, query: Query, solved: Solved) -> int | None:
    """For filter(forall, …): a start that is among its states, and in which its condition fails."""
    match query.objective:
        case Computed(Filter("forall", condition, states)):
            in_each = Computed(Or((Not(states), cast(Formula, condition))))
            solved = solve_explored(explorer, solved.explored, in_each, query.directions)
            return violating_start(query, solved)
    return None


def _breaking(query: Query, solution: Solution) -> tuple[Flags, Flags]:
    """By initial state: whether it surely breaks the threshold, and whether it may."""
    assert query.threshold is not None
    meets, bound = RELATIONS[query.threshold.relation], query.threshold.value
    ends = np.array([solution.lower[-1], solution.upper[-1]])
    if solution.exact is not None:
        ends = np.array(solution.exact[-1:], object)
    # Doubles decide, but for those that round to the bound itself.
    breaks = ~meets(ends.astype(np.float64), float(bound))
    for end in set(ends[ends.astype(np.float64) == float(bound)].tolist()):
        breaks[ends == end] = not meets(end, bound)
    return breaks.all(axis=0), breaks.any(axis=0)


def _count(explorer: Explorer, query: Query, solved: Solved) -> Starts | None:
    if solved.searched:
        explorer.log.note(
            "The run reached its limit before the initial states were counted.", kind="limit"
        )
        return None
    total = len(solved.explored.sparse.initial)
    has_one_value = query.filter or solved.explored.initial_weights
    if query.threshold is None or has_one_value or _is_about_all_states(query, solved):
        return Starts(total, None)
    surely, maybe = map(np.count_nonzero, _breaking(query, solved.solutions[query.directions[0]]))
    if surely < maybe:
        explorer.log.note(
            f"Between {surely:,} and {maybe:,} initial states break the bound.", kind="open"
        )
    return Starts(total, int(surely) if surely == maybe else None)


def _run(explorer: Explorer, explored: Explored, until: Until, start: int) -> Run | None:
    """The likeliest run from `start` that satisfies `until`, with no attack if there is one."""
    sparse = explored.sparse
    rows = sparse.first_choice, sparse.first_branch, sparse.target, sparse.probability
    kernel = Graph(*rows, explorer.watch.with_timeout(None), method=explorer.method).kernel
    left, goal = (formulas.holds(f, sparse.atoms.__getitem__) for f in (until.left, until.right))
    allowed, roots = np.repeat(left, np.diff(sparse.first_choice)), np.array([start])
    path = kernel.likeliest_path(roots, goal, allowed & ~sparse.costly)
    if not (path := path or kernel.likeliest_path(roots, goal, allowed)):
        return None
    states, choices = path
    weights = []
    for choice, after in zip(choices, states[1:], strict=True):
        branches = slice(*sparse.first_branch[choice : choice + 2])
        weights.append(sparse.probability[branches][sparse.target[branches] == after].item())
    steps = steps_of(explorer, explored, np.array(states), np.array([*choices, END]))
    return Run(tuple(steps), math.prod(weights, start=1.0))
