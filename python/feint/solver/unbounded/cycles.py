"""Finds the end components in which a minimiser can lower the total reward without end.

The sign of a least mean reward comes from relative value iteration (Puterman, "Markov decision
processes", 1994).
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from feint.solver.graph import Graph
from feint.solver.numbers import (
    ROUNDOFF,
    WEIGHT_ERROR,
    Bools,
    Floats,
    Indices,
    Numbers,
    ranges,
    simplest_fractions,
)
from feint.support.errors import UndecidedError

_MAX_ROUNDS = 100_000
_MAX_WORK = 2 * 10**9
_UNDECIDED = (
    "The model has a cycle with rewards of both signs, and it could not be settled whether "
    "repeating it lowers the total without end. Bound the steps with C<=k."
)


@dataclass(frozen=True, eq=False)
class Bias:
    """Rewards with none negative in an end component. A total from s is height[s] too low."""

    reward: Numbers
    height: Numbers
    noise: Floats
    """By choice: a bound on the rounding in `reward`."""


def rounding_of(graph: Graph, reward: Floats, rise: Floats) -> Floats:
    """A bound on the error in `reward + graph.mean(rise)`."""
    steps = 2 * np.diff(graph.first_branch) + 8
    error: Floats = (steps * ROUNDOFF + 2 * WEIGHT_ERROR) * (abs(reward) + graph.mean(abs(rise)))
    return error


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

    members = np.flatnonzero(np.isin(leader, leader[doubtful]))
    members = members[np.argsort(leader[members], kind="stable")]
    height, sign = _mean_rewards(graph, members, leader[members], inside, reward.astype(np.float64))
    negative_cycles |= sign < 0
    alive = ~kernel.may_reach(negative_cycles, allowed)
    height[~alive] = 0
    level = np.zeros(graph.states, np.bool_)
    level[members] = (sign[members] == 0) & alive[members]
    height[level] -= height[leader[level]]

    # A mean of exactly 0, as on a cycle of +1 and -1, leaves no room for rounding.
    fractions = np.zeros(graph.states, object)
    fractions[level] = [Fraction(h).limit_denominator(10**4) for h in height[level].tolist()]
    height[level] = fractions[level]
    if graph.exact:
        fractions[sign > 0] = simplest_fractions(height[sign > 0])
        biased = reward + graph.mean(graph.rise(fractions))
        bias = Bias(biased, fractions, np.zeros(graph.choices))
    else:
        rise = graph.rise(height)
        moved = graph.mean(abs(rise)) > 0
        bias = Bias(reward + graph.mean(rise), height, moved * rounding_of(graph, reward, rise))
        if level.any():
            tight = inside & graph.spread(level)
            rational = graph.rationalised()
            drift = rational.mean(rational.rise(fractions))[tight]
            bias.reward[tight] = simplest_fractions(reward[tight]) + drift
            bias.noise[tight] = ROUNDOFF * abs(bias.reward[tight])
    if (bias.reward < 0)[inside & graph.spread(alive)].any():
        raise UndecidedError(_UNDECIDED)
    return negative_cycles, bias


def _mean_rewards(
    graph: Graph, members: Indices, component: Indices, inside: Bools, reward: Floats
) -> tuple[Floats, Indices]:
    """Relative value iteration: by state, a height, and the sign of its component's least mean.

    For any heights, let gain(s) be the least reward plus expected rise of a choice in s. The
    component's least mean reward lies between its least and its greatest gain, and moving the
    heights by half their gains draws those together. On s -(+3)-> t -(-1)-> s the gains are 3 and
    -1; at heights 2 and 0 both are 1, so the mean is 1.
    """
    first_choice, choices = ranges(graph.first_choice, members)
    first_choice = np.concatenate([[0], np.cumsum(inside[choices])])[first_choice[:-1]]
    choices = choices[inside[choices]]
    first_branch, branches = ranges(graph.first_branch, choices)
    source = np.repeat(graph.spread(np.arange(graph.states))[choices], np.diff(first_branch))
    target, reward = graph.target[branches], reward[choices]
    weight = graph.weights()[branches].astype(np.float64)
    _, first_member, index = np.unique(component, return_index=True, return_inverse=True)
    scale = np.maximum.reduceat(abs(reward), first_choice[first_member])

    height = np.zeros(graph.states)
    for _round in range(min(_MAX_ROUNDS, max(1000, _MAX_WORK // len(branches)))):
        graph.watch.check()
        drift = np.add.reduceat(weight * (height[target] - height[source]), first_branch[:-1])
        gain = np.minimum.reduceat(reward + drift, first_choice)
        least = np.minimum.reduceat(gain, first_member)
        most = np.maximum.reduceat(gain, first_member)
        margin = 1e-11 * (scale + np.maximum.reduceat(abs(height[members]), first_member))
        negative, positive = most < -margin, least > np.maximum(margin, most / 2)
        settled = negative | positive | (most - least < margin / 10)
        if settled.all():
            sign = np.zeros(graph.states, np.int64)
            sign[members] = (positive.astype(np.int64) - negative)[index]
            return height, sign
        height[members] += np.where(settled[index], 0, (gain - least[index]) / 2)
    raise UndecidedError(_UNDECIDED)
