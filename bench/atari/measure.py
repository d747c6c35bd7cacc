"""Runs the Atari experiments on one thread, and keeps each result in data/ as it arrives.

    python bench/atari/measure.py AGENTS WORK [JOB ...]

AGENTS holds pong-a2c.onnx and its like. WORK gets the predictors. A job that has a result is
skipped, so delete that to measure again. JOB is a pattern such as 'pong-*'; all by default.
"""

import json
import sys
import time
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import torch

from feint.policies.policy import Policy
from feint.simulation import attack, train_predictor

DATA = Path(__file__).parent / "data"
# The agents differ widely in how sure they are, so each has its own range of β.
BETAS = {
    "Pong": (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99),
    "MsPacman": (0.9, 0.9999, 0.999999, 0.999999999, 1.0),
    "Qbert": (0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999),
    "Seaquest": (0.2, 0.3, 0.38, 0.45, 0.6, 0.8),
}
COMPONENTS = {"Pong": 256, "MsPacman": 384, "Qbert": 256, "Seaquest": 256}
SHORT, LONG = (1, 5, 10, 20, 40), (60, 80, 100, 120)
FEW = {"samples": 30, "rounds": 2}


def jobs(agents, work):
    for game, betas in BETAS.items():
        name, env = game.lower(), f"{game}NoFrameskip-v4"
        agent = Policy(agents / f"{name}-a2c.onnx", threads=1)
        run, model = partial(attack, env, agent), work / f"{name}.pt"
        # The other agents often can't be forced at this ε, and each failure costs every iteration.
        episodes, crafting = 10, {} if game == "Pong" else {"iterations": 5}
        if game == "Pong":
            yield "pong-seeds-0.8", partial(run, beta=0.8, episodes=52)
            yield "pong-seeds-0.9", partial(run, beta=0.9, episodes=52)
            sticky = partial(attack, "ALE/Pong-v5", agent)
            yield "pong-sticky-none", partial(sticky, tactic="none")
            yield "pong-sticky-0.8", partial(sticky, beta=0.8)
        for tactic in ("none", "noise", "uniform"):
            yield f"{name}-curve-{tactic}", partial(run, tactic=tactic, episodes=episodes)
        for beta in betas:
            yield f"{name}-curve-{beta}", partial(run, beta=beta, episodes=episodes, **crafting)
        sizes = {"components": COMPONENTS[game], "updates": 6000}
        yield f"{name}-predictor", partial(train_predictor, env, model, agent=agent, **sizes)
        lure = partial(run, tactic="enchant")
        learnt = partial(lure, predictor=model)
        yield f"{name}-lure-learnt", partial(learnt, horizon=SHORT)
        yield f"{name}-lure-long", partial(learnt, horizon=LONG, **FEW)
        yield f"{name}-lure-few", partial(learnt, horizon=SHORT[:4], **FEW)
        yield f"{name}-lure-emulator", partial(lure, planner="emulator", horizon=SHORT[:4], **FEW)
        # A larger ε forces more actions, which shows how much of the failure is the plan's.
        yield f"{name}-lure-strong", partial(learnt, horizon=SHORT[:4], epsilon=0.05, **FEW)
        if game != "Pong":
            yield from sticky_jobs(f"{name}-sticky", f"ALE/{game}-v5", agent, work)


def sticky_jobs(name, env, agent, work):
    """Enchanting with sticky actions. A job that ends in -full takes hours without a GPU."""
    lure = partial(attack, env, agent, tactic="enchant", horizon=SHORT[:4])
    train = partial(train_predictor, env, agent=agent, architecture="conv")
    brief, full = work / f"{name}.pt", work / f"{name}-full.pt"
    yield f"{name}-predictor", partial(train, brief, frames=20_000, updates=1600)
    yield f"{name}-conv", partial(lure, predictor=brief, **FEW)
    yield f"{name}-emulator", partial(lure, planner="emulator", **FEW)
    yield f"{name}-emulator-full", partial(lure, planner="emulator", samples=200, rounds=3)
    yield f"{name}-predictor-full", partial(train, full, frames=300_000, updates=100_000)
    yield f"{name}-conv-full", partial(lure, predictor=full, samples=500, episodes=3)


def measure(name, job):
    wall, cpu = time.monotonic(), time.process_time()
    result = job().to_json()
    result["seconds"] = {"wall": time.monotonic() - wall, "cpu": time.process_time() - cpu}
    for local in ("path", "play"):
        result.pop(local, None)
    (DATA / f"{name}.json").write_text(json.dumps(result, separators=(",", ":")) + "\n")
    print(name, {key: value for key, value in result.items() if not isinstance(value, list)})


def measure_all(named_jobs, patterns):
    every = dict(named_jobs)
    for pattern in patterns or ["*"]:
        for name, job in every.items():
            if fnmatch(name, pattern) and not (DATA / f"{name}.json").exists():
                measure(name, job)


def main(agents, work, *patterns):
    torch.set_num_threads(1)
    measure_all(jobs(Path(agents), Path(work)), patterns)


if __name__ == "__main__":
    main(*sys.argv[1:])
