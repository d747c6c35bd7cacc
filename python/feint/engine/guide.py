"""A guess at the best attack on a policy whose memories are too many to list.

It is the best attack on a coarse agent, which keeps one memory for all that follow the same last
few views. It only says where to explore, so no bound rests on it.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from feint.agents.agent import Reactions
from feint.agents.batch import Batch, Ints, Offsets
from feint.agents.bound_policy import BoundPolicy
from feint.agents.remembering import Remembering
from feint.agents.rows import Index, row_keys
from feint.channels.listing import Listing
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.ir.query import Direction, Objective
from feint.solver.problem import Rules
from feint.solver.strategy.optimal import optimal_strategy
from feint.support.errors import FeintError

_VIEWS_RECALLED = (3, 2, 1)
_MOST_STATES = 100_000
_TIME_SHARE = 0.2


class _Coarse(Remembering):
    def __init__(self, policy: BoundPolicy, views: int) -> None:
        super().__init__(policy)
        self._views, self._first_met = views, dict[bytes, int]()

    def react(self, batch: Batch, offsets: Offsets, on_inputs: bool) -> Reactions:
        found = super().react(batch, offsets, on_inputs)
        memory = self.standing_for(found.memory.ravel())
        return found._replace(memory=memory.reshape(found.memory.shape))

    def standing_for(self, numbers: Ints) -> Ints:
        assert self.policy.memories is not None
        keys = row_keys(self.policy.memories.last_inputs(numbers, self._views))
        return np.array(list(map(self._first_met.setdefault, keys, numbers.tolist())), np.int64)


class Guide:
    def __init__(self, agent: _Coarse, explored: Explored, decisions: Ints) -> None:
        self._agent, self._index = agent, Index(explored.valuations(), are_distinct=True)
        self._decisions = np.pad(decisions, ((0, 0), (0, 1)), constant_values=Rules.CLEAN)

    def decisions(self, valuations: Ints) -> Ints:
        """By direction and state: a decision, or Rules.CLEAN."""
        coarse = np.column_stack([valuations[:, :-1], self._agent.standing_for(valuations[:, -1])])
        return self._decisions[:, self._index.find(coarse)]


def guide_for(explorer: Explorer, objective: Objective, ways: list[Direction]) -> Guide | None:
    """None if even the coarsest agent is too much."""
    watch = explorer.watch.part(_TIME_SHARE)
    watch.max_states = min(_MOST_STATES, watch.max_states or _MOST_STATES)
    for views in _VIEWS_RECALLED:
        agent = _Coarse(explorer.policy, views)
        coarse = replace(explorer, controller=Listing(agent, explorer.channel), watch=watch)
        # The coarse agent may do what the real one never does, such as pick a disabled action.
        with suppress(FeintError):
            explored = coarse.explore(explorer.scope(objective))
            if not explored.sparse.frontier.any():
                decisions = [_first_decisions(coarse, explored, objective, way) for way in ways]
                return Guide(agent, explored, np.array(decisions))
    return None


def _first_decisions(
    explorer: Explorer, explored: Explored, objective: Objective, way: Direction
) -> Ints:
    """By state: how the best attack from there begins."""
    count = explored.sparse.states
    sparse = replace(explored.sparse, initial=explored.sparse.all_states)
    rules = optimal_strategy(
        sparse, objective, way, budget=explored.budget, watch=explorer.watch, method=explorer.method
    ).rules
    is_first = (rules.first_step == 0) & (rules.spent == 0) & (rules.mode == 0)
    decisions = np.full(count, Rules.CLEAN)
    decisions[rules.state[is_first]] = rules.decision[is_first]
    return decisions
