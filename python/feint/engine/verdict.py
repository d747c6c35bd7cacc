"""From values to an impact and a verdict. Every verdict rests on proved bounds."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint.engine.solving import Solved
from feint.ir.query import Direction, Query, RewardToTarget
from feint.results.result import Effect, Starts, Verdict
from feint.solver.problem import Solution
from feint.support.errors import UsageError

Number = Fraction | float

STALLING = (
    "Such a run counts as infinite reward, so the least value overlooks it and proves nothing. "
    "Ask about the reward within k steps instead, with C<=k."
)
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Impact(Struct, frozen=True):
    value: float
    lower: Number
    upper: Number
    direction: Direction
    complete: bool = True
    moves: Literal["up", "down"] | None = None
    is_undefined: bool = False
    """It hangs on the difference of two infinite values, so only its bounds hold."""


class Judgement(Struct, frozen=True):
    clean: Solved
    attacked: Solved | None = None
    impact: Impact | None = None
    verdict: Verdict | None = None
    may_stall: bool = False
    """The verdict is withheld, as the attack may keep the policy from the target of R [ F ]."""
    starts: Starts | None = None
    """If a safety search has counted them."""
    opposite: Effect | None = None
    """Against the query's direction, if the verdict needed that."""

    @property
    def complete(self) -> bool:
        parts = (self.clean, self.attacked, self.impact)
        return all(part is None or part.complete for part in parts)

    def effect(self, directions: Iterable[Direction]) -> Effect:
        impact = self.impact
        assert self.attacked is not None and impact is not None
        values, miss = self.attacked.values(directions), miss_probability(self.attacked)
        if impact.complete and not impact.is_undefined:
            return Effect(values, impact.value, None, miss, impact.moves, self.opposite)
        bounds = float(impact.lower), float(impact.upper)
        return Effect(values, None, bounds, miss, impact.moves, self.opposite)


def judge(
    query: Query,
    clean: Solved,
    attacked: Solved | None = None,
    alpha: Fraction | None = None,
    *,
    is_fixed: bool = False,
    favourable: Mapping[Direction, Solution] | None = None,
) -> Judgement:
    """The impact of the worst or of a fixed attack, if there is one, and the verdict.

    If the clean run has ties, `favourable` holds its values when they are broken for the best.
    """
    if attacked is None:
        return Judgement(clean, verdict=_verdict(query, clean, None, None))
    attacked = attacked.filtered(query.filter)
    impact = _impact(clean, attacked, query.directions, favourable or {}, is_fixed=is_fixed)
    verdict = _verdict(query, attacked, impact, alpha)
    if verdict == "robust" and _may_stall(query, attacked):
        return Judgement(clean, attacked, impact, "undecided", may_stall=True)
    return Judgement(clean, attacked, impact, verdict)


def parse_alpha(alpha: float | str | Fraction | None) -> Fraction | None:
    """The decimal that was written, not the double nearest to it."""
    if alpha is None:
        return None
    try:
        # The float comes first, as an exponent of nine digits would keep Fraction busy for hours.
        if "/" in str(alpha) or float(alpha) == 0 or 1e-300 < float(alpha) < 1e300:
            value = Fraction(str(alpha)) if "/" in str(alpha) or float(alpha) else Fraction(0)
            if value >= 0:
                return value
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise UsageError(f"α must be a number that is not negative, such as 0.05, not {alpha!r}.")


