"""The least or greatest value of an objective on a sparse model."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from feint.ir.query import (
    Computed,
    Direction,
    Objective,
    ProbabilityObjective,
    RewardBounded,
    RewardToTarget,
)
from feint.solver.graph import DEFAULT, Method
from feint.solver.labelled_mdp import LabelledMdp, useful_budget
from feint.solver.nested import HiddenByFrontierError, computed, without_nested
from feint.solver.numbers import LOWER, UPPER, VALUE, Floats, Values, is_exact
from feint.solver.problem import NeedsExactError, Solution, SparseModel
from feint.solver.reductions.dispatch import bounded, reward_until, unbounded
from feint.support.limits import Watch

TOLERANCE = 1e-6


def solve(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    *,
    budget: int | None = None,
    exact: bool = False,
    watch: Watch | None = None,
    method: Method = DEFAULT,
) -> Solution:
    """The value from each initial state, and for each budget up to `budget` if one is given.

    `exact` needs the model's weights as fractions.
    Raises NeedsExactError if only fractions can settle an inner threshold or a cycle, LimitError
    past a limit, and UndecidedError if no sound value can be given.
    """
    useful = None if budget is None else useful_budget(budget, objective, model)
    rows = 1 if budget is None else budget + 1
    try:
        if isinstance(objective, Computed):
            values = computed(
                model, objective.expression, direction, evaluate, watch, method, exact
            )
            return solution(values, None, (rows, len(model.initial)))
        model, objective = without_nested(model, objective, evaluate, watch, method)
    except HiddenByFrontierError:
        return _nothing_known(objective, direction, (rows, len(model.initial)))
    try:
        ends = []
        for each in _with_reward_errors(model):
            mdp = LabelledMdp.of(each, watch, exact and not model.frontier.any(), method)
            if useful is not None and model.costly.any():
                mdp = mdp.with_budget(useful, all_lower=True)
            ends.append(evaluate(mdp, objective, direction))
    except NeedsExactError:
        if exact or not model.has_fractions:
            raise
        return solve(
            model, objective, direction, budget=budget, exact=True, watch=watch, method=method
        )
    values = ends[0] if len(ends) == 1 else _spanning(*ends)
    # A finite maximum shows that no run misses the target.
    may_miss = direction == "min" or (values[UPPER] == np.inf).any()
    miss = miss_of(mdp, objective) if may_miss else None
    return solution(values, miss, (rows, len(model.initial)))


def _with_reward_errors(model: SparseModel) -> list[SparseModel]:
    """The model, or two whose rewards lie below and above uncertain ones and so bracket it."""
    if model.reward is None or model.reward_error is None or not model.reward_error.any():
        return [model]
    return [replace(model, reward=model.reward + way * model.reward_error) for way in (-1, 1)]


def _spanning(low: Values, high: Values) -> Values:
    with np.errstate(invalid="ignore"):
        middle = low[VALUE] / 2 + high[VALUE] / 2
    return np.stack([low[LOWER], np.where(np.isnan(middle), 0, middle), high[UPPER]])


def evaluate(mdp: LabelledMdp, objective: Objective, direction: Direction) -> Values:
    """By root, for an objective with no operator inside."""
    if horizon := bounded(mdp, objective, direction):
        return horizon.values()
    if isinstance(objective, RewardBounded):
        from feint.solver.reductions.epochs import by_epochs

        values = by_epochs(mdp, objective, direction)
        if values is not None:
            return values
    return unbounded(mdp, objective, direction).values()


def miss_of(mdp: LabelledMdp, objective: Objective) -> Floats | None:
    if isinstance(objective, RewardToTarget):
        return reward_until(mdp, objective, "max").miss()
    return None


def solution(values: Values, miss: Floats | None, shape: tuple[int, int]) -> Solution:
    """Values by root as a table by budget and start. Capped budgets repeat the last row."""

    def table(by_root: Values) -> Values:
        solved = by_root.reshape(-1, shape[1])
        return solved[np.minimum(np.arange(shape[0]), len(solved) - 1)]

    fractions = None
    if is_exact(values):
        fractions = [
            [number if isinstance(number, float) else Fraction(number) for number in row]
            for row in table(values[VALUE])
        ]
        rounded = values.astype(np.float64)
        nearest = rounded[VALUE]
        rounded[LOWER] = np.where(nearest > values[VALUE], np.nextafter(nearest, -np.inf), nearest)
        rounded[UPPER] = np.where(nearest < values[VALUE], np.nextafter(nearest, np.inf), nearest)
        values = rounded
    lower, value, upper = values[LOWER], values[VALUE], values[UPPER]
    open_ = lower != upper
    width = upper[open_] - lower[open_]
    tight = np.isfinite(width) & (width <= TOLERANCE * np.maximum(1, abs(value[open_])))
    return Solution(
        table(value),
        table(lower),
        table(upper),
        bool(tight.all()),
        fractions,
        None if miss is None else table(miss),
    )


def _nothing_known(objective: Objective, direction: Direction, shape: tuple[int, int]) -> Solution:
    low, high = (0.0, 1.0) if isinstance(objective, ProbabilityObjective) else (-np.inf, np.inf)
    values = np.repeat([[low], [low if direction == "max" else high], [high]], shape[1], axis=1)
    found = solution(values, None, shape)
    return replace(found, miss=np.ones(shape)) if isinstance(objective, RewardToTarget) else found
