"""Routes through a transition table, towards the entries that an audit has yet to play."""

from __future__ import annotations

import heapq
import math

from feint.languages.gymnasium.table import Table

_RESTART = 50
"""What the end of an episode costs, in steps."""


class Routes:
    """`untried` has the actions left in each state, and loses them as they are taken."""

    def __init__(self, table: Table, untried: dict[int, list[int]]) -> None:
        self._outcomes, self._untried = table.outcomes, untried
        self._ahead: dict[int, int] = {}
        self._hopeless: set[int] = set()
        self.work = 0
        """The outcomes that all searches have looked at."""

    def take(self, state: int) -> int | None:
        """An untried action, or one that leads towards such. None if none can be reached."""
        if left := self._untried.get(state):
            if len(left) == 1:
                del self._untried[state]
                self._ahead.clear()
            return left.pop()
        if state not in self._ahead and state not in self._hopeless:
            self._search(state)
        return self._ahead.get(state)

    def _search(self, start: int) -> None:
        """Dijkstra's search, up to an untried entry or to a route that is known."""
        queue, costs = [(0.0, start)], {start: 0.0}
        came_by: dict[int, tuple[int, int]] = {}
        while queue:
            cost, state = heapq.heappop(queue)
            if state in self._untried or state in self._ahead:
                while state != start:
                    state, action = came_by[state]
                    self._ahead[state] = action
                return
            for action, outcomes in enumerate(
                self._outcomes[state] if cost == costs[state] else ()
            ):
                self.work += len(outcomes)
                risk = _RESTART * sum(each.probability for each in outcomes if each.terminated)
                for chance, target, _, ends in outcomes:
                    total = cost + (1 + risk) / chance
                    is_open = not ends and target not in self._hopeless
                    if is_open and total < costs.get(target, math.inf):
                        costs[target], came_by[target] = total, (state, action)
                        heapq.heappush(queue, (total, target))
        self._hopeless.update(costs)
