import numpy as np
import pytest
import torch

from feint.policies.policy import Policy
from feint.simulation import attack, make_env, train_predictor
from feint.simulation.simulator import Simulator
from feint.simulation.targets import load_target


@pytest.mark.parametrize("env", ["PongNoFrameskip-v4", "ALE/MsPacman-v5"])
def test_a_snapshot_repeats_the_future(env):
    sim, rng = Simulator(make_env(env)), np.random.default_rng(0)
    sim.reset(0, [0] * 70)
    assert sim.observation.shape == (4, 84, 84)
    for _ in range(25):
        snapshot, actions = sim.snapshot(), rng.integers(6, size=3)
        sim.play(actions)
        expected = sim.observation
        sim.play(rng.integers(6, size=2))
        sim.restore(snapshot)
        sim.play(actions)
        assert (sim.observation == expected).all()


def test_a_screenshot_is_a_target():
    env = make_env("PongNoFrameskip-v4")
    sim = Simulator(env)
    sim.reset(0)
    screen = env.unwrapped.ale.getScreenGrayscale()
    assert sim.spaces.distance(load_target(screen, sim.spaces), sim.frame()) < 0.3


def test_chopper_command_runs_with_an_untrained_agent(tmp_path, monkeypatch):
    monkeypatch.setattr("feint.simulation.predictor.training._SIDE_BY_SIDE", 1)
    torch.manual_seed(0)
    env, model = "ChopperCommandNoFrameskip-v4", tmp_path / "chopper.pt"
    agent = Policy(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4 * 84 * 84, 18)))
    timed = attack(env, agent, beta=0, epsilon=0.05, episodes=1, max_steps=5)
    assert timed.success_rate == 1 and timed.max_perturbation <= 0.05
    train_predictor(env, model, agent=agent, frames=100, updates=2, components=8, width=8)
    monkeypatch.setattr("feint.simulation.api._SIDE_BY_SIDE", 1)
    monkeypatch.setattr("feint.simulation.enchanting._EPISODES_FOR_LENGTH", 1)
    lured = attack(env, agent, tactic="enchant", predictor=model, start=3, horizon=2, samples=20)
    assert [trial.lure.steps for trial in lured.trials] == [2]


def test_the_timed_attack_beats_pong(shared):
    agent = Policy(shared / "agents" / "pong-a2c.onnx", threads=1)
    result = attack("PongNoFrameskip-v4", agent, beta=0.8, episodes=1)
    assert result.mean_return <= -19 and result.attack_rate <= 0.06
    assert result.max_perturbation <= 0.007
