"""Merges the positions of a game that planning need not tell apart.

A variable that has no bearing on the goals multiplies the game by its range. Partition refinement
by signatures (Blom and Orzan, 2005) removes it: each part of the game gets a hash of what can
follow it, until no class splits. An observation's hash covers all its pairs, so a table for the
small game has the same values in the large one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from feint.agents.batch import Ints
from feint.defence.game import Game, Payoff
from feint.defence.hashing import Hashes, bits_of, combined, numbered
from feint.solver.numbers import ranges

_MOST_PASSES = 60


def lumped(payoffs: Sequence[Payoff]) -> tuple[Game, Ints, Ints]:
    """A smaller game with the same values, and where each old position and pair lies in it."""
    game = payoffs[0].game
    position = combined([bits_of(p.prize + 3 * p.is_decided) for p in payoffs])
    reward = combined([bits_of(np.zeros(1) if p.reward is None else p.reward) for p in payoffs])
    matters = np.array([p.matters for p in payoffs])
    own = combined([*game.among.T.astype(np.uint64), *matters.astype(np.uint64)])
    # What follows once every goal is decided has no bearing on them.
    goes_on = matters.any(axis=0)
    classes = 0
    for _ in range(_MOST_PASSES):
        payoffs[0].poll()
        expected = bits_of((game.transitions @ (position / 2.0**64)).round(8))
        move = np.add.reduceat(combined([expected, reward]), game.choices.indptr[:-1])
        pair = combined([own, *move.take(game.move_by_action)]) * goes_on + own
        observation = np.zeros(game.observation.max() + 1, np.uint64)
        np.add.at(observation, game.observation, pair)
        pair = combined([pair, observation[game.observation]])
        position = combined([position, *pair[game.pair].T])
        before, classes = classes, 1 + int(np.count_nonzero(np.diff(np.sort(position))))
        if classes == before:
            return _quotient(game, position, pair, observation, move)
        if 2 * classes > len(position):
            break
    return game, np.arange(len(game.state)), np.arange(len(game.pair_state))


def _quotient(game: Game, *hashes: Hashes) -> tuple[Game, Ints, Ints]:
    """Each class is represented by its first member."""
    (positions, position), (pairs, pair), (_, observation), (moves, move) = (
        numbered(each) for each in hashes
    )
    large = game.transitions[ranges(game.choices.indptr, moves)[1]]
    entries = large.data, position.astype(large.indptr.dtype)[large.indices], large.indptr
    transitions = csr_array(entries, (large.shape[0], len(positions)))
    transitions.sum_duplicates()
    small = Game(
        game.full,
        game.state[positions],
        position[game.initial],
        pair[game.pair[positions]],
        game.pair_state[pairs],
        observation[game.observation[pairs]],
        game.among[pairs],
        move[game.move[pairs]],
        game.choices[moves],
        transitions,
    )
    return small, position, pair
