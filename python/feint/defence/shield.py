"""`shield`: build a controller that overrules a policy under attack, and verify it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Unpack, cast

import numpy as np

from feint.agents.policy import Policy
from feint.agents.shield import Shield
from feint.channels.threat import Threat
from feint.defence.case import Case
from feint.defence.properties import Properties
from feint.defence.results import ShieldResult, Unshielded
from feint.defence.shielding.synthesis import Synthesis
from feint.engine.full_model import FullModel
from feint.engine.options import Options
from feint.frontends.gymnasium.front_end import EnvironmentFrontEnd
from feint.frontends.model import Model
from feint.frontends.restart import restarting
from feint.results.result import Result
from feint.solver.solve import TOLERANCE, solve
from feint.support import ledger
from feint.support.checks import whole_number
from feint.support.errors import LimitError, UndecidedError
from feint.support.files import PathLike
from feint.support.notes import note_of
from feint.support.spelling import setting

_PLANNING_SHARE = 0.6
"""The search's share of the time that is left when it begins. The rest is for verifying."""


class _Verified(NamedTuple):
    shield: Shield
    interference: float
    may_pick_disabled: bool
    result: Result
    forgets: bool


@ledger.one_run()
@restarting
def shield(
    model: Model,
    policy: Policy,
    query: Properties,
    threat: Threat,
    out: PathLike | None = None,
    *,
    keep: Properties = (),
    max_sets: int | None = None,
    **options: Unpack[Options],
) -> ShieldResult:
    """Build a shield that tracks the possible states, and overrules `policy` where that helps.

    Its values are verified against an attacker who knows it, and its worst case is never worse
    than that of the policy alone.

    Args:
        model: the model that the policy acts in.
        policy: a deterministic policy.
        query: the property to defend, with the direction in which the attacker pushes. Any
            further ones are reported on, before and after.
        threat: what the attacker may do. Its offsets must be integers.
        out: the file to write.
        keep: properties with a threshold, which must hold with the shield when nobody attacks.
        max_sets: how many sets of states to track before forgetting. By default, as many as
            take about a gigabyte to plan on, or fewer if `max_memory` or `timeout` demands it.
        **options: see `Options`. `timeout` covers the entire call.

    Returns:
        The shield, and the values with it and without.

    Raises:
        UsageError: a shield does not support this property, policy or threat.
        LimitError: the model has too many states or observations to plan on, or a limit came before
            any shield was verified.
        UndecidedError: no shield was found that meets `keep`.

    Example:
        >>> threat = feint.Threat(["fuel"], epsilon=2)
        >>> feint.shield(model, policy, 'Pmin=? [ F "finished" ]', threat).attacked.min
        1.0
    """
    max_sets = None if max_sets is None else whole_number(max_sets, "max_sets", 0)
    case = Case(model, policy, query, threat, keep, out, options, "shield", 1.0)
    goal = case.require_goal("A shield")
    before = case.verify(policy)
    case.value(before.attacked)  # No shield can be judged without it.
    full = case.full_model()
    optimum = _optimum(case, full)
    found, interference, disabled, after, forgets = _best_within_limits(
        case, full, before, goal.worth(optimum), max_sets
    )
    is_complete = not case.notes and case.explorer.log.limit is None
    if out is not None:
        found.save(out)
    verdict = case.verdict(policy, shield=found)
    if forgets:
        case.note(
            "There were too many sets of possible states to track, so after some histories the "
            "shield forgets the past. Its values are verified all the same.",
            "method",
        )
    if _is_no_worse(case, before, after) and not interference:
        case.note("No shield was found that lowers the worst case.")
    _note_deployment(case, found, disabled)
    others = case.compare(policy, policy, shield=found)
    assert before.clean and before.attacked and after.clean and after.attacked
    return ShieldResult(
        found,
        None if out is None else Path(out),
        case.query.text,
        case.direction,
        case.allowed.threat,
        after.clean,
        after.attacked,
        Unshielded(before.clean, before.attacked),
        optimum,
        interference,
        int(found.tables.contexts[:, 0].max()) + 1,
        forgets,
        others,
        is_complete,
        tuple(dict.fromkeys((*after.notes, *case.notes))),
        case.watch.elapsed(),
        about=case.about(),
        verdict=verdict,
    )


def _best_within_limits(
    case: Case, full: FullModel, before: Result, optimum: float, max_sets: int | None
) -> _Verified:
    """If a limit keeps a shield from being verified, a smaller one takes its place.

    That is one without memory, or at last the policy's own decisions. Each limit leaves a note.
    """
    spare = None
    if case.watch.timeout is not None:  # There would be no time for it afterwards.
        with suppress(UndecidedError):
            spare = _best_verified(case, Synthesis(case, full, 0), before)
    for sets in dict.fromkeys((max_sets, 0)):
        case.allot(_PLANNING_SHARE)
        try:
            return _best_verified(case, _searched(case, full, optimum, sets), before)
        except UndecidedError as error:
            if spare is None and (sets == 0 or not isinstance(error, LimitError)):
                raise
            case.notes.append(note_of(error, "The search for a larger shield was given up."))
    assert spare is not None
    return spare


