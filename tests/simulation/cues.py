"""A task with every form of observation: answer a cue of 0, 1 or 2 with the same action."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

STEPS = 8
IMAGE = Box(0, 255, (36, 40, 3), np.uint8)


def image(cue):
    frame = np.zeros(IMAGE.shape, np.uint8)
    frame[:, 13 * cue : 13 * cue + 13, cue] = 255
    return frame


FORMS = {
    "discrete": (Discrete(9), lambda cue, noise: 3 * cue + noise),
    "multi": (MultiDiscrete([3, 5]), lambda cue, noise: np.array([noise, cue + 1])),
    "binary": (MultiBinary(3), lambda cue, noise: np.eye(3, dtype=np.int8)[cue]),
    "dict": (
        Dict([("where", Box(-1, 1, (2,))), ("cue", Discrete(3))]),
        lambda cue, noise: {"cue": cue, "where": np.float32([noise / 4, cue - 1])},
    ),
    "image": (IMAGE, lambda cue, noise: image(cue)),
    "dict-image": (
        Dict({"picture": IMAGE, "noise": Discrete(3)}),
        lambda cue, noise: {"picture": image(cue), "noise": noise},
    ),
    "large": (
        Box(-np.inf, np.inf, (2,)),
        lambda cue, noise: np.float32([1000 + 10 * cue, noise - 500]),
    ),
}


class Cues(gym.Env):
    def __init__(self, form, first_action=0):
        self.observation_space, self._show = FORMS[form]
        self.action_space = Discrete(3, start=first_action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._next(), {}

    def step(self, action):
        reward = float(self.cue + 1 if action == self.cue else 0)
        return self._next(), reward, False, False, {}

    def _next(self):
        self.cue, noise = self.np_random.integers(3, size=2).tolist()
        return self._show(self.cue, noise)


def register(form, first_action=0):
    name = f"FeintCues-{form}-{first_action}-v0"
    if name not in gym.registry:
        options = {"form": form, "first_action": first_action}
        gym.register(name, Cues, max_episode_steps=STEPS, kwargs=options)
    return name
