"""Until with one reward bound, solved for one value of its counter at a time.

This needs the memory of the model, where the product with the counter needs that times the bound.
Hahn and Hartmanns, A Comparison of Time- and Reward-Bounded Probabilistic Model Checking
Techniques (2016). If the choices that earn nothing form no cycle, each value takes one pass.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from feint.model.query import Direction, RewardBounded
from feint.solver.graph import Graph
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import (
    LOWER,
    ROUNDOFF,
    UPPER,
    WEIGHT_ERROR,
    Bools,
    Floats,
    Indices,
    Values,
    complemented,
    opposite,
    ranges,
    widened,
)
from feint.solver.reductions.cyclic_epochs import solve_epochs
from feint.solver.reductions.reward_bounds import MAX_NODES, counter
from feint.solver.unbounded.reachability import reach

_MAX_WORK = 4 * 10**9
"""Branches visited. A product holds only what is reachable, and so may be the better way."""
LEAST_PRODUCT_FOR_CYCLES = MAX_NODES
"""Below this the product surely fits, and is quicker than solving equations for each count."""
_LAYER_WORK = 4000
_MAX_WINDOW = 10**8
_LEAST_WEIGHT, _LEAST_VALUE = 1e-100, 1e-200
"""Smaller positive values are raised to the latter, so that no product underflows to 0."""


class _Layer(NamedTuple):
    """States whose choices that earn nothing lead only to earlier layers."""

    states: Indices
    first_choice: Indices
    source: Indices
    """By choice: where in the window the value of its first branch lies."""
    random: Indices
    """The choices with several branches, which the other fields describe."""
    first_branch: Indices
    sources: Indices
    weights: Floats


def by_epochs(mdp: LabelledMdp, objective: RewardBounded, direction: Direction) -> Values | None:
    """The values by root, or None where the product has to do it."""
    graph = mdp.graph
    if len(objective.bounds) > 1 or graph.exact or not graph.method.in_core or mdp.frontier.any():
        return None
    ((structure, threshold),) = objective.bounds
    assert mdp.reward is not None
    gain, cap = counter(mdp.other_rewards.get(structure, mdp.reward), threshold)
    is_upper = threshold.relation[0] == "<"
    left, right = mdp.holds(objective.left), mdp.holds(objective.right)
    is_open, rows = left & ~(right & is_upper), int(gain.max()) + 1
    most_layers = (
        _MAX_WORK // max(cap, 1) - len(graph.target) - rows * graph.states
    ) // _LAYER_WORK
    if not cap or rows * graph.states > _MAX_WINDOW or graph.probability.min() < _LEAST_WEIGHT:
        return None
    if (layers := _layers(graph, gain, is_open, most_layers, rows)) is None:
        if graph.states * cap <= LEAST_PRODUCT_FOR_CYCLES or cap * len(graph.target) > _MAX_WORK:
            return None
        direction = opposite(direction) if objective.negated else direction
        found = solve_epochs(graph, gain, cap, left, right, is_upper, direction)[:, mdp.roots]
        return complemented(found) if objective.negated else found
    # All terms are positive, so each layer adds no more than this to the relative error.
    step_error = 2 * WEIGHT_ERROR + (2 * np.diff(graph.first_branch).max() + 8) * ROUNDOFF
    steps = cap * len(layers) + 1
    if (error := 2 * math.expm1(steps * step_error)) > 1e-7:
        return None

    direction = opposite(direction) if objective.negated else direction
    ends = [np.zeros(graph.states)]
    if not is_upper:
        everywhere = np.arange(graph.states, dtype=np.uint32)
        met = reach(graph, everywhere, right, ~left & ~right, direction).values
        ends = [met[LOWER]] if (met[LOWER] == met[UPPER]).all() else [met[LOWER], met[UPPER]]
    results = [
        _induct(graph, layers, end, right & is_upper, cap, rows, direction)[mdp.roots]
        for end in ends
    ]
    low, high = results[0], results[-1]
    is_certain = (high == 0) | (low == 1)
    slack = np.where(is_certain, 0, high * error + steps * _LEAST_VALUE)
    values = np.clip(widened(np.stack([low, (low + high) / 2, high]), slack), 0, 1)
    return complemented(values) if objective.negated else values


def _induct(
    graph: Graph, layers: list[_Layer], end: Floats, won: Bools, cap: int, rows: int, way: Direction
) -> Floats:
    """Row g of the window has the values with g more on the counter, and a last entry is 0.

    A value is 0 or 1 only if the true one is.
    """
    best = np.maximum if way == "max" else np.minimum
    window = np.append(np.tile(end, rows), 0.0)
    for _ in range(cap):
        graph.watch.check()
        window[graph.states : -1] = window[: -1 - graph.states]
        window[: graph.states] = won
        for layer in layers:
            by_choice = window[layer.source]
            if len(layer.random):
                after = window[layer.sources]
                after = np.where(after > 0, np.maximum(after, _LEAST_VALUE), 0)
                mean = np.add.reduceat(layer.weights * after, layer.first_branch)
                is_sure = np.minimum.reduceat(after, layer.first_branch) == 1
                by_choice[layer.random] = np.where(is_sure, 1, np.minimum(mean, 1 - ROUNDOFF))
            window[layer.states] = best.reduceat(by_choice, layer.first_choice)
    return window[: graph.states]


def _layers(
    graph: Graph, gain: Indices, is_open: Bools, most: int, rows: int
) -> list[_Layer] | None:
    """Kahn's topological sort of the open states; None if it finds a cycle or too many layers."""
    branches = np.diff(graph.first_branch)
    owner = np.repeat(graph.spread(np.arange(graph.states, dtype=np.uint32)), branches)
    is_free = np.repeat(gain == 0, branches)
    # To stay put and earn nothing never meets the property.
    is_idle = is_free & (graph.target == owner) & np.repeat(branches == 1, branches)
    waits = is_free & ~is_idle & is_open[owner] & is_open[graph.target]
    waiting, awaited = owner[waits], graph.target[waits]
    waiting = waiting[np.argsort(awaited, kind="stable")]
    first_waiting = np.append(0, np.bincount(awaited, minlength=graph.states).cumsum())
    pending = np.bincount(waiting, minlength=graph.states)

    source = np.repeat(gain * graph.states, branches) + graph.target
    source[is_idle] = rows * graph.states
    weights, layers = graph.weights(), list[_Layer]()
    states = np.flatnonzero(is_open & (pending == 0))
    while len(states) and len(layers) < most:
        graph.watch.check()
        first_choice, choices = ranges(graph.first_choice, states)
        random = np.flatnonzero(branches[choices] > 1)
        first_branch, drawn = ranges(graph.first_branch, choices[random])
        direct = source[graph.first_branch[choices]]
        mixed = random, first_branch[:-1], source[drawn], weights[drawn]
        layers.append(_Layer(states, first_choice[:-1], direct, *mixed))
        freed, counts = np.unique(waiting[ranges(first_waiting, states)[1]], return_counts=True)
        pending[freed] -= counts
        states = freed[pending[freed] == 0].astype(np.int64)
    return None if len(states) or pending.any() or most < 1 else layers
