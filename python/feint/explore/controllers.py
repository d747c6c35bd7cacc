"""The answers to the explorer's one question: which observations may the policy be shown?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.analysis.engine.context import Context
from feint.support.errors import LimitError, PolicyError
from feint.threats.perturbations import (
    MAX_ENUMERATED_VIEWS,
    MAX_STOCHASTIC_VIEWS,
    Flags,
    Ints,
    Reach,
)

Floats = NDArray[np.float64]

_VIEWS_AT_ONCE = 2**18


class Access(IntEnum):
    """How the policy can come to take an action, as in cpp/threat/controller.hpp."""

    CLOSED = 0
    CLEAN = 1
    TIED = 2
    FORCED = 3
    POSSIBLE = 4


@dataclass(frozen=True)
class Batch:
    """States in which the policy has a say, as rows."""

    states: Ints
    truths: Ints
    """What the policy would see without an attack."""
    enabled: Flags

    @classmethod
    def of(cls, context: Context, states: Ints, enabled: Flags) -> Batch:
        return cls(states, states[:, context.actor.matched.variables], enabled)

    def __getitem__(self, rows: slice | Ints | Flags) -> Batch:
        return Batch(self.states[rows], self.truths[rows], self.enabled[rows])

    def __len__(self) -> int:
        return len(self.states)

    @property
    def has_say(self) -> Flags:
        """By row: whether any of the policy's actions is enabled."""
        return np.asarray(self.enabled.any(axis=1))


Recipe = Callable[[Batch], tuple[Ints, Ints]]
"""Gives the views of a batch: their rows, ascending and with none left out, and their offsets."""


@dataclass(frozen=True)
class Mixtures:
    """The views that a stochastic policy was shown, in the order of their states."""

    counts: Ints
    """For each state in which it had a say."""
    offsets: Ints
    weights: Floats


class Steering(Protocol):
    """Serves one exploration."""

    @property
    def controller(self) -> _core.Controller: ...
    @property
    def near_ties(self) -> int: ...
    def mixtures(self) -> Mixtures | None: ...


@dataclass(frozen=True)
class InCore:
    """A deterministic policy whose views the core makes up itself."""

    controller: _core.Attacker | _core.WitnessSearch

    @property
    def near_ties(self) -> int:
        return self.controller.near_ties

    def mixtures(self) -> None:
        return None


