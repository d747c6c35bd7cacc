"""The wrapper of the core's safety search, which keeps the visited states and nothing else."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from feint import _core
from feint.agents.batch import Ints, Poll
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.scope import scope_of
from feint.ir import formulas
from feint.ir.query import Probability, Query, Until

SMALL = 1_000_000
"""A search goes on after a violation up to so many states, to see if the model is worth solving."""

# The table of states doubles at a stroke.
_MEMORY_SHARE = 0.65


class Searched(Struct, frozen=True, eq=False):
    is_complete: bool
    """Every reachable state was expanded. If not, the counts are of what was seen."""
    is_violated: bool
    states: int
    starts: int
    violating_starts: int
    """Counted only if the search was asked to."""
    run: Ints
    """The valuations from a start to the violation. Without one, those of the first start."""
    on_boxes: bool = False
    """It is a proof on boxes, and `states` counts those."""

    @property
    def is_safe(self) -> bool:
        return self.is_complete and not self.is_violated


def reached_on_violation(query: Query) -> Until | None:
    """The `a U b` that a run satisfies to count against the threshold, as in `P<=0.1 [ F b ]`
    and `P>=0.9 [ G !b ]`. None for any other property."""
    objective = query.objective
    if not (query.threshold and isinstance(objective, Probability)):
        return None
    until, is_negated = formulas.plain_until(objective.path) or (None, False)
    if until is None or until.first > 0 or until.last is not None:
        return None
    wanted = (">", ("min",)) if is_negated else ("<", ("max",))
    is_plain = not (query.filter or formulas.has_nested_operator(objective))
    return until if is_plain and (query.threshold.relation[0], query.directions) == wanted else None


def is_safety(query: Query) -> bool:
    """Whether a single run that reaches some state refutes it, whatever its probability."""
    return (
        query.threshold is not None
        and query.threshold.value == {"<=": 0, ">=": 1}.get(query.threshold.relation)
        and reached_on_violation(query) is not None
        and bool(scope_of(query.objective).decided_by)
    )


def is_violated_in(explored: Explored, query: Query) -> bool:
    """Whether it has a state that refutes a safety property. It must have stopped early."""
    until = reached_on_violation(query)
    assert until is not None
    return bool(formulas.holds(until.right, explored.sparse.atoms.__getitem__).any())


def violating_rows(query: Query) -> list[list[bool]]:
    """Those rows of the scope's `decided_by` that refute a safety property."""
    scope, until = scope_of(query.objective), reached_on_violation(query)
    assert until is not None
    rows = np.array(scope.decided_by, bool)
    violates = formulas.holds(until.right, lambda node: rows[:, scope.atoms.index(node)])
    return list(rows[violates].tolist())


def search(
    explorer: Explorer,
    query: Query,
    time_share: float = 0.9,
    *,
    counts_starts: bool = False,
    known: Searched | None = None,
) -> Searched:
    """Look for a run that refutes a safety property, unless the answer is `known`."""
    found = known or _search(explorer, query, time_share, False)
    if not (counts_starts and found.is_violated):
        return found
    # Counting takes no random walks, so it may reach a limit before it meets the violation.
    counted = _search(explorer, query, time_share, True)
    if counted.is_complete:
        return counted
    return replace(found, is_complete=False, states=max(found.states, counted.states))


def search_briefly(explorer: Explorer, query: Query, time_share: float) -> Searched:
    """The same on the first states only. Another method follows, so it reports no limit."""
    watch = explorer.watch.part(time_share, _MEMORY_SHARE)
    most = min(SMALL, watch.max_states or SMALL)
    return _run(explorer, query, False, most, lambda _: watch.exceeded() is not None)


def _search(explorer: Explorer, query: Query, time_share: float, counts_starts: bool) -> Searched:
    poll = explorer.poll(time_share, _MEMORY_SHARE)
    found = _run(explorer, query, counts_starts, explorer.watch.max_states, poll)
    is_answered = found.is_complete or (found.is_violated and not counts_starts)
    explorer.record(found.states, not is_answered, None)
    return found


def _run(
    explorer: Explorer,
    query: Query,
    counts_starts: bool,
    max_states: int | None,
    poll: Poll,
) -> Searched:
    scope, controller = scope_of(query.objective), explorer.controller
    with explorer.log.phase("explore"), explorer.filling(poll):
        is_complete, is_violated, states, starts, violating, keys, scaled = _core.search_violation(
            explorer.dynamics,
            controller.core(poll) if controller else None,
            explorer.controlled,
            scope.atoms,
            scope.decided_by,
            violating_rows(query),
            SMALL,
            counts_starts,
            max_states,
            explorer.settings.threads,
            poll,
            explorer.settings.uses("outcome-cache"),
            explorer.most_compact,
        )
    explorer.record(states, False, scaled)
    explorer.log.count_near_ties(controller.near_ties if controller else 0)
    run = explorer.dynamics.unpack(keys)
    return Searched(is_complete, is_violated, states, starts, violating, run)
