"""What a stepper promises to its caller."""

import random
import subprocess
import sys

import numpy as np
import pytest

from feint.support.errors import ModelError, UsageError
from tests.stepping.worlds import Restart, Stepper, chances, explored, gym, source, world

WALK = {
    "init": "self.at, self.slip = random.randrange(4), 0.25",
    "reset": "self.at, self.seen = 0, {'start'}",
    "step": "self.at += int(a and rng.random() > self.slip); self.seen.add(str(self.at))\n"
    "done, reward, info = len(self.seen) > 3, 1, {'far': self.at > 1, 'at': self.at}",
}


def test_a_state_shows_its_flags_its_mask_and_the_callers_functions():
    env = world(**WALK, body="def action_masks(self): return [self.at > 0, True]")
    stepper = explored(env, functions={"twice": lambda env: 2 * env.at})
    found = {
        (f.values["twice"], f.flags.get("far"), f.mask and f.mask.allowed, f.won)
        for f in map(stepper.facts, range(len(stepper)))
        if not f.is_over or f.values["twice"] == 6
    }
    assert found == {
        (0, None, (False, True), False),
        (0, False, (False, True), False),
        (2, False, (True, True), False),
        (4, True, (True, True), False),
        (6, True, None, True),
    }


def test_a_function_that_gives_no_number_is_refused():
    with pytest.raises(UsageError, match="'name' gave 'x'"):
        Stepper(world(""), "W", {"name": lambda env: "x"}).starts()


def test_descriptions_are_the_same_in_another_process(tmp_path):
    stepper = explored(world(**WALK))
    (tmp_path / "walk.py").write_text(source(**WALK))
    program = f"""
import walk
from feint.frontends.gymnasium.stepping.stepper import Stepper
(env := walk.make()).reset()
stepper, state = Stepper(env, "W", learnt={stepper.learnt!r}), 0
stepper.starts()
while state < len(stepper):
    for action in () if stepper.facts(state).is_over else (1, 0):
        stepper.step(state, action)
    print(stepper.describe(state))
    state += 1
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    descriptions = sorted(map(stepper.describe, range(len(stepper))))
    assert sorted(done.stdout.decode().split()) == descriptions, done.stderr
    assert len(set(descriptions)) == len(stepper)


def test_the_environment_and_the_modules_are_given_back_as_they_were():
    env = world(**WALK)
    env.reset(seed=0)
    before = dict(vars(env)), dict(vars(type(env))), dict(vars(np.random)), random.getstate(), print
    stepper = Stepper(env, "W")
    stepper.step(stepper.starts().listed[0].state, 1)
    assert before == (vars(env), vars(type(env)), vars(np.random), random.getstate(), print)
    assert env.seen == {"start"} and sys.getprofile() is None


def test_a_space_that_is_met_during_a_run_keeps_a_real_generator():
    env = world("x = DIE.sample()", top="DIE = gym.spaces.Discrete(2)")
    assert chances(Stepper(env, "W"), 0) == ({0: 0.5, 1: 0.5}, 0)
    assert type(sys.modules[env.__module__].DIE.np_random) is np.random.Generator


def test_an_interruption_leaves_the_stepper_usable():
    stepper, polls = Stepper(world("x = rng.integers(4)"), "W"), iter(range(2))
    stepper.starts()
    stepper.poll = lambda: next(polls)
    with pytest.raises(StopIteration):
        stepper.step(0, 0)
    stepper.poll = lambda: None
    assert chances(stepper, 0) == (dict.fromkeys(range(4), 0.25), 0)


@pytest.mark.parametrize("change", ["env.p[0] = 0.75", "env.big[5][0] = 0.25", "env.off = 0.25"])
def test_a_change_by_the_owner_starts_the_model_again(change):
    init = "self.p, self.off, self.big = [0.5], 0, [[0] for _ in range(400)]"
    env = world("x = rng.random() < self.p[0] + self.big[5][0] + self.off", init=init)
    stepper = Stepper(env, "W")
    assert chances(stepper, 0)[0][True] == 0.5
    stepper.refresh()
    exec(change)
    with pytest.raises(Restart):
        stepper.refresh()
    assert chances(stepper, 0)[0][True] == 0.75


def test_seeded_episodes_are_recognised():
    stepper = explored(env := world(**WALK))
    for seed in range(5):
        state = stepper.recognise(env.reset(seed=seed))
        while not stepper.facts(state).is_over:
            state = stepper.recognise(env.step(1), (state, 1))
        stepper.refresh()
        assert stepper.facts(state).won


def test_the_attribute_that_makes_the_states_many_is_named():
    env = world("self.path += (a,); self.last = a; x = self.last", "self.path = ()")
    assert explored(env, 5).most_varied() == "`World.path`"


def test_a_failing_step_is_reported_with_its_line_unless_it_is_all_but_impossible():
    with pytest.raises(ModelError, match=r"failed in step\(1\): KeyError.*world.py, line 16"):
        chances(Stepper(world("x = {0: 0}[a]"), "W"), 1)
    found, tail = chances(Stepper(world("assert rng.random() > 1e-15"), "W"), 0)
    assert (list(found), tail) == ([0], 1e-15)


@pytest.mark.parametrize("name", ["CartPole-v1", "MountainCar-v0", "Acrobot-v1"])
def test_continuous_states_are_refused(name):
    with pytest.raises(ModelError, match=r"real number.*classic_control.*feint attack"):
        Stepper(gym.make(name), name).starts()


def test_a_table_is_read_only_where_the_steps_go():
    env = gym.make("FrozenLake-v1", desc=["S" + "F" * 29, *["F" * 30] * 28, "F" * 29 + "G"])
    stepper = Stepper(env, "Lake")
    for action in range(4):
        listed = [(p, stepper.facts(s).observation) for p, s, _, _ in first_step(stepper, action)]
        table = env.unwrapped.P[0][action]
        assert {s: p for p, s in listed} == pytest.approx(
            {s: sum(row[0] for row in table if row[1] == s) for _, s, _, _ in table}
        )
    assert len(stepper._runner.moments.survey.residents) < 900


def first_step(stepper, action):
    return stepper.step(stepper.starts().listed[0].state, action).listed
