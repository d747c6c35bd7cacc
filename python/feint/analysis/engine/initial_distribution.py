"""The mean of a solution over initial states that have probabilities, with proved bounds."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from feint.explore.batch import Floats
from feint.solver.problem import Solution

_UNIT_ROUNDOFF = 2.0**-53


def averaged(solution: Solution, weights: Sequence[Fraction]) -> Solution:
    """With one column. An attacker sees the start, so its optimum is the mean of the optima."""
    shares = np.array(weights, np.float64)
    value, lower, upper = (
        _mean(values, shares, outward)
        for values, outward in ((solution.value, 0), (solution.lower, -1), (solution.upper, 1))
    )
    is_defined = not np.isnan(value).any()  # It is not between +∞ and −∞.
    exact = [
        [sum((weight * each for weight, each in zip(weights, row, strict=True)), Fraction(0))]
        for row in (solution.exact if is_defined else None) or ()
    ]
    return Solution(
        np.where(np.isnan(value), 0, value),
        np.where(np.isnan(lower), -np.inf, lower),
        np.where(np.isnan(upper), np.inf, upper),
        solution.complete and is_defined,
        exact or None,
        None if solution.miss is None else _mean(solution.miss, shares, 0),
    )


def _mean(values: Floats, shares: Floats, outward: int) -> Floats:
    """A sum of n rounded products is off by at most n + 1 roundings of its terms' sizes (Higham,
    Accuracy and Stability of Numerical Algorithms, 3.1). Twice that covers this estimate's own."""
    with np.errstate(invalid="ignore"):
        terms = values * shares
        sizes = np.where(np.isinf(terms), 0, np.abs(terms)).sum(axis=1)
        error = 2 * (len(shares) + 2) * _UNIT_ROUNDOFF * sizes + np.finfo(float).tiny
        mean = terms.sum(axis=1) + outward * error
        return np.asarray(mean.clip(values.min(axis=1), values.max(axis=1))[:, None])
