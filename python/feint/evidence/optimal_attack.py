"""The optimal attack behind a verified worst case, worked out when it is asked for."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Floats, Ints
from feint.engine.attacked import judge_attacked
from feint.engine.run import Answer
from feint.engine.solving import Solved, solve_clean
from feint.engine.starts import violating_start
from feint.engine.steps import END, decisions_of, named_offsets, steps_of
from feint.frontends.model import Model
from feint.ir.query import Direction
from feint.ir.start import starting_in
from feint.results.result import Run, Step, Values
from feint.solver.numbers import ranges
from feint.solver.problem import Rules
from feint.solver.solve import TOLERANCE, solve
from feint.solver.strategy.evaluation import evaluate_rules, harmful_run
from feint.solver.strategy.optimal import Strategy, optimal_strategy
from feint.support.errors import UndecidedError, UsageError

if TYPE_CHECKING:
    from feint.channels.attack import Attack
    from feint.solver.strategy.shares import Shares


class OptimalAttack:
    CUT_SHORT = "The run ended at a limit, before an attack was known."

    def __init__(self, model: Model, answer: Answer) -> None:
        explorer, query, judgement = self.answer = answer
        assert judgement.attacked is not None and judgement.impact is not None
        # The call that had the time limit has returned by the time that this is asked.
        self._explorer = replace(explorer, watch=explorer.watch.with_timeout(None))
        self._model, self._query = model, query
        self._clean, self.attacked = judgement.clean, judgement.attacked
        self._explored, self._policy = judgement.attacked.explored, explorer.policy
        self._usual_direction = judgement.impact.direction
        explorer.log.stop_reporting()
        self._strategies: dict[Direction, Strategy] = {}
        self.is_open = not judgement.complete or explorer.log.limit is not None
        self.is_open |= bool(self.attacked.searched)  # One run is cheap to keep.
        has_frontier = bool(self._explored.sparse.frontier.any())
        # Only the moves of an attack on a memory tell a replay which states were explored.
        self._is_partial = has_frontier and self._policy.memories is not None
        self.is_open |= self._is_partial
        self.is_cut_short = bool(explorer.log.limit and has_frontier and not self._is_partial)
        self.values = self._clean.values(query.directions), self.attacked.values(query.directions)

    def attack(self, direction: str | None) -> Attack:
        from feint.channels.attack import Attack, Rule, Source
        from feint.evidence.tracking import with_moves

        way, strategy = self._strategy(direction)
        explored, channel, matched = self._explored, self._explorer.channel, self._policy.matched
        spans = zip(strategy.first_step.tolist(), strategy.last_step.tolist(), strict=True)
        rules = map(
            Rule,
            map(tuple, explored.valuations(strategy.state).tolist()),
            self._offsets(strategy.state, strategy.decision),
            self._forced(strategy),
            [None if span == (0, Rules.FOREVER) else span for span in spans],
            strategy.spent.tolist(),
            strategy.mode.tolist(),
            strategy.next_mode.tolist(),
        )
        model, policy, program = self._model, matched.policy, self._explorer.program
        left_out = [program.variables[index] for index in sorted(program.left_out)]
        assert channel.threat is not None
        attack = Attack(
            Source(Path(model.name).name, model.digest, dict(model.constants)),
            Source(Path(policy.network.name).name, policy.digest, matched.settings()),
            self._query.text,
            self._query.context,
            way,
            self._value(way, strategy),
            channel.threat,
            channel.budget,
            tuple(variable.name for variable in program.variables),
            tuple(rules),
            tuple(map(tuple, [] if explored.run is None else explored.run.tolist())),
            {each.name: each.initial for each in left_out},
            channel.cost,
            is_partial=self._is_partial,
        )
        if self._policy.memories is not None:
            attack = with_moves(attack, self._explorer, explored, strategy)
        return attack.for_any_process(program.table) if program.table else attack

    def run(self, direction: str | None) -> Run:
        way, strategy = self._strategy(direction)
        start = self._worst_initial_state(way)
        path = harmful_run(
            self._explored.sparse,
            self._query.objective,
            way,
            strategy,
            self._bar(way, start),
            budget=self._explored.budget,
            initial=start,
            watch=self._explorer.watch,
            method=self._explorer.method,
        )
        if path is None:
            moved = "up" if way == "max" else "down"
            raise UndecidedError(f"No run was found that pushes the value {moved}.")
        taken = [(step.state, step.choice) for step in path.steps]
        taken += [(path.end, END)] if path.loop is None else []
        steps = steps_of(self._explorer, self._explored, *np.array(taken, np.int64).T)
        return Run(tuple(steps), path.probability, path.loop, path.truncated)

    def shares(self) -> Shares:
        """Of the impact, from the initial state that has it."""
        from feint.solver.strategy.shares import shares_of  # SciPy is slow to import.

        if self._is_partial:
            raise UndecidedError("It needs the full model, which does not fit the limits.")
        way, sparse = self._strategy(None)[0], self._explored.sparse
        start = np.zeros(len(sparse.initial))
        start[self._worst_initial_state(way)] = 1
        if self.attacked.by_start:
            start = np.array(self._explored.initial_weights, float)
        objective, budget = self._query.objective, self._explored.budget
        strategy, watch, method = self._strategies[way], self._explorer.watch, self._explorer.method
        return shares_of(sparse, objective, way, strategy, start, budget, watch, method)

    def step(self, state: int, choice: int) -> Step:
        return steps_of(self._explorer, self._explored, np.array([state]), np.array([choice]))[0]

    def offset(self, state: int, choice: int) -> dict[str, float]:
        return self._offsets(np.array([state]), decisions_of(self._explored, np.array([choice])))[0]

    def values_at(self, state: Mapping[str, int | bool]) -> tuple[Values, Values]:
        """The clean value and the worst case, for runs from the state with these variables."""
        explorer = self._explorer.in_program(starting_in(self._explorer.world.program, state))
        query = dataclasses.replace(self._query, threshold=None, filter=None)
        attacked = judge_attacked(explorer, query, clean := solve_clean(explorer, query)).attacked
        assert attacked is not None
        return clean.values(query.directions), attacked.values(query.directions)

    def _strategy(self, direction: str | None) -> tuple[Direction, Rules]:
        asked = [d for d in self._query.directions if d == (direction or self._usual_direction)]
        if not asked:
            known = " or ".join(map(repr, self._query.directions))
            raise UsageError(f"The direction of this property is {known}, not {direction!r}.")
        way, sparse = asked[0], self._explored.sparse
        if sparse.frontier.any() and not self._is_partial:
            raise UndecidedError(self.CUT_SHORT)
        if self._policy.tie_tolerance:
            raise UsageError(
                "Under a tie tolerance the worst case may need actions that no observation forces "
                "on this machine. Verify without it to get an attack."
            )
        if way not in self._strategies:
            assert self._explorer.controller is not None
            self._strategies[way] = optimal_strategy(
                sparse,
                self._query.objective,
                way,
                budget=self._explored.budget,
                tie_rank=self._explorer.controller.tie_rank(sparse.decision),
                watch=self._explorer.watch,
                method=self._explorer.method,
                is_wary=self._is_partial,
            )
        return way, self._strategies[way].rules

    def _value(self, way: Direction, rules: Rules) -> float:
        solved, sparse, budget = self.attacked, self._explored.sparse, self._explored.budget
        objective = self._query.objective
        watch, method = self._explorer.watch, self._explorer.method
        if self._is_partial:
            sure = evaluate_rules(
                sparse, objective, rules, budget=budget, watch=watch, method=method
            )
            solved = Solved(self._explored, {way: sure[way]}).filtered(self._query.filter)
        elif not solved.solutions[way].complete:
            # Of an open bracket, the attack reaches the end that has witnesses.
            found = solve(sparse, objective, way, budget=budget, watch=watch, method=method)
            solved = Solved(self._explored, {way: found}).filtered(self._query.filter)
        return solved.by_budget(way)[-1]

    def _bar(self, way: Direction, start: int) -> float:
        """A run does harm if it is worse than the clean value and than a threshold, or else if it
        is as bad as the worst case itself."""
        sign, threshold = 1 if way == "max" else -1, self._query.threshold
        before, after = (float(each[start]) for each in self._by_start(way))
        harmless = before, self._clean.by_budget(way)[-1], threshold.value if threshold else before
        worse = max(sign * float(each) for each in harmless)
        return sign * min(_nudged(worse, 1), _nudged(sign * after, -1))

    def _worst_initial_state(self, way: Direction) -> int:
        if (start := violating_start(self._query, self.attacked)) is not None:
            return start
        if self.attacked.picked:
            return self.attacked.picked[way]
        before, after = self._by_start(way)
        with np.errstate(invalid="ignore"):
            return int(np.where(after == before, 0, np.abs(after - before)).argmax())

    def _by_start(self, way: Direction) -> list[Floats]:
        """The clean and the attacked value of each initial state."""
        runs = self._clean, self.attacked
        return [(each.by_start or each.solutions)[way].value[-1] for each in runs]

    def _offsets(self, states: Ints, decisions: Ints) -> list[dict[str, float]]:
        return named_offsets(self._explorer, self._explored, states, decisions)

    def _forced(self, rules: Rules) -> list[str | None]:
        """By rule: the action that it forces, if an action is all that a decision comes to."""
        sparse, labels = self._explored.sparse, np.full(len(rules.state), -1)
        if self._explorer.agent.is_greedy:
            first, choices = ranges(sparse.first_choice, rules.state)
            row = np.repeat(np.arange(len(labels)), np.diff(first))
            is_forced = sparse.costly[choices] & (sparse.decision[choices] == rules.decision[row])
            labels[row[is_forced]] = self._explored.label[choices[is_forced]]
        names = [*self._explorer.program.actions, None]
        return [names[label] for label in labels.tolist()]


def _nudged(value: float, side: int) -> float:
    """Moved by the solver's error."""
    return value if math.isinf(value) else value + side * TOLERANCE * max(1, abs(value))
