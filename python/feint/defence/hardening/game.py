"""A model under a threat, as a game between a lookup table over views and an attacker."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feint.explore.batch import Flags, Floats, Ints
from feint.explore.full_model import FullModel
from feint.explore.goal import Goal
from feint.support.errors import LimitError
from feint.threats.perturbations import Perturbations

MAX_PAIRS = 2_000_000
_SWEEPS = 200
_CONVERGED = 1e-7


@dataclass(frozen=True)
class Table:
    winner: Ints
    """For each pair of a state and a view of it."""
    attacked: Floats
    """By state and action: its worth, if the table is then followed under the worst attack."""
    clean: Floats
    """The same with no attack."""


class Game:
    """A model under a threat. A *pair* is a state with one of its views; they ascend by state."""

    def __init__(self, full: FullModel, goal: Goal, allowed: Perturbations) -> None:
        self.full, self.discount = full, goal.discount
        count, truths = len(full.states), full.views[:, None]
        if count * allowed.neighbourhood.size > MAX_PAIRS:
            raise LimitError(f"The states have more than {MAX_PAIRS:,} views in all.")
        shown = truths + allowed.clipped(truths, allowed.neighbourhood.offsets()[None])
        self.width = shown.shape[1]
        self.views, view = np.unique(
            shown.reshape(count * self.width, -1), axis=0, return_inverse=True
        )
        self.view: Ints = view.ravel()
        self.state: Ints = np.repeat(np.arange(count), self.width)
        self.among = full.among[self.state]
        self.payoff, self.is_decided = goal.payoff(full.states)
        reward = full.sparse.reward
        self._reward = 0.0 if reward is None else goal.sign * reward
        if goal.must_arrive and reward is not None:
            # Without a toll on every step, a free loop or a dead end would beat any way there.
            self._reward -= abs(reward).sum() / max(np.count_nonzero(reward), 1) or 1.0

    def winners(self, scores: Floats) -> Ints:
        """By pair: the action that wins, given the scores of each view."""
        return self.full.rule.top(scores[self.view], self.full.enabled[self.state])

    def evaluate(self, winner: Ints, poll: Callable[[], None]) -> Table:
        states, truthful = np.arange(len(self.payoff)), winner[:: self.width]
        attacked = self.iterate(lambda q: self.worst(q, winner), poll)
        return Table(winner, attacked, self.iterate(lambda q: q[states, truthful], poll))

    def guarantee(self, table: Table) -> float:
        return float(self.worst(table.attacked, table.winner)[self.full.sparse.initial].min())

    def shortfall(self, table: Table) -> Floats:
        """By pair and action: how much less it is worth than what the table guarantees.

        A policy that keeps to the actions with none is as good as the table, attacked or not.
        """
        guaranteed = self.worst(table.attacked, table.winner)
        missing = np.maximum(guaranteed[:, None] - table.attacked, 0)[self.state]
        clean = np.take_along_axis(table.clean, table.winner[:: self.width, None], axis=1)
        missing[:: self.width] += np.maximum(clean - table.clean, 0)
        return np.asarray(missing)

    def reachable(self, winner: Ints) -> Flags:
        return self.full.reachable(self.state, winner, self.is_decided)

    def iterate(self, value_of: Callable[[Floats], Floats], poll: Callable[[], None]) -> Floats:
        """Value iteration, where `value_of` turns the actions' worth into the states' values."""
        values = self.payoff
        for _ in range(_SWEEPS):
            poll()
            q_values = self.q_values(values)
            values, before = value_of(q_values), values
            if abs(values - before).max() < _CONVERGED:
                break
        return q_values

    def q_values(self, values: Floats) -> Floats:
        """By state and winning action. What the policy does not control goes against it."""
        full = self.full
        by_choice = self._reward + self.discount * (full.transitions @ values)
        count, actions = full.enabled.shape
        least = np.full((count, actions + 1), np.inf)
        slots = full.owner * (actions + 1) + full.sparse.decision % (actions + 1)
        np.minimum.at(least.ravel(), slots, by_choice)
        q_values = np.minimum(np.take_along_axis(least, full.effect, axis=1), least[:, -1:])
        return np.where(self.is_decided[:, None], self.payoff[:, None], q_values)

    def worst(self, q_values: Floats, winner: Ints) -> Floats:
        return np.asarray(q_values[self.state, winner].reshape(-1, self.width).min(axis=1))
