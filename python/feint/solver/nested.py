"""P and R operators inside a property, which become atoms from the inside out."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from feint.model import formulas
from feint.model.query import (
    Atom,
    Direction,
    Nested,
    Objective,
    Probability,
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
    resolver = _Resolver(model, objective, evaluate, watch)
    objective = cast(Objective, formulas.fold(objective, resolver.resolved))
    if len(resolver.atoms) == len(model.atoms):
        return model, objective
    return replace(model, atoms=resolver.atoms), objective


class _Resolver:
    def __init__(
        self, model: SparseModel, outer: Objective, evaluate: Evaluate, watch: Watch | None
    ) -> None:
        self.atoms = dict(model.atoms)
        self._model = replace(model, atoms=self.atoms, reward=None, exact_reward=None)
        self._outer = model
        self._outer_structure = None if isinstance(outer, Probability) else outer.structure
        self._evaluate = evaluate
        self._watch = watch

    def resolved(self, part: formulas.Part, inner: list[formulas.Part]) -> formulas.Part:
        """The part over its resolved children; an operator becomes a new atom."""
        part = formulas.with_children(part, inner)
        if not isinstance(part, Nested):
            return part
        truth = self._truth(part)
        node = min([0, *self.atoms]) - 1
        self.atoms[node] = truth
        return Atom(node)

    @cached_property
    def _rounded(self) -> Arena:
        return Arena.of(self._model, self._watch)

    @cached_property
    def _exact(self) -> Arena:
        return Arena.of(self._model, self._watch, exact=True)

    def _truth(self, nested: Nested) -> Bools:
        if self._model.frontier.any():
            raise HiddenByFrontierError("A P or R inside a property needs the whole model.")
        objective, threshold = nested.objective, nested.threshold.value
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
