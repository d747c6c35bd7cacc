"""A threat, fitted to the features of one policy."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.analysis.engine.context import Context
from feint.support.errors import LimitError, UsageError, suggestion
from feint.threats.threat import ALL, Threat

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

MAX_ENUMERATED_VIEWS = 100_000_000
MAX_STOCHASTIC_VIEWS = 10_000


class Reach:
    """The offsets that a threat allows, with one column for each of the policy's features."""

    def __init__(self, context: Context, threat: Threat | None) -> None:
        """With no threat, only the offset zero."""
        matched = context.actor.matched
        given = threat.epsilons if threat else {}
        for name in given.keys() - {ALL, *matched.features}:
            if any(variable.name == name for variable in context.model.program.variables):
                raise UsageError(
                    f"The policy does not observe '{name}', so there is nothing to bend. "
                    f"It observes: {', '.join(matched.features)}."
                )
            raise UsageError(f"There is no feature '{name}'.{suggestion(name, matched.features)}")
        radii = [given.get(name, given.get(ALL, 0)) for name in matched.features]
        self.epsilons = {
            name: radius
            for name, radius in zip(matched.features, radii, strict=True)
            if name in given or ALL in given
        }
        self.radii = np.array(radii, np.int64)
        self._is_l1 = threat is not None and threat.norm == "l1"
        self._clip = threat is not None and threat.clip
        if not self._clip and (unsafe := [n for n in matched.needs_clip if self.epsilons.get(n)]):
            raise UsageError(
                f"The network misreads values of {', '.join(unsafe)} outside their range, as it "
                "takes them as indices or unsigned numbers. Add --clip."
            )
        self._low, self._high = np.array(context.actor.ranges, np.int64).T
        self.neighbourhood = _core.Neighbourhood(
            radii, self._is_l1, context.actor.ranges if self._clip else []
        )

    def clipped(self, truths: Ints, offsets: Ints) -> Ints:
        if not self._clip:
            return offsets
        views: Ints = np.clip(truths + offsets, self._low, self._high)
        return views - truths

    def allows(self, truths: Ints, offsets: Ints) -> Flags:
        sizes = np.abs(offsets)
        fits = ((sizes <= self.radii) & (self.clipped(truths, offsets) == offsets)).all(axis=1)
        return np.asarray(fits & (sizes.sum(axis=1) <= self.radii.max()) if self._is_l1 else fits)

    def require_at_most(self, views: int, why: str) -> None:
        if self.neighbourhood.size > views:
            raise LimitError(
                f"This threat gives each state {self.neighbourhood.size:.3g} views. {why}, "
                f"for which the limit is {views:,}. Attack fewer features, or lower ε."
            )
