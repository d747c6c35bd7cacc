"""The expected sum of rewards that are not negative, over a whole run."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from feint.model.query import Atom, Direction, ReachReward
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.problem import UNCONTROLLED, Solution, SparseModel
from feint.solver.solve import solve
from feint.support.limits import Watch


def total_reward(model: SparseModel, direction: Direction, watch: Watch | None = None) -> Solution:
    """Solved as the least reward until a new state is reached, in which the counting ends.

    For the minimum, a run may go there from wherever it could go on for ever with no reward.
    For the maximum the rewards are negated, and it may from anywhere, as that never pays.
    """
    assert model.reward is not None
    if direction == "min":
        components = LabelledMdp.of(model, watch).graph.kernel.end_components(model.reward == 0)[0]
        ending = _with_ends(model, np.flatnonzero(components >= 0), model.reward)
    else:
        ending = _with_ends(model, np.arange(model.states), -model.reward)
    least = solve(ending, ReachReward(0, Atom(0)), "min", watch=watch)
    if direction == "min":
        return replace(least, miss=None)
    return Solution(-least.value, -least.upper, -least.lower, least.complete)


def _with_ends(model: SparseModel, states: np.ndarray, reward: np.ndarray) -> SparseModel:
    """Adds the last state, and a choice that leads there to it and to each of `states`."""
    end = model.states
    choice = np.append(model.first_choice[states + 1], model.first_choice[-1])
    branch = model.first_branch[choice]
    choices = np.append(np.diff(model.first_choice), 1)
    choices[states] += 1
    branches = np.insert(np.diff(model.first_branch), choice, 1)
    return SparseModel(
        first_choice=np.concatenate([[0], choices.cumsum()]),
        first_branch=np.concatenate([[0], branches.cumsum()]),
        target=np.insert(model.target, branch, end),
        probability=np.insert(model.probability, branch, 1.0),
        initial=model.initial,
        frontier=np.append(model.frontier, False),
        atoms={0: np.arange(end + 1) == end},
        decision=np.full(len(branches), UNCONTROLLED, np.int32),
        costly=np.zeros(len(branches), np.bool_),
        reward=np.insert(reward, choice, 0.0),
    )
