"""The perturbation set of a threat, over the features of one policy."""

from __future__ import annotations

import numpy as np

from feint import _core
from feint.explore.batch import Batch, Flags, Ints
from feint.explore.bound_policy import BoundPolicy
from feint.explore.controllers import Views
from feint.support.errors import LimitError, UsageError, suggestion
from feint.support.settings import Settings
from feint.threats.threat import ALL, Threat

MAX_ENUMERATED_VIEWS = 100_000_000
MAX_STOCHASTIC_VIEWS = 10_000


class Perturbations:
    """The offsets that a threat allows, with one column for each of the policy's features."""

    def __init__(self, policy: BoundPolicy, threat: Threat) -> None:
        self.policy, matched, given = policy, policy.matched, threat.epsilons
        for name in given.keys() - {ALL, *matched.features}:
            if any(variable.name == name for variable in policy.program.variables):
                raise UsageError(
                    f"The policy does not observe '{name}', so there is nothing to bend. "
                    f"It observes: {', '.join(matched.features)}."
                )
            raise UsageError(f"There is no feature '{name}'.{suggestion(name, matched.features)}")
        radii = [given.get(name, given.get(ALL, 0)) for name in matched.features]
        epsilons = {
            name: radius
            for name, radius in zip(matched.features, radii, strict=True)
            if name in given or ALL in given
        }
        self.threat = Threat(epsilons, norm=threat.norm, clip=threat.clip)
        """The same threat, with "all" spelt out."""
        self.radii = np.array(radii, np.int64)
        self.bent = tuple(name for name, radius in epsilons.items() if radius)
        self._is_l1, self._clip = threat.norm == "l1", threat.clip
        if not self._clip and (unsafe := [n for n in matched.needs_clip if epsilons.get(n)]):
            raise UsageError(
                f"The network misreads values of {', '.join(unsafe)} outside their range, as it "
                "takes them as indices or unsigned numbers. Add --clip."
            )
        self._low, self._high = np.array(policy.ranges, np.int64).T
        self.neighbourhood = _core.Neighbourhood(
            radii, self._is_l1, policy.ranges if self._clip else []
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

    def controller(self, settings: Settings) -> Views | _core.Attacker:
        """Shows the policy all the views, or as many as can make a difference."""
        each_counts = self.policy.matched.stochastic or settings.shield
        return self.all_views() if each_counts else self.attacker(settings)

    def attacker(self, settings: Settings) -> _core.Attacker:
        self._require_at_most(MAX_ENUMERATED_VIEWS, "This run must enumerate them")
        return _core.Attacker(self.policy.agent, self.neighbourhood, settings.uses("view-skipping"))

    def all_views(self) -> Views:
        self._require_at_most(MAX_STOCHASTIC_VIEWS, "With a softmax or a shield, each is a choice")
        listed = self.neighbourhood.offsets()

        def views(batch: Batch) -> tuple[Ints, Ints]:
            rows = np.repeat(np.arange(len(batch)), len(listed))
            offsets = np.tile(listed, (len(batch), 1))
            allowed = self.allows(batch.truths[rows], offsets)
            return rows[allowed], offsets[allowed]

        return Views(views, len(listed), self.bent)

    def _require_at_most(self, views: int, why: str) -> None:
        if self.neighbourhood.size > views:
            raise LimitError(
                f"This threat gives each state {self.neighbourhood.size:.3g} views. {why}, "
                f"for which the limit is {views:,}. Attack fewer features, or lower ε."
            )
