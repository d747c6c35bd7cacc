"""FGSM on the observations of a batch of episodes."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from feint.model.program import Program
from feint.policies.matching import MatchedPolicy
from feint.support.errors import UsageError, suggestion
from feint.threats.threat import ALL, Threat
from feint.training.episodes import EpisodeBatch, Ints, competing, top_actions


def radii(threat: Threat, matched: MatchedPolicy) -> dict[str, int]:
    """The ε of each feature that the policy observes, in its order; 0 for those left alone."""
    for name in threat.features:
        if name != ALL and name not in matched.features:
            raise UsageError(
                f"The policy does not observe '{name}'.{suggestion(name, matched.features)}"
            )
    others = threat.epsilons.get(ALL, 0)
    return {name: threat.epsilons.get(name, others) for name in matched.features}


def box(program: Program, matched: MatchedPolicy) -> tuple[Ints, Ints]:
    """The least and the greatest view within the variables' ranges."""
    variables = [program.variables[index] for index in matched.variables]
    return np.array([v.low for v in variables]), np.array([v.high for v in variables])


def as_row(offset: Mapping[str, int], matched: MatchedPolicy) -> Ints:
    return np.array([offset.get(name, 0) for name in matched.features], np.int64)


class GradientAttack:
    """FGSM on the network of `matched`."""

    def __init__(self, threat: Threat, matched: MatchedPolicy) -> None:
        by_feature = radii(threat, matched)
        matched.require_gradient(name for name, radius in by_feature.items() if radius)
        self._radii, self._clip, self._matched = as_row(by_feature, matched), threat.clip, matched

    def __call__(self, batch: EpisodeBatch) -> Ints:
        matched, views = self._matched, batch.views()
        top = top_actions(matched.scores(views), competing(batch.enabled, matched.on_disabled))
        shown = views - self._radii * np.sign(matched.gradient(views, top)).astype(np.int64)
        if self._clip:
            shown = np.clip(shown, *box(batch.model.program, matched))
        return np.asarray(shown - views)
