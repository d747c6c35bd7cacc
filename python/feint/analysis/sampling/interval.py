"""A 95% interval for the mean of sampled runs."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from feint.analysis.results import Estimate
from feint.explore.batch import Floats

_Z = NormalDist().inv_cdf(0.975)


def estimate_from(lows: Floats, highs: Floats, *, is_probability: bool) -> Estimate:
    """From the least and the greatest value of each run, which differ if it was cut off.

    The interval is Wilson's for a probability, and else Student's. The mean is that of the runs
    that were not cut off, or None if there are none.
    """
    end = _wilson if is_probability else _student
    known = lows[lows == highs]
    with np.errstate(invalid="ignore"):
        mean = float(known.mean()) if len(known) else math.nan
        return Estimate(None if math.isnan(mean) else mean, end(lows, -1), end(highs, 1), len(lows))


def _wilson(values: Floats, side: int) -> float:
    count, rate = len(values), float(values.mean())
    half = _Z * math.sqrt(count * rate * (1 - rate) + _Z**2 / 4)
    return (
        rate if rate == (side > 0) else (rate * count + _Z**2 / 2 + side * half) / (count + _Z**2)
    )


def _student(values: Floats, side: int) -> float:
    mean, count = float(values.mean()), len(values)
    if math.isnan(mean) or count < 2:
        return side * math.inf
    if math.isinf(mean):
        return mean
    return mean + side * _student_quantile(count - 1) * float(values.std(ddof=1)) / math.sqrt(count)


def _student_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t, to within 0.2%."""
    if freedom <= 4:
        return (12.706, 4.303, 3.182, 2.776)[freedom - 1]
    z = _Z
    first, second = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + first / freedom + second / freedom**2 + third / freedom**3
