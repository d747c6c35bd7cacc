"""The worst case of a threat too wide to enumerate.

The attacker's true options lie between two sets: the actions with a witness, and those that have
not been excluded. Their two models bracket the value. Only the states in which the second model's
best strategy relies on an action without a witness are searched further.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from feint import _core
from feint.analysis.engine.solving import Solved, solve_explored, unknown
from feint.explore.batch import Ints, Poll
from feint.explore.controllers import Access
from feint.explore.explorer import Explored, Explorer
from feint.model.query import Direction, Query
from feint.solver.problem import Solution
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError, UndecidedError

WIDE_FROM = 4096
"""Views a state, beyond which a threat is bracketed."""
MAX_QUERIES = 20_000_000
"""Where refining ends, unless a timeout is given."""
_PRECISION = 1e-6


@dataclass(frozen=True)
class Bracket:
    explorer: Explorer
    query: Query
    search: _core.WitnessSearch
    budget: int | None

    def narrowing(self, views: float) -> Iterator[Solved]:
        """Ever closer bounds, until they meet or no more can be done. A state has `views` views."""
        log = self.explorer.log
        query_limit = log.queries + MAX_QUERIES
        for solved in self._rounds():
            yield solved
            if solved.complete:
                return
            if self.explorer.watch.timeout is None and log.queries > query_limit:
                log.note(
                    f"The search of this wide threat ended after {MAX_QUERIES:,} queries. "
                    "With --timeout it goes on for that long."
                )
                return
        log.note(
            f"With {views:.3g} views a state, some actions could be neither forced nor excluded, "
            "so the worst case is known only within bounds."
        )

    def _rounds(self) -> Iterator[Solved]:
        directions, poll = self.query.directions, self.explorer.poll()
        possible: dict[Direction, Solution] = {}
        while True:
            witnessed = self._solve(directions, is_optimistic=False)
            shape = witnessed.solutions[directions[0]].value.shape
            possible = possible or dict.fromkeys(directions, unknown(self.query.objective, shape))
            yield (solved := _between(witnessed, possible))
            if poll(0):
                return
            still_open = tuple(d for d in directions if not solved.solutions[d].complete)
            optimistic = self._solve(still_open, is_optimistic=True)
            possible, explored = possible | optimistic.solutions, optimistic.explored
            solved = _between(witnessed, possible)
            yield replace(solved, is_unattacked=explored.is_unattacked and not explored.has_ties)
            try:
                if not self._refine(explored, solved, poll):
                    return
            except UndecidedError as error:
                self.explorer.log.note(str(error))
                return

    def _solve(self, directions: tuple[Direction, ...], *, is_optimistic: bool) -> Solved:
        explorer, objective = self.explorer, self.query.objective
        self.search.set_optimistic(is_optimistic)
        explored = explorer.explore(
            explorer.scope(objective), self.search, tolerates_faults=is_optimistic
        )
        return solve_explored(explorer, explored, objective, directions, self.budget)

    def _refine(self, explored: Explored, solved: Solved, poll: Poll) -> bool:
        unwitnessed = explored.access == Access.POSSIBLE
        disputed = [
            self._disputed(explored, direction, solution)
            for direction, solution in solved.solutions.items()
            if not solution.complete
        ]
        states = np.unique(np.concatenate(disputed))
        if not len(states):
            # The gap has another cause: a state with a faulty command, or a draw in value.
            states = explored.owners(unwitnessed | self._faulty_choices(explored))
        batch = self.explorer.batch(self.explorer.valuations(explored, states))
        batch = batch[batch.is_decision]
        with self.explorer.log.phase("explore"):
            return self.search.refine(batch.states, batch.enabled, poll) > 0

    @staticmethod
    def _faulty_choices(explored: Explored) -> np.ndarray:
        return np.repeat(explored.sparse.frontier, np.diff(explored.sparse.first_choice))

    def _disputed(self, explored: Explored, direction: Direction, solution: Solution) -> Ints:
        """The states in which the best optimistic strategy forces an action with no witness."""
        sparse = explored.sparse
        unwitnessed = explored.access == Access.POSSIBLE
        budget = None
        if self.budget is not None:
            budget = int(np.argmin(_are_close(solution.lower, solution.upper).all(axis=1)))
        try:
            with self.explorer.log.phase("solve"):
                rules = optimal_rules(
                    sparse,
                    self.query.objective,
                    direction,
                    budget=budget,
                    reluctance=sparse.costly.astype(np.uint8) + unwitnessed,
                    watch=self.explorer.watch,
                )
        except LimitError:
            raise
        except UndecidedError:
            # No one strategy is best, as for −∞. That says nothing yet of the real attacker.
            return explored.owners(unwitnessed)
        actions = len(self.explorer.policy.controlled)
        owner = np.repeat(np.arange(sparse.states), np.diff(sparse.first_choice))
        doubtful = owner[unwitnessed] * actions + sparse.decision[unwitnessed]
        relied_on = np.isin(rules.state * actions + rules.decision, doubtful)
        return rules.state[relied_on & (rules.decision >= 0)]


def _between(witnessed: Solved, optimistic: dict[Direction, Solution]) -> Solved:
    solutions = {}
    for direction, proved in witnessed.solutions.items():
        possible = optimistic[direction]
        low, high = (proved, possible) if direction == "max" else (possible, proved)
        if proved.exact is None:
            closes = bool(_are_close(low.lower, high.upper).all())
        else:
            closes = proved.exact == possible.exact or bool((low.lower == high.upper).all())
        # What the optimistic attacker can miss only bounds what the real one can.
        if closes and possible.miss is not None:
            closes = proved.miss is not None and bool(_are_close(proved.miss, possible.miss).all())
        complete = closes and proved.complete
        exact = proved.exact if complete else None
        solutions[direction] = Solution(
            proved.value, low.lower, high.upper, complete, exact, proved.miss
        )
    return Solved(witnessed.explored, solutions)


def _are_close(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        size = np.maximum(1, np.minimum(np.abs(lower), np.abs(upper)))
        gap = upper - lower
        return np.asarray((lower == upper) | (np.isfinite(gap) & (gap <= _PRECISION * size)))
