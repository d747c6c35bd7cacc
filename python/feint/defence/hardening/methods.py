"""The methods that train a network in place against every attack within a threat."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import nn

from feint.analysis.build import build
from feint.analysis.options import Options
from feint.analysis.results import Result
from feint.defence.hardening.game import Game
from feint.defence.hardening.planning import plan
from feint.explore.batch import Flags, Floats, Ints
from feint.explore.explorer import Explorer
from feint.explore.full_model import FullModel
from feint.explore.goal import Goal
from feint.explore.scope import scope_of
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.matching import MatchedPolicy
from feint.threats.perturbations import Perturbations
from feint.training.networks import reseed, scores_of
from feint.training.supervised import Examples, Fitter

_HARMLESS = 1e-9


@dataclass(frozen=True)
class Case:
    """What is being hardened. `network` maps what `matched` encodes to scores."""

    model: Model
    explorer: Explorer
    network: nn.Module
    query: Query
    allowed: Perturbations
    rounds: int
    learning_rate: float
    seed: int
    options: Callable[[], Options]
    """For the next analysis."""
    poll: Callable[[], None]
    """Raises LimitError when time is up."""

    @property
    def matched(self) -> MatchedPolicy:
        return self.explorer.policy.matched

    def scores(self, views: Ints) -> Floats:
        return scores_of(self.network, self.matched.encode(views))

    def fitter(self, views: Ints) -> Fitter:
        """One that asks for gaps between scores of the size that the network has on `views`."""
        scores = np.sort(self.scores(views[:: len(views) // 2000 + 1]), axis=1)
        gaps = np.diff(scores[:, -2:]).ravel()
        usual = float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
        return Fitter(self.network, reseed(self.seed), min(usual, 1.0))

    def rate(self, done: int) -> float:
        return self.learning_rate * (1 - done / self.rounds)


class Method(Protocol):
    note: str

    def apply(self, done: int, latest: Result) -> bool:
        """Train for a round, given the network's verification. False if nothing is left to do."""


class TableDistillation:
    """Trains towards what a planned table allows, on the views that an attacker can bring about."""

    note = "The network was tuned towards a lookup table planned against the worst attack."

    def __init__(self, case: Case, goal: Goal) -> None:
        self._case = case
        full = FullModel.for_planning(case.explorer, scope_of(case.query.objective))
        self._game = game = Game(full, goal, case.allowed)
        table = plan(game, case.scores(game.views), case.poll)
        self._shortfall = game.shortfall(table)
        self._is_met = game.reachable(table.winner)
        self._fitter = case.fitter(game.full.views)

    def apply(self, done: int, latest: Result) -> bool:
        case, game = self._case, self._game
        winner = game.winners(case.scores(game.views))
        is_reachable = game.reachable(winner)
        shortfall = self._shortfall[np.arange(len(winner)), winner]
        if not (shortfall[is_reachable[game.state]] > _HARMLESS).any():
            return False
        self._is_met |= is_reachable
        self._fitter.fit(self._examples(), case.rate(done), 4, 50, case.poll)
        return True

    def _examples(self) -> Examples:
        """One for each view and set of competing actions, to suit all the states that share it."""
        game = self._game
        pairs = np.flatnonzero(self._is_met[game.state])
        keys = np.column_stack([game.view[pairs], np.packbits(game.among[pairs], axis=1)])
        _, first, example = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        among = game.among[pairs[first]]
        shortfall = np.zeros(among.shape)
        np.maximum.at(shortfall, example.ravel(), self._shortfall[pairs])
        observations = self._case.matched.encode(game.views[game.view[pairs[first]]])
        weight = np.sqrt((shortfall * among).max(axis=1))
        return Examples.of(observations, shortfall <= _HARMLESS, among, weight)


class CounterexampleTraining:
    """Trains towards the clean action on each view that a worst attack has used so far."""

    def __init__(self, case: Case, reason: str) -> None:
        self.note = f"{reason} So the network was tuned on the views that the worst attacks used."
        self._case, matched = case, case.matched
        self._labelled: dict[bytes, tuple[Ints, Flags, int]] = {}
        states = build(case.model, matched.policy, **case.options()).valuations
        self._add(states, 0)
        self._fitter = case.fitter(states[:, matched.variables])

    def apply(self, done: int, latest: Result) -> bool:
        case, matched = self._case, self._case.matched
        if not (rules := [rule for rule in latest.attack().rules if rule.offset]):
            return False
        offsets = np.array(
            [[rule.offset.get(name, 0) for name in matched.features] for rule in rules]
        )
        self._add(np.array([rule.state for rule in rules]), offsets)
        views, among, actions = map(np.array, zip(*self._labelled.values(), strict=True))
        right = np.arange(len(matched.actions)) == actions[:, None]
        examples = Examples.of(matched.encode(views), right, among, np.ones(len(views)))
        if (examples.margins(case.network) > 0).all():
            return False
        self._fitter.fit(examples, case.rate(done), 4, 50, case.poll)
        return True

    def _add(self, states: Ints, offsets: Ints | int) -> None:
        """A view keeps the first action that it was given, so the clean runs come before all."""
        batch, rule = self._case.explorer.batch(states), self._case.matched.rule
        enabled, views = batch.enabled, batch.truths
        among, actions = rule.competing(enabled), batch.top_actions()
        shown = views + offsets
        for row in np.flatnonzero(enabled.sum(axis=1) > 1):
            example = shown[row], among[row], int(actions[row])
            self._labelled.setdefault(shown[row].tobytes() + among[row].tobytes(), example)
