"""What a shield's action comes to where it is not enabled."""

import gymnasium as gym
import numpy as np

import feint
from tests.analysis.support import model, table_policy

ACTIONS = ["c", "b", "a"]
FORK = """mdp module m x : [0..3]; y : [0..1];
[c] x=0 -> 0.5:(x'=1) + 0.5:(x'=2); [c] x=1 -> (x'=3);
[a] x=1 | x=2 -> (x'=(x=1 ? 0 : 3)); [b] x=1 | x=2 -> (x'=0); endmodule"""


class Fork(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(3), gym.spaces.Box(-1, 4, (2,))

    def reset(self, seed=None, options=None):
        self.taken = []
        return np.array([0, 0]), {"action_mask": [1, 0, 0]}

    def step(self, action):
        self.taken.append(ACTIONS[action])
        return np.array([2, 0]), 0, False, False, {"action_mask": [0, 1, 1]}


def shielded(on_disabled):
    policy = table_policy(lambda x, y: "c", ["x", "y"], ACTIONS, on_disabled=on_disabled)
    return feint.shield(model(FORK), policy, "Pmin=? [ F<=2 x=3 ]", feint.Threat("x", 1))


def test_the_wrapper_falls_back_to_the_alphabetically_first_action():
    env = feint.ShieldWrapper(Fork(), shielded("first").shield)
    env.reset()
    env.step(0)
    env.step(0)
    assert env.unwrapped.taken == ["c", "a"]


def test_a_shield_under_the_rule_stop_says_that_it_may_end_runs():
    assert any("can end a run" in note for note in shielded("stop").notes)
