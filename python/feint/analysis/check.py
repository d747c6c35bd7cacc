"""The value of a property with no attack, or under one that is fixed."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import numpy as np

from feint.analysis.engine.context import Context
from feint.analysis.engine.precision import Judged, settled
from feint.analysis.engine.solving import BOTH, Measured, measure, solve_explored
from feint.analysis.engine.summary import describe
from feint.analysis.engine.verdict import impact_of, verdict_of
from feint.analysis.engine.worst_case import Baseline
from feint.analysis.options import Options
from feint.analysis.results import Result, Values
from feint.explore.controllers import ByRecipe, Recipe
from feint.explore.explorer import explore
from feint.explore.scope import focus_of
from feint.languages.model import Model
from feint.model.query import CumulativeReward, Query
from feint.policies.policy import Policy
from feint.solver.unbounded.total import total_reward
from feint.support.errors import LimitError, UsageError
from feint.support.files import PathLike
from feint.threats import heuristics
from feint.threats.perturbations import Reach
from feint.threats.threat import FGSM, Threat, Timed


def check(
    model: Model,
    policy: Policy | None,
    query: Query | PathLike,
    attack: FGSM | Timed | None = None,
    **options: Unpack[Options],
) -> Result:
    """The value of a property under `policy`, or over the whole model if that is None.

    With an `attack`, also the value under it and the impact. A threshold, as in `P<=0.05 [ … ]`,
    is judged on the attacked value if there is one.
    """
    context = Context(model, policy, options)
    if not isinstance(attack, FGSM | Timed | None):
        raise UsageError(
            "An attack to check is a feint.FGSM or a feint.Timed. Use `replay` for files."
        )
    query = context.compile(query)
    baseline = Baseline(context, query)
    if attack is None:
        if policy is not None:
            context.connect(0)

        def judge(exact: bool) -> Judged:
            return Judged(
                baseline(exact), None, None, verdict_of(query, baseline(exact), None, None)
            )

        return Result("check", **describe(context, query, settled(context, query, judge)))

    context.connect(attack.threat.epsilon)
    reach = Reach(context, attack.threat)
    count = None
    if isinstance(attack, FGSM):
        recipe = heuristics.fgsm(context, reach)
    else:
        recipe = heuristics.timed(context, reach, attack.beta)
    judged = settled(
        context, query, lambda exact: judge_fixed(context, query, baseline, recipe, exact)
    )
    if isinstance(attack, Timed):
        count = _expected_attacks(context, query, recipe)
    result = Result(
        "check",
        threat=Threat(reach.epsilons, norm=attack.threat.norm, clip=attack.threat.clip),
        expected_attacks=count,
        **describe(context, query, judged),
    )
    return replace(result, complete=False) if count and count.bounds else result


def judge_fixed(
    context: Context, query: Query, baseline: Baseline, recipe: Recipe, exact: bool
) -> Judged:
    clean = baseline(exact)
    attacked = measure(
        context, query.objective, query.directions, lambda: ByRecipe(context, recipe), exact=exact
    )
    sparse = attacked.explored.sparse
    if not (sparse.costly.any() or sparse.frontier.any() or clean.has_ties or attacked.has_ties):
        attacked = Measured(attacked.explored, clean.solutions, is_untouched=clean.complete)
    impact = impact_of(clean, attacked, query.directions, is_fixed=True)
    return Judged(clean, attacked, impact, verdict_of(query, attacked, impact, None))


def _expected_attacks(context: Context, query: Query, recipe: Recipe) -> Values:
    # Here stopping where the property is decided is no shortcut, but part of the question.
    focus = focus_of(query.objective)
    explored = explore(context, focus, ByRecipe(context, recipe))
    ones = explored.sparse.costly.astype(np.float64)
    sparse = replace(explored.sparse, reward=ones, nonnegative_rewards=True)
    explored = replace(explored, sparse=sparse)
    if focus.horizon is not None:
        counted = CumulativeReward(0, focus.horizon)
        return solve_explored(context, explored, counted, BOTH, exact=False).values(BOTH)
    try:
        with context.phase("solve"):
            solutions = {each: total_reward(sparse, each, context) for each in BOTH}
    except LimitError as error:
        context.note(f"Counting the attacks did not finish. {error}")
        return Values(states=sparse.states, bounds=dict.fromkeys(BOTH, (0.0, np.inf)))
    return Measured(explored, solutions).values(BOTH)
