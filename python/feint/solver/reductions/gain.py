"""The least mean cost of a step within each maximal end component, with proved bounds."""

from __future__ import annotations

import numpy as np

from feint.solver.graph import Graph
from feint.solver.numbers import Bools, Numbers, Values, certain
from feint.solver.unbounded.mean_costs import Components


def least_gains(graph: Graph, moving: Bools, cost: Numbers) -> tuple[Values, Bools]:
    """By node, the gain of its end component among the `moving` choices; and choices that attain
    it, which lead only to nodes that have such choices."""
    leader, inside = graph.kernel.end_components(moving)
    owner = graph.spread(leader)
    least = np.full(graph.states, np.inf, cost.dtype)
    np.minimum.at(least, owner[inside], cost[inside])
    gains = certain(np.where(leader >= 0, least[leader], 0))
    # Where a run can keep to the cheapest choices, the gain is known without rounding.
    loops = graph.kernel.end_components(inside & (cost == least[owner]))[1]
    nodes = np.flatnonzero((leader >= 0) & ~np.isin(leader, owner[loops]))
    if len(nodes):
        choices = np.flatnonzero(inside & np.isin(owner, leader[nodes]))
        components = Components.of(graph, nodes, choices, leader, cost)
        gains[:, nodes], loops[choices], _ = components.solve()
    return gains, loops
