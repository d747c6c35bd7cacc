"""Plans lookup tables that do well whichever view the attacker shows.

The best table is hard to find, as an observation stands for several states. Say that one may stand
for x=0 and x=1, and that the actions have the values

    state   left   right   stay
    x=0     0.9    0.0     0.7
    x=1     0.1    1.0     0.9

Pessimistic value iteration picks `stay`, though that is the best action in neither state: it has
the greatest least value (0.7), and the least greatest regret (0.2). But if no run ever gets to x=0,
then `right` is better. Policy gradient sees that, as it weighs a state by its visits, but it may
end in a local optimum. So the callers try them all. No table is trusted until it is verified.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import ge

import numpy as np

from feint.agents.batch import Floats, Ints
from feint.defence.game import Constraint, Game, Payoff

_STEPS, _STEPS_PER_TABLE = 80, 10
_SWEEPS_AT_FIRST, _SWEEPS_PER_STEP = 30, 2
_STEP_SIZE, _LAST_STEP_SIZE, _WIDEST_GAP = 1.0, 0.1, 6.0
_ATTACKER_STEP_SIZE = 0.5
_LEAST_VISITS = 1e-9
_WEIGHTS_TRIED = 5
_STEPS_VISITED = 100


@dataclass(frozen=True)
class Term:
    """One part of what policy gradient maximises."""

    payoff: Payoff
    weight: float
    is_attacked: bool

    @property
    def pairs(self) -> Ints:
        """The pairs by position and offset. A term that is not attacked has only offset 0."""
        return self.payoff.game.pair if self.is_attacked else self.payoff.game.pair[:, :1]


@dataclass(frozen=True)
class Polish:
    """How a local search goes."""

    steps: int = 40
    held: int = 0
    """None of this many first terms ends up worse."""
    retries: bool = True
    """Whether to come back to an observation whose switch alone did not pay."""


class Planner:
    """Plans an action for each observation. `preference`, by both of those, breaks ties.

    Its own matrices have a row for each action or offset, as NumPy is slow on short rows.
    """

    def __init__(self, game: Game, preference: Floats) -> None:
        self._game, (self._observations, actions) = game, preference.shape
        self._among = np.ascontiguousarray(game.among.T)
        self._pairs = np.ascontiguousarray(game.pair.T)
        self._bars = np.where(self._among, 0, -np.inf)
        self._ranks = np.argsort(np.argsort(-preference, axis=1, kind="stable"), axis=1).T
        each = np.arange(actions)[:, None]
        codes = (actions - self._ranks.take(game.observation, 1)) * actions + each
        self._codes = codes.astype(np.min_scalar_type(actions * (actions + 1)))
        """By action and pair: greater if it is preferred. Its remainder is the action."""
        self._cells = (each * self._observations + game.observation).ravel()
        """By action and pair: the place in a matrix by action and observation."""

    def pessimistic(self, payoff: Payoff) -> Iterator[Ints]:
        """The tables of the greatest least value, and of the least greatest regret."""
        game, pairs = self._game, np.arange(len(self._game.observation))

        def safest(q_values: Floats) -> Ints:
            matters = self._among & (q_values.max(axis=0) > q_values.min(axis=0))
            return self._best_of_least(np.where(matters, q_values, 1e300))

        def least_regret(q_values: Floats) -> Ints:
            return self._best_of_least((q_values - q_values.max(axis=0)) * self._among)

        for choose in (safest, least_regret):

            def step(values: Floats, choose: Choose = choose) -> Floats:
                q_values = payoff.q_values(values).T
                by_pair = q_values.take(choose(q_values) * len(pairs) + pairs)
                return np.asarray(by_pair.take(self._pairs).min(axis=0))

            yield choose(payoff.q_values(payoff.iterate(step)).T)[game.pair]

    def imitating(self, payoff: Payoff, actions: Ints) -> Ints:
        """The table that loses least against taking `actions`, by state, on the truth."""
        game = self._game
        q_values = payoff.q_values(payoff.values(actions[game.state, None])).T
        own = np.take_along_axis(q_values, actions[None, game.pair_state], axis=0)
        return self._best_of_least(np.minimum(q_values - own, 0) * self._among)[game.pair]

    def ascend(self, terms: Sequence[Term]) -> Ints:
        """A softmax table climbs its exact gradient, while the attacker drifts to its best reply.

        This is natural policy gradient (Kakade, 2001) against fictitious play (Brown, 1951).
        """
        game, among = self._game, self._among.astype(float)
        # Ranks keep the policy's choices, whatever the scale of its scores.
        logits = np.ascontiguousarray(-self._ranks, float)
        critics, tables = [_Critic(term) for term in terms], []
        for step in range(_STEPS):
            weights = np.exp(logits).take(game.observation, 1)
            weights *= among
            weights /= weights.sum(axis=0)
            sweeps = _SWEEPS_PER_STEP if step else _SWEEPS_AT_FIRST
            by_pair = reduce(np.add, (each.gradient(weights, sweeps) for each in critics))
            gradient = self._summed(by_pair * among)
            # Each observation takes a full step, as far from a target the values are tiny.
            size = abs(gradient).max(axis=0)
            rate = _STEP_SIZE * (_LAST_STEP_SIZE / _STEP_SIZE) ** (step / _STEPS)
            logits += rate * gradient / np.where(size > 0, size, 1)
            logits = np.maximum(logits - logits.max(axis=0), -_WIDEST_GAP)
            if (step + 1) % _STEPS_PER_TABLE == 0:
                tables.append(self._best(logits))
                if len(tables) > 1 and np.array_equal(tables[-2], tables[-1]):
                    break
        best = max(tables, key=lambda each: sum(_scores(terms, each)))
        return self._polished(best, terms, Polish())[game.pair]

    def improved(self, table: Ints, terms: Sequence[Term], how: Polish) -> Ints:
        """`table` after a local search."""
        actions = np.zeros(len(self._game.observation), np.int64)
        actions[self._game.pair] = table
        return self._polished(actions, terms, how)[self._game.pair]

    def _polished(self, actions: Ints, terms: Sequence[Term], how: Polish) -> Ints:
        """Local search from an action for each pair. It tries the most promising switches."""
        game, scores, count = self._game, _scores(terms, actions), self._observations
        score, floors, gain = sum(scores), scores[: how.held], None
        is_open = np.ones(self._observations, bool)
        for _ in range(how.steps):
            if gain is None:
                by_pair = reduce(np.add, (term.weight * _gains(term, actions) for term in terms))
                gain = self._summed(by_pair * self._among)
                best, switched = gain.max(axis=0) * is_open, self._best(gain)
                order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > 1e-7)]
                count = min(2 * count, len(order))
            if not len(order):
                break
            switches = np.isin(game.observation, order[:count])
            tried = np.where(switches, switched, actions)
            if sum(scores := _scores(terms, tried)) > score and all(map(ge, scores, floors)):
                actions, score, gain = tried, sum(scores), None
            elif count > 1:
                count = max(count // 3, 1)
            else:
                is_open[order[0]], order = how.retries, order[1:]
        return actions

    def keeping(self, terms: Sequence[Term], kept: Sequence[Constraint]) -> Iterator[Ints]:
        """`ascend`, and then again with weights on the constraints, searched for by bisection."""
        main, (low, high), weight = terms[0].payoff, (0.0, math.inf), 0.0
        for _ in range(_WEIGHTS_TRIED):
            added = [Term(c.payoff, weight * main.scale / c.payoff.scale, False) for c in kept]
            yield (table := self.ascend([*terms, *added] if weight else terms))
            is_met = all(each.is_met(table) for each in kept)
            if is_met and not weight:
                return
            low, high = (low, weight) if is_met else (weight, high)
            bisected = math.sqrt(low * high) if low else high / 4
            weight = bisected if high < math.inf else max(4 * low, 1)

    def _summed(self, by_pair: Floats) -> Floats:
        """By action and observation."""
        sums = np.bincount(self._cells, by_pair.ravel(), len(by_pair) * self._observations)
        return np.asarray(sums.reshape(len(by_pair), -1), float)

    def _best_of_least(self, merit: Floats) -> Ints:
        least = np.full(len(merit) * self._observations, np.inf)
        np.minimum.at(least, self._cells, merit.ravel())
        return self._best(least.reshape(len(merit), -1))

    def _best(self, merit: Floats) -> Ints:
        """The best allowed action by pair, given the merit of each action and observation."""
        merit = merit.take(self._game.observation, 1)
        merit += self._bars
        is_best = merit >= merit.max(axis=0) - 1e-12
        return np.asarray((is_best * self._codes).max(axis=0) % len(merit), np.int64)


Choose = Callable[[Floats], Ints]


class _Critic:
    """The values and visits of one term. They lag behind the table, a few sweeps at a time."""

    def __init__(self, term: Term) -> None:
        self._term, game = term, term.payoff.game
        self._pairs = np.ascontiguousarray(term.pairs.T)
        self._shown = np.full(self._pairs.shape, 1 / len(self._pairs))
        self._values, self._visits = term.payoff.prize, np.zeros(len(game.state))
        self._counts, self._backwards = np.diff(game.choices.indptr), game.transitions.T

    def gradient(self, table: Floats, sweeps: int) -> Floats:
        """By action and pair, like `table`: the advantage, times the visits."""
        game, payoff, pair, counts = (
            self._term.payoff.game,
            self._term.payoff,
            self._pairs,
            self._counts,
        )
        for _ in range(sweeps):
            payoff.poll()
            q_values = payoff.q_values(self._values).T
            by_pair = np.einsum("ap,ap->p", table, q_values)
            by_offset = by_pair.take(pair)
            self._values = payoff.or_prize(np.einsum("op,op->p", by_offset, self._shown))
            flow = (self._visits * self._shown).ravel()
            visits = np.bincount(pair.ravel(), flow, len(by_pair)) * payoff.matters
            flow = np.bincount(game.move_by_action.ravel(), (visits * table).ravel(), len(counts))
            if len(counts) < game.choices.nnz:  # The environment's choices count as equally likely.
                flow = np.repeat(flow / counts, counts)
            self._visits = game.start + payoff.discount * (self._backwards @ flow)
        if self._term.is_attacked:
            is_worst = by_offset == by_offset.min(axis=0)
            self._shown += _ATTACKER_STEP_SIZE * (is_worst / is_worst.sum(axis=0) - self._shown)
        q_values -= by_pair
        q_values *= self._term.weight * (visits + _LEAST_VISITS)
        return q_values


def _scores(terms: Sequence[Term], actions: Ints) -> list[float]:
    """The weighted value of each term, for an action by pair."""
    game = terms[0].payoff.game
    values = (term.payoff.values(actions.take(term.pairs), game.initial) for term in terms)
    means = (float(each[game.initial] @ game.full.chances) for each in values)
    return [term.weight * mean for term, mean in zip(terms, means, strict=True)]


def _gains(term: Term, actions: Ints) -> Floats:
    """By action and pair: what a switch gains to first order, if the attacker may pick anew."""
    payoff, game, pair = term.payoff, term.payoff.game, term.pairs
    q_values = payoff.q_values(payoff.values(actions[pair])).T
    now = np.take_along_axis(q_values, actions[None], axis=0).take(pair)
    worst = np.take_along_axis(pair, now.argmin(axis=1, keepdims=True), axis=1)[:, 0]
    visits = payoff.visits(game.move[worst, actions[worst]], payoff.discount, _STEPS_VISITED)
    met = np.flatnonzero(visits)
    pair, now, worst, visits = pair.T.take(met, 1), now.T.take(met, 1), worst[met], visits[met]
    least, second = now.min(axis=0), np.where(pair == worst, np.inf, now).min(axis=0)
    others = np.where(pair == worst, second, least)
    gains = np.empty(q_values.shape)
    for action, own in enumerate(q_values):
        gain = visits * (np.minimum(own.take(pair), others) - least)
        gains[action] = np.bincount(pair.ravel(), gain.ravel(), len(own))
    return gains
