"""Reward-bounded until, as reachability on the product with a counter for each bound.

Andova, Hermanns and Katoen, Discrete-Time Rewards Model-Checked (2003).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.ir.query import Direction, RewardBounded, Threshold
from feint.solver.graph import Graph
from feint.solver.labelled_mdp import LabelledMdp, check_product
from feint.solver.numbers import (
    WEIGHT_ERROR,
    Indices,
    Numbers,
    index_type,
    is_exact,
    opposite,
    ranges,
)
from feint.solver.problem import NeedsExactError
from feint.solver.unbounded.objectives import Reachability
from feint.support.errors import LimitError, ModelError

_BYTES_A_NODE, _BYTES_AN_ENTRY = 100, 28
"""At the peak of unfolding: for a node in a set, and for each choice or branch."""

_Advance = Callable[[Indices, Indices, Indices], Indices]
"""The next memory, from the memory, the state and the choice."""


def reward_bounded(
    mdp: LabelledMdp, objective: RewardBounded, direction: Direction
) -> Reachability:
    """The memory has a digit for each bound, and two further values for won and lost runs."""
    assert mdp.reward is not None
    counters = [
        counter(mdp.other_rewards.get(structure, mdp.reward), threshold)
        for structure, threshold in objective.bounds
    ]
    won = math.prod(cap + 1 for _, cap in counters)
    lost = won + 1
    if (lost + 1) * mdp.graph.states >= 2**62:
        raise _too_large()
    left, right = mdp.holds(objective.left), mdp.holds(objective.right)

    def advance(memory: Indices, state: Indices, choice: Indices) -> Indices:
        wins, goes_on, after, place = right[state], left[state], 0, 1
        for (gain, cap), (_, threshold) in zip(counters, objective.bounds, strict=True):
            count = memory // place % (cap + 1)
            if threshold.relation[0] == "<":
                wins, goes_on = wins & (count < cap), goes_on & (count < cap)
            else:
                wins = wins & (count == cap)
            after = after + np.minimum(count + gain[choice], cap) * place
            place *= cap + 1
        return np.select([memory >= won, wins, goes_on], [memory, won, after], lost)

    product, mode, node = mdp.unfolded(lambda _: _unfold(mdp, advance))
    is_open = advance(mode, node, mdp.graph.first_choice[node]) < won
    product = replace(product, mode=mode, frontier=product.frontier & is_open)
    direction = opposite(direction) if objective.negated else direction
    return Reachability(
        product, direction, objective.negated, mode == won, mode == lost, mode >= won
    )


def counter(reward: Numbers, threshold: Threshold) -> tuple[Indices, int]:
    """Each choice's reward in units of their greatest common divisor, and the counter's cap."""
    distinct, index = np.unique(reward, return_inverse=True)
    if distinct[0] < 0:
        raise ModelError(
            f"A reward bound can't sum negative rewards, such as {float(distinct[0]):g}.",
            argument="query",
        )
    values = [Fraction(v) if is_exact(reward) else _short_fraction(v) for v in distinct.tolist()]
    denominator = math.lcm(*(value.denominator for value in values))
    unit = Fraction(math.gcd(*(int(value * denominator) for value in values)) or 1, denominator)
    if (cap := threshold.cap(unit)) >= 2**61:
        raise _too_large()
    return np.array([min(int(value / unit), cap) for value in values], np.int64)[index], cap


def _short_fraction(double: float) -> Fraction:
    """Sums must be exact, so 0.1 + 0.2 counts as 3/10."""
    short = Fraction(double).limit_denominator(10**6)
    if abs(float(short) - double) > WEIGHT_ERROR * double:
        raise NeedsExactError(f"A reward bound needs the reward {double!r} as a fraction.")
    return short


def _unfold(mdp: LabelledMdp, advance: _Advance) -> Any:
    """The reachable product, breadth first, in the form of the kernels' products."""
    graph, room = mdp.graph, mdp.graph.watch.room()
    entries = np.diff(graph.first_choice + graph.first_branch[graph.first_choice])
    seen = layer = set(mdp.roots.tolist())
    size = 0
    while layer:
        graph.watch.check()
        keys = np.fromiter(layer, np.int64)
        size += _BYTES_A_NODE * len(keys) + _BYTES_AN_ENTRY * int(
            entries[keys % graph.states].sum()
        )
        check_product(graph.watch, room, size)
        layer = set(_successors(graph, keys, advance)[-1].tolist()) - seen
        seen |= layer
    keys = np.sort(np.fromiter(seen, np.int64))
    first_choice, choice, first_branch, branch, targets = _successors(graph, keys, advance)
    wide_enough = index_type(len(choice), graph.target)
    target = np.searchsorted(keys, targets).astype(wide_enough)
    memory, state = np.divmod(keys, graph.states)
    return (
        (first_choice, first_branch, target, graph.probability[branch]),
        np.searchsorted(keys, mdp.roots).astype(wide_enough),
        state.astype(graph.index_type),
        memory,
        choice,
    )


def _successors(graph: Graph, keys: Indices, advance: _Advance) -> tuple[Indices, ...]:
    """The rows of the nodes with these keys, each memory × states + state, and their targets."""
    memory, state = np.divmod(keys, graph.states)
    first_choice, choice = ranges(graph.first_choice, state)
    first_branch, branch = ranges(graph.first_branch, choice)
    choices = np.diff(first_choice)
    after = advance(np.repeat(memory, choices), np.repeat(state, choices), choice)
    targets = np.repeat(after, np.diff(first_branch)) * graph.states + graph.target[branch]
    return first_choice, choice, first_branch, branch, targets


def _too_large() -> LimitError:
    return LimitError(
        "The model's product with the reward bounds may pass the limit of 2⁶¹ states. "
        "Lower the bounds, or round the rewards."
    )
