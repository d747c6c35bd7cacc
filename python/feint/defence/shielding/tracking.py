"""The sets of states that a shield may have to track, whichever actions it picks.

This is the subset construction for games of imperfect information (Reif, 1984). It cycles through
three kinds of set:

    memory    the states that fit the past: its views and the shield's own actions
    context   those of a memory that agree with the unattacked features of the next view
    belief    those of a context that can show the whole view

The successors of a belief under an action are the next memory. Past the limit on sets, the next
memory is the set of all states instead, which forgets the past and so still holds the true state.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from feint import _core
from feint.agents.batch import Flags, Ints
from feint.defence.game import Game, memoryless_bytes, planning_bytes
from feint.defence.hashing import bits_of, combined, numbered, of_rows
from feint.engine.full_model import FullModel
from feint.support.errors import Reason
from feint.support.limits import Watch

MAX_BYTES = 2**30
"""The most memory for planning, as estimated. Past it the shield forgets, whatever is free."""


class Tracker:
    """The sets that can arise, and the game on them.

    A position is a state of a context, and an observation is a belief.
    """

    def __init__(
        self, full: FullModel, view: Ints, group: Ints, max_sets: int | None, watch: Watch
    ) -> None:
        """`view` is by state and offset, and `group` numbers the states' unattacked features.

        At a limit of `watch`, or where planning would go past its memory, the shield forgets.
        """
        self._full, width = full, view.shape[1]
        self._choices, self._effect = _effects(full)
        # Room is kept for the set of all states, which forgetting adds.
        room = int(min(watch.room() - memoryless_bytes(full, width), MAX_BYTES))
        pair_bytes, position_bytes = planning_bytes(full, width)
        after = full.transitions[self._choices.indices]
        successors = after.indptr[self._choices.indptr], after.indices
        sets = _core.Subsets(
            *successors, self._effect, group, view, position_bytes, pair_bytes, full.sparse.initial
        )
        self.limit = _expand(sets, max_sets, room, watch)
        """The limit of the run that made it forget, if one did."""
        self.forgets = not sets.is_complete
        if self.forgets:
            sets.forget()
        narrowings, edges, next_memory, state, edge, pair, pair_state, belief = sets.tables()
        self.next_memory = next_memory.reshape(-1, full.enabled.shape[1])
        """By belief and action."""
        self.narrowings = narrowings.reshape(-1, 3)
        """Rows of a memory, a group and their context, in ascending order."""
        self.edges = edges.reshape(-1, 3)
        """Rows of a context, a view and their belief."""
        self.edge = edge.reshape(-1, width)
        """By position and offset."""
        self.among = self._candidates(belief, pair_state)
        initial = sets.positions([0], [0, len(full.sparse.initial)], full.sparse.initial)
        self.game = Game(
            full,
            state,
            initial.astype(np.int64),
            pair.reshape(-1, width),
            pair_state,
            belief,
            self.among[belief],
            *self._moves(sets, belief, pair_state, len(state)),
        )

    def _moves(
        self, sets: _core.Subsets, belief: Ints, state: Ints, positions: int
    ) -> tuple[Ints, csr_array, csr_array]:
        """A game's `move`, `choices` and `transitions`. A move is a next memory and an effect."""
        effects = self._choices.shape[0]
        keys = self.next_memory[belief] * effects + self._effect[state]
        distinct, move = np.unique(keys, return_inverse=True)
        memory, effect = np.divmod(distinct, effects)
        choices = self._choices[effect]
        model = self._full.transitions[choices.indices]
        target = sets.positions(memory, model.indptr[choices.indptr], model.indices)
        entries = model.data, target.astype(np.int32 if positions < 2**31 else int), model.indptr
        return move.reshape(keys.shape), choices, csr_array(entries, (model.shape[0], positions))

    def _candidates(self, belief: Ints, state: Ints) -> Flags:
        """By belief: the actions enabled in one of its states or, under "error", in all."""
        enabled, starts = self._full.enabled[state], np.flatnonzero(np.diff(belief, prepend=-1))
        if self._full.rule.on_disabled == "error":
            among = np.logical_and.reduceat((self._full.commanded[state] < 0) | enabled, starts)
        else:
            among = np.logical_or.reduceat(enabled, starts)
        return np.asarray(among | ~among.any(axis=1, keepdims=True))


def _expand(sets: _core.Subsets, max_sets: int | None, room: int, watch: Watch) -> Reason | None:
    """Gives the limit of the run that ended it early, if one did."""
    most = 2**62 if max_sets is None else min(max_sets, 2**62)
    while not sets.is_complete and sets.expanded < most:
        if limit := watch.exceeded():
            return limit
        if sets.bytes >= room:
            return Reason.MEMORY_LIMIT if room < MAX_BYTES else None
        sets.expand(most, room)
    return None


def _effects(full: FullModel) -> tuple[csr_array, Ints]:
    """The distinct sets of choices that actions open, and which one by state and action.

    A step east from one cell has the same effect as a step west from another, if it earns as much.
    """
    (count, actions), model = full.enabled.shape, full.transitions
    branches = combined([combined([model.indices.astype(np.uint64)]), bits_of(model.data)])
    rewards = (full.sparse.other_rewards or {}).values()
    by_choice = combined([np.add.reduceat(branches, model.indptr[:-1]), *map(bits_of, rewards)])
    choices = full.open_choices(np.repeat(np.arange(count), actions), full.commanded.ravel())
    first, effect = numbered(of_rows(choices, by_choice))
    return choices[first], effect.reshape(count, actions)
