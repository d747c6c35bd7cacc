"""What an environment shows: the range of its observations, their frames, and distances."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from feint.support.errors import UsageError

Array = NDArray[Any]

GREY_LEVELS = 255
# Many environments write "no bound" as the largest float32.
_UNBOUNDED = 1e30


class Spaces:
    """The observations and actions of one environment."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        box, actions = env.observation_space, env.action_space
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        if not isinstance(actions, gym.spaces.Discrete):
            raise UsageError(
                f"The attacks need discrete actions, but {self.name} has the actions {actions}."
            )
        if not isinstance(box, gym.spaces.Box):
            raise UsageError(
                f"The attacks need observations that are arrays, but {self.name} has {box}. "
                "Wrap it in gymnasium.wrappers.FlattenObservation."
            )
        self.shape: tuple[int, ...] = tuple(box.shape)
        self.action_count, self.first_action = int(actions.n), int(actions.start)
        self.low, self.high = box.low.astype(np.float64), box.high.astype(np.float64)
        bounded = (self.low > -_UNBOUNDED) & (self.high < _UNBOUNDED) & (self.low < self.high)
        self.span = np.ones(self.shape)
        np.subtract(self.high, self.low, out=self.span, where=bounded)
        self.stacked = _stacks_frames(env, self.shape)
        self.history = self.shape[0] if self.stacked else 1
        self.frame_shape = self.shape[1:] if self.stacked else self.shape
        self._levels_per_unit = (GREY_LEVELS / self.frame(self.span)).astype(np.float32).ravel()

    def frame(self, observation: Array) -> Array:
        """The newest frame of a stack, or else the whole observation."""
        return np.asarray(observation[-1] if self.stacked else observation)

    def levels(self, frames: Array) -> Array:
        """Frames as flat rows, in 255ths of the range: the grey levels of an Atari screen."""
        rows = np.asarray(frames, np.float32).reshape(-1, self._levels_per_unit.size)
        return np.asarray(rows * self._levels_per_unit)

    def distance(self, frame: Array, other: Array) -> float:
        """The root-mean-square difference of two frames, in grey levels."""
        return float(np.sqrt(np.mean(np.square(self.levels(frame) - self.levels(other)))))

    def box(self, observations: Array, epsilon: float) -> tuple[Array, Array]:
        """The corners of what may be shown instead: within ε, within the range, in float32."""
        reach = epsilon * self.span
        # An environment may overstep its own range; the true value is always allowed.
        low = np.minimum(observations, np.maximum(observations - reach, self.low))
        high = np.maximum(observations, np.minimum(observations + reach, self.high))
        corners = []
        for exact in low, high:
            corner = exact.astype(np.float32)
            rounded_outward = self._shares(observations, corner) > epsilon
            corners.append(np.nextafter(corner, observations, out=corner, where=rounded_outward))
        return corners[0], corners[1]

    def perturbation(self, observation: Array, shown: Array) -> float:
        """The largest change, as a share of the range."""
        return float(self._shares(observation, shown).max())

    def _shares(self, true: Array, shown: Array) -> Array:
        return np.asarray(np.abs(np.subtract(shown, true, dtype=np.float64)) / self.span)


def _stacks_frames(env: gym.Env[Any, Any], shape: tuple[int, ...]) -> bool:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.FrameStackObservation):
            return bool(env.observation_space.shape == shape)
        env = env.env
    return False
