"""Which algorithm solves which objective. The rarer ones are imported when they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from msgspec.structs import replace

from feint.ir.query import (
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
from feint.solver.bounded.induction import Horizon
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.unbounded.objectives import Reachability, RewardUntil

if TYPE_CHECKING:
    from feint.solver.reductions.end_components import Settling

Task: TypeAlias = "Reachability | RewardUntil | Settling"
"""Each has an `mdp`, the nodes in it that are `decided`, `values()` and `with_choices()`."""


def bounded(mdp: LabelledMdp, objective: Objective, direction: Direction) -> Horizon | None:
    """For an objective that backward induction solves."""
    if isinstance(objective, InstantReward):
        from feint.solver.reductions.instant import Instant

        return Instant.at(mdp, objective, direction)
    return Horizon.of(mdp, objective, direction)


def unbounded(mdp: LabelledMdp, objective: Objective, direction: Direction) -> Task:
    if isinstance(objective, Probability | RewardBounded):
        return _reachability(mdp, objective, direction)
    if isinstance(objective, RewardToTarget):
        return reward_until(mdp, objective, direction)

    from feint.solver.reductions.end_components import Settling
    from feint.solver.reductions.stopping import discounted

    match objective:
        case TotalReward():
            return Settling.total(mdp, direction)
        case LongRunReward():
            return Settling.mean(mdp, direction)
        case SteadyState():
            return Settling.share(mdp, objective, direction)
    assert isinstance(objective, DiscountedReward)
    return discounted(mdp, objective, direction)


def reward_until(mdp: LabelledMdp, objective: RewardToTarget, direction: Direction) -> RewardUntil:
    if isinstance(objective, ReachReward):
        return RewardUntil.of(mdp, objective, direction)

    from feint.solver.reductions.co_safe import co_safe

    return co_safe(mdp, objective, direction)


def for_runs(
    mdp: LabelledMdp, objective: Objective, direction: Direction
) -> Reachability | RewardUntil:
    """A task whose paths are runs of `mdp`. Where the objective has no end, they have none."""
    if isinstance(objective, Probability | RewardBounded):
        return _reachability(mdp, objective, direction)
    if not isinstance(objective, RewardToTarget):
        return RewardUntil(mdp, direction, np.zeros(mdp.graph.states, np.bool_))
    task = reward_until(mdp, objective, direction)
    if isinstance(objective, CoSafeReward):
        assert task.mdp.choice is not None
        return replace(task, decided=task.mdp.graph.has_any(task.mdp.choice < 0))
    return task


def _reachability(
    mdp: LabelledMdp, objective: Probability | RewardBounded, direction: Direction
) -> Reachability:
    if isinstance(objective, RewardBounded):
        from feint.solver.reductions.reward_bounds import reward_bounded

        return reward_bounded(mdp, objective, direction)
    return Reachability.of(mdp, objective.path, direction)
