"""Making Gymnasium environments, stepping them, and going back to a saved moment."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from feint.simulation.observations import Array, Spaces
from feint.support.errors import UsageError
from feint.support.extras import require

EnvSource = str | Callable[[], gym.Env[Any, Any]]


class _AtariStack(gym.wrappers.FrameStackObservation[Any, Any, Any]):
    """The standard preprocessing, whose whole state is the emulator's and the stack's."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(gym.wrappers.AtariPreprocessing(env), 4)
        self.ale = env.get_wrapper_attr("ale")
        sticky = self.ale.getFloat("repeat_action_probability")
        self._tries_to_stick = math.ceil(math.log(1e-9, sticky)) if 0 < sticky < 1 else 0

    def rewind(self, state: object, observation: Array, last_action: int) -> None:
        if self._tries_to_stick:
            # The emulator's state lacks the action that a sticky frame repeats, so press it again.
            self.ale.restoreState(state)
            for _ in range(self._tries_to_stick):
                self.unwrapped.step(last_action)
        self.ale.restoreState(state)
        self.obs_queue.extend(observation)


def make_env(env: EnvSource, *, preprocess: bool = True) -> gym.Env[Any, Any]:
    """The environment as the attacks see it, from a Gymnasium id or a function that makes one.

    An Atari id gets up to 30 no-ops at the start, four frames a step, and a stack of four grey
    84×84 frames, unless `preprocess` is false. Observations that are not arrays are flattened,
    which makes a discrete one one-hot.

    Args:
        env: a Gymnasium id, or a function that makes an environment.
        preprocess: give an Atari game the standard preprocessing.

    Returns:
        A new environment, which the caller closes.

    Raises:
        UsageError: there is no such environment.

    Example:
        >>> make_env("PongNoFrameskip-v4").observation_space.shape
        (4, 84, 84)
    """
    made = _make_by_id(env, preprocess) if isinstance(env, str) else _call(env)
    space = made.observation_space
    if not isinstance(space, gym.spaces.Box) and space.is_np_flattenable:
        return gym.wrappers.FlattenObservation(made)
    return made


def _call(factory: object) -> gym.Env[Any, Any]:
    made = factory() if callable(factory) else None
    if not isinstance(made, gym.Env):
        raise UsageError(
            "Episodes run side by side, so give a Gymnasium id or a function that makes a new "
            f"environment at each call, not {factory!r}."
        )
    return made


def _make_by_id(env_id: str, preprocess: bool) -> gym.Env[Any, Any]:
    if env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        require("atari", "An Atari game", "ale_py")
    if env_id not in gym.registry and find_spec("ale_py"):
        import ale_py  # Registers the games.

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    try:
        made = gym.make(env_id)
        if not (preprocess and hasattr(made.unwrapped, "ale")):
            return made
        made.close()
        require("atari", "Atari preprocessing", "cv2")
        return _AtariStack(gym.make(env_id, frameskip=1, obs_type="grayscale"))
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"Can't make the environment '{env_id}': {error}") from None


@dataclass(frozen=True)
class Snapshot:
    seed: int
    actions: tuple[int, ...]
    observation: Array
    emulator: object | None


class Simulator:
    """One environment, which counts actions from 0 and can return to a snapshot."""

    observation: Array

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        self.spaces = Spaces(env)
        self.done = True
        self.seed = 0
        self._actions: list[int] = []

    @property
    def steps(self) -> int:
        return len(self._actions)

    def reset(self, seed: int, actions: Sequence[int] = ()) -> None:
        """Start an episode, and play `actions` in it."""
        self.observation = np.array(self._env.reset(seed=seed)[0])
        self.seed, self._actions, self.done = seed, [], False
        self.play(actions)

    def step(self, action: int) -> float:
        observation, reward, ended, cut, _ = self._env.step(int(action) + self.spaces.first_action)
        self.observation, self.done = np.array(observation), bool(ended or cut)
        self._actions.append(int(action))
        return float(reward)

    def play(self, actions: Sequence[int] | Array) -> bool:
        """Whether the episode lasted for all of `actions`."""
        for action in actions:
            if self.done:
                return False
            self.step(action)
        return True

    def frame(self) -> Array:
        return self.spaces.frame(self.observation)

    def snapshot(self) -> Snapshot:
        env = self._env
        state = env.ale.cloneState(include_rng=True) if isinstance(env, _AtariStack) else None
        return Snapshot(self.seed, tuple(self._actions), self.observation, state)

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.emulator is not None and isinstance(self._env, _AtariStack):
            last_action = snapshot.actions[-1] if snapshot.actions else 0
            self._env.rewind(snapshot.emulator, snapshot.observation, last_action)
            self.seed, self._actions = snapshot.seed, list(snapshot.actions)
            self.observation, self.done = snapshot.observation, False
            return
        # Gymnasium has no snapshots, and a deep copy of many environments is a fresh one.
        self.reset(snapshot.seed, snapshot.actions)
        if not np.array_equal(self.observation, snapshot.observation):
            raise UsageError(
                f"{self.spaces.name} does not repeat an episode from its seed and actions, so "
                "it can't be rewound. Make it draw all its randomness from self.np_random."
            )


@contextmanager
def simulators(env: EnvSource, count: int, preprocess: bool) -> Iterator[list[Simulator]]:
    with ExitStack() as stack:
        made = [
            stack.enter_context(closing(make_env(env, preprocess=preprocess))) for _ in range(count)
        ]
        if len({id(each.unwrapped) for each in made}) < count:
            raise UsageError("The function must make a new environment at each call.")
        yield [Simulator(each) for each in made]
