"""Which algorithm solves which objective."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from feint.model.query import (
    CoSafeReward,
    Direction,
    DiscountedReward,
    InstantReward,
    LongRunReward,
    Objective,
    Probability,
    ReachReward,
    RewardBounded,
    RewardToTarget,
    SteadyState,
    TotalReward,
)
from feint.solver.arena import Arena
from feint.solver.bounded.induction import Horizon
from feint.solver.reductions.co_safe import co_safe
from feint.solver.reductions.discounted import discounted
from feint.solver.reductions.end_components import Settling
from feint.solver.reductions.instant import Instant
from feint.solver.reductions.reward_bounds import reward_bounded
from feint.solver.unbounded.objectives import Reachability, RewardUntil

Task = Reachability | RewardUntil | Settling
"""Each has an `arena`, the nodes in it that are `decided`, `values()` and `advised()`."""


def bounded(arena: Arena, objective: Objective, direction: Direction) -> Horizon | None:
    """For an objective that backward induction solves."""
    if isinstance(objective, InstantReward):
        return Instant.at(arena, objective, direction)
    return Horizon.of(arena, objective, direction)


def unbounded(arena: Arena, objective: Objective, direction: Direction) -> Task:
    match objective:
        case TotalReward():
            return Settling.total(arena, direction)
        case LongRunReward():
            return Settling.mean(arena, direction)
        case SteadyState():
            return Settling.share(arena, objective, direction)
        case DiscountedReward():
            return discounted(arena, objective, direction)
        case Probability() | RewardBounded():
            return _reachability(arena, objective, direction)
    assert isinstance(objective, RewardToTarget)
    return reward_until(arena, objective, direction)


def reward_until(arena: Arena, objective: RewardToTarget, direction: Direction) -> RewardUntil:
    if isinstance(objective, ReachReward):
        return RewardUntil.of(arena, objective, direction)

    return co_safe(arena, objective, direction)


def for_runs(
    arena: Arena, objective: Objective, direction: Direction
) -> Reachability | RewardUntil:
    """A task whose paths are runs of `arena`. Where the objective has no end, they have none."""
    if isinstance(objective, Probability | RewardBounded):
        return _reachability(arena, objective, direction)
    if not isinstance(objective, RewardToTarget):
        return RewardUntil(arena, direction, np.zeros(arena.graph.states, np.bool_))
    task = reward_until(arena, objective, direction)
    if isinstance(objective, CoSafeReward):
        assert task.arena.choice is not None
        return replace(task, decided=task.arena.graph.has_any(task.arena.choice < 0))
    return task


def _reachability(
    arena: Arena, objective: Probability | RewardBounded, direction: Direction
) -> Reachability:
    if isinstance(objective, RewardBounded):
        return reward_bounded(arena, objective, direction)
    return Reachability.of(arena, objective.path, direction)
