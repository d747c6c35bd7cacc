"""The direction of harm.

In `Pmax=? [ F "goal" ]`, the max may be the attacker's aim or the agent's. So unless the user has
said which direction is harmful, "robust" needs the impact to be within α in both.
"""

from __future__ import annotations

import dataclasses
from fractions import Fraction

from msgspec.structs import replace

from feint.engine.attacked import judge_attacked
from feint.engine.exact_pass import decide_exactly
from feint.engine.explorer import Explorer
from feint.engine.solving import Solved, solve_clean
from feint.engine.ties import OPPOSITE
from feint.engine.verdict import Judgement
from feint.ir.query import Direction, Query
from feint.support.checks import one_of
from feint.support.choices import Harm
from feint.support.errors import UndecidedError, UsageError
from feint.support.spelling import setting

_HARM: dict[Direction, Harm] = {"max": "up", "min": "down"}


def directed(query: Query, harm: Harm | None, alpha: Fraction | None) -> tuple[Query, Harm | None]:
    """The query in the direction of harm, and that direction if `harm` or a threshold names it."""
    if harm is not None:
        one_of(harm, "harm", list(_HARM.values()))
    if query.threshold:
        own = _HARM[query.directions[0]]
        if alpha is not None and harm not in (None, own):
            raise UsageError(
                f"The bound of {query.text} is broken by pushing its value {own}, but the harm is "
                f"{harm}. Leave out {setting('harm')}, or judge the impact on the property with =? "
                "instead.",
                argument="query",
            )
        return query, own
    if harm is None:
        return query, None
    return dataclasses.replace(query, directions=("max" if harm == "up" else "min",)), harm


def judge_harm(
    explorer: Explorer,
    query: Query,
    clean: Solved,
    alpha: Fraction | None,
    harm: Harm | None,
) -> Judgement:
    """The attacked run in the query's directions, and in the other if "robust" hangs on it."""
    own = decide_exactly(explorer, query, judge_attacked(explorer, query, clean, alpha), alpha)
    if alpha is None or harm or len(query.directions) > 1 or own.verdict != "robust":
        return own
    assert own.attacked is not None
    way = OPPOSITE[query.directions[0]]
    other = dataclasses.replace(query, directions=(way,))
    moved = "raise" if way == "max" else "lower"
    ask = f"Say which direction is harmful, with {setting('harm', 'up')} or "
    ask += f"{setting('harm', 'down')}."
    try:
        clean = _turned(explorer, other, clean)
        judgement = judge_attacked(explorer, other, clean, alpha, own.attacked.explored)
        judgement = decide_exactly(explorer, other, judgement, alpha)
    except UndecidedError as error:
        explorer.log.note(
            f"How far an attack can {moved} the value is unknown. {error}", error.reason
        )
        explorer.log.note(ask, kind="advice")
        return replace(own, verdict="undecided")
    assert judgement.impact is not None
    opposite = dataclasses.replace(judgement.effect([way]), clean=judgement.clean.values([way]))
    if judgement.impact.upper <= alpha:
        return replace(own, opposite=opposite)
    can = "can" if judgement.impact.lower > alpha else "may be able to"
    explorer.log.note(f"An attack {can} {moved} the value by more than α. {ask}", kind="advice")
    return replace(own, opposite=opposite, verdict="undecided")


def _turned(explorer: Explorer, query: Query, clean: Solved) -> Solved:
    """The clean run in the one direction of `query`."""
    (way,), sparse = query.directions, clean.explored.sparse
    if way in clean.solutions:
        return clean
    # Bounds may come from another part of the model too, which has choices where this has none.
    if len(sparse.decision) > sparse.states or query.filter or sparse.frontier.any():
        return solve_clean(explorer, query)
    return Solved(clean.explored, {way: clean.solutions[OPPOSITE[way]]})
