"""The channels that stay within a threat, and the adversary among them."""

from __future__ import annotations

from functools import cached_property
from typing import get_args

import numpy as np

from feint.agents.agent import Agent
from feint.agents.batch import Batch, Ints, Offsets
from feint.channels.channel import Channel, Views
from feint.channels.perturbations import MAX_LISTED_VIEWS, PerturbationSet
from feint.channels.real_perturbations import perturbations_of
from feint.channels.threat import Threat
from feint.support.checks import one_of, whole_number
from feint.support.choices import Cost
from feint.support.errors import LimitError, UsageError
from feint.support.limits import MAX_BUDGET
from feint.support.spelling import setting

MAX_PRICED_VIEWS = 100_000


class Bounded(Channel):
    """Its views lie in the perturbation set of a threat."""

    threat: Threat
    is_timed = False
    """Whether it strikes only where the policy has a strong preference."""

    def __init__(self, agent: Agent, threat: Threat) -> None:
        self.allowed: PerturbationSet = perturbations_of(agent.policy, threat)
        self.threat, self.bent = self.allowed.threat, self.allowed.bent
        self.on_inputs = self.allowed.on_inputs


class Adversary(Bounded):
    """Shows whichever allowed view does most harm, for as long as its `budget` lasts.

    That counts the steps on which it changes what the agent does or, if the `cost` is "size",
    the absolute offsets.
    """

    is_adversary = True

    def __init__(
        self, agent: Agent, threat: Threat, budget: int | None = None, cost: Cost = "steps"
    ) -> None:
        super().__init__(agent, threat)
        self.budget, self.cost = budget, cost
        self._most_priced = MAX_PRICED_VIEWS if agent.is_greedy else MAX_LISTED_VIEWS

    @property
    def most_views(self) -> int:
        return len(self._listed)

    def show(self, batch: Batch) -> Views:
        return self.allowed.views(batch, self._listed)

    @cached_property
    def _listed(self) -> Offsets:
        if self.cost != "size" or self.budget is None:
            return self.allowed.listed()
        radii = self.allowed.radii
        most = min(self.budget, int(radii.max())) if self.threat.norm == "l1" else self.budget
        return _cheapest_first(radii.astype(np.int64), most, self._most_priced).astype(radii.dtype)


def parse_budget(budget: int | None, cost: Cost) -> int | None:
    if one_of(cost, "cost", get_args(Cost)) == "size" and budget is None:
        raise UsageError(
            f"{setting('cost', 'size')} says what a budget counts. Add {setting('budget')}.",
            argument="cost",
        )
    return None if budget is None else whole_number(budget, "budget", 0, MAX_BUDGET)


def _cheapest_first(radii: Ints, most: int, limit: int) -> Ints:
    """The whole offsets within `radii` whose absolute values sum to at most `most`."""
    listed = np.zeros((1, len(radii)), np.int64)
    for column in np.flatnonzero(radii):
        reach = np.minimum(radii[column], most - abs(listed).sum(axis=1))
        if (counts := 2 * reach + 1).sum() > limit:
            raise LimitError(
                f"Under this budget on size a state has over {limit:,} perturbed observations, "
                "which is the limit. Attack fewer features, or lower ε or the budget."
            )
        listed = np.repeat(listed, counts, axis=0)
        listed[:, column] = np.arange(len(listed)) - np.repeat(counts.cumsum() - reach - 1, counts)
    return listed[np.argsort(abs(listed).sum(axis=1), kind="stable")]
