"""The greatest ε for which a policy is still robust."""

from __future__ import annotations

from fractions import Fraction
from typing import Unpack

from feint.analysis.engine.attackers import OptimalAttacker
from feint.analysis.engine.exact_pass import decide_exactly
from feint.analysis.engine.setup import bind_policy, compile_query, refuse_unverifiable, start
from feint.analysis.engine.solving import solve_under
from feint.analysis.engine.summary import note_stalling, summarise
from feint.analysis.engine.verdict import Outcome, parse_alpha
from feint.analysis.options import Options
from feint.analysis.results import Effect, Result, Verdict
from feint.explore.explorer import Explorer
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import LimitError, UsageError
from feint.support.files import PathLike
from feint.threats.perturbations import Perturbations
from feint.threats.threat import (
    MAX_EPSILON,
    Features,
    Threat,
    parse_features,
)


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

    Args:
        model: the world that the policy acts in.
        policy: the policy whose observations are attacked.
        query: one property, as text, as a file, or from `model.queries`.
        features: what the attacker may bend, as for `Threat`.
        alpha: the greatest impact that is still robust.
        limit: the greatest ε to try.
        norm: as for `Threat`.
        clip: as for `Threat`.
        **options: see `Options`.

    Returns:
        A result with `radius`, and `by_epsilon` for each ε that was tried.

    Raises:
        UsageError: an argument is out of range, or does not fit the others.
        ModelError: the model or the property is malformed, or a reached state is illegal.
        PolicyError: the policy does not fit the model, or gives unusable scores.
        UndecidedError: nothing can be proved. A limit that leaves bounds is no error.

    Example:
        >>> feint.radius(model, policy, 'Pmax=? [ F "empty" ]', ["fuel"], alpha=0.5).radius
        1
    """
    settings, watch, log = start(model, options)
    tolerated = parse_alpha(alpha)
    limit = whole_number(limit, "The search limit", 1, MAX_EPSILON)
    own = parse_features(features)
    if None not in own.values():
        raise UsageError("Every feature has an ε of its own, which leaves no radius to look for.")
    query = compile_query(model, query, log, exact=settings.exact)
    refuse_unverifiable(query)
    if tolerated is None and query.threshold is None:
        raise UsageError("A radius needs --alpha, or a property with a threshold such as P<=0.05.")

    def threat(size: int) -> Threat:
        epsilons = {name: size if given is None else given for name, given in own.items()}
        return Threat(epsilons, norm=norm, clip=clip)

    margin = threat(limit).epsilon
    bound = bind_policy(model, policy, margin, settings, watch, log, options.get("cache"))
    Perturbations(bound, threat(limit))  # Refuses a bad feature before any work.
    explorer = Explorer(query.program, bound, settings, watch, log)
    clean = solve_under(explorer, query)
    effects: dict[int, Effect] = {}

    def verdict_at(size: int) -> Verdict | None:
        try:
            attacker = OptimalAttacker(Perturbations(bound, threat(size)), settings)
            outcome = attacker.judge(explorer, query, clean, tolerated)
            outcome = decide_exactly(explorer, query, outcome, attacker, tolerated)
        except LimitError as error:
            log.note(f"At ε = {size}: {error}", error.reason)
            return "undecided"
        effects[size] = outcome.effect(query.directions)
        note_stalling(outcome, log)
        return outcome.verdict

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
        log.note(f"The search ended at its limit of {limit}; the radius may be greater.")
    elif failure == "undecided":
        log.note(f"ε = {failing} is undecided, so the radius may be greater.")
    elif robust < 0:
        log.note("The property fails even at ε = 0, so there is no radius.")
    verdict = failure if robust < 0 else None
    fields = summarise(explorer, query, Outcome(clean, verdict=verdict))
    fields["complete"] = failure != "undecided"
    return Result(
        "radius",
        threat=threat(max(robust, 0)),
        alpha=None if tolerated is None else float(tolerated),
        radius=robust if robust >= 0 else None,
        radius_limit=limit,
        by_epsilon=dict(sorted(effects.items())),
        **fields,
    )
