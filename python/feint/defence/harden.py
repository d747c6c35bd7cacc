"""`harden`: train a policy against an attack, with the verifier as the judge."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Unpack

import feint.training  # noqa: F401  # names the missing extra, before torch is imported

# isort: split
import torch
from torch import Tensor, nn

from feint.analysis.engine.setup import bind_policy, compile_query, start
from feint.analysis.options import Options
from feint.defence.hardening.adversarial import AdversarialTraining
from feint.defence.hardening.loop import HardeningLoop
from feint.defence.hardening.methods import Case
from feint.defence.results import HardenResult
from feint.explore.explorer import Explorer
from feint.explore.goal import require_direction
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.matching import MatchedPolicy
from feint.policies.policy import Policy
from feint.support.checks import non_negative, one_of, positive, whole_number
from feint.support.errors import LimitError, UsageError
from feint.support.files import PathLike, check_output
from feint.support.progress import Listener
from feint.threats.perturbations import Perturbations
from feint.threats.threat import Threat
from feint.training.episodes import Task
from feint.training.networks import isolated_torch
from feint.training.supervised import trainable

_TRAINING_SHARE = 0.8
"""Of a time limit. The rest is for verifying each feature."""
_FEW_WEIGHTS = 100_000
"""Below this, torch's threads mostly wait for each other, above all on a busy machine."""
_RATE_FACTOR = {"optimal": 1.0, "pia": 0.2}
"""DQN's targets move, and at the rate that suits fixed examples it unlearns the clean behaviour."""


def harden(
    model: Model,
    policy: Policy,
    query: PathLike | Query,
    threat: Threat,
    out: PathLike,
    *,
    against: str = "optimal",
    rounds: int = 12,
    learning_rate: float | None = None,
    max_clean_loss: float | None = None,
    reward: str | None = None,
    cost: str | None = None,
    terminal: str | None = None,
    max_steps: int = 200,
    seed: int = 0,
    status: Listener = None,
    **options: Unpack[Options],
) -> HardenResult:
    """Fine-tune `policy`, and write the version with the best verified worst case to `out`.

    `out` holds the best policy so far from the first verification on.

    Args:
        query: one property, with the direction in which the attacker pushes.
        against: "optimal" for every attack within the threat, or "pia" for the paper's
            adversarial training.
        rounds: each trains and then verifies.
        learning_rate: by default, lower for a wider network and for "pia".
        max_clean_loss: keep no policy whose clean value is worse by more than this.
        reward: with `cost`, `terminal` and `max_steps`, the episodes of "pia", as for `train`.
            By default they pay what the property measures.
        options: as for `verify`. `timeout` is for the whole call.
    """
    task = Task(reward, cost, terminal, max_steps)
    if one_of(against, "attack to harden against", _RATE_FACTOR) == "optimal" and task != Task():
        raise UsageError("A reward, a cost, a terminal label and max_steps are for --against pia.")
    if learning_rate is not None:
        positive(learning_rate, "The learning rate")
    if max_clean_loss not in (None, math.inf):
        non_negative(max_clean_loss, "The clean loss")
    rounds = whole_number(rounds, "`rounds`", 1, 10**6)
    seed = whole_number(seed, "`seed`", 0, 2**32 - 1)
    weight_files = getattr(policy.network, "weight_files", ())
    check_output(
        out, model.path, policy.path, *weight_files, None if isinstance(query, Query) else query
    )
    settings, watch, log = start(model, options)
    chosen = require_direction(compile_query(model, query, log).for_attacker(), "Hardening")
    bound = bind_policy(model, policy, threat.margin, settings, watch, log)
    matched, training = bound.matched, watch.part(_TRAINING_SHARE)
    explorer = Explorer(chosen.program, bound, settings, training, log)

    def poll() -> None:
        if limit := training.exceeded():
            raise LimitError(f"Training stopped early, at {watch.describe(limit)}.", reason=limit)

    def remaining() -> Options:
        if watch.timeout is None:
            return options
        watch.check()
        return options | {"timeout": watch.timeout - watch.elapsed()}

    with isolated_torch(settings.threads):
        network = _Flat(matched).eval()
        if sum(weights.numel() for weights in trainable(network)) < _FEW_WEIGHTS:
            torch.set_num_threads(1)
        widest = max(max(weights.shape, default=1) for weights in trainable(network))
        rate = learning_rate or _RATE_FACTOR[against] * min(0.25 / widest, 0.003)
        case = Case(
            model,
            explorer,
            network,
            chosen,
            Perturbations(bound, threat),
            rounds,
            rate,
            seed,
            remaining,
            poll,
        )
        pia = AdversarialTraining(case, task) if against == "pia" else None
        run = HardeningLoop(case, pia, Path(out), max_clean_loss, status)
        before = run.by_feature(policy, run.best)
        run.train()
        after = run.by_feature(Policy(out), run.best) if run.is_improved else before
    return HardenResult(
        Path(out),
        chosen.text,
        against,
        run.direction,
        before,
        after,
        run.is_improved,
        run.is_complete,
        tuple(run.history),
        tuple(run.notes),
        watch.elapsed(),
    )


class _Flat(nn.Module):
    """The user's network, from a float32 batch of flat observations to float32 scores."""

    def __init__(self, matched: MatchedPolicy) -> None:
        super().__init__()
        given = matched.policy.network
        self.network = given.to_torch()
        self._shape = given.input_shape or (len(matched.observe),)
        self._dtype = torch.float32 if given.takes_float32 else torch.float64

    def forward(self, observations: Tensor) -> Tensor:
        scores: Tensor = self.network(observations.reshape(-1, *self._shape).to(self._dtype))
        return scores.float()
