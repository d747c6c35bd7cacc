"""The discounted reward, as the reward until a run stops with the chance 1 − γ at each step.

Puterman, Markov Decision Processes (1994), section 5.3.
"""

from __future__ import annotations

import numpy as np

from feint.model.query import Direction, DiscountedReward
from feint.solver.arena import Arena
from feint.solver.reductions.stopping import with_stop
from feint.solver.unbounded.objectives import RewardUntil


def discounted(arena: Arena, objective: DiscountedReward, direction: Direction) -> RewardUntil:
    graph = arena.graph
    stops = np.flatnonzero(graph.spread(~arena.frontier))
    stopping = with_stop(arena, np.arange(graph.choices), stops, objective.discount)
    return RewardUntil(stopping, direction, np.arange(graph.states + 1) == graph.states)
