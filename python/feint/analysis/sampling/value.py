"""An estimate of a property's value, for a model of any size."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from feint.analysis.results import Estimate
from feint.analysis.sampling.interval import estimate_from
from feint.analysis.sampling.runs import Runs
from feint.explore.batch import Flags, Floats, Offsets
from feint.explore.controllers import TRUTH, Views
from feint.explore.explorer import Explorer
from feint.model import formulas
from feint.model.query import (
    CumulativeReward,
    DiscountedReward,
    InstantReward,
    Objective,
    Probability,
    ReachReward,
    TotalReward,
    Until,
)
from feint.model.signs import is_never_negative
from feint.support.errors import LimitError, UsageError
from feint.threats.attack import Attack, Episode
from feint.threats.real_perturbations import perturbations_of

MAX_STEPS = 10_000
"""Where a run is cut off, if the property has no bound on steps."""
_RUNS_AT_ONCE = 2**16
_NEGLIGIBLE_DISCOUNT = 1e-9

_Reward = ReachReward | CumulativeReward | InstantReward | DiscountedReward | TotalReward


def estimate_value(
    explorer: Explorer, objective: Objective, shown: Views | Attack, count: int, seed: int
) -> Estimate:
    """From `count` runs, in which the policy gets these views or those of a saved attack."""
    until = formulas.plain_until(objective.path) if isinstance(objective, Probability) else None
    if not (until or isinstance(objective, _Reward)) or formulas.has_nested_operator(objective):
        raise UsageError(
            "--sample takes P of a single F, G, U, W or R, and R of F, C, C<=k, I=k or Cdiscount.",
            argument="query",
        )
    if explorer.settings.shield or explorer.settings.exact or explorer.settings.tie_tolerance:
        raise UsageError("--sample goes with none of --shield, --exact and --tie-tolerance.")
    parts = []
    with explorer.log.phase("explore"):
        for start in range(0, count, _RUNS_AT_ONCE):
            sample = _Sample(
                explorer, objective, shown, min(_RUNS_AT_ONCE, count - start), seed + (start << 64)
            )
            try:
                if isinstance(objective, _Reward):
                    sample.sum_rewards(objective)
                elif until:
                    sample.decide(*until)
            except LimitError as error:
                explorer.log.note_unfinished("Sampling", error)
            parts.append((sample.low, sample.high))
            if explorer.log.limit:
                break
    low, high = map(np.concatenate, zip(*parts, strict=True))
    if cut := int((low != high).sum()):
        explorer.log.note(f"{cut:,} of the runs were cut off. They count as unknown.")
    explorer.log.note(
        "Whatever the policy does not control is drawn uniformly, and not at its worst."
    )
    return estimate_from(low, high, is_probability=bool(until))


class _Sample:
    """Some runs, with the least and the greatest value that each may still come to."""

    def __init__(
        self, explorer: Explorer, objective: Objective, shown: Views | Attack, count: int, seed: int
    ) -> None:
        structure = objective.structure if isinstance(objective, _Reward) else None
        self._explorer, self._runs = explorer, Runs(explorer, structure, count, seed)
        self._open = np.arange(count)
        is_signed = structure is not None and not is_never_negative(explorer.program, structure)
        self.low = np.full(count, -np.inf if is_signed else 0.0)
        self.high = np.full(count, 1.0 if structure is None else np.inf)
        self._episodes: list[Episode] = []
        if isinstance(shown, Attack):
            self._allowed = perturbations_of(explorer.policy, shown.threat)
            self._episodes = [shown.start() for _ in range(count)]
            shown = replace(TRUTH, on_inputs=self._allowed.on_inputs)
        self._views = shown

    def decide(self, until: Until, is_negated: bool) -> None:
        for step in range(1 + (until.first + MAX_STEPS if until.last is None else until.last)):
            left, right = (
                formulas.holds(each, self._runs.holds) for each in (until.left, until.right)
            )
            is_stuck = self._runs.are_stuck()
            wins = right & ((step >= until.first) | (is_stuck & left))
            if not self._end(wins | ~left | is_stuck | (step == until.last), wins ^ is_negated):
                return
            self._step()

    def sum_rewards(self, objective: _Reward) -> None:
        steps, discount = formulas.horizon(objective), 1.0
        if isinstance(objective, InstantReward):
            steps = objective.step + 1
        if isinstance(objective, DiscountedReward):
            discount = float(objective.discount)
            steps = math.ceil(math.log(_NEGLIGIBLE_DISCOUNT, discount)) if discount else 1
        totals = np.zeros(len(self.low))
        for step in range(MAX_STEPS if steps is None else steps):
            if isinstance(objective, ReachReward):
                is_there = formulas.holds(objective.target, self._runs.holds)
                earned = np.where(is_there, totals[self._open], np.inf)
                if not self._end(is_there | self._runs.are_stuck(), earned):
                    return
            is_stuck, rewards = self._runs.are_stuck(), self._step()
            if isinstance(objective, InstantReward):
                totals[self._open] = 0
            totals[self._open] += discount**step * rewards
            if isinstance(objective, TotalReward) and not self._end(
                is_stuck & (rewards == 0), totals[self._open]
            ):
                return
        if steps is not None:
            self._end(np.ones(len(self._open), np.bool_), totals[self._open])
        else:
            self.low[self._open] += totals[self._open]

    def _end(self, runs: Flags, values: Floats | Flags) -> bool:
        """Give these of the open runs their values, and say whether any are left."""
        self.low[self._open[runs]] = self.high[self._open[runs]] = values[runs]
        self._runs.keep(~runs)
        self._open = self._open[~runs]
        return len(self._open) > 0

    def _step(self) -> Floats:
        return self._runs.step(self._views, self._offsets() if self._episodes else None)

    def _offsets(self) -> Offsets:
        names = [variable.name for variable in self._explorer.program.variables]
        pairs = zip(self._open, self._runs.states.tolist(), strict=True)
        bent = (self._episodes[run].step(dict(zip(names, row, strict=True))) for run, row in pairs)
        rows = [[each.get(name, 0) for name in self._allowed.features] for each in bent]
        return np.array(rows, self._allowed.radii.dtype)
