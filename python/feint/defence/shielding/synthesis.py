"""Finds candidate shields on the tracker's game, and ranks them by estimates of their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from feint.agents.batch import Flags, Floats, Ints
from feint.agents.rows import distinct_rows
from feint.agents.shield import Shield, Tables
from feint.defence.case import Case
from feint.defence.game import view_table
from feint.defence.search import Plan, Search
from feint.defence.shielding.tracking import Tracker
from feint.engine.full_model import FullModel, reachable

_SAME = 5e-7
"""Values that are closer count as equal, so that the one with less interference wins."""
_COUNTED_STEPS = 1000
_SCORES_AT_ONCE = 500_000
_LESS_CLEAN_WEIGHT = 0.25
_TRACKING_SHARES = 0.1, 0.7
"""Tracking's share of the time that is left, and of the memory."""

_P = TypeVar("_P", bound=Plan)


@dataclass(frozen=True, eq=False)
class Candidate(Plan):
    interference: float


class Synthesis:
    def __init__(self, case: Case, full: FullModel, max_sets: int | None) -> None:
        assert case.goal is not None
        self._case, allowed = case, case.allowed
        case.report("tracking the states that fit the observations")
        self._views, view = view_table(full, allowed)
        group = distinct_rows(full.views * (allowed.radii == 0))[1]
        self.tracker = tracker = Tracker(
            full, view, group, max_sets, case.watch.part(*_TRACKING_SHARES)
        )
        self._game = game = tracker.game
        top = full.rule.top(self._scores(full.views, full.enabled), full.enabled)
        self._own = full.rule.taken(top, full.enabled)
        """By state: what the policy does when it sees the truth, or -1."""
        self._proposal = self._top_actions(full)[tracker.edge]
        """The policy as a table."""
        votes = self._own[game.pair_state, None] == np.arange(full.enabled.shape[1])
        self._search = Search(case, game, votes.astype(float))
        self._payoff = self._search.payoff
        self.candidates: list[Candidate] = []
        self._add(self._search.assess(self._proposal))

    def search(self, optimum: float) -> None:
        """Add candidates, until one reaches `optimum`. If a limit ends that, the best is kept."""
        search, best = self._search, self.candidates[0]
        self._case.report("planning")

        def is_optimal(plan: Plan) -> bool:
            return plan.is_keeping and plan.attacked >= optimum - _SAME

        if is_optimal(best):
            return
        plans = [search.assess(search.planner.imitating(self._payoff, np.maximum(self._own, 0)))]
        try:
            for more in (search.pessimistic, search.ascending):
                if not any(map(is_optimal, plans)):
                    plans.extend(more())
            if not any(each.is_keeping and _gains(each, best) for each in plans):
                plans.extend(search.ascending(_LESS_CLEAN_WEIGHT))
            if not any(map(is_optimal, plans)):
                plans.append(search.refined(_leaders(plans[1:], best)[0]))
        finally:
            leader = self._handed_back(_leaders(plans, best)[0])
            self._add(leader)
        for table in self._relaxed(leader):
            if not any(np.array_equal(table, each.table) for each in self.candidates):
                self._add(search.assess(table))
            if not self.ranked()[0].interference and is_optimal(self.ranked()[0]):
                return

    def ranked(self) -> list[Candidate]:
        """By merit, and then by interference."""
        rest, ranked = list(self.candidates), []
        while rest:
            ranked.append(min(_leaders(rest, self.candidates[0]), key=_meddling))
            rest.remove(ranked[-1])
        return ranked

    def may_pick_disabled(self, table: Ints) -> bool:
        game = self._game
        taken = game.full.commanded[game.state[:, None], table]
        is_disabled = (taken != table) & (taken >= 0)
        return bool(is_disabled.any() and is_disabled[game.reachable(table)].any())

    def shield(self, table: Ints, made_for: dict[str, Any], *, masked: bool = False) -> Shield:
        """The part of the tracker that `table` can get to. `masked` follows the policy instead."""
        tracker, matched = self.tracker, self._case.matched
        (memory, _, narrowed), (context, view, belief) = tracker.narrowings.T, tracker.edges.T
        action = np.empty(len(belief), np.int64)
        action[tracker.edge] = table
        then, memories = tracker.next_memory[belief, action], memory.max() + 1
        source = np.append(memory, memories + context)
        target = np.append(memories + narrowed, then)
        is_met = reachable(source, target, np.zeros(1, np.int64), source.max() + 1)
        new_memory, new_context = (np.cumsum(each) - 1 for each in np.split(is_met, [memories]))
        steps = is_met[memories + context]
        used, new_view = np.unique(view[steps], return_inverse=True)
        a_view = np.zeros(len(new_context), np.int64)
        a_view[context[steps]] = new_view
        contexts = new_memory[memory], a_view[narrowed], new_context[narrowed]
        ranked = self._views[used if masked else used[:0]]
        scores = self._scores(ranked, np.ones((len(ranked), len(matched.actions)), bool))
        tables = Tables(
            self._views[used],
            np.column_stack(contexts)[is_met[memory]],
            np.column_stack(
                [new_context[context[steps]], new_view, action[steps], new_memory[then[steps]]]
            ),
            np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1),
        )
        made_for = made_for | Shield.fingerprint(matched, tables.views)
        return Shield(matched.features, self._case.allowed.bent, matched.actions, made_for, tables)

    def _top_actions(self, full: FullModel) -> Ints:
        """The policy's action by edge. Edges that share a view and a belief are scored once."""
        _, shown, belief = self.tracker.edges.T
        keys, place = np.unique(belief * len(self._views) + shown, return_inverse=True)
        at_once, tops = max(1, _SCORES_AT_ONCE // full.enabled.shape[1]), []
        for first in range(0, len(keys), at_once):
            belief, shown = np.divmod(keys[first : first + at_once], len(self._views))
            among = self.tracker.among[belief]
            tops.append(full.rule.top(self._scores(self._views[shown], among), among))
        return np.asarray(np.concatenate(tops)[place])

    def _scores(self, views: Ints, enabled: Flags) -> Floats:
        explorer = self._case.explorer
        return explorer.policy.core.scores(views, explorer.poll(), enabled)

    def _handed_back(self, plan: Plan) -> Plan:
        """With the policy's own action once all goals are decided, where lumping has lost it."""
        edge = self.tracker.edge
        goes_on = np.any([each.matters for each in self._search.payoffs], axis=0)
        is_planned = np.zeros(len(self.tracker.edges), bool)
        is_planned[edge[goes_on[self._game.pair]]] = True
        return replace(plan, table=np.where(is_planned[edge], plan.table, self._proposal))

    def _relaxed(self, plan: Plan) -> Iterator[Ints]:
        """The plan's table, but with the policy's own action wherever that costs nothing.

        Without a discount, an action that only puts off the goal costs nothing either, and a run
        might put it off for ever. So there are three versions, from bold to careful. They mind
        only the worst case. If none beats the plan, a fourth minds the clean value too.
        """
        game, edge, table = self._game, self.tracker.edge, plan.table

        def harmless(offsets: slice, *, discounted: bool) -> Ints:
            q_values = self._search.q_values(plan, offsets, discounted=discounted)
            pair = game.pair[:, offsets]
            guaranteed = q_values[pair, table[:, offsets]].min(axis=1, keepdims=True)
            own = q_values[pair, self._proposal[:, offsets]]
            is_harmful = np.zeros(len(self.tracker.edges), bool)
            is_harmful[edge[:, offsets][own < guaranteed - 1e-9 * abs(guaranteed)]] = True
            return np.asarray(~is_harmful[edge])

        in_the_end, in_time = (harmless(slice(None), discounted=each) for each in (False, True))
        bold = np.where(in_the_end, self._proposal, table)
        is_clean = np.isin(edge, edge[game.reachable(bold[:, :1]), 0])
        yield bold
        if (in_the_end & ~in_time).any():
            yield np.where(in_the_end & (in_time | is_clean), self._proposal, table)
        yield np.where(in_time, self._proposal, table)
        if self.ranked()[0].table is table:
            yield np.where(in_time & harmless(slice(1), discounted=False), self._proposal, table)

    def _add(self, plan: Plan) -> None:
        self.candidates.append(
            Candidate(**vars(plan), interference=self._interference(plan.table[:, 0]))
        )

    def _interference(self, actions: Ints) -> float:
        """The share of the policy's decisions that are overruled, when nobody attacks."""
        game, payoff = self._game, self._payoff
        own = self._own[game.state]
        is_overruled = game.full.commanded[game.state, actions] != own
        if not is_overruled.any():
            return 0.0
        steps = min(payoff.goal.steps or _COUNTED_STEPS, _COUNTED_STEPS)
        visits = payoff.visits(game.move[game.pair[:, 0], actions], 1, steps) * ~payoff.is_decided
        overruled = visits[is_overruled].sum()
        return float(overruled / visits[own >= 0].sum()) if overruled else 0.0


def _meddling(candidate: Candidate) -> tuple[float, bool]:
    """Interference misses attacked runs, on which a relaxed table is nearer to the policy."""
    return candidate.interference, candidate.small_table is not None


def _gains(plan: Plan, policy: Plan) -> bool:
    return plan.attacked > policy.attacked + _SAME * max(1, abs(policy.attacked))


def _leaders(plans: list[_P], policy: Plan) -> list[_P]:
    """The best by merit, of those that keep what they must and do better than `policy`."""
    plans = [each for each in plans if each.is_keeping] or plans
    plans = [each for each in plans if each.attacked >= policy.attacked - _SAME] or plans
    plans = [each for each in plans if _gains(each, policy)] or plans
    top = max(each.merit(policy.clean) for each in plans)
    return [each for each in plans if each.merit(policy.clean) >= top - _SAME * max(1, abs(top))]
