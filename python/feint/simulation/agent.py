"""A policy matched to an environment."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from feint.policies.classes import by_action
from feint.policies.environment import check_state_count
from feint.policies.network import prefer
from feint.policies.policy import Policy
from feint.simulation.actions import action_columns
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
        if isinstance(spaces.space, gym.spaces.Discrete):
            states = range(int(spaces.low[0]), int(spaces.high[0]) + 1)
            check_state_count(self.policy.network, states, "give the agent that trained in it")
        self._input_shape = positions.shape
        self._order = positions.ravel() if (np.diff(positions.ravel()) != 1).any() else slice(None)
        columns = action_columns(self.policy, spaces)
        self._columns = None if columns == list(range(spaces.action_count)) else columns
        try:
            # A module or a function tells its shapes only by running.
            count = self._own_scores(np.zeros(spaces.shape).clip(spaces.low, spaces.high)).shape[1]
        except PolicyError as error:
            raise PolicyError(
                f"The agent can't take the observations of {spaces.name}, of shape "
                f"{spaces.shape}. {_SAME_SETUP} {error}"
            ) from error
        if columns and len(columns) != count:
            raise PolicyError(f"The agent scores {count} actions, but names {len(columns)}.")
        if self.policy.network.classes is None and count != spaces.action_count:
            raise PolicyError(
                f"The agent scores {count} actions, but {spaces.name} has {spaces.action_count}. "
                f"{_SAME_SETUP}"
            )

    def scores(self, observations: Array) -> Array:
        """In the order of the environment's actions."""
        scores = self._own_scores(observations)
        columns, network = self._columns, self.policy.network
        if columns is None:
            return scores
        if network.classes is not None:
            return by_action(scores, columns, self.spaces.action_count, network)
        # A tie goes to the policy's own first action.
        return prefer(scores[:, np.argsort(columns)], np.array(columns)[scores.argmax(1)])

    def _own_scores(self, observations: Array) -> Array:
        batch = np.asarray(observations, np.float32).reshape(-1, self.spaces.low.size)
        return np.asarray(self.policy.scores(batch[:, self._order].reshape(-1, *self._input_shape)))

    def logits(self, observations: torch.Tensor) -> torch.Tensor:
        batch = observations.reshape(-1, self.spaces.low.size)[:, self._order]
        logits = torch.as_tensor(self._module(batch.reshape(-1, *self._input_shape)))
        return logits if self._columns is None else logits[:, np.argsort(self._columns).tolist()]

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
        if self._columns and len(self._columns) < self.spaces.action_count:
            raise PolicyError("There is no gradient for an agent that lacks a score for an action.")
        return self.policy.to_torch().requires_grad_(False).to(self.device)
