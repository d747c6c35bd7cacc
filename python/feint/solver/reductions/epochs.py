"""Until with one reward bound, solved for one value of its counter at a time.

This needs the memory of the model, where the product with the counter needs that times the bound.
If the choices that earn nothing form no cycle, each value takes one pass in the core.
"""

from __future__ import annotations

import math

import numpy as np

from feint.ir.query import Direction, RewardBounded
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import (
    LOWER,
    ROUNDOFF,
    UPPER,
    WEIGHT_ERROR,
    Values,
    complemented,
    opposite,
    widened,
)
from feint.solver.reductions.cyclic_epochs import LEAST_VALUE, solve_epochs
from feint.solver.reductions.reward_bounds import counter
from feint.solver.unbounded.reachability import reach

_MAX_WORK, _MAX_WORK_WITH_CYCLES = 2 * 10**10, 4 * 10**9
"""The most branches to visit. Past that, the product is used: it holds only what is reachable."""
LEAST_PRODUCT_FOR_CYCLES = 20_000_000
"""Below this the product mostly fits, and is quicker than solving equations for each count."""
_MAX_WINDOW = 10**8
_LEAST_WEIGHT = 1e-100


def by_epochs(mdp: LabelledMdp, objective: RewardBounded, direction: Direction) -> Values | None:
    """The values by root, or None where the product has to do it."""
    graph = mdp.graph
    if len(objective.bounds) > 1 or graph.exact or not graph.method.in_core or mdp.frontier.any():
        return None
    ((structure, threshold),) = objective.bounds
    assert mdp.reward is not None
    gain, cap = counter(mdp.other_rewards.get(structure, mdp.reward), threshold)
    rows = int(gain.max()) + 1
    work = cap * (len(graph.target) + rows)
    if not 0 < work <= _MAX_WORK or rows * graph.states > _MAX_WINDOW:
        return None
    if graph.probability.min() < _LEAST_WEIGHT:
        return None

    direction = opposite(direction) if objective.negated else direction
    is_upper = threshold.relation[0] == "<"
    left, right = mdp.holds(objective.left), mdp.holds(objective.right)
    won, ends = right & is_upper, np.zeros((1, graph.states))
    if not is_upper:
        met = reach(graph, graph.all_states, right, ~left & ~right, direction).values
        ends = met[[LOWER]] if (met[LOWER] == met[UPPER]).all() else met[[LOWER, UPPER]]
    # Cycles are common at the end of a run, where they don't matter: the property can't be met.
    is_open = left & ~won
    needed = won if is_upper else is_open & graph.has_any(gain > 0)
    is_open &= graph.kernel.may_reach(needed, graph.spread(is_open))
    if passes := graph.kernel.epochs(gain, is_open, won, ends, cap, direction == "max"):
        flat, depth = passes
        # All terms are positive, so each step adds no more than this to the relative error.
        step_error = 2 * WEIGHT_ERROR + (2 * np.diff(graph.first_branch).max() + 8) * ROUNDOFF
        steps = cap * depth + 1
        if (error := 2 * math.expm1(min(steps * step_error, 1))) > 1e-7:
            return None
        low, high = flat.reshape(len(ends), -1)[:, mdp.roots][[0, -1]]
        slack = np.where((high == 0) | (low == 1), 0, high * error + steps * LEAST_VALUE)
        values = np.clip(widened(np.stack([low, (low + high) / 2, high]), slack), 0, 1)
    elif graph.states * cap > LEAST_PRODUCT_FOR_CYCLES and work <= _MAX_WORK_WITH_CYCLES:
        values = solve_epochs(graph, gain, cap, left, right, is_upper, direction)[:, mdp.roots]
    else:
        return None
    return complemented(values) if objective.negated else values
