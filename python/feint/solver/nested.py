"""Operators, filters and arithmetic inside a property, which are evaluated state by state."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from feint.ir import formulas
from feint.ir.program import Op, Type
from feint.ir.query import (
    And,
    Arithmetic,
    Atom,
    Direction,
    Exists,
    Expression,
    Filter,
    Nested,
    Not,
    Number,
    Objective,
    Optimum,
    Or,
    Probability,
    RewardBounded,
    StateOperator,
    StateValue,
)
from feint.solver import intervals
from feint.solver.graph import Method
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import LOWER, UPPER, VALUE, Bools, States, Values, as_fractions, certain
from feint.solver.problem import UNCONTROLLED, NeedsExactError, SparseModel
from feint.support.errors import LimitError, ModelError, UndecidedError
from feint.support.limits import Watch
from feint.support.spelling import setting

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Evaluate = Callable[[LabelledMdp, Objective, Direction], Values]


class HiddenByFrontierError(LimitError):
    """An inner operator depends on states that were not explored."""


def without_nested(
    model: SparseModel,
    objective: Objective,
    evaluate: Evaluate,
    watch: Watch | None,
    method: Method,
) -> tuple[SparseModel, Objective]:
    """Replaces each inner P or R operator by a new atom, and adds those atoms to the model."""
    if not formulas.has_nested_operator(objective):
        return model, objective
    evaluator = _Evaluator(model, objective, evaluate, watch, method)
    objective = evaluator.flat(objective)
    return replace(model, atoms=evaluator.atoms), objective


def computed(
    model: SparseModel,
    expression: Expression,
    direction: Direction,
    evaluate: Evaluate,
    watch: Watch | None,
    method: Method,
    exact: bool,
) -> Values:
    """By initial state. The direction only picks an end of filter(range, …)."""
    if isinstance(expression, Filter) and expression.kind == "range":
        expression = replace(expression, kind=direction)
    exact = exact or model.exact_probability is not None
    return _Evaluator(model, None, evaluate, watch, method).value(expression, model.initial, exact)


class _Evaluator:
    """Each part is evaluated only in the states where it is needed. A truth value is 1 or 0."""

    def __init__(
        self,
        model: SparseModel,
        outer: Objective | None,
        evaluate: Evaluate,
        watch: Watch | None,
        method: Method,
    ) -> None:
        if model.frontier.any():
            raise HiddenByFrontierError("A P or R inside a property needs the full model.")
        self.atoms = dict(model.atoms)
        self._model, self._evaluate = model, evaluate
        self._outer_structure = getattr(outer, "structure", None)
        bare = replace(model, atoms=self.atoms, reward=None, exact_reward=None)
        bare = replace(bare, other_rewards=None, other_exact_rewards=None)
        # Only the core's bounds tell a probability of 0 or 1 from one that is close to it.
        in_core = replace(method, in_core=True)
        self._mdp = cache(lambda exact: LabelledMdp.of(bare, watch, exact, in_core))
        self._everywhere = model.all_states
        self._flat: dict[int, Any] = {}
        self._values: dict[tuple[int, bytes, bool], Values] = {}

    def flat(self, part: Any) -> Any:
        """The part with a new atom in the place of each operator."""
        if id(part) not in self._flat:
            if isinstance(part, StateOperator):
                truth = self._holds(part, self._everywhere)
                node = min([0, *self.atoms]) - 1
                self.atoms[node], self._flat[id(part)] = truth, Atom(node)
            else:
                inner = list(map(self.flat, formulas.children(part)))
                self._flat[id(part)] = formulas.with_children(part, inner)
        return self._flat[id(part)]

    def value(self, part: Expression, states: States, exact: bool) -> Values:
        key = id(part), states.astype(self._everywhere.dtype, copy=False).tobytes(), exact
        if key not in self._values:
            values = self._value(part, states, exact) if len(states) else np.zeros((3, 0))
            if values.dtype == np.bool_:
                values = certain(values.astype(np.int64))
            self._values[key] = values.astype(object if exact else np.float64)
        return self._values[key]

    def _holds(self, part: Expression, states: States) -> Bools:
        return np.asarray(self.value(part, states, False)[VALUE] == 1)

    def _value(self, part: Expression, states: States, exact: bool) -> Values:
        """Values with bounds, or for a Boolean part one flag for each state."""
        match part:
            case Atom(node):
                return self.atoms[node][states]
            case Not(operand):
                return ~self._holds(operand, states)
            case And(operands) | Or(operands):
                is_open = np.ones(len(states), np.bool_)
                for operand in operands:
                    is_open[is_open] = self._holds(operand, states[is_open]) == isinstance(
                        part, And
                    )
                return is_open if isinstance(part, And) else ~is_open
            case Nested():
                return self._meets(part, states)
            case Exists(path):
                return self._exists(Probability(self.flat(path)), states)
            case Optimum(objective, direction):
                return self._optimum(objective, direction, states, exact)
            case Number(value, fraction):
                if exact and fraction is None:
                    raise UndecidedError(f"There is no exact value: {value:g} is not a fraction.")
                return np.full((3, len(states)), fraction if exact else value)
            case StateValue(structure, type):
                values = self._reward(structure, exact)[self._model.first_choice[states]]
                return certain(values if exact or type == Type.REAL else np.round(values))
            case Arithmetic(op, Type.BOOL) | Filter(op) if op in _COMPARING:
                # A comparison is made in fractions if the model comes with them.
                return self._applied(part, states, self._model.exact_probability is not None)
        assert isinstance(part, Arithmetic | Filter)
        return self._applied(part, states, exact)

    def _applied(self, part: Arithmetic | Filter, states: States, exact: bool) -> Values:
        if isinstance(part, Filter):
            return self._filtered(part, states, exact)
        if part.op == Op.CASES:
            values = np.zeros((3, len(states)), object if exact else np.float64)
            rest = np.arange(len(states))
            for condition, operand in zip(part.operands[:-1:2], part.operands[1::2], strict=True):
                holds = self._holds(condition, states[rest])
                values[:, rest[holds]] = self.value(operand, states[rest[holds]], exact)
                rest = rest[~holds]
            values[:, rest] = self.value(part.operands[-1], states[rest], exact)
            return values
        operands = [self.value(operand, states, exact) for operand in part.operands]
        if part.type == Type.BOOL:
            return intervals.compare(part.op, *operands)
        return intervals.apply(part.op, part.type, operands)

    def _filtered(self, part: Filter, states: States, exact: bool) -> Values:
        """Over the states of the user's model, each of which counts once."""
        from feint.solver import filters

        copies, among = self._model.copies, self._everywhere
        if copies:
            among = np.sort(self._model.initial) if part.of_starts else among[~copies.is_stopped]
            filters.refuse_unseen_stops(part, copies, self._model.atoms)
        among = among[self._holds(part.states, among)]
        if part.order and len(among):
            keys = np.array(
                [self.value(each, among, False)[VALUE] for each in reversed(part.order)]
            )
            among = among[(keys == keys[:, np.lexsort(keys)[:1]]).all(axis=0)]
        values = self.value(part.operand, among, exact)
        if copies:
            values, among = filters.once_each(part.kind, values, copies.original[among])
            states = copies.original[states]
        return filters.apply(part.kind, values, among, states)

    def _optimum(
        self, objective: Objective, direction: Direction | None, states: States, exact: bool
    ) -> Values:
        flat, structures = self.flat(objective), formulas.own_structures(objective)
        rewards = {structure: self._reward(structure, exact) for structure in structures}
        mdp = replace(
            self._mdp(exact),
            roots=states,
            reward=next(iter(rewards.values()), None),
            other_rewards=rewards,
        )
        least = self._evaluate(mdp, flat, direction or "min")
        if direction or mdp.graph.choices == mdp.graph.states:
            return least
        greatest = self._evaluate(mdp, flat, "max")
        if (least[UPPER] < greatest[LOWER]).any():
            raise ModelError(
                "The model leaves choices open, so an operator with =? has no single value here. "
                "Write min=? or max=?, as in Pmax=?.",
                argument="query",
            )
        return np.stack([least[LOWER], least[VALUE], greatest[UPPER]])

    def _meets(self, nested: Nested, states: States) -> Bools:
        objective, threshold = nested.objective, nested.threshold.value
        meets = _RELATIONS[nested.threshold.relation]
        values = self._optimum(objective, nested.direction, states, False)
        above, below = values[LOWER] > float(threshold), values[UPPER] < float(threshold)
        known = intervals.is_certain(values)
        if isinstance(objective, Probability | RewardBounded):
            above |= ~known & (threshold <= 0)
            below |= ~known & (threshold >= 1)
        truth: Bools = np.where(above, meets(1, 0), meets(0, 1))
        for value in np.unique(values[VALUE, known]).tolist():
            truth[known & (values[VALUE] == value)] = meets(value, threshold)
        if (close := ~(above | below | known)).any():
            if self._model.exact_probability is None:
                raise NeedsExactError(
                    f"An inner value is too close to its threshold of {float(threshold):g} for "
                    f"floating point. Try {setting('exact', True)}."
                )
            exact = self._optimum(objective, nested.direction, states[close], True)
            truth[close] = meets(exact[VALUE], threshold)
        return truth

    def _exists(self, objective: Probability, states: States) -> Bools:
        """With each branch as a choice of its own, a maximiser can pick any run."""
        mdp = self._mdp(False)
        graph, branches = mdp.graph, len(mdp.graph.target)
        runs = replace(
            mdp,
            graph=dataclasses.replace(
                graph,
                first_choice=graph.first_branch[graph.first_choice],
                first_branch=np.arange(branches + 1),
                probability=np.ones(branches),
            ),
            roots=states,
            decision=np.full(branches, UNCONTROLLED, np.int32),
            costly=np.zeros(branches, np.bool_),
            other_rewards={},
        )
        return np.asarray(self._evaluate(runs, objective, "max")[VALUE] > 0.5)

    def _reward(self, structure: int, exact: bool) -> Any:
        model, is_outer = self._model, structure == self._outer_structure
        reward = model.reward if is_outer else (model.other_rewards or {})[structure]
        assert reward is not None
        if not exact:
            return reward
        fractions = (model.other_exact_rewards or {}).get(structure)
        if fractions := model.exact_reward if is_outer else fractions:
            return as_fractions(fractions)
        if (reward == np.round(reward)).all() and abs(reward).max() < 2**53:
            return np.frompyfunc(Fraction, 1, 1)(reward)
        raise UndecidedError(
            "An inner expected reward is too close to its threshold for floating point, and its "
            "rewards are not known as fractions. Move the threshold a little."
        )


_COMPARING = (Op.EQ, Op.NE, Op.LT, Op.LE, "argmin", "argmax")
