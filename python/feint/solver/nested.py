"""P and R operators inside a property, which become atoms from the inside out."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from feint.model.query import (
    And,
    Atom,
    CumulativeReward,
    Direction,
    Formula,
    Nested,
    Next,
    Not,
    Objective,
    Or,
    Probability,
    ReachReward,
    Until,
)
from feint.solver.arena import Arena
from feint.solver.numbers import (
    LOWER,
    UPPER,
    VALUE,
    Bools,
    Numbers,
    Values,
    as_fractions,
    simplest_fractions,
)
from feint.solver.problem import NeedsExactError, SparseModel
from feint.support.errors import LimitError, UndecidedError
from feint.support.limits import Watch

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Evaluate = Callable[[Arena, Objective, Direction], Values]


class HiddenByFrontierError(LimitError):
    """An inner operator depends on states that were not explored."""


def without_nested(
    model: SparseModel, objective: Objective, evaluate: Evaluate, watch: Watch | None
) -> tuple[SparseModel, Objective]:
    """The same question over further atoms. The model itself is returned if none were needed."""
    resolver = _Resolver(model, evaluate, watch)
    objective = resolver.objective(objective, outermost=True)
    if len(resolver.atoms) == len(model.atoms):
        return model, objective
    return replace(model, atoms=resolver.atoms), objective


class _Resolver:
    def __init__(self, model: SparseModel, evaluate: Evaluate, watch: Watch | None) -> None:
        self.atoms = dict(model.atoms)
        self._model = replace(model, atoms=self.atoms, reward=None, exact_reward=None)
        self._outer = model
        self._outer_structure: int | None = None
        self._evaluate = evaluate
        self._watch = watch
        # By identity: W and <=> share subformulas, and hashing would visit each use.
        self._done: dict[int, Formula] = {}

    def objective(self, objective: Objective, outermost: bool = False) -> Objective:
        if isinstance(objective, Probability):
            return Probability(self._formula(objective.path))
        if outermost:
            self._outer_structure = objective.structure
        if isinstance(objective, CumulativeReward):
            return objective
        return ReachReward(objective.structure, self._formula(objective.target))

    def _formula(self, formula: Formula) -> Formula:
        if id(formula) not in self._done:
            self._done[id(formula)] = self._rebuilt(formula)
        return self._done[id(formula)]

    def _rebuilt(self, formula: Formula) -> Formula:
        if isinstance(formula, Not | Next):
            return replace(formula, operand=self._formula(formula.operand))
        if isinstance(formula, And | Or):
            return replace(formula, operands=tuple(map(self._formula, formula.operands)))
        if isinstance(formula, Until):
            left, right = self._formula(formula.left), self._formula(formula.right)
            return replace(formula, left=left, right=right)
        if isinstance(formula, Nested):
            truth = self._truth(formula)
            node = min([0, *self.atoms]) - 1
            self.atoms[node] = truth
            return Atom(node)
        return formula

    @cached_property
    def _rounded(self) -> Arena:
        return Arena.of(self._model, self._watch)

    @cached_property
    def _exact(self) -> Arena:
        return Arena.of(self._model, self._watch, exact=True)

    def _truth(self, nested: Nested) -> Bools:
        if self._model.frontier.any():
            raise HiddenByFrontierError("A P or R inside a property needs the whole model.")
        objective, threshold = self.objective(nested.objective), nested.threshold.value
        meets = _RELATIONS[nested.threshold.relation]
        everywhere = np.arange(self._model.states, dtype=np.uint32)
        arena = replace(self._rounded, roots=everywhere, reward=self._reward(objective))
        values = self._evaluate(arena, objective, nested.direction)

        above, below = values[LOWER] > float(threshold), values[UPPER] < float(threshold)
        known = values[LOWER] == values[UPPER]
        if isinstance(objective, Probability):
            above |= ~known & (threshold <= 0)
            below |= ~known & (threshold >= 1)
        truth: Bools = np.where(above, meets(1, 0), meets(0, 1))
        for value in np.unique(values[VALUE, known]).tolist():
            truth[known & (values[VALUE] == value)] = meets(value, threshold)
        close = everywhere[~(above | below | known)]
        if len(close):
            if self._model.exact_probability is None:
                raise NeedsExactError(
                    f"An inner value is too close to its threshold of {float(threshold):g} for "
                    "floating point. Try --exact."
                )
            arena = replace(self._exact, roots=close, reward=self._exact_reward(objective))
            truth[close] = meets(
                self._evaluate(arena, objective, nested.direction)[VALUE], threshold
            )
        return truth

    def _reward(self, objective: Objective) -> Numbers | None:
        if isinstance(objective, Probability):
            return None
        if objective.structure == self._outer_structure:
            return self._outer.reward
        return (self._outer.other_rewards or {})[objective.structure]

    def _exact_reward(self, objective: Objective) -> Numbers | None:
        reward = self._reward(objective)
        if reward is None or isinstance(objective, Probability):
            return None
        fractions = (self._outer.other_exact_rewards or {}).get(objective.structure)
        if objective.structure == self._outer_structure:
            fractions = self._outer.exact_reward
        if fractions is not None:
            return as_fractions(fractions)
        if (reward == np.round(reward)).all() and abs(reward).max() < 2**53:
            return simplest_fractions(reward)
        raise UndecidedError(
            "An inner expected reward is too close to its threshold for floating point, and its "
            "rewards are not known as fractions. Move the threshold a little."
        )
