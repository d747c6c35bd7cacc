"""The worst case of a threat too wide to enumerate.

The attacker's true options lie between two sets: the actions with a witness, and those that have
not been excluded. Their two models bracket the value. Only the states in which the second model's
best strategy relies on an action without a witness are searched further.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from feint import _core
from feint.analysis.engine.context import Context
from feint.analysis.engine.solving import Measured, focus_for, solve_explored, unknown
from feint.explore.controllers import Access, InCore
from feint.explore.explorer import Explored, explore
from feint.model.query import Direction, Objective
from feint.solver.problem import Solution
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError, UndecidedError
from feint.threats.perturbations import Ints, Reach

WIDE_FROM = 4096
"""Views a state, beyond which a threat is bracketed."""
MAX_QUERIES = 20_000_000
"""Where refining ends, unless a timeout is given."""
_PRECISION = 1e-6


@dataclass
class Bracket:
    context: Context
    reach: Reach
    objective: Objective
    directions: tuple[Direction, ...]
    budget: int | None
    exact: bool
    search: _core.WitnessSearch

    def narrow(self, is_enough: Callable[[Measured], bool]) -> Measured:
        """Refine until the bracket closes, `is_enough`, or no more can be done."""
        context = self.context
        query_limit = context.queries + MAX_QUERIES
        for measured in self._rounds():
            if measured.complete:
                return measured
            if is_enough(measured):
                context.note("The search of this wide threat ended once the verdict was settled.")
                return measured
            if context.timeout is None and context.queries > query_limit:
                context.note(
                    f"The search of this wide threat ended after {MAX_QUERIES:,} queries. "
                    "With --timeout it goes on for that long."
                )
                return measured
        context.note(
            f"With {self.reach.neighbourhood.size:.3g} views a state, some actions could be "
            "neither forced nor excluded, so the worst case is known only within bounds."
        )
        return measured

    def _rounds(self) -> Iterator[Measured]:
        shape = None
        hoped: dict[Direction, Solution] = {}
        while True:
            found = self._measure(self.directions, is_optimistic=False)
            shape = shape or found.solutions[self.directions[0]].value.shape
            hoped = hoped or dict.fromkeys(self.directions, unknown(self.objective, shape))
            yield (measured := _between(found, hoped))
            if self.context.must_stop_exploring():
                return
            still_open = [d for d in self.directions if not measured.solutions[d].complete]
            optimistic = self._measure(tuple(still_open), is_optimistic=True)
            hoped = hoped | optimistic.solutions
            measured = _between(found, hoped)
            sparse = optimistic.explored.sparse
            is_untouched = not (sparse.costly.any() or sparse.frontier.any() or optimistic.has_ties)
            yield replace(measured, is_untouched=is_untouched)
            try:
                if not self._refine(optimistic.explored, measured):
                    return
            except UndecidedError as error:
                self.context.note(str(error))
                return

    def _measure(self, directions: tuple[Direction, ...], *, is_optimistic: bool) -> Measured:
        self.search.set_optimistic(is_optimistic)
        explored = explore(
            self.context,
            focus_for(self.context, self.objective),
            InCore(self.search),
            exact=self.exact,
            tolerates_faults=is_optimistic,
        )
        return solve_explored(
            self.context, explored, self.objective, directions, exact=self.exact, budget=self.budget
        )

    def _refine(self, explored: Explored, measured: Measured) -> bool:
        unwitnessed = explored.access == Access.POSSIBLE
        disputed = [
            self._disputed(explored, direction, solution)
            for direction, solution in measured.solutions.items()
            if not solution.complete
        ]
        states = np.unique(np.concatenate(disputed))
        if not len(states):
            # The gap has another cause: a state with a faulty command, or a draw in value.
            states = explored.owners(unwitnessed | self._faulty_choices(explored))
        batch = explored.batch(self.context, states)
        batch = batch[batch.has_say]
        with self.context.phase("explore"):
            poll = self.context.must_stop_exploring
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
            with self.context.phase("solve"):
                rules = optimal_rules(
                    sparse,
                    self.objective,
                    direction,
                    budget=budget,
                    reluctance=sparse.costly.astype(np.uint8) + unwitnessed,
                    watch=self.context,
                )
        except LimitError:
            raise
        except UndecidedError:
            # No one strategy is best, as for −∞. That says nothing yet of the real attacker.
            return explored.owners(unwitnessed)
        actions = len(self.context.actor.controlled)
        owner = np.repeat(np.arange(sparse.states), np.diff(sparse.first_choice))
        doubtful = owner[unwitnessed] * actions + sparse.decision[unwitnessed]
        relied_on = np.isin(rules.state * actions + rules.decision, doubtful)
        return rules.state[relied_on & (rules.decision >= 0)]


def _between(found: Measured, hoped: dict[Direction, Solution]) -> Measured:
    solutions = {}
    for direction, proved in found.solutions.items():
        hope = hoped[direction]
        low, high = (proved, hope) if direction == "max" else (hope, proved)
        if proved.exact is None:
            closes = bool(_are_close(low.lower, high.upper).all())
        else:
            closes = proved.exact == hope.exact or bool((low.lower == high.upper).all())
        # What the optimistic attacker can miss only bounds what the real one can.
        if closes and hope.miss is not None:
            closes = proved.miss is not None and bool(_are_close(proved.miss, hope.miss).all())
        complete = closes and proved.complete
        exact = proved.exact if complete else None
        solutions[direction] = Solution(
            proved.value, low.lower, high.upper, complete, exact, proved.miss
        )
    return Measured(found.explored, solutions)


def _are_close(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        size = np.maximum(1, np.minimum(np.abs(lower), np.abs(upper)))
        gap = upper - lower
        return np.asarray((lower == upper) | (np.isfinite(gap) & (gap <= _PRECISION * size)))
