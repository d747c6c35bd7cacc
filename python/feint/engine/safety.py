"""Verdicts on safety properties, from a search for one violating run and without solving."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from feint.channels.channel import NOBODY
from feint.engine import safety_search as safety
from feint.engine.explorer import Explorer
from feint.engine.safety_search import Searched
from feint.engine.solving import Solved, solve_explored, unknown
from feint.engine.verdict import Impact, Judgement, judge, no_impact
from feint.ir.query import BOTH, Direction, Query
from feint.results.result import Starts
from feint.solver.problem import Solution
from feint.support.errors import LimitError
from feint.support.spelling import setting


def decide_safety(
    explorer: Explorer,
    query: Query,
    solve: Callable[[], Judgement],
    wants_values: bool,
    earlier: Searched | None,
) -> Judgement:
    """What a search shows, or the judgement of `solve` if that is worth its cost.

    With `wants_values`, a violation is worth solving at any size. It stands if solving fails.
    `earlier` is a search of the clean loop, which is then not repeated.
    """
    from feint.engine.box_proof import prove_on_boxes

    unattacked, channel, settings = explorer.unattacked(), explorer.channel, explorer.settings
    is_attacked, counts = channel is not NOBODY, settings.counts_starts
    explorer.log.begin_run(is_attacked=False)
    known = earlier or prove_on_boxes(unattacked, query)
    share = 0.5 if is_attacked else 0.9
    found = worst = safety.search(
        unattacked, query, share, counts_starts=counts and not is_attacked, known=known
    )
    # An adversary may do nothing, so it has each run of the clean loop, though not with the same
    # numbers for a memory.
    is_refuted = channel.is_adversary and found.is_violated and not explorer.agent.memory
    if is_attacked and (found.is_complete or counts or not is_refuted):
        explorer.log.begin_run(is_attacked=True)
        known = prove_on_boxes(explorer, query) if found.is_safe else None
        worst = safety.search(explorer, query, counts_starts=counts, known=known)
    if is_refuted and not worst.is_violated:
        worst = replace(worst, is_violated=True, run=found.run)
    if worst.is_safe and found.is_violated:  # A fixed channel may happen to help.
        with suppress(LimitError):
            if (solved := solve()).verdict == "robust":
                return solved
    if judgement := _solved_in_full(explorer, worst, solve, wants_values):
        return judgement
    clean = _solved(unattacked, query, found)
    if not is_attacked:
        return _concluded(explorer, found, clean, Judgement(clean))
    attacked = _solved(explorer, query, worst)
    # An impact compares the two values of one start, and these may be of two. It is measured from
    # the most favourable way to break ties, and a violating run says nothing of that.
    is_ambiguous = explorer.program.initial_condition is not None or settings.tie_tolerance
    if not (channel.bent or settings.tie_tolerance):
        judgement = Judgement(clean, attacked, no_impact(clean, query.directions))
    elif is_ambiguous and not found.is_safe:
        judgement = Judgement(clean, attacked, Impact(0.0, 0.0, 1.0, query.directions[0], False))
    else:
        judgement = judge(query, clean, attacked, is_fixed=not channel.is_adversary)
    return _concluded(explorer, worst, attacked, judgement)


def beyond_run(solution: Solution, direction: Direction) -> Solution:
    """From the probability of a property along one run to what that proves of the whole model."""
    zero, one = np.zeros((1, 1)), np.ones((1, 1))
    lower, upper = (solution.lower, one) if direction == "max" else (zero, solution.upper)
    if lower.item() == upper.item():
        return solution
    return Solution(solution.value, lower, upper, complete=False)


def _solved_in_full(
    explorer: Explorer, found: Searched, solve: Callable[[], Judgement], wants_values: bool
) -> Judgement | None:
    """None if solving is not worth it, or says less than the search did."""
    is_small = _is_worth_solving(explorer, found)
    if not found.is_violated:
        return solve() if is_small else None
    if not ((is_small and found.is_complete) or wants_values):
        return None
    try:
        judgement = solve()
    except LimitError as error:
        # The verdict needs no more, so the run does not count as cut short.
        explorer.log.note(f"Solving did not finish. {error}", kind="limit")
        return None
    return judgement if judgement.verdict == "not robust" and judgement.complete else None


def _is_worth_solving(explorer: Explorer, found: Searched) -> bool:
    """In a small model, the probability of the violation costs little more."""
    is_at_limit = found.states > (explorer.watch.max_states or found.states)
    is_all_seen = found.is_complete or (is_at_limit and explorer.program.initial_condition is None)
    return is_all_seen and not found.is_safe and found.states <= safety.SMALL


def _solved(explorer: Explorer, query: Query, found: Searched) -> Solved:
    """The run that was found, as a model of its own, with values that hold of the whole one."""
    if not len(found.run):
        raise LimitError("The run reached its limit before it had found an initial state.")
    (direction,), scope = query.directions, explorer.scope(query.objective)
    # Even at a limit, there is time and room for one run.
    explorer = replace(explorer, watch=explorer.watch.with_timeout(None).with_any_size())
    explored = explorer.explore(scope, along=found.run)
    if found.is_violated:
        along = solve_explored(explorer, explored, query.objective, query.directions)
        solution = beyond_run(along.solutions[direction], direction)
        if safety.is_violated_in(explored, query):
            explored = replace(explored, run=found.run)
        else:
            explorer.log.note(
                "A violation depended on a near tie between two scores, and did not occur a second "
                "time.",
                kind="open",
            )
    elif found.is_complete:
        value = np.full((1, 1), float(direction == "min"))
        solution = Solution(value, value, value, complete=True)
        if explorer.settings.exact:
            solution = replace(solution, exact=[[Fraction(value.item())]])
    else:
        solution = unknown(query.objective, (1, 1))
        frontier = np.ones(explored.sparse.states, bool)
        explored = replace(explored, sparse=replace(explored.sparse, frontier=frontier))
    # If no run violates, then none does however the choices are made.
    solutions = dict.fromkeys(BOTH if found.is_safe else (direction,), solution)
    return Solved(explored, solutions, search=found)


def _concluded(
    explorer: Explorer, found: Searched, solved: Solved, judgement: Judgement
) -> Judgement:
    if explorer.settings.counts_starts and found.is_complete:
        judgement = replace(judgement, starts=Starts(found.starts, found.violating_starts))
    if solved.explored.run is None:
        return replace(judgement, verdict="robust" if found.is_safe else "undecided")
    if not judgement.complete:
        bounded = "impact" if solved.complete else "probability"
        explorer.log.note(
            f"One violating run settles the verdict, so the {bounded} is only bounded. "
            f"{setting('without', 'safety-search')} computes it, if the model fits.",
            kind="method",
        )
    return replace(judgement, verdict="not robust")