def _impact(
    clean: Solved,
    attacked: Solved,
    directions: Iterable[Direction],
    favourable: Mapping[Direction, Solution],
    *,
    is_fixed: bool,
) -> Impact:
    """The greatest over directions and initial states. A fixed attack's counts either way."""
    directions = sorted(directions)  # "max" first, to win a draw
    if attacked.is_unattacked:
        return no_impact(clean, directions)
    parts = []
    for direction in directions:
        # Another machine may break the clean run's ties the other way.
        tied = [favourable[direction]] if favourable else []
        for before in (clean.solutions[direction], *tied):
            after = attacked.solutions[direction]
            if is_fixed or direction == "max":
                parts.append(replace(_excess(after, before, direction), moves="up"))
            if is_fixed or direction == "min":
                parts.append(replace(_excess(before, after, direction), moves="down"))
    greatest = max(parts, key=lambda part: part.value if part.complete else part.lower)
    return Impact(
        greatest.value,
        max(part.lower for part in parts),
        max(part.upper for part in parts),
        greatest.direction,
        all(part.complete for part in parts),
        greatest.moves if greatest.lower > 0 else None,
        any(part.is_undefined for part in parts) and greatest.lower < math.inf,
    )


def no_impact(clean: Solved, directions: Iterable[Direction]) -> Impact:
    """That of an attacker who changes no action."""
    directions = sorted(directions)
    if any(_share_infinity(clean.solutions[way], clean.solutions[way]) for way in directions):
        return Impact(0.0, 0.0, math.inf, directions[0], is_undefined=True)
    return Impact(0.0, 0.0, 0.0, directions[0])


def _share_infinity(high: Solution, low: Solution) -> bool:
    """Whether, from some initial state, `high` is at most `low` only as the same infinity."""
    return bool((np.isinf(high.upper[-1]) & (high.upper[-1] == low.lower[-1])).any())


def _excess(high: Solution, low: Solution, direction: Direction) -> Impact:
    """By how much `high` exceeds `low` at most, over the initial states, and at least 0."""
    if high.exact is not None and low.exact is not None:
        pairs = zip(high.exact[-1], low.exact[-1], strict=True)
        exact = max((a - b for a, b in pairs if a > b), default=Fraction(0))
        found = Impact(float(exact), exact, exact, direction)
    else:
        found = Impact(
            _greatest_difference(high.value[-1], low.value[-1], None),
            _greatest_difference(high.lower[-1], low.upper[-1], -math.inf),
            _greatest_difference(high.upper[-1], low.lower[-1], math.inf),
            direction,
            high.complete and low.complete,
        )
    if _share_infinity(high, low):
        return replace(found, upper=math.inf, is_undefined=True)
    return found


def _greatest_difference(
    high: NDArray[np.float64], low: NDArray[np.float64], round_towards: float | None
) -> float:
    exceeds = high > low
    high, low = high[exceeds], low[exceeds]
    difference = high - low
    if round_towards is not None:
        is_exact = (high == 0) | (low == 0) | np.isinf(difference)
        difference = np.where(is_exact, difference, np.nextafter(difference, round_towards))
        # Rounding up must not take an impact on a probability beyond 1.
        difference = np.where(low > 0, np.minimum(difference, high), difference)
    return float(difference.max(initial=0.0))


def _verdict(
    query: Query, solved: Solved, impact: Impact | None, alpha: Fraction | None
) -> Verdict | None:
    """Whether the impact is at most α and the values meet the property's threshold."""
    outcomes = []
    if alpha is not None and impact is not None:
        outcomes.append({impact.lower <= alpha, impact.upper <= alpha})
    if query.threshold is not None:
        meets = RELATIONS[query.threshold.relation]
        for direction in query.directions:
            exact = solved.values([direction]).exact.get(direction)
            ends = solved.bounds(direction)[-1] if exact is None else (exact,)
            outcomes.append({meets(end, query.threshold.value) for end in ends})
    if not outcomes:
        return None
    if {False} in outcomes:
        return "not robust"
    return "robust" if all(each == {True} for each in outcomes) else "undecided"


def miss_probability(solved: Solved) -> float | None:
    misses = [s.miss[-1].max() for s in solved.solutions.values() if s.miss is not None]
    return float(max(misses)) if misses else None


def _may_stall(query: Query, attacked: Solved) -> bool:
    if not isinstance(query.objective, RewardToTarget) or "min" not in query.directions:
        return False
    return miss_probability(attacked) is not None or not attacked.solutions["min"].complete
