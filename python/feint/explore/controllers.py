"""Controllers answer the explorer's one question: which actions are open in these states?

The core has its own for a deterministic policy under a whole threat. The one here serves views
that Python picks, such as those of FGSM or of a saved attack, and stochastic policies.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feint.explore.batch import Batch, Flags, Floats, Ints, Poll
from feint.explore.bound_policy import BoundPolicy
from feint.support.errors import LimitError

_VIEWS_AT_ONCE = 2**18


class Access(IntEnum):
    """How the policy can come to take an action, as in cpp/threat/controller.hpp."""

    CLOSED = 0
    CLEAN = 1
    TIED = 2
    FORCED = 3
    POSSIBLE = 4


@dataclass(frozen=True)
class Views:
    """What the policy may be shown."""

    of: Callable[[Batch], tuple[Ints, Ints]]
    """The views of a batch: their rows, ascending and with none left out, and their offsets."""
    most: int = 1
    """In one state."""
    bent: tuple[str, ...] | None = None
    """The features that may have an offset, if that is known."""


TRUTH = Views(lambda batch: (np.arange(len(batch)), np.zeros_like(batch.truths)), bent=())


class Mixtures(NamedTuple):
    """The views that a stochastic policy was shown, in the order of their states."""

    counts: Ints
    """For each state in which it decides."""
    offsets: Ints
    weights: Floats


class ViewController:
    """Opens the actions that the policy takes on `views`. It serves one exploration."""

    def __init__(self, policy: BoundPolicy, views: Views, poll: Poll) -> None:
        self._policy, self._views, self._poll = policy, views, poll
        self._shown: list[Mixtures] = []
        self.near_ties = 0

    def mixtures(self) -> Mixtures | None:
        if not self._shown:
            return None
        return Mixtures(*map(np.concatenate, zip(*self._shown, strict=True)))

    def decide(self, states: Ints, enabled: Flags) -> NDArray[np.uint8] | None:
        """Each action's access, or None at a limit."""
        batch = Batch(self._policy, states, enabled, self._poll)
        access = np.zeros(enabled.shape, np.uint8)
        open_actions = self._mix if self._policy.matched.stochastic else self._react
        at_once = max(1, _VIEWS_AT_ONCE // self._views.most)
        for start in range(0, len(batch), at_once):
            part = batch[start : start + at_once]
            try:
                open_actions(part, *self._views.of(part), access[start : start + at_once])
            except LimitError:
                if not self._poll(0):
                    raise
                return None
        return access

    def _react(self, batch: Batch, rows: Ints, offsets: Ints, access: NDArray[np.uint8]) -> None:
        taken, tied, is_near_tie = batch[rows].react(offsets)
        self.near_ties += len(np.unique(rows[is_near_tie]))
        view, action = np.nonzero(tied)
        access[rows[view], action] = Access.TIED
        # Under `error`, asking about a truth that the policy is never shown could raise it.
        may_raise = self._policy.matched.on_disabled == "error"
        clean = batch.top_actions() if may_raise else batch.react()[0]
        access[rows, taken] = np.where(taken == clean[rows], Access.CLEAN, Access.FORCED)

    def _mix(self, batch: Batch, rows: Ints, offsets: Ints, access: NDArray[np.uint8]) -> None:
        weights = batch[rows].action_weights(offsets)
        view, action = np.nonzero(weights)
        access[rows[view], action] = Access.CLEAN
        self._shown.append(Mixtures(np.bincount(rows), offsets, weights))
