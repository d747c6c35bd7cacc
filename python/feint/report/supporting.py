"""The further analyses that fill in the pictures of a report."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from feint.analysis.results import Result
from feint.analysis.verify import verify
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.errors import LimitError, Reason
from feint.support.files import PathLike
from feint.threats.threat import Threat

_BUDGET = 5
_MAP_COLUMNS = 4
_LEAST_SECONDS = 15.0
"""The pictures may take this long for each property, or as long as its result took."""


def supporting_results(
    model: Model,
    policy: Policy,
    query: Query | PathLike,
    result: Result,
    *,
    verifier: Callable[..., Result] = verify,
    **threat_options: Any,
) -> Iterator[Result]:
    """The results that give `result` a budget curve, an impact map and a run in a report.

    Args:
        model: as for the analysis that gave `result`.
        policy: likewise.
        query: likewise.
        result: of `verify`, `impact` or `radius`.
        verifier: stands in for `feint.verify`, for instance to add options.
        **threat_options: the `norm` and `clip` of an impact or a radius, and a radius's `features`.

    Returns:
        One result after another, for the `supporting` of `write_report`.

    Raises:
        LimitError: the rest would take more than 15 s, and longer than `result` did.

    Example:
        >>> more = feint.report.supporting_results(model, policy, query, result)
        >>> feint.report.write_report(result, "report.html", supporting=more)
    """
    if not result.complete or not (threat := _telling_threat(result, **threat_options)):
        return
    deadline = time.monotonic() + max(_LEAST_SECONDS, result.seconds.get("total", 0))
    runs: list[tuple[Threat, int | None]] = []
    if result.analysis != "verify":
        runs.append((threat, None))
    if result.budget is None and result.impact != 0:
        runs.append((threat, _BUDGET))
    if not result.features:
        runs += (
            (single, None) for single in _single_features(threat, policy.match(model).features)
        )
    for each, budget in runs:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise LimitError("They would take too long.", reason=Reason.TIME_LIMIT)
        yield verifier(model, policy, query, each, budget=budget, timeout=seconds, exact=False)


def _telling_threat(
    result: Result, features: str = "all", norm: str = "linf", clip: bool = False
) -> Threat | None:
    """The threat whose budget curve and run say most about the result."""
    if result.analysis == "verify":
        return result.threat
    if result.analysis == "radius" and result.radius is not None:
        return Threat(features, min(result.radius + 1, result.radius_limit or 0), norm, clip)
    impacts = {(r.feature, r.epsilon): r.verified and r.verified.impact for r in result.features}
    if not any(impacts.values()):
        return None
    feature, epsilon = max(impacts, key=lambda place: impacts[place] or 0)
    return Threat(feature, epsilon, norm, clip)


def _single_features(threat: Threat, observed: tuple[str, ...]) -> Iterator[Threat]:
    """Each feature of the threat alone, at a few ε up to its own."""
    greatest = threat.epsilon
    steps = {-(-greatest * column // _MAP_COLUMNS) for column in range(1, _MAP_COLUMNS + 1)}
    for feature in observed:
        own = threat.epsilons.get(feature, threat.epsilons.get("all", 0))
        for epsilon in sorted(step for step in {*steps, own} if 0 < step <= own):
            yield Threat(feature, epsilon, threat.norm, threat.clip)
