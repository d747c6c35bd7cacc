"""Adds a node to an MDP in which runs stop, and choices that may lead there."""

from __future__ import annotations

import dataclasses
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.ir.query import Direction, DiscountedReward
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import Indices, Numbers, ranges
from feint.solver.problem import UNCONTROLLED
from feint.solver.unbounded.objectives import RewardUntil


def discounted(mdp: LabelledMdp, objective: DiscountedReward, direction: Direction) -> RewardUntil:
    """The discounted reward, as the reward until a run stops with the chance 1 − γ at each step."""
    graph = mdp.graph
    stops = np.flatnonzero(graph.spread(~mdp.frontier))
    stopping = with_stop(mdp, np.arange(graph.choices), stops, objective.discount)
    return RewardUntil(stopping, direction, np.arange(graph.states + 1) == graph.states)


def with_stop(
    mdp: LabelledMdp, choices: Indices, stops: Indices, going_on: Fraction
) -> LabelledMdp:
    """The MDP over `choices`, which ascend and may repeat, with one more node at the end.

    The choices at the positions `stops` go on with the chance `going_on`, and else to that node.
    It has one choice, the last. All keep their decisions, so strategies carry over to the model.
    """
    graph, stop = mdp.graph, mdp.graph.states
    is_stop = np.zeros(len(choices), np.bool_)
    is_stop[stops] = True
    kept = ~is_stop | (going_on > 0)
    offsets, branches = ranges(graph.first_branch, choices[kept])
    lengths = np.zeros(len(choices), np.int64)
    lengths[kept] = np.diff(offsets)
    ends = np.append(lengths.cumsum()[stops], len(branches))

    number: Any = Fraction if graph.exact else float
    weights = graph.weights()[branches]
    weights[np.repeat(is_stop, lengths)] *= number(going_on)
    weights = np.insert(weights, ends, [number(1 - going_on)] * len(stops) + [number(1)])
    bigger = dataclasses.replace(
        graph,
        first_choice=np.append(np.searchsorted(choices, graph.first_choice), len(choices) + 1),
        first_branch=np.concatenate([[0], np.append(lengths + is_stop, 1).cumsum()]),
        target=np.insert(graph.target[branches], ends, stop),
        probability=weights.astype(np.float64, copy=False),
        fractions=weights if graph.exact else None,
    )
    assert mdp.reward is not None
    return replace(
        mdp,
        graph=bigger,
        frontier=_and(mdp.frontier, False),
        atoms={},
        other_rewards={},
        decision=_and(mdp.decision[choices], UNCONTROLLED),
        costly=_and(mdp.costly[choices], False),
        reward=_and(mdp.reward[choices], 0),
        spent=_and(mdp.spent, 0),
        mode=_and(mdp.mode, 0),
        state=None if mdp.state is None else _and(mdp.state, 0),
        choice=_and(mdp.choice_of(choices), 0),
    )


def _and(array: Numbers, last: int) -> Numbers:
    return np.concatenate([array, np.array([last], array.dtype)])
