"""Runs the planners on a game, and estimates what each of their tables is worth."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from feint.agents.batch import Floats, Ints
from feint.defence.case import Case
from feint.defence.game import Game, Payoff
from feint.defence.lumping import lumped
from feint.defence.planning import Planner, Polish, Term

CLEAN_WEIGHT = 1.0
"""How much the clean value counts, beside the worst case."""
_MOST_REFINING_STEPS = 400


@dataclass(frozen=True, eq=False)
class Plan:
    """A table with estimates of its values, of which greater is better."""

    table: Ints
    attacked: float
    clean: float
    is_keeping: bool
    small_table: Ints | None
    """The same table in the lumped game, if it was planned there."""

    def merit(self, enough_clean: float = math.inf) -> float:
        """A clean value counts only up to `enough_clean`."""
        return self.attacked + CLEAN_WEIGHT * min(self.clean, enough_clean)


class Search:
    """`preference`, by pair and action, breaks ties and is where policy gradient starts."""

    def __init__(self, case: Case, game: Game, preference: Floats) -> None:
        assert case.goal is not None
        self._case, self.game, self._preference = case, game, preference
        self.payoff = Payoff(game, case.goal, case.poll)
        self.estimate = Payoff(game, case.goal, case.poll, discounted=False)
        self.kept = case.constraints(game)
        self.payoffs = [self.payoff, *(each.payoff for each in self.kept)]

    @cached_property
    def planner(self) -> Planner:
        summed = np.zeros((self.game.observation.max() + 1, self._preference.shape[1]))
        np.add.at(summed, self.game.observation, self._preference)
        return Planner(self.game, summed)

    def assess(self, table: Ints) -> Plan:
        attacked, clean = (self.estimate.guarantee(each) for each in (table, table[:, :1]))
        return Plan(table, attacked, clean, all(each.is_met(table) for each in self.kept), None)

    def q_values(self, plan: Plan, offsets: slice, *, discounted: bool) -> Floats:
        """By pair and action, if `plan` is followed afterwards, under the worst of `offsets`."""
        search, table, pair = self, plan.table, np.arange(len(self.game.pair_state))
        if plan.small_table is not None:
            (search, _, pair), table = self._small, plan.small_table
        payoff = search.payoff if discounted else search.estimate
        return payoff.q_values(payoff.values(table[:, offsets]))[pair]

    def pessimistic(self) -> Iterator[Plan]:
        small = self._small[0]
        return self._lifted(small.planner.pessimistic(small.payoff))

    def ascending(self, clean_weight: float = CLEAN_WEIGHT) -> Iterator[Plan]:
        """Plans from policy gradient on the worst case and the clean value together."""
        small = self._small[0]
        return self._lifted(small.planner.keeping(small._terms(clean_weight), small.kept))

    def improved(self, plan: Plan, clean_weight: float) -> Plan:
        """One of this search's own plans after a local search. Its worst case is no worse."""
        return self._polished(plan, clean_weight, Polish(held=1))

    def refined(self, plan: Plan) -> Plan:
        """The same, but neither value is worse. The more lumping saves, the longer it goes."""
        saving = self.game.transitions.nnz // self._small[0].game.transitions.nnz
        how = Polish(min(saving, _MOST_REFINING_STEPS), held=2, retries=False)
        return self._polished(plan, CLEAN_WEIGHT, how)

    def _polished(self, plan: Plan, clean_weight: float, how: Polish) -> Plan:
        assert plan.small_table is not None
        small = self._small[0]
        table = small.planner.improved(plan.small_table, small._terms(clean_weight), how)
        return next(self._lifted([table]))

    def _terms(self, clean_weight: float) -> list[Term]:
        return [Term(self.payoff, 1, True), Term(self.payoff, clean_weight, False)]

    @cached_property
    def _small(self) -> tuple[Search, Ints, Ints]:
        game, position, pair = lumped(self.payoffs)
        preference = np.zeros(game.among.shape)
        np.add.at(preference, pair, self._preference)
        return Search(self._case, game, preference), position, pair

    def _lifted(self, tables: Iterable[Ints]) -> Iterator[Plan]:
        (small, position, _), last = self._small, None
        for table in tables:
            if last is None or not np.array_equal(table, last):
                plan, last = small.assess(table), table
                yield replace(plan, table=table[position], small_table=table)
