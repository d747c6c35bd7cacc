"""The static reward impact: what FGSM on a feature costs in sampled return."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from feint import _core
from feint.analysis.results import SampledDrop
from feint.explore.batch import Batch, Floats, Ints
from feint.explore.controllers import TRUTH, Views
from feint.explore.explorer import Explorer


class Sampler:
    """Plays the same seeded episodes under one attack after another."""

    def __init__(
        self, explorer: Explorer, structure: int, episodes: int, horizon: int, seed: int
    ) -> None:
        self._explorer, self._episodes, self._horizon, self._seed = (
            explorer,
            episodes,
            horizon,
            seed,
        )
        self._simulator = _core.Simulator(explorer.dynamics, explorer.policy.controlled, structure)
        self._initial = explorer.dynamics.initial_states()
        self._chances = explorer.program.chances_of(self._initial.tolist())
        self._clean: Floats | None = None

    def drop(self, views: Views) -> SampledDrop:
        """Episodes are compared in pairs with one seed, which narrows the interval."""
        if self._clean is None:
            self._clean = self.returns(TRUTH)
        drops = self._clean - self.returns(views)
        mean, error = float(drops.mean()), float(drops.std(ddof=1)) / math.sqrt(len(drops))
        margin = student_quantile(len(drops) - 1) * error
        return SampledDrop(mean, mean - margin, mean + margin, len(drops))

    def returns(self, views: Views) -> Floats:
        random = np.random.default_rng(self._seed)
        seeds = random.integers(2**64, size=self._episodes, dtype=np.uint64)
        states = random.choice(self._initial, self._episodes, p=self._chances)
        returns = np.zeros(self._episodes)
        with self._explorer.log.phase("explore"):
            for _ in range(self._horizon):
                self._explorer.watch.check()
                batch = Batch(self._explorer.policy, states, self._simulator.inspect(states)[0])
                draws, actions = random.random(len(batch)), np.full(len(batch), -1)
                if (is_decision := batch.is_decision).any():
                    actions[is_decision] = self._act(batch[is_decision], views, draws[is_decision])
                states, rewards, seeds = self._simulator.step(states, actions, seeds)
                returns += rewards
        return returns

    def _act(self, batch: Batch, views: Views, draws: Floats) -> Ints:
        offsets = views.of(batch)[1]
        if not batch.policy.matched.stochastic:
            return batch.react(offsets, views.on_inputs)[0]
        totals = batch.action_weights(offsets, views.on_inputs).cumsum(axis=1)
        return np.asarray((totals > draws[:, None] * totals[:, -1:]).argmax(axis=1))


def student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, to within 0.2%."""
    if freedom <= 4:
        return (12.706, 4.303, 3.182, 2.776)[freedom - 1]
    z = NormalDist().inv_cdf(0.975)
    first, second = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + first / freedom + second / freedom**2 + third / freedom**3
