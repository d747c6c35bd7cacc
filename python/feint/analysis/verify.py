"""The worst case under every attack within a threat."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Unpack

from feint.analysis.engine.attackers import OptimalAttacker
from feint.analysis.engine.evidence import Evidence
from feint.analysis.engine.exact_pass import decide_exactly
from feint.analysis.engine.optimal_attack import OptimalAttack
from feint.analysis.engine.safety import decide_safety
from feint.analysis.engine.setup import bind_policy, compile_query, refuse_unverifiable, start
from feint.analysis.engine.solving import solve_under
from feint.analysis.engine.starts import report_starts
from feint.analysis.engine.summary import summarise
from feint.analysis.engine.verdict import parse_alpha
from feint.analysis.options import Options
from feint.analysis.results import Result
from feint.explore.explorer import Explorer
from feint.explore.relevance import relevant_program
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import UsageError
from feint.support.files import PathLike
from feint.support.limits import MAX_BUDGET
from feint.threats.real_perturbations import perturbations_of
from feint.threats.threat import (
    Threat,
)


def verify(
    model: Model,
    policy: Policy,
    query: Query | PathLike,
    threat: Threat,
    alpha: float | str | Fraction | None = None,
    *,
    budget: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """The clean value of a property, its worst case under `threat`, and the impact.

    Args:
        model: the world that the policy acts in.
        policy: the policy whose observations are attacked.
        query: one property, as text, as a file, or from `model.queries`.
        threat: what the attacker may do.
        alpha: the policy is robust if the impact is at most this.
        budget: the number of steps on which the attacker may change the action.
        **options: see `Options`.

    Returns:
        A result with `clean`, `attacked` and `impact`, and a `verdict` if there is an α or a
        threshold. Its `attack()` reaches the worst case.

    Raises:
        UsageError: an argument is out of range, or does not fit the others.
        ModelError: the model or the property is malformed, or a reached state is illegal.
        PolicyError: the policy does not fit the model, or gives unusable scores.
        UndecidedError: nothing can be proved. A limit that leaves bounds is no error.

    Example:
        >>> threat = feint.Threat(["fuel"], epsilon=2)
        >>> feint.verify(model, policy, 'Pmax=? [ F "empty" ]', threat, alpha=0.05).verdict
        'not robust'
    """
    settings, watch, log = start(model, options)
    if not isinstance(threat, Threat):
        raise UsageError('`verify` needs a Threat, such as feint.Threat(["fuel"], epsilon=1).')
    tolerated = parse_alpha(alpha)
    budget = None if budget is None else whole_number(budget, "The budget", 0, MAX_BUDGET)

    query = compile_query(model, query, log, exact=settings.exact)
    refuse_unverifiable(query)

    bound = bind_policy(model, policy, threat.margin, settings, watch, log, options.get("cache"))
    attacker = OptimalAttacker(perturbations_of(bound, threat), settings, budget)
    explorer = Explorer(relevant_program(query, bound, settings, log), bound, settings, watch, log)

    outcome = decide_safety(explorer, query, attacker) if tolerated is None else None
    if outcome is None:
        clean = solve_under(explorer, query)
        outcome = attacker.judge(explorer, query, clean, tolerated)
        outcome = decide_exactly(explorer, query, outcome, attacker, tolerated)

    found = OptimalAttack(model, explorer, query, attacker, outcome)
    if cache := options.get("cache"):
        cache._verified = found
    untimed: Options = options | {"timeout": None, "progress": None, "cache": None}
    again = partial(verify, model, policy, query, threat, alpha, budget=budget, **untimed)

    assert outcome.attacked is not None
    attacked, curves = outcome.attacked, query.directions if budget is not None else ()
    return Result(
        "verify",
        threat=attacker.allowed.threat,
        alpha=None if tolerated is None else float(tolerated),
        budget=budget,
        by_budget={d: attacked.by_budget(d) for d in curves if attacked.solutions[d].complete},
        by_budget_bounds={
            d: attacked.bounds(d) for d in curves if not attacked.solutions[d].complete
        },
        _evidence=Evidence(found, again),
        **report_starts(explorer, query, outcome, attacker),
        **summarise(explorer, query, outcome),
    )
