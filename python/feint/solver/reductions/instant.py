"""The expected state reward at one step, by backward induction from the rewards themselves."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.ir.query import Direction, InstantReward
from feint.solver.bounded.induction import Horizon, Phase
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import Values
from feint.solver.problem import Rules


class Instant(Horizon, frozen=True):
    """A sum of rewards in which only the last state pays: `final` holds numbers."""

    @staticmethod
    def at(mdp: LabelledMdp, objective: InstantReward, direction: Direction) -> Instant:
        assert mdp.reward is not None
        graph, nowhere = mdp.graph, np.zeros(mdp.graph.states, np.bool_)
        final = mdp.reward[graph.first_choice[:-1]]
        phase = Phase(0, min(objective.step, Rules.FOREVER), nowhere, nowhere)
        mdp = replace(mdp, reward=graph.zeros(graph.choices))
        return Instant(mdp, direction, (phase,), final, sums_rewards=True)

    def _values_by_storm(self) -> Values:
        return super()._induct(False, None, None)[0]

    def _induct(self, high: bool, *args: Any, **kwargs: Any) -> Any:
        final = np.where(self.mdp.frontier, self._at_frontier(high), self.final)
        return Horizon._induct(replace(self, final=final), high, *args, **kwargs)

    def _reward_range(self) -> tuple[float, float]:
        known = self.final[~self.mdp.frontier]
        return float(known.min(initial=0)), float(known.max(initial=0))

    def _within_limit(self, values: Values, so_far: Values) -> Values:
        return values