def _searched(case: Case, full: FullModel, optimum: float, max_sets: int | None) -> Synthesis:
    synthesis = Synthesis(case, full, max_sets)
    if limit := synthesis.tracker.limit:
        case.note(f"Tracking stopped early, to stay within {case.watch.describe(limit)}.", "limit")
    try:
        synthesis.search(optimum)
    except LimitError as error:
        case.notes.append(note_of(error))
    return synthesis


def _best_verified(case: Case, synthesis: Synthesis, before: Result) -> _Verified:
    """The first of `_shields` that is as good under attack as none, and keeps what it must."""
    policy = case.matched.policy
    for found, interference, disabled in _shields(case, synthesis):
        case.report("verifying the shield")
        after = case.verify(policy, shield=found)
        if _is_no_worse(case, after, before) and not case.broken(policy, shield=found):
            return _Verified(found, interference, disabled, after, synthesis.tracker.forgets)
    kept = " and ".join(each.text for each in case.agenda.kept)
    raise UndecidedError(
        "No shield was found that is as good under attack as none"
        + (f", and keeps {kept}. Try a looser threshold." if kept else ".")
    )


def _shields(case: Case, synthesis: Synthesis) -> Iterator[tuple[Shield, float, bool]]:
    """The best first, each with its interference and whether it may pick a disabled action."""
    full = synthesis.tracker.game.full
    made_for = {
        **Shield.origin(case.model, case.matched),
        "threat": case.allowed.threat.to_json(),
        "property": case.query.text,
        "masks": case.matched.on_disabled == "mask"
        and not full.enabled[full.enabled.any(axis=1)].all(),
    }
    if case.model.program.environment:
        if case.model.program.environment.states:
            made_for["states"] = _state_views(case)
        made_for["environment_actions"] = list(case.model.program.actions)
    for each in synthesis.ranked():
        disabled = synthesis.may_pick_disabled(each.table)
        if not (disabled and case.matched.on_disabled == "error"):
            yield synthesis.shield(each.table, made_for), each.interference, disabled
    # A mask tells the policy something about the true state that no view does.
    if made_for["masks"]:
        case.allot(1.0)
        forgetful = Synthesis(case, full, 0)
        yield forgetful.shield(forgetful.candidates[0].table, made_for, masked=True), 0.0, False


def _state_views(case: Case) -> dict[str, list[int]]:
    """For a `gym:` model: the view that each of the environment's observations stands for."""
    front_end = cast(EnvironmentFrontEnd, case.model._front_end)
    known, features = front_end.columns(), case.matched.features
    if not {*features} <= known.keys():
        return {}
    assert case.model.program.environment is not None
    rows = zip(*(known[name] for name in features), strict=True)
    pairs = zip(case.model.program.environment.states, rows, strict=True)
    return {str(state): list(map(int, row)) for state, row in pairs}


def _optimum(case: Case, full: FullModel) -> float:
    """The best value of any policy that sees the truth, in the worst initial state."""
    is_max = case.direction == "max"
    found = solve(
        full.sparse,
        case.query.objective,
        "min" if is_max else "max",
        watch=case.watch,
        method=case.explorer.method,
    )
    return full.overall(found.value[-1], np.max if is_max else np.min)


def _is_no_worse(case: Case, new: Result, old: Result) -> bool:
    ours, theirs = (case.value(each.attacked) for each in (new, old))
    is_close = math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return is_close or (ours < theirs) == (case.direction == "max")


def _note_deployment(case: Case, found: Shield, may_pick_disabled: bool) -> None:
    if case.matched.on_disabled == "stop":
        case.note(
            f"Under {setting('on_disabled', 'stop')}, a shield can end a run by picking an "
            f"action that is not enabled, and its values count on that. Use {setting('keep')} "
            "if the agent must also arrive.",
            "assumption",
        )
    elif found.needs_mask:
        case.note(
            "The policy does better than any shield that was found, as its mask shows it part of "
            "the true state. So this shield only raises the alarm, and `step` needs `enabled`.",
            "mask",
        )
    elif may_pick_disabled:
        order = sorted(found.actions) if case.matched.on_disabled == "first" else found.actions
        case.note(
            "The shield may pick an action that is disabled in the true state. Its values assume "
            f"that the first enabled one of these is then taken: {', '.join(order)}.",
            "assumption",
        )
