"""What each kind of filter makes of the values in its states."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from feint.model.program import Op, Type
from feint.model.query import FilterKind
from feint.solver import intervals
from feint.solver.numbers import LOWER, UPPER, States, Values, is_exact, negated
from feint.support.errors import ModelError


def apply(kind: FilterKind, values: Values, among: States, states: States) -> Values:
    """The filter's value in each of `states`, from its operand's `values` in those `among`."""
    if not len(among) and kind not in ("count", "sum", "forall", "exists"):
        raise ModelError(
            f"No reachable state satisfies the condition of filter({kind}, …).", argument="query"
        )
    if kind == "state" and len(among) > 1:
        raise ModelError(
            f"The filter's condition must pick one state, but {len(among):,} satisfy it. "
            "Use filter(min, …), max, avg or first.",
            argument="query",
        )
    if kind in ("argmin", "argmax"):
        values = values if kind == "argmin" else negated(values)
        may_be_least = values[LOWER] <= values[UPPER].min()
        if may_be_least.sum() > 1 and not intervals.is_certain(values)[may_be_least].all():
            raise intervals.too_close()
        return np.isin(states, among[may_be_least])
    return np.repeat(_reduced(kind, values), len(states), axis=1)


def _reduced(kind: FilterKind, values: Values) -> Values:
    match kind:
        case "sum" | "count":
            return intervals.total(values)
        case "avg":
            count = np.full(
                (3, 1), Fraction(values.shape[1]) if is_exact(values) else values.shape[1]
            )
            return intervals.apply(Op.DIV, Type.REAL, [intervals.total(values), count])
        case "min" | "forall":
            values = values.min(axis=1, keepdims=True, initial=1 if kind == "forall" else np.inf)
        case "max" | "exists":
            values = values.max(axis=1, keepdims=True, initial=0 if kind == "exists" else -np.inf)
    return values[:, :1]
