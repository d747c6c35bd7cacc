"""Carries out a plan: explore, solve, and judge."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from feint.channels.channel import NOBODY
from feint.channels.controller import Controller
from feint.engine.call import Call
from feint.engine.exact_pass import decide_exactly
from feint.engine.explorer import Explorer
from feint.engine.harm import judge_harm
from feint.engine.plan import Plan, controller_for, plan, refuse_unseen_truncation
from feint.engine.problem import Problem
from feint.engine.relevance import relevant_program
from feint.engine.solving import Solved, is_endless, solve_clean
from feint.engine.verdict import Judgement, judge
from feint.engine.world import World
from feint.ir.query import Query
from feint.results.result import Verdict


class Answer(NamedTuple):
    explorer: Explorer
    query: Query
    judgement: Judgement


def run(problem: Problem, call: Call) -> Answer:
    return Series(call, keeps_clean_model=False).run(problem)


def explorer_for(problem: Problem, call: Call) -> Explorer:
    """For a task that is not solving."""
    return Series(call).explorer(problem)


class Series:
    """Runs problems that differ only in their channel. They share one world and one clean run."""

    def __init__(self, call: Call, *, keeps_clean_model: bool = True) -> None:
        self.call, self._keeps_clean_model = call, keeps_clean_model
        self._unattacked: Explorer | None = None
        self._solved: Solved | None = None
        self._searched: Solved | None = None

    @property
    def clean(self) -> Solved | None:
        """From the first run on. A safety search may give it with no model to solve."""
        known = [each for each in (self._solved, self._searched) if each]
        return max(known, key=lambda each: each.complete, default=None)

    def clean_answer(self, query: Query, verdict: Verdict | None = None) -> Answer:
        assert self._unattacked is not None and self.clean is not None
        return Answer(self._unattacked, query, Judgement(self.clean, verdict=verdict))

    def explorer(self, problem: Problem, related: Sequence[Controller] = ()) -> Explorer:
        return self._explorer(problem, plan(problem, self.call.settings), related)

    def run(self, problem: Problem, related: Sequence[Controller] = ()) -> Answer:
        """`related` are the controllers of earlier runs, with other ε."""
        chosen = plan(problem, self.call.settings)
        explorer, query = self._explorer(problem, chosen, related), problem.query
        assert query is not None
        solve = partial(self._solve, explorer, query, problem)
        judgement = None
        if chosen.searches_safety and not explorer.has_tail:
            from feint.engine.safety import decide_safety

            earlier = self._searched.search if self._searched else None
            judgement = decide_safety(explorer, query, solve, problem.wants_values, earlier)
            self._searched = judgement.clean if judgement.clean.search else self._searched
        if judgement is None or explorer.has_tail:  # A search takes the tail for any other state.
            earlier_limit, judgement, self._searched = explorer.log.limit, solve(), None
            is_settled = judgement.verdict in ("robust", "not robust")
            if is_settled and is_endless(explorer) and not earlier_limit:
                explorer.log.drop_limit()
        self._mind_time_limit(query)  # The environment's own may have shown only now.
        return Answer(explorer, query, judgement)

    def _explorer(self, problem: Problem, chosen: Plan, related: Sequence[Controller]) -> Explorer:
        if problem.query:
            self._mind_time_limit(problem.query)
        self._unattacked = self._unattacked or self._first_explorer(problem, chosen)
        if problem.agent is None or problem.channel is NOBODY:
            return self._unattacked
        controller = controller_for(problem.agent, problem.channel, self.call.settings, related)
        return replace(self._unattacked, controller=controller)

    def _mind_time_limit(self, query: Query) -> None:
        refuse_unseen_truncation(query, self.call.model.name, self.call.time_limit)
        self.call.note_time_limit(query)

    def _first_explorer(self, problem: Problem, chosen: Plan) -> Explorer:
        settings, log = self.call.settings, self.call.log
        agent, program, truthful = problem.agent, problem.world, None
        if chosen.slices and problem.query:
            program = relevant_program(
                problem.query, agent.policy if agent else None, settings, log
            )
        if agent:
            program = agent.policy.matched.labelled(program)
            truthful = controller_for(agent, NOBODY, settings)
        world = World(program, settings.uses("guard-index"))
        return Explorer(world, truthful, truthful, settings, self.call.watch, log)

    def _solve(self, explorer: Explorer, query: Query, problem: Problem) -> Judgement:
        if problem.channel is NOBODY:
            self._solved = self._solved or solve_clean(explorer, query)
            return decide_exactly(explorer, query, judge(query, self._solved))
        if self._solved is None:
            # The attacked model is mostly the larger, so it gets at least half of the time.
            watch = explorer.watch if explorer.watch.timeout is None else explorer.watch.part(0.5)
            clean = solve_clean(replace(explorer, watch=watch), query)
            if not (self._keeps_clean_model or clean.explored.has_ties):
                clean = dataclasses.replace(clean, explored=clean.explored.without_transitions())
            self._solved = clean
        return judge_harm(explorer, query, self._solved, problem.alpha, problem.harm)
