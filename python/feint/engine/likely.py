"""Where a model does not fit: the part of it that likely runs pass through.

Breadth-first search spends its room on every state near the start, however unlikely. The gap
between the bounds is the chance of reaching the frontier, so it shrinks faster if the frontier is
where runs become unlikely.
"""

from __future__ import annotations

from msgspec.structs import replace

from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.scope import Scope

_FIRST_BITS, _MOST_BITS = 8, 120
_MOST_MISSES = 3
_TIME_SHARE = 0.4
_FULL_ENOUGH = 0.7


def explore_likely(explorer: Explorer, scope: Scope, room: int) -> Explored | None:
    """The states on runs of a probability of at least 2⁻ⁿ, for an n at which they about fill
    `room`. It is found by doubling, then bisection. None if no n fits."""
    watch = explorer.watch.part(_TIME_SHARE)
    watch.max_states = room
    explorer = replace(explorer, watch=watch)
    best, fits, overflows, misses = None, 0, None, 0
    while misses < _MOST_MISSES and not watch.exceeded():
        bits = (fits + overflows) // 2 if overflows else min(max(2 * fits, _FIRST_BITS), _MOST_BITS)
        if bits == fits:
            break
        explored = explorer.explore(scope, least_probability=2.0**-bits)
        if explored.sparse.states > room:
            overflows, misses = bits, misses + 1
        else:
            best, fits = explored, bits
            if best.sparse.states > _FULL_ENOUGH * room:
                break
        del explored
    return best
