"""A proof of safety on boxes of states, where starts or counters make too many states to list."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from feint import _core
from feint.agents.batch import Ints
from feint.agents.bounds.circuit import ObstacleError
from feint.agents.bounds.policy import circuit_of
from feint.channels.controller import Enumeration
from feint.engine.explorer import Explorer
from feint.engine.relevance import counters_in_guards
from feint.engine.safety_search import Searched, search_briefly, violating_rows
from feint.engine.scope import scope_of
from feint.ir.query import Query

LEAST_STARTS = 10**6
"""In one box. Fewer are as quickly listed."""
_MOST_WORK, _MOST_WORK_WIDENED = 2e11, 5e10
_TIME_SHARE = 0.3
_UNLIMITED = (-(2**62), 2**62)


def prove_on_boxes(explorer: Explorer, query: Query) -> Searched | None:
    """A proof, or a violating run to which the boxes point. None if they settle nothing."""
    is_bounded = isinstance(explorer.controller, Enumeration | None) and not explorer.program.table
    if not (is_bounded and explorer.settings.uses("box-search")):
        return None
    has_free_starts = _core.least_starts(explorer.dynamics) >= LEAST_STARTS
    if has_free_starts and (found := _search_boxes(explorer, query)):
        return found
    policy = explorer.policy if explorer.controller else None
    counters = counters_in_guards(explorer.program, query, policy)
    if not counters or explorer.settings.counts_starts:
        return None
    # Wide ranges do not show that many states are reached.
    first = search_briefly(explorer, query, _TIME_SHARE)
    if first.is_complete or first.is_violated:
        return first if first.is_safe else None
    return _search_boxes(explorer, query, counters)


def _search_boxes(explorer: Explorer, query: Query, widened: Sequence[int] = ()) -> Searched | None:
    scope = scope_of(query.objective)
    with explorer.log.phase("explore"):
        try:
            actions, work_of_cell = _box_actions(explorer)
        except ObstacleError:
            return None
        watch = explorer.watch.part(_TIME_SHARE, 0.5)
        is_safe, boxes, start_boxes, first, suspects, scaled = _core.search_boxes(
            explorer.dynamics,
            actions,
            explorer.controlled,
            scope.atoms,
            scope.decided_by,
            violating_rows(query),
            _MOST_WORK_WIDENED if widened else _MOST_WORK,
            work_of_cell,
            widened,
            watch.max_states,
            lambda _: watch.exceeded() is not None,
        )
    if not is_safe:
        if widened or not len(suspects):
            return None
        return _violation_from(explorer, query, suspects[:, 0])
    explorer.record(boxes, False, scaled)
    starts = start_boxes * math.prod(high - low + 1 for low, high in first.tolist())
    starts += explorer.program.has_extra_start
    return Searched(True, False, boxes, starts, 0, first[:, :1].T, on_boxes=True)


def _violation_from(explorer: Explorer, query: Query, start: Ints) -> Searched | None:
    """Among so many starts, neither the listing nor a random walk may ever come to this one."""
    program = explorer.program
    pairs = zip(program.variables, start.tolist(), strict=True)
    variables = tuple(variable._replace(initial=value) for variable, value in pairs)
    alone = replace(program, variables=variables, initial_condition=None)
    found = search_briefly(explorer.in_program(alone), query, _TIME_SHARE)
    return replace(found, is_complete=False) if found.is_violated else None


def _box_actions(explorer: Explorer) -> tuple[_core.BoxActions | None, float]:
    """Bounds on the policy, and the work that one of their cells takes."""
    if not isinstance(explorer.controller, Enumeration):
        return None, 0
    policy, allowed = explorer.policy, explorer.controller.allowed
    features = len(policy.ranges)
    bounds = circuit_of(
        policy.matched, range(features), on_inputs=False, needs_values=policy.tie_tolerance > 0
    )
    if bounds.fixed_entries:
        raise ObstacleError("an input of the network is a constant")
    radii = allowed.radii.tolist() if allowed else [0] * features
    limits = policy.ranges if allowed and allowed.threat.clip else [_UNLIMITED] * features
    return _core.BoxActions(policy.core, bounds.circuit, radii, limits), bounds.size * features
