"""The worst case under every attack within a threat."""

from __future__ import annotations

from fractions import Fraction
from typing import Unpack

from feint.analysis.engine.context import Context
from feint.analysis.engine.optimal_attack import Witnessed
from feint.analysis.engine.summary import describe
from feint.analysis.engine.verdict import parse_alpha
from feint.analysis.engine.worst_case import Baseline, WorstCase, refuse_unverifiable
from feint.analysis.options import Options
from feint.analysis.results import Result
from feint.languages.model import Model
from feint.model.query import Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import UsageError
from feint.support.files import PathLike
from feint.threats.perturbations import Reach
from feint.threats.threat import Threat

MAX_BUDGET = 100_000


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
        query: one property, as text, as a file, or from `model.queries`.
        alpha: the policy is robust if the impact is at most this.
        budget: the number of steps on which the attacker may change the action.
    """
    context = Context(model, policy, options)
    if not isinstance(threat, Threat):
        raise UsageError('`verify` needs a Threat, such as feint.Threat(["fuel"], epsilon=1).')
    bound = parse_alpha(alpha)
    budget = None if budget is None else whole_number(budget, "The budget", 0, MAX_BUDGET)
    query = context.compile(query)
    refuse_unverifiable(query)
    context.connect(threat.epsilon)
    reach = Reach(context, threat)
    worst_case = WorstCase(context, query, reach, Baseline(context, query), bound, budget)
    judged = worst_case.judge()
    assert judged.attacked is not None
    curves, bounds = {}, {}
    for direction in query.directions if budget is not None else ():
        if judged.attacked.solutions[direction].complete:
            curves[str(direction)] = judged.attacked.by_budget(direction)
        else:
            bounds[str(direction)] = judged.attacked.bounds(direction)
    resolved = Threat(reach.epsilons, norm=threat.norm, clip=threat.clip)
    return Result(
        "verify",
        threat=resolved,
        alpha=None if bound is None else float(bound),
        budget=budget,
        by_budget=curves,
        by_budget_bounds=bounds,
        _evidence=Witnessed(worst_case, judged, resolved),
        **describe(context, query, judged),
    )
