"""Finds the end components in which a minimiser can lower the total reward without end."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from feint.solver.graph import Graph
from feint.solver.numbers import LOWER, ROUNDOFF, UPPER, Bools, Floats, Numbers, simplest_fractions
from feint.solver.problem import NeedsExactError
from feint.support.spelling import setting

_CLEAR = 1e7
"""A positive mean reward is trusted if it exceeds its rounding error by this factor."""


class Bias(Struct, frozen=True, eq=False):
    """Rewards reshaped by the potential `height`, so that none in an end component is negative.

    The true total from a state s is the reshaped one plus height[s].
    """

    reward: Numbers
    height: Numbers
    noise: Floats
    """By choice: a bound on the rounding in `reward`."""


def classify_cycles(graph: Graph, allowed: Bools, reward: Numbers) -> tuple[Bools, Bias | None]:
    """States of end components with a negative mean reward, and a bias for the components that
    can't reach those, if they need one."""
    kernel = graph.kernel
    leader, inside = kernel.end_components(allowed)
    nonpositive = kernel.end_components(inside & (reward <= 0))[1]
    negative_cycles = graph.has_any(nonpositive & (reward < 0))
    doubtful = graph.has_any(inside & (reward < 0)) & ~kernel.may_reach(negative_cycles, allowed)
    if not doubtful.any():
        return negative_cycles, None

    from feint.solver.unbounded.mean_costs import Components  # SciPy is slow to import.

    is_member = np.isin(leader, leader[doubtful])
    members, choices = np.flatnonzero(is_member), np.flatnonzero(inside & graph.spread(is_member))
    means, height = graph.zeros(3, graph.states), graph.zeros(graph.states)
    components = Components.of(graph, members, choices, leader, reward)
    means[:, members], _, height[members] = components.solve(only_signs=True)
    negative_cycles |= means[UPPER] < 0
    is_member &= ~kernel.may_reach(negative_cycles, allowed)
    height[~is_member] = 0
    rise = graph.rise(height)
    biased = reward + graph.mean(rise)
    if graph.exact:
        return negative_cycles, Bias(biased, height, np.zeros(graph.choices))
    noise = (graph.mean(abs(rise)) > 0) * graph.rounding_of(reward, rise)
    is_clear = (graph.spread(means[LOWER]) > 0) & (biased >= _CLEAR * noise)
    if is_clear[inside & graph.spread(is_member)].all():
        return negative_cycles, Bias(biased, height, noise)

    # A mean of exactly 0, as on a cycle of +1 and -1, leaves no room for rounding.
    if not graph.method.may_guess:
        raise NeedsExactError(
            "The model has a cycle with rewards of both signs, whose mean is too close to 0 for "
            "floating point to tell whether repeating it lowers the total without end. Bound the "
            f"steps with C<=k, or use {setting('exact', True)} if all weights are fractions."
        )
    negative_cycles, bias = classify_cycles(
        graph.rationalised(), allowed, simplest_fractions(reward)
    )
    if bias is not None:
        biased = bias.reward.astype(np.float64)
        bias = Bias(biased, bias.height.astype(np.float64), ROUNDOFF * abs(biased))
    return negative_cycles, bias
