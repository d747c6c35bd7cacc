"""A small decision tree that says where an attack strikes.

It is grown best first on the Gini impurity of the forced action (Breiman et al., Classification
and Regression Trees, 1984). Attacked and quiet visits weigh the same in all, since attacks may be
rare.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from feint.agents.batch import Floats, Ints

MAX_LEAVES = 6
_LEAST_GAIN = 0.01
"""Of the impurity at the root."""


class Leaf(Struct, frozen=True, eq=False):
    rows: Ints
    limits: dict[int, tuple[float, float]]
    """By column: its least and its greatest value here, each of which may be infinite."""


def grow(valuations: Ints, forced: Ints, visits: Floats) -> list[Leaf]:
    """The leaves for rows of states, each with its forced action or -1, and its visits."""
    is_quiet = forced < 0
    weights = visits / np.where(is_quiet, visits[is_quiet].sum(), visits[~is_quiet].sum())
    classes = np.unique(forced, return_inverse=True)[1]
    table = np.zeros((len(forced), classes.max() + 1))
    table[np.arange(len(forced)), classes] = weights
    root = Leaf(np.arange(len(forced)), {})
    splits = {root: _best_split(valuations, table)}
    least = _LEAST_GAIN * float(_impurity(table.sum(axis=0)))
    while len(splits) < MAX_LEAVES:
        leaf = max(splits, key=lambda each: splits[each][0])
        gain, column, value = splits[leaf]
        if gain <= max(least, 1e-12):
            break
        del splits[leaf]
        low, high = leaf.limits.get(column, (-np.inf, np.inf))
        is_below = valuations[leaf.rows, column] <= value
        for side, span in ((is_below, (low, value)), (~is_below, (value + 1, high))):
            child = Leaf(rows := leaf.rows[side], leaf.limits | {column: span})
            splits[child] = _best_split(valuations[rows], table[rows])
    return list(splits)


def _best_split(valuations: Ints, table: Floats) -> tuple[float, int, int]:
    """The fall in impurity, the column, and the greatest value on its lower side."""
    best, total = (0.0, 0, 0), table.sum(axis=0)
    for column, values in enumerate(valuations.T):
        distinct, place = np.unique(values, return_inverse=True)
        by_value = np.column_stack([np.bincount(place, weights) for weights in table.T])
        below = by_value.cumsum(axis=0)[:-1]
        gains = _impurity(total) - _impurity(below) - _impurity(total - below)
        if len(gains) and gains.max() > best[0] + 1e-12:
            best = float(gains.max()), column, int(distinct[gains.argmax()])
    return best


def _impurity(weights: Floats) -> Floats:
    total = weights.sum(axis=-1)
    return np.asarray(total - (weights**2).sum(axis=-1) / np.maximum(total, 1e-300))
