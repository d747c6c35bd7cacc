"""Environments whose `reset` and `step` stray from their table, or from Gymnasium's interface."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import feint
from feint.simulation import attack
from tests.gymnasium_models.test_models import TAXI, case
from tests.gymnasium_models.worlds import Chain, Corridor

ENDS = 'Pmin=? [ F "terminated" ]'


class Trap(Chain):
    def __init__(self, chance):
        super().__init__(60)
        self.chance = chance

    def step(self, action):
        is_caught = self.at == 55 and action == 1 and self.np_random.random() < self.chance
        return super().step(0 if is_caught else action)


@pytest.mark.parametrize("chance", [1, 0.2])
def test_a_step_that_strays_in_a_deep_state_is_found(chance):
    with pytest.raises(feint.ModelError, match="in the state 55, the action 1 led to 0"):
        feint.Model.from_gymnasium(Trap(chance))


def test_a_wrapper_that_strays_in_a_far_corner_of_a_lake_is_found():
    lake = gym.make("FrozenLake-v1", desc=["S" + "F" * 11] + ["HF" * 6] * 10 + ["F" * 11 + "G"])
    env = gym.wrappers.TransformReward(lake, lambda reward: reward + (lake.unwrapped.s == 132))
    with pytest.raises(feint.ModelError, match="led to 132 with the reward 1"):
        feint.Model.from_gymnasium(env)


@pytest.mark.parametrize("rewards", [(0.3, 0.1 + 0.2), (1e6, 1e6 + 1)])
def test_outcomes_with_nearly_equal_rewards_are_no_fault(rewards):
    env = Corridor()
    env.P[11][0] = [(0.5, 10, reward, False) for reward in rewards]
    assert not feint.check(feint.Model.from_gymnasium(env), None, ENDS).notes


class Rare(Corridor):
    """Its chances add up to a little over one, and its first step at 11 gives the rare outcome."""

    def __init__(self):
        super().__init__()
        self.P[11][0] = [(1.0, 10, 0, False), (9e-6, 12, 0, False)]
        self.is_due = True

    def step(self, action):
        if (self.s, action) != (11, 0) or not self.is_due:
            return super().step(action)
        self.is_due, self.s = False, 12
        return self.s, 0, False, False, {}


def test_a_rare_outcome_beside_a_chance_of_one_is_no_fault():
    assert not feint.check(feint.Model.from_gymnasium(Rare()), None, ENDS).notes


class OwnLake(FrozenLakeEnv):
    """A subclass is steered through its states, and not put into them."""


class Gripping(gym.Wrapper):
    """In one state, an action never slips the first way. All that it gives is in the table."""

    def __init__(self, env, state):
        super().__init__(env)
        self.state = state

    def step(self, action):
        lake = self.unwrapped
        if (lake.s, action) != (self.state, 2):
            return super().step(action)
        _, lake.s, reward, ended = lake.P[lake.s][action][lake.np_random.integers(1, 3)]
        return lake.s, reward, ended, False, {}


@pytest.mark.parametrize(
    ("kind", "size", "state"),
    [(FrozenLakeEnv, "8x8", 39), (FrozenLakeEnv, "8x8", 56), (OwnLake, "4x4", 14)],
)
def test_wrong_odds_in_one_entry_are_found(kind, size, state):
    assert not feint.check(feint.Model.from_gymnasium(kind(map_name=size)), None, ENDS).notes
    with pytest.raises(feint.ModelError, match=rf"does not move at P\[{state}\]\[2\] with the"):
        feint.Model.from_gymnasium(Gripping(kind(map_name=size), state))


def test_entries_that_could_not_be_played_are_counted():
    model = feint.Model.from_gymnasium(gym.wrappers.TimeLimit(Trap(1), 50))
    for each in model, pickle.loads(pickle.dumps(model)):
        (note,) = feint.check(each, None, ENDS).notes
        assert "could not play 18 of the reachable entries" in note and "P[50][0]" in note
    for whole in feint.Model.from_gymnasium(Trap(0)), case("FrozenLake8x8-v1")[0], case(TAXI)[0]:
        assert not feint.check(whole, None, ENDS).notes


def changed(method, change):
    env = Chain(4)
    original = getattr(env, method)
    setattr(env, method, lambda *given, **named: change(original(*given, **named)))
    return env


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        (
            "step",
            lambda r: (*r[:3], {}),
            r"Make it return \(observation, reward, terminated, trunc",
        ),
        ("step", lambda r: (r[0], None, *r[2:]), "a number for the reward"),
        ("step", lambda r: ("far", *r[1:]), r"lies in Discrete\(4\)"),
        ("step", lambda _: 1 / 0, r"failed in step\(.\): ZeroDivisionError.*check_env"),
        ("reset", lambda r: r[0], r"reset returned 0. Make it return \(observation, info\)"),
        ("reset", lambda _: 1 / 0, "failed in reset: ZeroDivisionError"),
    ],
)
def test_a_broken_environment_gets_a_way_out(method, change, message):
    with pytest.raises(feint.ModelError, match=message):
        feint.Model.from_gymnasium(changed(method, change))
    with pytest.raises(feint.ModelError, match=message):
        attack(lambda: changed(method, change), feint.Policy(np.ones(4, int)), tactic="none")


def test_a_step_of_four_values_is_recognised_behind_a_wrapper():
    env = gym.wrappers.TimeLimit(changed("step", lambda r: (*r[:3], {})), 9)
    with pytest.raises(feint.ModelError, match=r"Make step return \(observation, reward, termin"):
        feint.Model.from_gymnasium(env)


def test_an_initial_distribution_of_words_is_refused():
    (env := Chain(4)).initial_state_distrib = "uniform"
    with pytest.raises(feint.ModelError, match="initial distribution that is not one"):
        feint.Model.from_gymnasium(env)


def test_an_observation_may_be_an_array_without_axes():
    env = gym.wrappers.TransformObservation(Chain(4), np.array, None)
    del env.unwrapped.initial_state_distrib
    model, policy = feint.Model.from_gymnasium(env), feint.Policy(np.ones(4, int))
    found = feint.verify(model, policy, ENDS, feint.Threat("s", 1)).attack()
    assert feint.replay(model, policy, found, episodes=2).estimate.mean == found.value == 1
