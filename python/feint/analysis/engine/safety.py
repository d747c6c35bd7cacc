"""Verdicts on safety properties, from a search for one violating run and without solving."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

import numpy as np

from feint import _core
from feint.analysis.engine.attackers import Attacker, OptimalAttacker
from feint.analysis.engine.solving import Solved, solve_explored, unknown
from feint.analysis.engine.verdict import Impact, Outcome, judge
from feint.analysis.results import Starts
from feint.explore import safety
from feint.explore.explorer import Explorer
from feint.explore.safety import Searched
from feint.model.query import Direction, Query
from feint.solver.problem import Solution
from feint.support.errors import LimitError
from feint.threats.perturbations import Perturbations


def decide_safety(
    explorer: Explorer, query: Query, attacker: Attacker | None = None
) -> Outcome | None:
    """The outcome, or None if the property has to be solved, or is worth solving."""
    if not _applies(explorer, query, attacker):
        return None
    unattacked = explorer.unattacked()
    assert isinstance(unattacked, _core.Attacker | None)
    found = safety.search(explorer, query, unattacked, 0.5 if attacker else 0.9)
    if not isinstance(attacker, OptimalAttacker):
        if _is_worth_solving(explorer, found):
            return None
        clean = _solved(explorer, query, found, unattacked)
        return _concluded(explorer, found, clean, Outcome(clean))

    assert isinstance(attacker.allowed, Perturbations)
    controller, worst = attacker.allowed.attacker(explorer.settings), found
    if found.is_complete or not found.is_violated or explorer.settings.counts_starts:
        worst = safety.search(explorer, query, controller)
    if found.is_violated and not worst.is_violated:
        worst = replace(worst, is_violated=True, run=found.run)
    if _is_worth_solving(explorer, worst):
        return None
    clean = _solved(explorer, query, found, unattacked)
    attacked = _solved(explorer, query, worst, controller)
    outcome = judge(query, clean, attacked)
    if not found.is_safe and explorer.program.initial_condition is not None:
        # An impact compares the two values of one start, and these may be of two.
        outcome = replace(outcome, impact=Impact(0.0, 0.0, 1.0, query.directions[0], False))
    return _concluded(explorer, worst, attacked, outcome)


def beyond_run(solution: Solution, direction: Direction) -> Solution:
    """From the probability of a property along one run to what that proves of the whole model."""
    zero, one = np.zeros((1, 1)), np.ones((1, 1))
    lower, upper = (solution.lower, one) if direction == "max" else (zero, solution.upper)
    if lower.item() == upper.item():
        return solution
    return Solution(solution.value, lower, upper, complete=False)


def _applies(explorer: Explorer, query: Query, attacker: Attacker | None) -> bool:
    settings, policy = explorer.settings, explorer.bound_policy
    is_enumerated = attacker is None or (
        isinstance(attacker, OptimalAttacker) and attacker.is_enumerated
    )
    return (
        settings.uses("safety-search")
        and settings.uses("early-stop")
        and is_enumerated
        and not settings.shield
        and not (policy and policy.matched.stochastic)
        and safety.is_safety(query)
        and explorer.program.initial_weights is None
    )


def _is_worth_solving(explorer: Explorer, found: Searched) -> bool:
    """In a small model, the probability of the violation costs little more."""
    is_all_seen = found.is_complete or found.states > (explorer.watch.max_states or found.states)
    if explorer.program.initial_condition is not None:
        is_all_seen = found.is_complete
    return is_all_seen and not found.is_safe and found.states <= safety.SMALL


def _solved(
    explorer: Explorer, query: Query, found: Searched, controller: _core.Attacker | None
) -> Solved:
    """The run that was found, as a model of its own, with values that hold of the whole one."""
    if not len(found.run):
        raise LimitError("The run reached its limit before it had found an initial state.")
    (direction,), scope = query.directions, explorer.scope(query.objective)
    # Even at a limit, there is time for one run.
    watch = explorer.watch.with_timeout(None)
    watch.max_states = None
    explorer = replace(explorer, watch=watch)
    explored = explorer.explore(scope, controller, along=found.run)
    if found.is_violated:
        along = solve_explored(explorer, explored, query.objective, query.directions)
        solution = beyond_run(along.solutions[direction], direction)
        if safety.is_violated_in(explored, query):
            explored = replace(explored, run=found.run)
        else:
            explorer.log.note("A violation hung on a near tie, and did not occur a second time.")
    elif found.is_complete:
        value = np.full((1, 1), float(direction == "min"))
        solution = Solution(value, value, value, complete=True)
        if explorer.settings.exact:
            solution = replace(solution, exact=[[Fraction(value.item())]])
    else:
        solution = unknown(query.objective, (1, 1))
        frontier = np.ones(explored.sparse.states, bool)
        explored = replace(explored, sparse=replace(explored.sparse, frontier=frontier))
    return Solved(explored, {direction: solution}, searched=found.states)


def _concluded(explorer: Explorer, found: Searched, solved: Solved, outcome: Outcome) -> Outcome:
    if explorer.settings.counts_starts and found.is_complete:
        outcome = replace(outcome, starts=Starts(found.starts, found.violating_starts))
    if solved.explored.run is None:
        return replace(outcome, verdict="robust" if found.is_safe else "undecided")
    if not outcome.complete:
        explorer.log.note(
            "One violating run settles the verdict, so the probability is only bounded. "
            "--without safety-search computes it."
        )
    return replace(outcome, verdict="not robust")