class ByRecipe:
    """A policy that is shown the views of a recipe."""

    def __init__(self, context: Context, recipe: Recipe, most_views: int = 1) -> None:
        self._context, self._recipe = context, recipe
        self._rows_at_once = max(1, _VIEWS_AT_ONCE // most_views)
        self._shown: list[Mixtures] = []
        self.near_ties = 0

    @property
    def controller(self) -> _core.Controller:
        variables = len(self._context.model.program.variables)
        return _core.Callback(variables, len(self._context.actor.controlled), self._decide)

    def mixtures(self) -> Mixtures | None:
        if not self._shown:
            return None
        parts = zip(
            *((each.counts, each.offsets, each.weights) for each in self._shown), strict=True
        )
        return Mixtures(*(np.concatenate(part) for part in parts))

    def _decide(self, states: Ints, enabled: Flags) -> NDArray[np.uint8] | None:
        batch = Batch.of(self._context, states, enabled)
        access = np.zeros(enabled.shape, np.uint8)
        open_actions = self._mix if self._context.actor.matched.stochastic else self._react
        for start in range(0, len(batch), self._rows_at_once):
            rows = slice(start, start + self._rows_at_once)
            try:
                open_actions(batch[rows], *self._recipe(batch[rows]), access[rows])
            except LimitError:
                if not self._context.must_stop_exploring():
                    raise
                return None
        return access

    def _react(self, batch: Batch, rows: Ints, offsets: Ints, access: NDArray[np.uint8]) -> None:
        context, shown = self._context, batch[rows]
        taken, tied, is_near_tie = context.actor.agent.react(
            shown.truths + offsets, shown.states, shown.enabled, context.must_stop_exploring
        )
        self.near_ties += len(np.unique(rows[is_near_tie]))
        view, action = np.nonzero(tied)
        access[rows[view], action] = Access.TIED
        # Under `error`, asking about a truth that the policy is never shown could raise it.
        if context.actor.matched.on_disabled == "error":
            clean = top_actions(context, batch)
        else:
            clean = context.actor.agent.react(batch.truths, batch.states, batch.enabled)[0]
        access[rows, taken] = np.where(taken == clean[rows], Access.CLEAN, Access.FORCED)

    def _mix(self, batch: Batch, rows: Ints, offsets: Ints, access: NDArray[np.uint8]) -> None:
        weights = action_weights(self._context, batch[rows], offsets)
        view, action = np.nonzero(weights)
        access[rows[view], action] = Access.CLEAN
        self._shown.append(Mixtures(np.bincount(rows), offsets, weights))


def permissive(context: Context, reach: Reach) -> Steering:
    """The policy under all the views within reach."""
    if not context.actor.matched.stochastic:
        return InCore(enumerating_attacker(context, reach))
    return ByRecipe(context, all_views(reach), int(reach.neighbourhood.size))


def clean(context: Context) -> Steering | None:
    return permissive(context, Reach(context, None)) if context.policy else None


def enumerating_attacker(context: Context, reach: Reach) -> _core.Attacker:
    reach.require_at_most(MAX_ENUMERATED_VIEWS, "This run must enumerate them")
    return _core.Attacker(context.actor.agent, reach.neighbourhood, context.uses("view-skipping"))


def all_views(reach: Reach) -> Recipe:
    reach.require_at_most(MAX_STOCHASTIC_VIEWS, "For a stochastic policy each is a choice")
    listed = reach.neighbourhood.offsets()

    def recipe(batch: Batch) -> tuple[Ints, Ints]:
        rows = np.repeat(np.arange(len(batch)), len(listed))
        offsets = np.tile(listed, (len(batch), 1))
        allowed = reach.allows(batch.truths[rows], offsets)
        return rows[allowed], offsets[allowed]

    return recipe


def competing_scores(context: Context, batch: Batch, offsets: Ints | int = 0) -> Floats:
    """The scores of the views, with -inf for the actions that `mask` takes out."""
    scores = context.actor.agent.scores(batch.truths + offsets, context.must_stop_exploring)
    if context.actor.matched.on_disabled != "mask":
        return scores
    # An enabled action must beat a masked one even if its own score is -inf.
    return np.where(batch.enabled, np.maximum(scores, np.finfo(float).min), -np.inf)


def top_actions(context: Context, batch: Batch) -> Ints:
    return np.asarray(competing_scores(context, batch).argmax(axis=1))


def softmax(scores: Floats, temperature: float) -> Floats:
    top = scores.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        weights = np.where(scores == top, 1, np.exp((scores - top) / temperature))
    # An unlikely action stays possible when its weight underflows.
    weights[(weights < 1e-300) & (scores > np.finfo(float).min)] = 1e-300
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def action_weights(context: Context, batch: Batch, offsets: Ints | int = 0) -> Floats:
    """The probability with which a stochastic policy takes each action."""
    matched = context.actor.matched
    weights = softmax(competing_scores(context, batch, offsets), matched.temperature)
    stray = np.where(batch.enabled, 0, weights)
    if matched.on_disabled == "error" and stray.any():
        row, action = np.argwhere(stray)[0]
        variables = context.model.program.variables
        state = ", ".join(
            f"{v.name}={x}" for v, x in zip(variables, batch.states[row], strict=True)
        )
        raise PolicyError(
            f"In the state ({state}) the policy may draw {matched.actions[action]}, which is not "
            "enabled. Say what happens then with --on-disabled mask or --on-disabled first."
        )
    alphabetical = np.argsort(matched.actions)
    first = alphabetical[batch.enabled[:, alphabetical].argmax(axis=1)]
    weights -= stray
    weights[np.arange(len(batch)), first] += stray.sum(axis=1)
    return weights
