"""Trains a DQN on MinAtar's Breakout, attacks it, and keeps each result in data/.

    pip install minatar
    python bench/atari/dqn.py WORK [JOB ...]

WORK gets the agent and its predictor. The network is that of Young and Tian, "MinAtar" (2019).
"""

import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import torch
from measure import measure_all
from minatar.gym import BaseEnv
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from feint import Policy
from feint.simulation import attack, train_predictor

ENV, STEPS = "MinAtarBreakout-v1", 400_000
FEW = {"samples": 30, "rounds": 2}
EPISODES, EPSILONS, BETAS = 20, (0.007, 0.05), (0.1, 0.3, 0.6)


class Breakout(BaseEnv):
    def reset(self, seed=None, options=None):
        self.game.last_action = 0  # Else a sticky action carries over from the episode before.
        return super().reset(seed, options)


gym.register(
    ENV, partial(Breakout, "breakout", use_minimal_action_set=True), max_episode_steps=2000
)


class Convolution(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.layers = nn.Sequential(nn.Conv2d(space.shape[-1], 16, 3), nn.ReLU(), nn.Flatten())

    def forward(self, frames):
        return self.layers(frames.permute(0, 3, 1, 2))


def train(path):
    agent = DQN(
        "MlpPolicy",
        make_vec_env(partial(gym.make, ENV), 8, seed=0),
        learning_rate=lambda left: 1e-3 * max(left, 0.1),
        buffer_size=100_000,
        learning_starts=5000,
        batch_size=64,
        train_freq=1,
        target_update_interval=2000,
        exploration_fraction=0.2,
        policy_kwargs={
            "features_extractor_class": Convolution,
            "net_arch": [128],
            "optimizer_kwargs": {"fused": True},
        },
        seed=0,
    ).learn(STEPS)
    torch.onnx.export(
        agent.q_net,
        (torch.zeros(1, *agent.observation_space.shape),),
        path,
        input_names=["frame"],
        dynamic_axes={"frame": {0: "batch"}},
        dynamo=False,
    )


def jobs(agent, work):
    run = partial(attack, ENV, Policy(agent, threads=1), episodes=EPISODES)
    yield "breakout-dqn-none", partial(run, tactic="none")
    model = work / "breakout.pt"
    sizes = {"architecture": "conv", "width": 16, "frames": 10_000, "updates": 800}
    yield "breakout-dqn-predictor", partial(train_predictor, ENV, model, agent=agent, **sizes)
    for epsilon in EPSILONS:
        name, run = f"breakout-dqn-{epsilon}", partial(run, epsilon=epsilon)
        for tactic in "noise", "uniform":
            yield f"{name}-{tactic}", partial(run, tactic=tactic)
        for beta in BETAS:
            yield f"{name}-timed-{beta}", partial(run, beta=beta, iterations=10)
    lure = partial(run, tactic="enchant", episodes=1, horizon=(1, 5, 10), iterations=10, **FEW)
    yield f"{name}-lure", partial(lure, predictor=model)  # at the greatest ε


def main(work, *patterns):
    torch.set_num_threads(1)
    if not (agent := Path(work) / "breakout-dqn.onnx").exists():
        train(agent)
        print(f"trained for {STEPS:,} steps in {time.process_time():.0f} CPU seconds")
    measure_all(jobs(agent, Path(work)), patterns)


if __name__ == "__main__":
    main(*sys.argv[1:])
