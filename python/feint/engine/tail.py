"""Widens a solution for the outcomes that an environment's draws leave unlisted.

They all lead to one state, the tail, which stands for states that may be anything. A run that
avoids it is a real one, so a probability is off by at most the chance of the tail.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.initial_distribution import averaged
from feint.engine.scope import scope_of
from feint.ir import formulas
from feint.ir.graph import FALSE, TRUE
from feint.ir.query import (
    Atom,
    Computed,
    CumulativeReward,
    DiscountedReward,
    Objective,
    Probability,
    ProbabilityObjective,
    Until,
)
from feint.solver.problem import Solution
from feint.solver.solve import TOLERANCE, solve


def with_tail(
    found: Solution, explorer: Explorer, explored: Explored, objective: Objective
) -> Solution:
    """`found` has taken the tail for an ordinary state that earns nothing."""
    if explored.tail is None:
        return found
    chance, stake = _chance(explorer, explored, objective), _stake(explorer, objective)
    gap = np.where(chance > 0, stake, 0) * chance * (1 + 1e-12)
    with np.errstate(invalid="ignore"):
        lower = np.where(np.isinf(gap), -np.inf, np.nextafter(found.lower - gap, -np.inf))
        upper = np.where(np.isinf(gap), np.inf, np.nextafter(found.upper + gap, np.inf))
    lower, upper = np.where(gap > 0, lower, found.lower), np.where(gap > 0, upper, found.upper)
    if isinstance(objective, ProbabilityObjective):
        lower, upper = lower.clip(0, 1), upper.clip(0, 1)
    widened = Solution(found.value, lower, upper, found.complete, None, found.miss)
    # A start may be the tail itself, and hardly count in the mean.
    weights = explored.initial_weights
    if not found.complete or is_tight(averaged(widened, weights) if weights else widened):
        return widened
    explorer.log.note_once("tail", _why_open(objective), kind="open")
    return replace(widened, complete=False)


def is_tight(found: Solution) -> bool:
    is_open = found.lower != found.upper
    width, size = found.upper[is_open] - found.lower[is_open], abs(found.value[is_open])
    return bool((np.isfinite(width) & (width <= TOLERANCE * np.maximum(1, size))).all())


def _chance(explorer: Explorer, explored: Explored, objective: Objective) -> np.ndarray:
    """By start, under any attack. An inner operator may look at any state."""
    assert explored.tail is not None
    sparse = explored.sparse
    if formulas.has_nested_operator(objective) or isinstance(objective, Computed):
        return np.ones((1, len(sparse.initial)))
    nowhere = np.zeros(sparse.states, bool)
    # The frontier already counts as best and as worst.
    atoms = {TRUE: ~nowhere, FALSE: explored.tail}
    sparse = replace(sparse, frontier=nowhere, atoms=atoms, reward=None, reward_error=None)
    reaching = Probability(Until(Atom(TRUE), Atom(FALSE), 0, scope_of(objective).horizon))
    return solve(sparse, reaching, "max", watch=explorer.watch, method=explorer.method).upper


def _stake(explorer: Explorer, objective: Objective) -> float:
    """How far the value of one run can be off."""
    if isinstance(objective, ProbabilityObjective):
        return 1.0
    table = explorer.program.table
    assert table is not None
    width = table.reward_range[1] - table.reward_range[0]
    match objective:
        case CumulativeReward(structure=0) if objective.steps:
            return width * objective.steps
        case DiscountedReward(structure=0) if objective.discount < 1:
            return width / float(1 - objective.discount)
    return np.inf


def _why_open(objective: Objective) -> str:
    way = "Ask for a probability within k steps, with no operator inside"
    if isinstance(objective, CumulativeReward | DiscountedReward):
        way = "Give the environment a reward_range = (least, greatest)"
    return (
        "A random draw of the environment has infinitely many outcomes, so the least likely ones "
        f"are not listed. They may lead anywhere, and earn anything. {way}, or draw from finitely "
        "many values."
    )
