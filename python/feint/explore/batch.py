"""A batch of states, and what the policy does in them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from feint.explore.bound_policy import BoundPolicy

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Poll = Callable[[int], bool]
"""Hears the number of states so far, or 0, and says whether to stop."""


@dataclass(frozen=True)
class Batch:
    """States as rows, each with the policy's actions that are enabled in it."""

    policy: BoundPolicy
    states: Ints
    enabled: Flags
    poll: Poll | None = None
    memory: Ints | None = None
    """By row, behind a shield."""

    def __getitem__(self, rows: slice | Ints | Flags) -> Batch:
        memory = None if self.memory is None else self.memory[rows]
        return replace(self, states=self.states[rows], enabled=self.enabled[rows], memory=memory)

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def truths(self) -> Ints:
        """What the policy would see without an attack."""
        return self.states[:, self.policy.matched.variables]

    @property
    def situations(self) -> Ints:
        """What the rules of an attack go by: the states, and a shield's memory."""
        return self.states if self.memory is None else np.column_stack([self.states, self.memory])

    @property
    def is_decision(self) -> Flags:
        """By row: whether any of the policy's actions is enabled."""
        return np.asarray(self.enabled.any(axis=1))

    def react(self, offsets: Ints | int = 0) -> tuple[Ints, Flags, Flags]:
        """The actions taken, the others within the tie tolerance, and which were near ties."""
        return self.policy.agent.react(self.truths + offsets, self.states, self.enabled, self.poll)

    def competing_scores(self, offsets: Ints | int = 0) -> Floats:
        """The scores of the views, with -inf for the actions that `mask` takes out."""
        scores = self.policy.agent.scores(self.truths + offsets, self.poll, self.enabled)
        return self.policy.matched.rule.masked(scores, self.enabled)

    def top_actions(self) -> Ints:
        return np.asarray(self.competing_scores().argmax(axis=1))

    def action_weights(self, offsets: Ints | int = 0) -> Floats:
        """The probability with which a stochastic policy takes each action."""
        scores = self.policy.agent.scores(self.truths + offsets, self.poll, self.enabled)
        return self.policy.matched.rule.probabilities(scores, self.enabled, self._describe)

    def _describe(self, row: int) -> str:
        values = zip(self.policy.program.variables, self.states[row], strict=True)
        return ", ".join(f"{variable.name}={value}" for variable, value in values)


def row_keys(matrix: NDArray[np.integer]) -> list[bytes]:
    """Each row as a key for a dict."""
    rows = np.ascontiguousarray(matrix)
    keys: list[bytes] = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()
    return keys
