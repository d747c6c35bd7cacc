"""The static reward impact: what FGSM on a feature costs in sampled return."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from feint import _core
from feint.analysis.engine.context import Context
from feint.analysis.results import SampledDrop
from feint.explore.controllers import Batch, Floats, Recipe, action_weights
from feint.support.errors import UsageError, suggestion


def reward_structure(context: Context, name: str | None) -> int:
    names = [structure.name for structure in context.model.program.rewards]
    if not names:
        raise UsageError(f"{context.model.name} has no rewards, so there is no return to sample.")
    if name is not None and name not in names:
        raise UsageError(f"There is no reward structure '{name}'.{suggestion(name, names)}")
    return 0 if name is None else names.index(name)


class Sampler:
    """Plays the same seeded episodes under one attack after another."""

    def __init__(
        self, context: Context, structure: int, episodes: int, horizon: int, seed: int
    ) -> None:
        self._context, self._episodes, self._horizon, self._seed = context, episodes, horizon, seed
        self._simulator = _core.Simulator(context.dynamics, context.actor.controlled, structure)
        self._initial = context.dynamics.initial_states()
        self._clean: Floats | None = None

    def drop(self, recipe: Recipe) -> SampledDrop:
        """Episodes are compared in pairs with one seed, which narrows the interval."""
        if self._clean is None:
            self._clean = self.returns(None)
        drops = self._clean - self.returns(recipe)
        mean, error = float(drops.mean()), float(drops.std(ddof=1)) / math.sqrt(len(drops))
        margin = _student_quantile(len(drops) - 1) * error
        return SampledDrop(mean, mean - margin, mean + margin, len(drops))

    def returns(self, recipe: Recipe | None) -> Floats:
        random = np.random.default_rng(self._seed)
        seeds = random.integers(2**64, size=self._episodes, dtype=np.uint64)
        states = random.choice(self._initial, self._episodes)
        returns = np.zeros(self._episodes)
        with self._context.phase("explore"):
            for _ in range(self._horizon):
                self._context.check()
                batch = Batch.of(self._context, states, self._simulator.inspect(states)[0])
                draws, actions = random.random(len(batch)), np.full(len(batch), -1)
                if (has_say := batch.has_say).any():
                    actions[has_say] = self._act(batch[has_say], recipe, draws[has_say])
                states, rewards, seeds = self._simulator.step(states, actions, seeds)
                returns += rewards
        return returns

    def _act(self, batch: Batch, recipe: Recipe | None, draws: Floats) -> np.ndarray:
        actor = self._context.actor
        offsets = recipe(batch)[1] if recipe else np.zeros_like(batch.truths)
        if not actor.matched.stochastic:
            return actor.agent.react(batch.truths + offsets, batch.states, batch.enabled)[0]
        totals = action_weights(self._context, batch, offsets).cumsum(axis=1)
        return np.asarray((totals > draws[:, None] * totals[:, -1:]).argmax(axis=1))


def _student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, to within 0.2%."""
    if freedom <= 4:
        return (12.706, 4.303, 3.182, 2.776)[freedom - 1]
    z = NormalDist().inv_cdf(0.975)
    first, second = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + first / freedom + second / freedom**2 + third / freedom**3
