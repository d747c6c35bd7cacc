"""The last word on a verdict: exact where it hangs on the solver's error, and wary of stalling."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from feint.analysis.engine.context import Context
from feint.analysis.engine.solving import Measured
from feint.analysis.engine.verdict import STALLING, Impact, may_stall
from feint.analysis.results import Verdict
from feint.explore.scope import focus_of
from feint.model.query import Query
from feint.support.errors import UndecidedError

MAX_WORK = 20_000_000
"""Transitions times the step bound (or 10), beyond which only --exact starts the second pass."""
MAX_SECONDS = 60
"""For the second pass, unless a timeout is given."""


@dataclass(frozen=True)
class Judged:
    clean: Measured
    attacked: Measured | None
    impact: Impact | None
    verdict: Verdict | None

    @property
    def complete(self) -> bool:
        return self.clean.complete and (self.attacked is None or self.attacked.complete)


def settled(context: Context, query: Query, judge: Callable[[bool], Judged]) -> Judged:
    """The outcome of `judge(exact)`, computed exactly if that is asked for or needed.

    R [ F ] gets no downward 'robust' if the attack may keep the policy from the target.
    """
    judged = _precise_enough(context, query, judge)
    if judged.verdict == "robust" and judged.attacked and may_stall(query, judged.attacked):
        context.note(f"An attack may keep the policy from ever reaching the target. {STALLING}")
        return replace(judged, verdict="undecided")
    return judged


def _precise_enough(context: Context, query: Query, judge: Callable[[bool], Judged]) -> Judged:
    first = judge(context.exact)
    if context.exact or first.verdict != "undecided" or not first.complete:
        return first
    too_close = "The value is too close to the bound for floating point to tell."
    transitions = len((first.attacked or first.clean).explored.sparse.target)
    if transitions * (focus_of(query.objective).horizon or 10) > MAX_WORK:
        context.note(f"{too_close} --exact settles it, but may take long on a model of this size.")
        return first
    timeout, notes = context.timeout, dict(context.notes)
    context.timeout = context.elapsed() + MAX_SECONDS if timeout is None else timeout
    try:
        second = judge(True)
        if second.complete:
            return second
        obstacle = "The exact computation did not finish; --exact gives it more time."
    except UndecidedError as error:
        obstacle = str(error)
    finally:
        context.timeout = timeout
    context.notes = notes
    context.note(f"{too_close} {obstacle}")
    return first
