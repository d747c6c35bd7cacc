"""A second pass in fractions, for a verdict that hangs on the solver's error.

Only the weights become fractions. Guards and updates stay in doubles, so that this pass settles
the very model that the first one bounded. The setting `exact` may build another.
"""

from __future__ import annotations

from fractions import Fraction

from msgspec.structs import replace

from feint.engine.attacked import judge_attacked
from feint.engine.explorer import Explorer
from feint.engine.scope import scope_of
from feint.engine.solving import solve_clean
from feint.engine.verdict import Judgement, judge
from feint.ir.query import Query
from feint.support.errors import UndecidedError
from feint.support.spelling import setting

MAX_WORK = 20_000_000
"""Transitions times the step bound (or 10), beyond which the user must ask for the pass."""
MAX_SECONDS = 60
"""For the second pass, unless a timeout is given."""

_TOO_CLOSE = "The value is too close to the bound for floating point to tell."


def decide_exactly(
    explorer: Explorer,
    query: Query,
    first: Judgement,
    alpha: Fraction | None = None,
) -> Judgement:
    """`first`, unless only rounding leaves it undecided and exact values can be had."""
    watch, log, flag = explorer.watch, explorer.log, setting("exact", True)
    is_too_close = first.verdict == "undecided" and first.complete and not first.may_stall
    is_undefined = alpha is not None and first.impact and first.impact.is_undefined
    if explorer.settings.exact or not is_too_close or is_undefined:
        return first
    transitions = len((first.attacked or first.clean).explored.sparse.target)
    if transitions * (scope_of(query.objective).horizon or 10) > MAX_WORK:
        log.note(
            f"{_TOO_CLOSE} {flag} settles it, but may take long on a model of this size.",
            kind="open",
        )
        return first
    exact = replace(
        explorer,
        settings=replace(explorer.settings, exact=True),
        watch=watch.with_timeout(MAX_SECONDS) if watch.timeout is None else watch,
    )
    notes = len(log.notes)
    try:
        clean = solve_clean(exact, query)
        second = (
            judge_attacked(exact, query, clean, alpha) if first.attacked else judge(query, clean)
        )
        if second.complete:
            return second
        obstacle = f"The exact computation did not finish; {flag} gives it more time."
    except UndecidedError as error:
        obstacle = str(error)
    log.keep_first_notes(notes)
    log.note(f"{_TOO_CLOSE} {obstacle}", kind="open")
    return first
