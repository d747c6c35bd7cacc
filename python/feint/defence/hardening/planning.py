"""Planning a lookup table over views that does well whichever view the attacker shows.

The best table is hard to find, as a view stands for several states. Say the view x=1 may stand for
x=0 and x=1, and the actions are worth

    state   left   right   stay
    x=0     0.9    0.0     0.7
    x=1     0.1    1.0     0.9

Pessimistic value iteration gives the view `stay`, though that is the best action in neither state:
it has the greatest least worth (0.7), and the least greatest regret (0.2). But if no run ever gets
to x=0, then `right` is better. Gradient ascent sees that, as it weighs a state by its visits, but
it may end in a local optimum. So all three are tried, and the table that guarantees most wins.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from feint.defence.hardening.game import Game, Table
from feint.explore.batch import Floats, Ints
from feint.solver.problem import UNCONTROLLED

_STEPS, _STEPS_PER_TABLE = 100, 25
_SWEEPS_AT_FIRST, _SWEEPS_PER_STEP = 30, 4
_STEP_SIZE = 1.0
_ATTACKER_STEP_SIZE = 0.2
_TRUTHFUL_SHARE = 0.2
"""The share of steps that show the truth, so that the clean value counts too."""
_LEAST_VISITS = 1e-9


def plan(game: Game, scores: Floats, poll: Callable[[], None]) -> Table:
    """`scores` are the given policy's, by view. Of equal tables, the nearest to it is first."""
    winners = chain(_ascend(game, scores, poll), _pessimistic(game, poll))
    tables = (game.evaluate(winner, poll) for winner in winners)
    return max(tables, key=lambda table: round(game.guarantee(table), 9))


def _pessimistic(game: Game, poll: Callable[[], None]) -> Iterator[Ints]:
    by_view = np.argsort(game.view, kind="stable")
    states = game.state[by_view]
    starts = np.searchsorted(game.view[by_view], np.arange(len(game.views)))

    def best_of_least(merit: Floats) -> Ints:
        least = np.minimum.reduceat(merit[states], starts)
        # Rounding lets views that differ only in what is irrelevant break their ties alike.
        return game.winners(least.round(12))

    def safest(q_values: Floats) -> Ints:
        matters = game.full.among & (np.ptp(q_values, axis=1, keepdims=True) > 0)
        return best_of_least(np.where(matters, q_values, np.inf))

    def least_regret(q_values: Floats) -> Ints:
        return best_of_least((q_values - q_values.max(axis=1, keepdims=True)) * game.full.among)

    def fixed_point(choose: Callable[[Floats], Ints]) -> Ints:
        return choose(game.iterate(lambda q_values: game.worst(q_values, choose(q_values)), poll))

    return map(fixed_point, (safest, least_regret))


def _ascend(game: Game, scores: Floats, poll: Callable[[], None]) -> Iterator[Ints]:
    """A softmax table climbs its exact gradient, while the attacker drifts to its best reply."""
    count, actions = game.full.enabled.shape
    pairs = np.arange(len(game.view))
    sum_by_view = csr_array((np.ones(len(pairs)), (game.view, pairs)))
    # Ranks keep the policy's choices, whatever the scale of its scores.
    logits = -np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1).astype(float)
    shown = np.full((count, game.width), 1 / game.width)
    start = np.bincount(game.full.sparse.initial, minlength=count)
    values, visits = game.payoff, np.zeros(count)
    for step in range(_STEPS):
        table = softmax(np.where(game.among, logits[game.view], -np.inf), axis=1)
        table = table.reshape(count, game.width, actions)
        wins = np.einsum("sv,sva->sa", shown, table)
        taken = _choice_probabilities(game, wins)
        for _ in range(_SWEEPS_PER_STEP if step else _SWEEPS_AT_FIRST):
            poll()
            q_values = game.q_values(values)
            values = np.einsum("sa,sa->s", wins, q_values)
            flow = visits[game.full.owner] * taken
            visits = start + game.discount * (flow @ game.full.transitions)

        by_pair = np.einsum("sva,sa->sv", table, q_values)
        is_worst = by_pair == by_pair.min(axis=1, keepdims=True)
        reply = (1 - _TRUTHFUL_SHARE) * is_worst / is_worst.sum(axis=1, keepdims=True)
        reply[:, 0] += _TRUTHFUL_SHARE
        shown += _ATTACKER_STEP_SIZE * (reply - shown)

        advantage = q_values[:, None] - by_pair[:, :, None]
        advantage *= ((visits + _LEAST_VISITS)[:, None] * shown)[:, :, None]
        gradient = sum_by_view @ (advantage.reshape(-1, actions) * game.among)
        # Each view takes a full step, however small the values: far from a target they are tiny.
        size = abs(gradient).max(axis=1, keepdims=True)
        logits += _STEP_SIZE * gradient / np.where(size > 0, size, 1)
        if (step + 1) % _STEPS_PER_TABLE == 0:
            yield game.winners(logits)


def _choice_probabilities(game: Game, wins: Floats) -> Floats:
    """Choices that the policy does not control count as likely as one that it surely takes."""
    full = game.full
    count, actions = wins.shape
    by_decision = np.zeros((count, actions + 1))
    np.add.at(by_decision, (np.arange(count)[:, None], full.effect), wins)
    by_decision[:, UNCONTROLLED] = 1
    by_decision[game.is_decided] = 0
    weight = by_decision[full.owner, full.sparse.decision]
    total = np.bincount(full.owner, weight, count)
    return np.asarray(weight / np.maximum(total, 1)[full.owner])
