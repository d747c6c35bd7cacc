"""A batch of states, and what the policy does in them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feint.agents.action_rule import ask_for_rule
from feint.agents.bound_policy import BoundPolicy
from feint.agents.network import describe
from feint.support.errors import PolicyError

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Offsets = NDArray[Any]
"""Integers for whole offsets on variables. Floats for real ones, and for any on inputs."""
Poll = Callable[[int], bool]
"""Hears the number of states so far, or 0, and says whether to stop."""


@dataclass(frozen=True)
class Batch:
    """States as rows, each with the policy's actions that are enabled in it."""

    policy: BoundPolicy
    situations: Ints
    """The variables of the world, and then those of the core's and the channel's memory."""
    enabled: Flags
    poll: Poll | None = None

    def __getitem__(self, rows: slice | Ints | Flags) -> Batch:
        return Batch(self.policy, self.situations[rows], self.enabled[rows], self.poll)

    def __len__(self) -> int:
        return len(self.situations)

    @property
    def states(self) -> Ints:
        return self.situations[:, : len(self.policy.program.variables)]

    @property
    def memory(self) -> Ints:
        return self.situations[:, len(self.policy.program.variables) :]

    @cached_property
    def truths(self) -> Ints:
        """What the policy would see without an attack."""
        return self.states[:, self.policy.matched.variables]

    @property
    def is_decision(self) -> Flags:
        """By row: whether any of the policy's actions is enabled."""
        return np.asarray(self.enabled.any(axis=1))

    def origins(self, on_inputs: bool) -> Offsets:
        """What offsets are added to: the truths, or the inputs that the network gets for them."""
        return self.policy.matched.encode(self.truths).astype(float) if on_inputs else self.truths

    def react(
        self, offsets: Offsets | int = 0, on_inputs: bool = False
    ) -> tuple[Ints, Flags, Flags]:
        """The actions taken, the others within the tie tolerance, and which were near ties."""
        if not _are_floats(offsets) and self.policy.memories is None:
            return self.policy.core.react(
                self.truths + offsets, self.states, self.enabled, self.poll
            )
        return self.react_to(self._scores(offsets, on_inputs), offsets, on_inputs)

    def react_to(
        self, scores: Floats, offsets: Offsets | int, on_inputs: bool
    ) -> tuple[Ints, Flags, Flags]:
        """The same, from the scores of those views."""
        taken, tied, is_near_tie = self.policy.core.react_to(scores, self.enabled)
        is_open = tied | (taken[:, None] == np.arange(tied.shape[1]))
        for row, action in np.argwhere(is_open & ~self.enabled)[:1]:
            view = (self.origins(on_inputs) + offsets)[row]
            raise PolicyError(
                f"In the state ({self._describe(row)}), observing {describe(view)}, the policy "
                f"picks {self.policy.matched.actions[action]}, which is not enabled. "
                f"{ask_for_rule()}"
            )
        return taken, tied, is_near_tie

    def competing_scores(self, offsets: Ints | int = 0) -> Floats:
        """The scores of the views, with -inf for the actions that `mask` takes out."""
        return self.policy.matched.rule.masked(self._scores(offsets, False), self.enabled)

    def top_actions(self) -> Ints:
        return np.asarray(self.competing_scores().argmax(axis=1))

    def action_weights(self, offsets: Offsets | int = 0, on_inputs: bool = False) -> Floats:
        """The probability with which a stochastic policy takes each action."""
        return self.weights_of(self._scores(offsets, on_inputs))

    def weights_of(self, scores: Floats) -> Floats:
        return self.policy.matched.rule.probabilities(scores, self.enabled, self._describe)

    def recall(self, offsets: Offsets | int, on_inputs: bool) -> tuple[Floats, Ints]:
        """The scores of a policy with a memory of its own, and its next memories."""
        assert self.policy.memories is not None
        views = self.origins(on_inputs) + offsets
        inputs = views if on_inputs else self.policy.matched.encode(views)
        return self.policy.memories.step(self.memory[:, 0], inputs, self.enabled)

    @property
    def network_states(self) -> Floats | None:
        """What the memories of such a policy stand for."""
        memories = self.policy.memories
        return None if memories is None else memories.states(self.memory[:, 0])

    def _scores(self, offsets: Offsets | int, on_inputs: bool) -> Floats:
        core = self.policy.core
        if self.policy.memories is not None:
            return self.recall(offsets, on_inputs)[0]
        if not _are_floats(offsets):
            return core.scores(self.truths + offsets, self.poll, self.enabled)
        # The truth keeps the very scores that the clean run has.
        scores = core.scores(self.truths, self.poll, self.enabled)
        views = self.origins(on_inputs) + offsets
        if (bent := np.broadcast_to(offsets, views.shape).any(axis=1)).any():
            scores[bent] = self.policy.scores(views[bent], self.enabled[bent], on_inputs)
        return scores

    def _describe(self, row: int) -> str:
        values = zip(self.policy.program.variables, self.states[row], strict=True)
        return ", ".join(f"{variable.name}={value}" for variable, value in values)


def _are_floats(offsets: Offsets | int) -> bool:
    return np.asarray(offsets).dtype.kind == "f"
