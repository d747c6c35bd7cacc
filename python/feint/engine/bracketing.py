"""The worst case of a threat too wide to enumerate, as any with real offsets is.

The attacker's true options lie between two sets: the actions with a witness, and those that have
not been excluded. Their two models bracket the value. Only the states in which the second model's
best strategy relies on an action without a witness are searched further.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from feint.agents.batch import Ints, Poll
from feint.channels.controller import Access
from feint.channels.searches import Optimistic, Search, UnprovedError
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.solving import Solved, narrowed, solve_explored, unknown, within_limits
from feint.ir.query import Direction, Query
from feint.solver.problem import Solution
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError, UndecidedError
from feint.support.limits import Watch
from feint.support.log import Log

WIDE_FROM = 4096
"""Views a state, beyond which a threat is bracketed."""
_PRECISION = 1e-6
_SPARE_STATES = 10_000


class Bracket(Struct, frozen=True):
    explorer: Explorer
    query: Query
    search: Search

    def narrowing(self) -> Iterator[Solved]:
        """Ever closer bounds, until they meet or no more can be done."""
        for solved in self._rounds():
            yield solved
            if solved.complete:
                return
        self.explorer.log.note(self.search.why_open(), kind="open")

    def with_proved_rounding(self, solved: Solved) -> Solved | None:
        """What is left of these bounds under the proved allowance for rounding, if it is known."""
        limits, objective = self.explorer.watch.part(0.5), self.query.objective
        # The run has its result, so a limit that ends this step is none of its own.
        most_states = 4 * solved.explored.sparse.states + _SPARE_STATES
        watch = Watch(
            None if limits.timeout is None else limits.timeout - limits.elapsed(),
            limits.max_memory,
            min(limits.max_states or most_states, most_states),
        )
        proving = Optimistic(self.search, is_proved=True)
        quiet = replace(self.explorer, controller=proving, watch=watch, log=Log())
        try:
            with self.explorer.log.phase("explore"):
                if not self.search.doubts_rounding(quiet.poll()):
                    return solved
                explored = quiet.explore(quiet.scope(objective))
                proved = solve_explored(quiet, explored, objective, self.query.directions)
                return _between(solved, proved.solutions)
        except (UnprovedError, UndecidedError):
            return None

    def _rounds(self) -> Iterator[Solved]:
        explorer, directions, poll = self.explorer, self.query.directions, self.explorer.poll()
        hopeful = replace(explorer, controller=Optimistic(self.search))
        witnessed, optimistic = self._solve(explorer, directions), None
        possible = _anything(witnessed, self.query)
        while True:
            yield (solved := _between(witnessed, possible))
            if poll(0):
                break
            if not self.search.obstacle:
                revision, optimistic = self.search.revision, None  # which frees the last model
                still_open = tuple(d for d in directions if not solved.solutions[d].complete)
                optimistic = self._solve(hopeful, still_open)
                if _is_settled(optimistic.explored):
                    # Each action has a witness or is excluded, so the two models are this one.
                    is_unattacked = optimistic.explored.is_unattacked
                    is_unattacked &= not optimistic.explored.has_ties
                    yield dataclasses.replace(optimistic, is_unattacked=is_unattacked)
                    return
                if revision != self.search.revision:
                    witnessed = self._solve(explorer, directions)
                possible |= optimistic.solutions
                yield (solved := _between(witnessed, possible))
            try:
                if not self._refine((optimistic or witnessed).explored, solved, poll):
                    break
            except UndecidedError as error:
                explorer.log.note(str(error), kind="open")
                break
            witnessed = self._solve(explorer, directions)
        if explorer.log.limit:
            if optimistic:
                possible |= narrowed(hopeful, self.query.objective, optimistic).solutions
            yield _between(narrowed(explorer, self.query.objective, witnessed), possible)

    def _solve(self, explorer: Explorer, directions: tuple[Direction, ...]) -> Solved:
        def solve(limited: Explorer, explored: Explored) -> Solved:
            ways = self.query.directions if _is_settled(explored) else directions
            return solve_explored(limited, explored, self.query.objective, ways)

        return within_limits(explorer, self.query.objective, solve, narrows=False)

    def _refine(self, explored: Explored, solved: Solved, poll: Poll) -> bool:
        explorer = self.explorer
        states = np.arange(explored.sparse.states)
        if not self.search.obstacle:
            unfinished = [(d, each) for d, each in solved.solutions.items() if not each.complete]
            states = np.unique(np.concatenate([self._disputed(explored, *x) for x in unfinished]))
        if not len(states):
            # The gap has another cause: a state with a faulty command, or a draw in value.
            unwitnessed = explored.access == Access.POSSIBLE
            states = explored.owners(unwitnessed | explored.sparse.frontier[explored.sparse.owner])
        batch = dataclasses.replace(explorer.batch(explored.valuations(states)), poll=poll)
        with explorer.log.phase("explore"):
            is_limited = explorer.watch.timeout is None
            return self.search.refine(batch[batch.is_decision], is_limited=is_limited)

    def _disputed(self, explored: Explored, direction: Direction, solution: Solution) -> Ints:
        """The states in which the best optimistic strategy forces an action with no witness."""
        sparse = explored.sparse
        unwitnessed = explored.access == Access.POSSIBLE
        budget = None
        if explored.budget is not None:
            budget = int(np.argmin(_are_close(solution.lower, solution.upper).all(axis=1)))
        try:
            with self.explorer.log.phase("solve"):
                rules = optimal_rules(
                    sparse,
                    self.query.objective,
                    direction,
                    budget=budget,
                    tie_rank=sparse.costly.astype(np.uint8) + unwitnessed,
                    watch=self.explorer.watch,
                    method=self.explorer.method,
                )
        except LimitError:
            raise
        except UndecidedError:
            # No one strategy is best, as for −∞. That says nothing yet of the real attacker.
            return explored.owners(unwitnessed)
        actions = len(self.explorer.policy.controlled)
        doubtful = sparse.owner[unwitnessed] * actions + sparse.decision[unwitnessed]
        relied_on = np.isin(rules.state * actions + rules.decision, doubtful)
        return rules.state[relied_on & (rules.decision >= 0)]


def _is_settled(explored: Explored) -> bool:
    return not ((explored.access == Access.POSSIBLE).any() or explored.sparse.frontier.any())


def only_witnessed(witnessed: Solved, query: Query) -> Solved:
    """What is known of the worst case from some of the attacker's options alone."""
    return _between(witnessed, _anything(witnessed, query))


def _anything(like: Solved, query: Query) -> dict[Direction, Solution]:
    shape = like.solutions[query.directions[0]].value.shape
    return dict.fromkeys(query.directions, unknown(query.objective, shape))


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
