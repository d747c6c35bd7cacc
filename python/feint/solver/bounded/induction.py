"""Step-bounded objectives, by backward induction."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint import _core
from feint.ir.formulas import plain_until
from feint.ir.query import CumulativeReward, Direction, Objective, Probability
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import (
    LOWER,
    ROUNDOFF,
    UPPER,
    WEIGHT_ERROR,
    Bools,
    Floats,
    Values,
    as_python,
    certain,
    complemented,
    negated,
    opposite,
    widened,
)
from feint.solver.problem import Rules
from feint.solver.unbounded.objectives import between
from feint.solver.unbounded.reachability import reach

_SMALLEST = 1e-150
"""The kernel raises smaller numbers to this."""
_NOTICEABLE = 1e-8


class Phase(Struct, frozen=True, eq=False):
    """The steps begin..end-1, in which a run ends at the first `won` or `lost` node."""

    begin: int
    end: int
    won: Bools
    lost: Bools


class Horizon(Struct, frozen=True, eq=False):
    """A step-bounded objective: the sum of rewards over its phases, or the chance of winning.

    A run that lasts through all phases wins if it ends in a `final` node.
    """

    mdp: LabelledMdp
    direction: Direction
    phases: tuple[Phase, ...]
    final: Bools
    sums_rewards: bool
    negated: bool = False
    """The formula is a negated until, such as G<=k, so `won` and `lost` are swapped."""

    @staticmethod
    def of(mdp: LabelledMdp, objective: Objective, direction: Direction) -> Horizon | None:
        nowhere = np.zeros(mdp.graph.states, np.bool_)
        if isinstance(objective, CumulativeReward):
            phase = Phase(0, min(objective.steps, Rules.FOREVER), nowhere, nowhere)
            return Horizon(mdp, direction, (phase,), nowhere, sums_rewards=True)
        found = plain_until(objective.path) if isinstance(objective, Probability) else None
        if found is None or found[0].last is None:
            return None
        until, negated = found
        last = min(found[0].last, Rules.FOREVER)
        first = min(until.first, last)
        left, right = mdp.holds(until.left), mdp.holds(until.right)
        phases = [Phase(0, first, nowhere, ~left)] if first else []
        phases.append(Phase(first, last, right, ~left & ~right))
        if negated:
            phases = [replace(phase, won=phase.lost, lost=phase.won) for phase in phases]
        return Horizon(mdp, direction, tuple(phases), right ^ negated, False, negated)

    @property
    def steps(self) -> int:
        return self.phases[-1].end

    def values(self, schedule: _core.Schedule | None = None) -> Values:
        graph, is_whole = self.mdp.graph, not self.mdp.frontier.any()
        if graph.exact:
            return self._exact_values()
        if is_whole and schedule is None and len(self.phases) == 1 and not graph.method.in_core:
            return self._values_by_storm()
        values = self._induct(False, schedule, None)[0]
        if is_whole:
            return values
        return between(values, self._induct(True, schedule, None)[0], self.direction)

    def plans(self, tie_rank: NDArray[np.uint8], is_wary: bool = False) -> list[NDArray[np.int64]]:
        """An optimal attacker's entries for each phase, with the frontier in its favour or not."""
        return self._induct((self.direction == "max") != is_wary, self.mdp.schedule(), tie_rank)[1]

    def _induct(
        self, high: bool, schedule: _core.Schedule | None, tie_rank: NDArray[np.uint8] | None
    ) -> tuple[Values, list[NDArray[np.int64]]]:
        mdp, graph = self.mdp, self.mdp.graph
        value = self.final.astype(np.float64)
        plans: list[NDArray[np.int64]] = []
        sweeps, widest = 0, 0
        for phase in reversed(self.phases):
            ends = phase.won | phase.lost
            value, more_sweeps, width, magnitude, plan = graph.kernel.induct(
                graph.all_states if phase.begin else mdp.roots,
                phase.begin,
                phase.end,
                self.direction == "max",
                value,
                ends | mdp.frontier,
                np.where(ends, phase.won, self._at_frontier(high)),
                mdp.reward if self.sums_rewards else None,
                schedule,
                tie_rank,
                graph.method.threads,
            )
            sweeps, widest = sweeps + more_sweeps, max(widest, width)
            plans.insert(0, plan)
        values = self.with_rounding(value, self.steps, widest, magnitude)
        settled_early = sweeps < self.steps and schedule is None and len(self.phases) == 1
        if settled_early and _rounding(self.steps, widest) > _NOTICEABLE:
            values = self._within_limit(
                values, self.with_rounding(value, sweeps, widest, magnitude)
            )
        return values, plans

    def _at_frontier(self, high: bool) -> float:
        if not self.sums_rewards:
            return float(high)
        return np.inf if high else 0.0 if self.mdp.nonnegative_rewards else -np.inf

    def with_rounding(self, value: Floats, steps: int, widest: int, magnitude: float) -> Values:
        """Bounds after that many steps, given the widest choice and the greatest value met."""
        relative = _rounding(steps, widest)
        low, high = self._reward_range() if self.sums_rewards else (0.0, 1.0)
        finite = np.where(np.isfinite(value), abs(value), 0)
        if low < 0 < high:
            return widened(certain(value), relative * (magnitude + max(-low, high)))
        # Without cancellation, errors are relative.
        error = relative * finite + steps * widest * _SMALLEST * max(1.0, magnitude) * (finite > 0)
        if self.sums_rewards:
            return widened(certain(value), error)
        return np.clip(widened(certain(value), error * (value < 1)), 0, 1)

    def _reward_range(self) -> tuple[float, float]:
        assert self.mdp.reward is not None
        return float(self.mdp.reward.min()), float(self.mdp.reward.max())

    def _within_limit(self, values: Values, so_far: Values) -> Values:
        """Tighter bounds for a huge step bound, where the doubles reached a fixed point early.

        The true values may still move, but lie between those `so_far` and the unbounded ones.
        """
        mdp, graph, (phase,) = self.mdp, self.mdp.graph, self.phases
        low, high = self._reward_range() if self.sums_rewards else (0.0, 1.0)
        if mdp.frontier.any() or low < 0 < high:
            return values
        falls = self.negated or low < 0
        direction = opposite(self.direction) if falls else self.direction
        if self.sums_rewards:
            from feint.solver.unbounded.rewards import reach_reward

            assert mdp.reward is not None
            over = ~graph.kernel.may_reach(graph.has_any(mdp.reward != 0), graph.all_choices)
            outcome = reach_reward(graph, mdp.roots, over, phase.won, abs(mdp.reward), direction)
            limit = negated(outcome.values) if falls else outcome.values
        elif falls:
            limit = complemented(reach(graph, mdp.roots, phase.lost, phase.won, direction).values)
        else:
            limit = reach(graph, mdp.roots, phase.won, phase.lost, direction).values
        below, above = (limit, so_far) if falls else (so_far, limit)
        lower = np.maximum(values[LOWER], below[LOWER])
        upper = np.minimum(values[UPPER], above[UPPER])
        return np.clip(values, lower, upper)

    def _exact_values(self) -> Values:
        from feint.solver.exact import induct

        mdp, value = self.mdp, self.final.astype(object) * 1
        reward = mdp.reward if self.sums_rewards else None
        for phase in reversed(self.phases):
            steps = phase.end - phase.begin
            value = induct(mdp.graph, value, steps, phase.won, phase.lost, reward, self.direction)
        return certain(as_python(value[mdp.roots]))

    def _values_by_storm(self) -> Values:
        """Storm takes the same steps as the core, so its rounding has the same bound."""
        from feint.solver.storm.process import check

        mdp, graph, (phase,) = self.mdp, self.mdp.graph, self.phases
        if self.sums_rewards:
            value = check(graph, f"R{self.direction}=? [ C<={self.steps} ]", {}, mdp.reward)
        else:
            goal = phase.lost if self.negated else phase.won
            direction = opposite(self.direction) if self.negated else self.direction
            query = f'P{direction}=? [ "on" U<={self.steps} "goal" ]'
            value = check(graph, query, {"on": ~phase.won & ~phase.lost, "goal": goal})
        scale = self.steps * max(map(abs, self._reward_range())) if self.sums_rewards else 1
        error = _rounding(self.steps, int(np.diff(graph.first_branch).max())) * scale
        values = widened(certain(value[mdp.roots]), error)
        values = values if self.sums_rewards else np.clip(values, 0, 1)
        return complemented(values) if self.negated else values


def _rounding(steps: int, widest: int) -> float:
    """The relative error of that many steps: each scales, multiplies and sums a choice's weights,
    which came rounded."""
    return float(np.expm1(min(steps * ((2 * widest + 4) * ROUNDOFF + 2 * WEIGHT_ERROR), 100)))
