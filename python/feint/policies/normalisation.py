"""Observations scaled by the statistics of training, as VecNormalize does it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from feint.policies.network import Array
from feint.support.errors import PolicyError

_EPSILON = 1e-8  # Stable-Baselines3 and Gymnasium both add this to the variance


class Normalisation:
    """`clip((x - mean) / sqrt(variance + 1e-8), -limit, limit)`, over a flattened observation."""

    def __init__(
        self, mean: Sequence[float], variance: Sequence[float], limit: float | None
    ) -> None:
        self.mean = np.array(mean, np.float64)
        self.deviation = np.sqrt(np.array(variance, np.float64) + _EPSILON)
        self.limit = math.inf if limit is None else limit

    def check_size(self, size: int) -> None:
        for what, values in (("means", self.mean), ("variances", self.deviation)):
            if len(values) not in (1, size):
                raise PolicyError(
                    f"There are {len(values)} {what} for an observation of {size} values. "
                    "Give one for each, or one for all."
                )

    def apply(self, observations: Array) -> Array:
        flat = observations.reshape(len(observations), math.prod(observations.shape[1:]))
        self.check_size(flat.shape[1])
        scaled: Array = np.clip((flat - self.mean) / self.deviation, -self.limit, self.limit)
        return scaled.reshape(observations.shape)

    def slope(self, normalised: Array) -> Array:
        """The derivative of `apply` where it gave the flat batch `normalised`."""
        slope: Array = (np.abs(normalised) < self.limit) / self.deviation
        return slope
