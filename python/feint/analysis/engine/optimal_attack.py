"""The optimal attack behind a verified worst case, worked out when it is asked for."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from feint import _core
from feint.analysis.engine.precision import Judged
from feint.analysis.engine.solving import Measured
from feint.analysis.engine.worst_case import WorstCase
from feint.analysis.results import Run, Step
from feint.explore import controllers as steering
from feint.explore.controllers import Access
from feint.model.program import Type
from feint.model.query import Direction
from feint.solver.problem import Rules
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import likeliest_run
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import UndecidedError, UsageError
from feint.threats.attack import Attack, Rule, Source
from feint.threats.perturbations import Ints
from feint.threats.threat import Threat


class Witnessed:
    def __init__(self, worst_case: WorstCase, judged: Judged, threat: Threat) -> None:
        assert judged.attacked is not None and judged.impact is not None
        self._case, self._threat, self._judged = worst_case, threat, judged
        self._context, self._query = worst_case.context, worst_case.query
        self._attacked: Measured = judged.attacked
        self._explored = judged.attacked.explored
        self._usual_direction = judged.impact.direction
        self._strategies: dict[Direction, Rules] = {}

    def attack(self, direction: str | None) -> Attack:
        way, strategy = self._strategy(direction)
        context, matched = self._context, self._context.actor.matched
        states = self._explored.valuations(context, strategy.state).tolist()
        offsets = self._offsets(strategy.state, strategy.decision).tolist()
        names = [*matched.actions, None]
        columns = strategy.first_step, strategy.last_step, strategy.spent, strategy.mode
        rules = (
            Rule(
                tuple(state),
                {
                    name: entry
                    for name, entry in zip(matched.features, offset, strict=True)
                    if entry
                },
                None if matched.stochastic else names[decision],
                None if (first, last) == (0, Rules.FOREVER) else (first, last),
                spent,
                mode,
                next_mode,
            )
            for state, offset, decision, first, last, spent, mode, next_mode in zip(
                states,
                offsets,
                *(c.tolist() for c in (strategy.decision, *columns, strategy.next_mode)),
                strict=True,
            )
        )
        model, policy = context.model, matched.policy
        return Attack(
            Source(Path(model.name).name, model.digest, dict(model.constants)),
            Source(Path(policy.network.name).name, policy.digest, matched.settings()),
            self._query.text,
            self._query.context,
            way,
            self._value(way),
            self._threat,
            self._case.budget,
            tuple(variable.name for variable in model.program.variables),
            tuple(rules),
        )

    def run(self, direction: str | None) -> Run:
        way, strategy = self._strategy(direction)
        sparse = self._explored.sparse
        path = likeliest_run(
            sparse,
            self._query.objective,
            way,
            strategy,
            budget=self._case.budget,
            initial=self._worst_initial_state(way),
            watch=self._context,
        )
        if path is None:
            raise UndecidedError(f"No run pushes the value {'up' if way == 'max' else 'down'}.")
        states = np.array([*(step.state for step in path.steps), path.end])
        choices = np.array([step.choice for step in path.steps], np.int64)
        decisions = np.where(sparse.costly[choices], sparse.decision[choices], Rules.CLEAN)
        offsets = self._offsets(states, np.append(decisions, Rules.CLEAN))
        steps = [self._step(*each) for each in zip(states, choices, offsets, strict=False)]
        if path.loop is None:
            steps.append(self._step(path.end, None, offsets[-1]))
        return Run(tuple(steps), path.probability, path.loop, path.truncated)

    def _strategy(self, direction: str | None) -> tuple[Direction, Rules]:
        asked = [d for d in self._query.directions if d == (direction or self._usual_direction)]
        if not asked:
            known = " or ".join(map(repr, self._query.directions))
            raise UsageError(f"The direction of this property is {known}, not {direction!r}.")
        way, sparse = asked[0], self._explored.sparse
        if sparse.frontier.any():
            raise UndecidedError("The run ended at a limit, before an attack was known.")
        if self._context.tie_tolerance:
            raise UsageError(
                "Under a tie tolerance the worst case may need actions that no view forces on this "
                "machine. Verify without it to get an attack."
            )
        if way not in self._strategies:
            self._context.lift_time_limit()
            is_stochastic = self._context.actor.matched.stochastic
            self._strategies[way] = optimal_rules(
                sparse,
                self._query.objective,
                way,
                budget=self._case.budget,
                # A stochastic policy's views are listed by size.
                reluctance=np.clip(sparse.decision, 0, 127).astype(np.uint8)
                if is_stochastic
                else None,
                watch=self._context,
            )
        return way, self._strategies[way]

    def _value(self, way: Direction) -> float:
        measured = self._attacked
        if not measured.solutions[way].complete:
            # Of an open bracket, the attack reaches the end that has witnesses.
            sparse, budget = self._explored.sparse, self._case.budget
            found = solve(sparse, self._query.objective, way, budget=budget, watch=self._context)
            measured = Measured(self._explored, {way: found})
        return measured.by_budget(way)[-1]

    def _worst_initial_state(self, way: Direction) -> int:
        after = self._attacked.solutions[way].value[-1]
        before = self._judged.clean.solutions[way].value[-1]
        with np.errstate(invalid="ignore"):
            return int(np.where(after == before, 0, np.abs(after - before)).argmax())

    def _offsets(self, states: Ints, decisions: Ints) -> Ints:
        context, explored = self._context, self._explored
        offsets = np.zeros((len(states), len(context.actor.matched.features)), np.int64)
        attacks = decisions != Rules.CLEAN
        if not attacks.any():
            return offsets
        if explored.mixtures is not None and explored.first_view is not None:
            views = explored.first_view[states[attacks]] + decisions[attacks]
            offsets[attacks] = explored.mixtures.offsets[views]
            return offsets
        actions = len(context.actor.controlled)
        pairs, rows = np.unique((states * actions + decisions)[attacks], return_inverse=True)
        batch = explored.batch(context, pairs // actions)
        offsets[attacks] = _core.smallest_offsets(
            context.actor.agent,
            self._case.reach.neighbourhood,
            batch.states,
            batch.enabled,
            pairs % actions,
            self._case.search,
        )[rows]
        return offsets

    def _step(self, state: int, choice: int | None, offset: Ints) -> Step:
        context, explored = self._context, self._explored
        program, matched = context.model.program, context.actor.matched
        batch = explored.batch(context, np.array([state]))
        values = {
            variable.name: bool(value) if variable.type == Type.BOOL else value
            for variable, value in zip(program.variables, batch.states[0].tolist(), strict=True)
        }
        seen = zip(matched.features, (batch.truths[0] + offset).tolist(), offset, strict=True)
        shown = {name: value for name, value, is_bent in seen if is_bent}
        if choice is None:
            return Step(values, shown, None, None)
        labels = [*program.actions, None]
        own = slice(*explored.sparse.first_choice[state : state + 2])
        clean = explored.label[own][explored.access[own] == Access.CLEAN]
        before, after = labels[clean[0] if len(clean) else -1], labels[explored.label[choice]]
        if matched.stochastic and len(clean):
            likeliest = [steering.action_weights(context, batch, o).argmax() for o in (0, offset)]
            before = matched.actions[likeliest[0]]
            if explored.access[choice] != Access.CLOSED:
                after = matched.actions[likeliest[1]]
        return Step(values, shown, before, after)
