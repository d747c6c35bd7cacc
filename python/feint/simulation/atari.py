"""The preprocessing of Atari games, as Gymnasium and as Stable-Baselines3 do it."""

from __future__ import annotations

import math
from typing import Any, SupportsFloat

import gymnasium as gym

from feint.simulation.observations import Array
from feint.support.extras import require

Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class AtariStack(gym.wrappers.FrameStackObservation[Any, Any, Any]):
    """A stack of preprocessed frames, whose whole state is the emulator's and the stack's."""

    def __init__(self, env: Env, console: _Console, depth: int = 4, padding: str = "reset") -> None:
        super().__init__(env, depth, padding_type=padding)
        self.ale, self._console = env.get_wrapper_attr("ale"), console
        sticky = self.ale.getFloat("repeat_action_probability")
        self._tries_to_stick = math.ceil(math.log(1e-9, sticky)) if 0 < sticky < 1 else 0

    def save(self) -> tuple[object, int]:
        return self.ale.cloneState(include_rng=True), self._console.last_action

    def rewind(self, saved: tuple[object, int], observation: Array) -> None:
        state, self._console.last_action = saved
        if self._tries_to_stick:
            # The emulator's state lacks the action that a sticky frame repeats, so press it again.
            self.ale.restoreState(state)
            for _ in range(self._tries_to_stick):
                self.unwrapped.step(self._console.last_action)
        self.ale.restoreState(state)
        self.obs_queue.extend(observation)


class _Console(gym.Wrapper[Any, Any, Any, Any]):
    """Sees every frame that is played, also those that another wrapper plays on its own."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.last_action, self.score, self.is_over = 0, 0.0, False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.last_action = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self.last_action, self.score = action, self.score + float(result[1])
        self.is_over |= result[2] or result[3]
        return result


class _Sb3Stack(AtariStack):
    """A whole game with its true score, as `evaluate_policy` plays it after `make_atari_env`.

    The agent was trained with FIRE pressed for it and its stack cleared at the start of each life.
    """

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.set_wrapper_attr("was_real_done", True)
        self._console.score, self._console.is_over = 0.0, False
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, _, life_ended, _, info = super().step(action)
        if life_ended and not self._console.is_over:
            observation, info = super().reset()
        reward, self._console.score = self._console.score, 0.0
        return observation, reward, self._console.is_over, False, info

    def rewind(self, saved: tuple[object, int], observation: Array) -> None:
        super().rewind(saved, observation)
        self.set_wrapper_attr("lives", self.ale.lives())
        self._console.score, self._console.is_over = 0.0, False


def preprocessed(env_id: str, library: str | None, depth: int) -> AtariStack:
    require("atari", "Atari preprocessing", "cv2")
    if library != "sb3":
        console = _Console(gym.make(env_id, frameskip=1, obs_type="grayscale"))
        return AtariStack(gym.wrappers.AtariPreprocessing(console), console)
    require("train", "The Atari preprocessing of Stable-Baselines3", "stable_baselines3")
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    console = _Console(gym.make(env_id, frameskip=1))
    frames = gym.wrappers.ReshapeObservation(AtariWrapper(console), (84, 84))
    return _Sb3Stack(frames, console, depth, "zero")
