"""Property impact: through which feature does an attack move a property most?"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from feint.analysis.check import judge_fixed
from feint.analysis.engine.context import Context
from feint.analysis.engine.precision import Judged
from feint.analysis.engine.sampling import Sampler, reward_structure
from feint.analysis.engine.summary import describe, explain_impact
from feint.analysis.engine.verdict import STALLING
from feint.analysis.engine.worst_case import Baseline, WorstCase
from feint.analysis.options import Options
from feint.analysis.results import Effect, FeatureImpact, Result
from feint.explore.scope import focus_of, has_nested_operator
from feint.languages.model import Model
from feint.model.query import Probability, Query
from feint.policies.policy import Policy
from feint.support.checks import whole_number
from feint.support.errors import LimitError, PolicyError, UsageError
from feint.support.files import PathLike
from feint.threats import heuristics
from feint.threats.perturbations import Reach
from feint.threats.threat import ALL, MAX_EPSILON, Features, Threat, parse_features

_DEFAULT_HORIZON = 100


def impact(
    model: Model,
    policy: Policy,
    query: Query | PathLike,
    features: Features = ALL,
    epsilons: Iterable[int] | int = (1,),
    *,
    norm: str = "linf",
    clip: bool = False,
    sri: int | None = None,
    reward: str | None = None,
    horizon: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Result:
    """For each feature and ε: the impact of FGSM on it, beside the verified worst case.

    `result.best` is the feature with the greatest impact, which is the property impact attack.

    Args:
        features: one with an ε of its own, as in "fuel:2", is attacked with that ε alone.
        norm: on a single feature both norms allow the same.
        sri: also sample the drop in return over this many episodes.
        reward: the reward structure of the return; by default the property's, or the first.
        horizon: the steps of an episode; by default the property's step bound, or 100.
        seed: of the episodes.
    """
    context = Context(model, policy, options)
    given = (
        epsilons if isinstance(epsilons, Iterable) and not isinstance(epsilons, str) else [epsilons]
    )
    sizes = sorted({whole_number(size, "ε", 0, MAX_EPSILON) for size in given})
    if not sizes:
        raise UsageError("Give at least one ε.")
    own = parse_features(features)
    threats = [Threat(_with_epsilon(own, size), norm=norm, clip=clip) for size in sizes]
    # A threshold plays no part in an impact, and would start exact passes in vain.
    query = replace(context.compile(query), threshold=None)
    context.connect(max(sizes[-1], threats[-1].epsilon))
    reaches = [Reach(context, threat) for threat in threats]
    cells = dict.fromkeys(
        (name, reach.epsilons[name]) for name in reaches[0].epsilons for reach in reaches
    )
    context.actor.matched.require_gradient(reaches[0].epsilons)
    sampler = None if sri is None else _sampler(context, query, sri, reward, horizon, seed)

    table = _Table(context, query, clip, sampler)
    rows = tuple(table.row(feature, size) for feature, size in cells)
    whole = table.whole_observation(sizes)
    effects = [*whole.values(), *(e for row in rows for e in (row.fgsm, row.verified) if e)]
    judged = Judged(table.baseline(context.exact), None, None, None)
    explain_impact(context, judged)
    fields = describe(context, query, judged)
    fields["complete"] &= table.complete and all(e.impact is not None for e in effects)
    return Result("impact", features=rows, fgsm_all=whole, best=_best(rows), **fields)


def _with_epsilon(features: dict[str, int | None], size: int) -> dict[str, int]:
    return {name: size if own is None else own for name, own in features.items()}


def _sampler(
    context: Context,
    query: Query,
    episodes: int,
    reward: str | None,
    horizon: int | None,
    seed: int,
) -> Sampler:
    structure = reward_structure(context, reward)
    if reward is None and not isinstance(query.objective, Probability):
        structure = query.objective.structure
    if horizon is None:
        horizon = focus_of(query.objective).horizon or _DEFAULT_HORIZON
    return Sampler(
        context,
        structure,
        whole_number(episodes, "The number of episodes", 2, 10_000_000),
        whole_number(horizon, "The horizon", 1, 10_000_000),
        whole_number(seed, "The seed", 0, 2**53),
    )


def _best(rows: tuple[FeatureImpact, ...]) -> str | None:
    """Of those within the solver's error of the greatest impact, the first with the least ε."""
    impacts = [row.impact for row in rows if row.impact is not None]
    if len(impacts) < len(rows):
        return None
    near = min(max(impacts) - 1e-6, max(impacts) * (1 - 1e-6))
    leaders = [row for row, value in zip(rows, impacts, strict=True) if value >= near]
    return min(leaders, key=lambda row: row.epsilon).feature


class _Table:
    def __init__(self, context: Context, query: Query, clip: bool, sampler: Sampler | None) -> None:
        self._context, self._query, self._clip, self._sampler = context, query, clip, sampler
        self.baseline = Baseline(context, query)
        self.complete = True

    def row(self, feature: str, size: int) -> FeatureImpact:
        context, query = self._context, self._query
        reach = self._reach(feature, size)
        verified = drop = None
        if has_nested_operator(query.objective):
            context.note("A property with a nested operator has no verified worst case.")
        else:
            verified = self._effect(WorstCase(context, query, reach, self.baseline).judge())
            if verified.miss_probability and "min" in query.directions:
                context.note(
                    f"Under an attack through {feature} at ε = {size}, the policy may miss the "
                    f"target with probability {verified.miss_probability:.6g}. {STALLING}"
                )
        try:
            if self._sampler:
                drop = self._sampler.drop(heuristics.fgsm(context, reach))
        except LimitError as error:
            context.note(f"Sampling did not finish. {error}")
            self.complete = False
        return FeatureImpact(feature, size, self._fgsm(reach), verified, drop)

    def whole_observation(self, sizes: list[int]) -> dict[int, Effect]:
        try:
            reaches = {size: self._reach(ALL, size) for size in sizes}
            self._context.actor.matched.require_gradient(self._context.actor.matched.features)
        except (PolicyError, UsageError) as error:
            self._context.note(f"FGSM on the whole observation is left out. {error}")
            return {}
        return {size: self._fgsm(reach) for size, reach in reaches.items()}

    def _reach(self, feature: str, size: int) -> Reach:
        return Reach(self._context, Threat({feature: size}, clip=self._clip))

    def _fgsm(self, reach: Reach) -> Effect:
        context = self._context
        recipe = heuristics.fgsm(context, reach)
        return self._effect(judge_fixed(context, self._query, self.baseline, recipe, context.exact))

    def _effect(self, judged: Judged) -> Effect:
        assert judged.impact is not None and judged.attacked is not None
        return judged.impact.effect(judged.attacked, self._query.directions)
