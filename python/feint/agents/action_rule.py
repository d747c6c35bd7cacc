"""How scores become an action, given the actions that are enabled in the true state.

This is cpp/loop/action_rule.hpp for NumPy arrays, which have a row for each state and a column
for each of the policy's actions. Under `stop` the model itself enables them all: see stopping.py.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from msgspec import Struct

from feint.agents.network import Array
from feint.support.choices import OnDisabled
from feint.support.errors import PolicyError
from feint.support.spelling import setting

LEAST_PROBABILITY = 1e-300
_LOWEST = np.float64(np.finfo(float).min)


class ActionRule(Struct, frozen=True):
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

    def first_without_scores(self, enabled: Array) -> Array:
        """What replaces a disabled action that a shield commands, which ranks no others; or -1."""
        if self.on_disabled != "mask":
            return self.first_enabled(enabled)
        return np.where(enabled.any(axis=1), enabled.argmax(axis=1), -1)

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
                f"not enabled. {ask_for_rule()}"
            )
        weights -= disabled
        weights[np.arange(len(weights)), self.first_enabled(enabled)] += disabled.sum(axis=1)
        return weights


def ask_for_rule() -> str:
    mask, first = setting("on_disabled", "mask"), setting("on_disabled", "first")
    return f"Say what happens then with {mask} or {first}."


def softmax(scores: Array, temperature: float = 1.0) -> Array:
    """Each weight is within a few roundings of its true value, as the solver's proofs assume."""
    scores = np.asarray(scores, float)
    top = scores.max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        weights = np.where(scores == top, 1, _exp_of_difference(scores, top, temperature))
    # An unlikely action stays possible when its weight underflows.
    weights[(weights < LEAST_PROBABILITY) & (scores > _LOWEST)] = LEAST_PROBABILITY
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _exp_of_difference(scores: Array, top: Array, temperature: float) -> Array:
    """exp((scores − top) / temperature), which would magnify a rounded exponent's error 700 times.

    So the exponent is split into a product that is exact, and a small rest (Dekker, 1971).
    """
    gap = scores - top
    lost = (scores - (gap - (part := gap - scores))) - (top + part)  # Knuth's two-sum
    quotient = gap / temperature
    head, divisor = _leading_bits(quotient), float(_leading_bits(np.array(temperature, float)))
    rest_of_divisor = float(Fraction(repr(float(temperature))) - Fraction(divisor))
    rest = (gap - head * divisor - head * rest_of_divisor + lost) / temperature
    return np.where(quotient < -750, 0, np.exp(head) * np.exp(rest))


def _leading_bits(numbers: Array) -> Array:
    """26 of them, so that the product of two such numbers is a double."""
    return np.asarray(numbers.view(np.int64) & -(2**27)).view(float)
