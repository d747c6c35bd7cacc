"""The static reward impact: what FGSM on a feature costs in sampled return."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Floats
from feint.channels.channel import NOBODY, Channel
from feint.engine.problem import Problem
from feint.engine.run import Series
from feint.ir.ranges import step_range
from feint.results.result import SampledDrop
from feint.rollout.interval import estimate_from, note_open_ends
from feint.rollout.runs import Runs


@dataclass
class Sampler:
    """Plays the same seeded episodes under one attack after another."""

    series: Series
    problem: Problem
    """The clean loop. It has no query, so that no variable that the reward reads is left out."""
    structure: int
    episodes: int
    horizon: int
    seed: int

    def drop(self, channel: Channel) -> SampledDrop:
        """Episodes are compared in pairs with one seed, which narrows the interval."""
        drops = self._clean - self._returns(channel)
        least, greatest = step_range(self.problem.world, self.structure)
        most = (greatest - least) * self.horizon
        found = estimate_from(drops, drops, (-most, most))
        note_open_ends(found.low, found.high, self.series.call.log)
        return SampledDrop(float(drops.mean()), found.low, found.high, found.runs)

    @cached_property
    def _clean(self) -> Floats:
        return self._returns(NOBODY)

    def _returns(self, channel: Channel) -> Floats:
        explorer = self.series.explorer(replace(self.problem, channel=channel))
        log = explorer.log
        log.begin_run(is_attacked=channel is not NOBODY)
        with log.phase("explore"), log.activity("sampling"):
            log.count_runs(0, self.episodes)
            runs = Runs(explorer, self.structure, self.episodes, self.seed)
            with explorer.filling():
                return sum((runs.step() for _ in range(self.horizon)), np.zeros(self.episodes))
