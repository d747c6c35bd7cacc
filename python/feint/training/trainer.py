"""`train`: from a PRISM model to an ONNX policy."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from feint.languages.model import Model
from feint.policies.export import write_policy
from feint.support.errors import FileError, UsageError
from feint.support.files import PathLike, check_output
from feint.support.progress import Listener, Progress
from feint.training import checkpoint
from feint.training.episodes import EpisodeBatch, Names, Task, blank_policy
from feint.training.learner import Learner
from feint.training.networks import isolated_torch
from feint.training.results import TrainResult
from feint.training.settings import Settings, resolve

_CHECKPOINT_SECONDS = 10


def train(
    model: Model,
    out: PathLike,
    *,
    reward: str | None = None,
    cost: str | None = None,
    terminal: str | None = None,
    max_steps: int = 200,
    observe: Names | None = None,
    actions: Names = "declared",
    on_disabled: str = "mask",
    imitate: PathLike | None = None,
    preset: str = "default",
    algorithm: str | None = None,
    layers: str | Sequence[int] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    resume: bool = False,
    threads: int = 1,
    status: Listener = None,
) -> TrainResult:
    """Learn a policy, and write it to `out` with its `feint.*` metadata.

    Args:
        reward: the reward structure to maximise, by name or position; by default the first.
        cost: one to minimise instead.
        terminal: a label or condition that ends an episode.
        max_steps: cuts an episode short.
        observe: with `actions`, as for `Policy`.
        on_disabled: "mask", "first" or "stop", in training and later in verification.
        imitate: a property with Pmax, Pmin, Rmax or Rmin. The network is fitted to its optimal
            scheduler, and no reward is used.
        preset: gives the values of `algorithm` to `seed` that are left out.
        algorithm: "dqn" or "ppo".
        layers: the widths of the hidden layers.
        steps: when to stop; `episodes` is the other way to say it.
        resume: go on from `out` + ".checkpoint", which an unfinished run leaves behind.
        threads: for torch. The same seed and number of threads give the same file.
    """
    settings = resolve(
        preset,
        algorithm=algorithm,
        layers=layers,
        steps=steps,
        episodes=episodes,
        learning_rate=learning_rate,
        batch_size=batch_size,
        gamma=gamma,
        seed=seed,
    )
    check_output(out, model.path, imitate)
    observe = observe or ("onehot(s)" if model.program.environment else "declared")
    matched = blank_policy(model, observe, actions, on_disabled)
    if matched.on_disabled == "error":
        raise UsageError("A policy that is learning picks disabled actions. Use 'mask' or 'first'.")
    with isolated_torch(threads):
        if imitate is not None:
            from feint.training.imitation import imitate_scheduler

            unused = {"reward": reward, "cost": cost, "terminal": terminal, "gamma": gamma}
            unused |= {"algorithm": algorithm, "steps": steps, "episodes": episodes}
            if given := [name for name, value in unused.items() if value is not None]:
                raise UsageError(f"Imitation plays no episodes. Leave out: {', '.join(given)}.")
            return imitate_scheduler(model, matched, imitate, Path(out), settings, status)
        model.check_constants_used()
        if not model.program.rewards:
            raise UsageError(
                f"{model.name} has no reward structure to learn from. Add one, or use --imitate."
            )
        batch = EpisodeBatch(
            model, matched, Task(reward, cost, terminal, max_steps), settings.environments
        )
        return _reinforce(batch, Path(out), settings, resume, status)


def _reinforce(
    batch: EpisodeBatch, out: Path, settings: Settings, resume: bool, status: Listener
) -> TrainResult:
    start = time.monotonic()
    saved = out.with_name(f"{out.name}.checkpoint")
    if saved.exists() and not resume:
        raise FileError(f"{saved} holds an unfinished run. Add --resume, or delete it.")
    run = {"model": batch.model.digest, "constants": batch.model.constants}
    run |= batch.matched.settings() | asdict(batch.task) | asdict(settings)
    learner = Learner(batch, settings)
    best, best_return, resumed_at = copy.deepcopy(learner.network), -math.inf, None
    if saved.exists():
        state = checkpoint.load(saved, run)
        learner.restore(state["learner"])
        best.load_state_dict(state["best"])
        best_return, resumed_at = state["best_return"], learner.steps

    saved_at = -math.inf
    while learner.share_done < 1:
        learner.learn_round()
        if (mean_return := learner.mean_return()) >= best_return:
            best, best_return = copy.deepcopy(learner.network), mean_return
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            state = {"learner": learner.state(), "best": best.state_dict()}
            checkpoint.save(saved, run, state | {"best_return": best_return})
            saved_at = time.monotonic()
        if status:
            text = f"{learner.steps:,} steps, return {mean_return:.4g}, best {best_return:.4g}"
            status(Progress(text, done=learner.share_done, total=1))

    write_policy(best, len(batch.matched.observe), out, batch.matched.settings())
    saved.unlink(missing_ok=True)
    return TrainResult(
        out,
        settings.algorithm,
        time.monotonic() - start,
        learner.steps,
        learner.env.episodes,
        best_return,
        resumed_at,
    )
