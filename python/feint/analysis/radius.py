"""The greatest ε for which a policy is still robust."""

from __future__ import annotations

from fractions import Fraction
from typing import Unpack

from feint.analysis.engine.context import Context
from feint.analysis.engine.precision import Judged
from feint.analysis.engine.summary import describe
from feint.analysis.engine.verdict import parse_alpha
from feint.analysis.engine.worst_case import Baseline, WorstCase, refuse_unverifiable
from feint.analysis.options import Options
from feint.analysis.results import Effect, Result, Verdict
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import LimitError, UsageError
from feint.support.files import PathLike
from feint.threats.perturbations import Reach
from feint.threats.threat import MAX_EPSILON, Features, Threat, parse_features


def radius(
    model: Model,
    policy: Policy,
    query: Query | PathLike,
    features: Features,
    alpha: float | str | Fraction | None = None,
    *,
    limit: int = 64,
    norm: str = "linf",
    clip: bool = False,
    **options: Unpack[Options],
) -> Result:
    """The greatest ε, up to `limit`, for which the policy is proved (ε, α)-robust.

    A property with a threshold needs no α. A feature with an ε of its own keeps it.
    """
    context = Context(model, policy, options)
    bound = parse_alpha(alpha)
    limit = whole_number(limit, "The search limit", 1, MAX_EPSILON)
    own = parse_features(features)
    if None not in own.values():
        raise UsageError("Every feature has an ε of its own, which leaves no radius to look for.")
    query = context.compile(query)
    refuse_unverifiable(query)
    if bound is None and query.threshold is None:
        raise UsageError("A radius needs --alpha, or a property with a threshold such as P<=0.05.")
    baseline = Baseline(context, query)
    effects: dict[int, Effect] = {}

    def threat(size: int) -> Threat:
        epsilons = {name: size if given is None else given for name, given in own.items()}
        return Threat(epsilons, norm=norm, clip=clip)

    def verdict_at(size: int) -> Verdict | None:
        try:
            judged = WorstCase(
                context, query, Reach(context, threat(size)), baseline, bound
            ).judge()
        except LimitError as error:
            context.note(f"At ε = {size}: {error}")
            return "undecided"
        assert judged.impact is not None and judged.attacked is not None
        effects[size] = judged.impact.effect(judged.attacked, query.directions)
        return judged.verdict

    context.connect(threat(limit).epsilon)
    Reach(context, threat(limit))  # Refuses a bad feature before any work.
    # The worst case only grows with ε. So double it, and then bisect.
    robust, failing, failure = -1, limit + 1, None
    while failing - robust > 1:
        size = (robust + failing) // 2 if failure else min(max(2 * robust, robust + 1), limit)
        verdict = verdict_at(size)
        if verdict == "robust":
            robust = size
        else:
            failing, failure = size, verdict
    if failure is None:
        context.note(f"The search ended at its limit of {limit}; the radius may be greater.")
    elif failure == "undecided":
        context.note(f"ε = {failing} is undecided, so the radius may be greater.")
    elif robust < 0:
        context.note("The property fails even at ε = 0, so there is no radius.")
    verdict = failure if robust < 0 else None
    fields = describe(context, query, Judged(baseline(context.exact), None, None, verdict))
    fields["complete"] = failure != "undecided"
    return Result(
        "radius",
        threat=threat(max(robust, 0)),
        alpha=None if bound is None else float(bound),
        radius=robust if robust >= 0 else None,
        radius_limit=limit,
        by_epsilon=dict(sorted(effects.items())),
        **fields,
    )
