"""How scores become an action, given the actions that are enabled in the true state.

This is cpp/threat/action_rule.hpp for NumPy arrays, which have a row for each state and a column
for each of the policy's actions. Under `stop` the model itself enables them all: see stopping.py.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from feint.policies.network import Array
from feint.support.errors import PolicyError

OnDisabled = Literal["mask", "first", "stop", "error"]
LEAST_PROBABILITY = 1e-300
_LOWEST = np.float64(np.finfo(float).min)


@dataclass(frozen=True)
class ActionRule:
    actions: tuple[str, ...]
    on_disabled: OnDisabled = "mask"
    temperature: float = 1.0

    def competing(self, enabled: Array) -> Array:
        """The actions among which the top score is sought: all, in a row with none enabled."""
        if self.on_disabled != "mask":
            return np.ones_like(enabled)
        return np.asarray(enabled | ~enabled.any(axis=1, keepdims=True))

    def masked(self, scores: Array, enabled: Array) -> Array:
        """The scores, with -inf for the actions that don't compete."""
        if self.on_disabled != "mask":
            return scores
        # An enabled action must beat a masked one even if its own score is -inf.
        return np.where(self.competing(enabled), np.maximum(scores, _LOWEST), -np.inf)

    def top(self, scores: Array, enabled: Array) -> Array:
        """The competing action with the highest score, which may be disabled unless masked."""
        return np.asarray(self.masked(scores, enabled).argmax(axis=1))

    def first_enabled(self, enabled: Array) -> Array:
        """The alphabetically first enabled action, or -1."""
        order = np.argsort(self.actions)
        return np.where(enabled.any(axis=1), order[enabled[:, order].argmax(axis=1)], -1)

    def taken(self, picked: Array, enabled: Array) -> Array:
        """The picked action if it is enabled, else the first that is. It never raises."""
        is_enabled = enabled[np.arange(len(enabled)), picked]
        return (
            picked
            if is_enabled.all()
            else np.where(is_enabled, picked, self.first_enabled(enabled))
        )

    def probabilities(self, scores: Array, enabled: Array, state: Callable[[int], str]) -> Array:
        """How likely a stochastic policy is to take each action. `state` describes a row."""
        weights = softmax(self.masked(scores, enabled), self.temperature)
        disabled = np.where(enabled, 0, weights)
        if self.on_disabled == "error" and disabled.any():
            row, action = np.argwhere(disabled)[0]
            raise PolicyError(
                f"In the state ({state(row)}) the policy may draw {self.actions[action]}, which is "
                "not enabled. Say what happens then with --on-disabled mask or --on-disabled first."
            )
        weights -= disabled
        weights[np.arange(len(weights)), self.first_enabled(enabled)] += disabled.sum(axis=1)
        return weights


def softmax(scores: Array, temperature: float = 1.0) -> Array:
    top = scores.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        weights = np.where(scores == top, 1, np.exp((scores - top).astype(float) / temperature))
    # An unlikely action stays possible when its weight underflows.
    weights[(weights < LEAST_PROBABILITY) & (scores > _LOWEST)] = LEAST_PROBABILITY
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
