"""A policy matched to an environment."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from feint.policies.policy import Policy
from feint.simulation.inputs import arrange
from feint.simulation.observations import Array, Spaces
from feint.support import checks
from feint.support.errors import PolicyError
from feint.support.files import PathLike

AgentSource = Policy | PathLike | torch.nn.Module | Callable[[Array], Any]

_SAME_SETUP = "Use the environment and the preprocessing that the agent was trained with."


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def as_policy(agent: AgentSource) -> Policy:
    return agent if isinstance(agent, Policy) else Policy(agent)


def path_of(source: object) -> PathLike | None:
    return source if isinstance(source, str | os.PathLike) else None


class Agent:
    """Decides through the policy's own runtime. torch only supplies gradients."""

    def __init__(
        self, source: AgentSource, spaces: Spaces, *, temperature: float = 1.0, sample: bool = False
    ) -> None:
        self.policy, self.spaces, self.sample = as_policy(source), spaces, sample
        self.temperature = checks.positive(temperature, "temperature")
        self.device = best_device()
        if (positions := arrange(self.policy, spaces)) is None:
            raise PolicyError(
                f"The agent takes observations of shape {self.policy.network.input_shape}, but "
                f"{spaces.name} gives {spaces.shape}. {_SAME_SETUP}"
            )
        self._input_shape = positions.shape
        self._order = positions.ravel() if (np.diff(positions.ravel()) != 1).any() else slice(None)
        try:
            # A module or a function tells its shapes only by running.
            count = self.scores(np.zeros(spaces.shape).clip(spaces.low, spaces.high)).shape[1]
        except PolicyError as error:
            raise PolicyError(
                f"The agent can't take the observations of {spaces.name}, of shape "
                f"{spaces.shape}. {_SAME_SETUP} {error}"
            ) from error
        if count != spaces.action_count:
            raise PolicyError(
                f"The agent scores {count} actions, but {spaces.name} has {spaces.action_count}. "
                f"{_SAME_SETUP}"
            )

    def scores(self, observations: Array) -> Array:
        batch = np.asarray(observations, np.float32).reshape(-1, self.spaces.low.size)
        return np.asarray(self.policy.scores(batch[:, self._order].reshape(-1, *self._input_shape)))

    def logits(self, observations: torch.Tensor) -> torch.Tensor:
        batch = observations.reshape(-1, self.spaces.low.size)[:, self._order]
        return torch.as_tensor(self._module(batch.reshape(-1, *self._input_shape)))

    def distribution(self, scores: Array) -> Array:
        weights = np.exp((scores.astype(float) - scores.max(1, keepdims=True)) / self.temperature)
        return np.asarray(weights / weights.sum(1, keepdims=True))

    def preference(self, scores: Array) -> Array:
        """c(s): the probability of the most preferred action less that of the least preferred."""
        return np.asarray(np.ptp(self.distribution(scores), axis=1))

    def choose(self, scores: Array, rngs: Sequence[np.random.Generator]) -> Array:
        if not self.sample:
            return np.asarray(scores.argmax(1))
        rows = zip(rngs, self.distribution(scores), strict=True)
        return np.array([rng.choice(len(row), p=row) for rng, row in rows])

    @property
    def sure_lead(self) -> float:
        """By how much an action must lead to be taken: always if greedy, else 99 times in 100."""
        rivals = max(1, self.spaces.action_count - 1)
        return self.temperature * math.log(99 * rivals) if self.sample else 0.0

    @cached_property
    def _module(self) -> torch.nn.Module:
        return self.policy.to_torch().requires_grad_(False).to(self.device)
