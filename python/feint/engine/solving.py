"""From an explored model to the values of a property, with proved bounds."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from feint.agents.stopping import STOPPED
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.initial_distribution import averaged
from feint.engine.safety_search import Searched
from feint.engine.tail import is_tight, with_tail
from feint.ir import formulas
from feint.ir.query import (
    BOTH,
    Computed,
    Direction,
    Filter,
    Objective,
    ProbabilityObjective,
    Query,
    RewardToTarget,
)
from feint.results.result import Bounds, Values
from feint.solver.problem import Copies, NeedsExactError, Solution, SparseModel
from feint.solver.solve import solve
from feint.support.errors import LimitError, Reason, UndecidedError

T = TypeVar("T")

_FIRST_SHARES = 0.3, 0.5
"""Of the time and the memory: for the try at all states of a loop that may be endless."""
_LEAST_ROOM = 1000
"""With fewer states, it is not the model that fills the memory."""
_ON_SETS = "The bounds also rest on sets that hold every state of the recurrent network."


@dataclass(frozen=True, eq=False)
class Solved:
    """An explored model with its solution for each direction."""

    explored: Explored
    solutions: dict[Direction, Solution]
    is_unattacked: bool = False
    """The attacker changes no action, so the values are the clean ones by construction."""
    picked: dict[Direction, int] = field(default_factory=dict)
    """Under a filter over the initial states: the one whose value all of them now have."""

    by_start: dict[Direction, Solution] = field(default_factory=dict)
    """Under an initial distribution, `solutions` are the means of these."""
    search: Searched | None = None
    """The safety search that the values come from, if any."""
    lacked_memory: bool = False
    """The solver had no room beside the model."""

    def __post_init__(self) -> None:
        weights, solutions = self.explored.initial_weights, self.solutions
        if weights and any(each.value.shape[1] > 1 for each in solutions.values()):
            means = {way: averaged(each, weights) for way, each in solutions.items()}
            vars(self).update(by_start=solutions, solutions=means)

    @property
    def searched(self) -> int:
        """If the values come from a safety search: the number of states that it saw."""
        return self.search.states if self.search else 0

    @property
    def starts_in_boxes(self) -> int:
        """If they come from a proof on boxes: the number of starts that those hold."""
        return self.search.starts if self.search and self.search.on_boxes else 0

    @property
    def states(self) -> int:
        return self.searched or self.explored.sparse.states

    @property
    def complete(self) -> bool:
        return all(solution.complete for solution in self.solutions.values())

    def filtered(self, kind: Direction | None) -> Solved:
        """With the least or the greatest value of an initial state as the value of each."""
        if kind is None or self.picked:
            return self
        pick = np.argmax if kind == "max" else np.argmin
        picked = {way: int(pick(each.value[-1])) for way, each in self.solutions.items()}
        solutions = {way: _filtered(each, kind) for way, each in self.solutions.items()}
        return dataclasses.replace(self, solutions=solutions, picked=picked)

    def values(self, directions: Iterable[Direction]) -> Values:
        """Over all initial states, at the full budget."""
        known: dict[str, Any] = {}
        bounds, exact = known.copy(), known.copy()
        for direction in directions:
            solution = self.solutions[direction]
            if not solution.complete:
                bounds[direction] = self.bounds(direction)[-1]
                continue
            known[direction] = self.by_budget(direction)[-1]
            if solution.exact is not None:
                exact[direction] = (max if direction == "max" else min)(solution.exact[-1])
        if self.picked and len(known) + len(bounds) == 1:
            known, bounds, exact = map(_under_both, (known, bounds, exact))
        return Values(known.get("min"), known.get("max"), self.states, bounds, exact)

    def by_budget(self, direction: Direction) -> list[float]:
        return _extremes(self.solutions[direction].value, direction)

    def bounds(self, direction: Direction) -> list[Bounds]:
        solution = self.solutions[direction]
        ends = _extremes(solution.lower, direction), _extremes(solution.upper, direction)
        return list(zip(*ends, strict=True))


def _extremes(values: np.ndarray, direction: Direction) -> list[float]:
    # Adding zero turns -0.0 into 0.0.
    return [float(x) + 0.0 for x in (np.max if direction == "max" else np.min)(values, axis=1)]


def _filtered(solution: Solution, kind: Direction) -> Solution:
    columns = solution.value.shape[1]
    arrays: dict[str, Any] = {
        name: np.array([[each] * columns for each in _extremes(getattr(solution, name), kind)])
        for name in ("value", "lower", "upper")
    }
    exact = [[(max if kind == "max" else min)(row)] * columns for row in solution.exact or ()]
    return replace(solution, exact=exact or None, **arrays)


def _under_both(entries: dict[str, Any]) -> dict[str, Any]:
    return {way: entry for entry in entries.values() for way in BOTH}


def solve_clean(explorer: Explorer, query: Query) -> Solved:
    """The values when the agent sees the truth."""

    def solve_both_ways_if_tied(explorer: Explorer, explored: Explored) -> Solved:
        # An impact is measured from the most favourable way to break ties.
        directions = BOTH if explored.has_ties else query.directions
        return solve_explored(explorer, explored, query.objective, directions)

    explorer.log.begin_run(is_attacked=False)
    solve = partial(within_limits, objective=query.objective, solve=solve_both_ways_if_tied)
    return in_fractions_if_needed(explorer.unattacked(), solve).filtered(query.filter)


def in_fractions_if_needed(explorer: Explorer, work: Callable[[Explorer], T]) -> T:
    """Do the work again, on models with their exact weights, if the solver asks for those."""
    try:
        return work(explorer)
    except NeedsExactError:
        if explorer.with_fractions or explorer.settings.exact or explorer.is_stochastic:
            raise
    return work(replace(explorer, with_fractions=True))


def within_limits(
    explorer: Explorer,
    objective: Objective,
    solve: Callable[[Explorer, Explored], Solved],
    explored: Explored | None = None,
    *,
    narrows: bool = True,
) -> Solved:
    """Explore, unless the loop is `explored`, and solve. What does not fit gives bounds.

    A model that leaves the solver no room is let go, and half of it is solved instead.
    """
    if explored is None and narrows and is_endless(explorer):
        return deque(deepening(explorer, objective, solve), maxlen=1).pop()
    scope, log, limited = explorer.scope(objective), explorer.log, explorer
    solved = solve(explorer, explored or explorer.explore(scope))
    while solved.lacked_memory:
        watch = copy.copy(limited.watch)
        watch.max_states = min(solved.states, watch.max_states or solved.states) // 2
        if watch.max_states < max(_LEAST_ROOM, len(solved.explored.sparse.initial)):
            break
        log.note("A part of the model was solved instead.", kind="limit")
        known, had_ties, notes = solved.solutions, solved.explored.has_ties, len(log.notes)
        del solved
        limited = replace(limited, watch=watch)
        solved = solve(limited, limited.explore(scope))
        log.keep_first_notes(notes)
        if solved.explored.has_ties == had_ties:
            solved = _with_bounds(solved, known)
    return narrowed(explorer, objective, solved) if narrows else solved


def is_endless(explorer: Explorer) -> bool:
    """Whether the agent may have more memories than any limit allows, and is explored in rounds."""
    is_open = explorer.controller is not None and explorer.agent.may_be_endless
    return is_open and explorer.settings.uses("likely-first")


def deepening(
    explorer: Explorer, objective: Objective, solve: Callable[[Explorer, Explored], Solved]
) -> Iterator[Solved]:
    """The values if the loop fits, and otherwise ever closer bounds.

    A limit is noted only if the caller asks for more than the last.
    """
    log, watch = explorer.log, explorer.watch
    with log.attempt():
        first = replace(explorer, watch=watch.part(*_FIRST_SHARES))
        best = solve(explorer, first.explore(explorer.scope(objective)))
        limit, explored = log.limit, best.explored
    yield best
    if best.complete or not (limit or explored.sparse.frontier.any()):
        return
    from feint.engine.covers import Progress, enclosures  # It loads much of SciPy.
    from feint.engine.deepening import likeliest_parts

    ways, starts = list(best.solutions), explored.valuations(explored.sparse.initial.astype(int))
    parts, own = likeliest_parts(explorer, objective, ways, starts), _sureness(best)
    on_covers = enclosures(explorer, objective, ways, starts)
    del explored
    # The method that has done less has the next round. One that has ended counts as infinite.
    on_runs, on_sets, has_sets = 0.0, 0.0, False
    while not best.complete and min(on_runs, on_sets) < math.inf:
        if on_sets < on_runs:
            with log.attempt():
                on_sets, bounds = next(on_covers, Progress(math.inf))
            if bounds is None:
                continue
            before = [best.bounds(way) for way in ways]
            best = _with_bounds(best, dict.fromkeys(ways, bounds))
            has_sets |= before != [best.bounds(way) for way in ways]
        else:
            with log.attempt():
                solved = next((solve(explorer, part) for part in parts), None)
            on_runs += solved.states if solved else math.inf
            if solved is None:
                continue
            # The attack is worked out in the model that proves most.
            if (sureness := _sureness(solved)) >= own or solved.complete:
                best, solved, own = solved, best, sureness
            if best.explored.has_ties == solved.explored.has_ties:
                best = _with_bounds(best, solved.solutions)
        if has_sets:
            best = _closed(best, objective)
            log.note(_ON_SETS, kind="method")
        yield best
    if not best.complete:
        limit = limit or Reason.STATE_LIMIT
        log.note(
            "The policy has too many memory states to list, so the bounds come from the likeliest "
            f"runs within {watch.describe(limit)}.",
            limit,
        )


def _closed(solved: Solved, objective: Objective) -> Solved:
    """With the solutions whose bounds have met as complete."""
    if isinstance(objective, RewardToTarget):  # It is still unknown whether a run may stall.
        return solved
    ways = solved.solutions.items()
    closed = {way: replace(each, complete=each.complete or is_tight(each)) for way, each in ways}
    return dataclasses.replace(solved, solutions=closed)


def _sureness(solved: Solved) -> float:
    """How far the values are proved to go in their directions."""
    ends = (
        solved.bounds(way)[-1][0] if way == "max" else -solved.bounds(way)[-1][1]
        for way in solved.solutions
    )
    return sum(max(min(end, 1e300), -1e300) for end in ends)


def narrowed(explorer: Explorer, objective: Objective, solved: Solved) -> Solved:
    """If the model did not fit: with its bounds narrowed by those of its likeliest states."""
    log = explorer.log
    is_cut = log.limit == Reason.STATE_LIMIT and solved.explored.sparse.frontier.any()
    is_open = not solved.complete and (is_cut or log.limit == Reason.MEMORY_LIMIT)
    if not (is_open and explorer.settings.uses("likely-first")):
        return solved
    from feint.engine.likely import explore_likely

    notes, room = len(log.notes), min(solved.states, explorer.watch.max_states or solved.states)
    # The first bounds stand whatever this second try runs into.
    with suppress(UndecidedError):
        if likely := explore_likely(explorer, explorer.scope(objective), room):
            second = solve_explored(explorer, likely, objective, list(solved.solutions))
            solved = _with_bounds(solved, second.solutions)
    log.keep_first_notes(notes)
    return solved


def _with_bounds(solved: Solved, others: dict[Direction, Solution]) -> Solved:
    both = {way: _intersected(own, others.get(way, own)) for way, own in solved.solutions.items()}
    return dataclasses.replace(solved, solutions=both)


def _intersected(first: Solution, second: Solution) -> Solution:
    if first.complete or second.complete:
        return first if first.complete else second
    lower, upper = np.maximum(first.lower, second.lower), np.minimum(first.upper, second.upper)
    return replace(first, value=np.clip(first.value, lower, upper), lower=lower, upper=upper)


def solve_explored(
    explorer: Explorer, explored: Explored, objective: Objective, directions: Iterable[Direction]
) -> Solved:
    """A limit, or a frontier in `explored`, leaves solutions that are only bounds."""
    sparse, settings, log = explored.sparse, explorer.settings, explorer.log
    if any(isinstance(part, Filter) for part in formulas.parts(objective)):
        sparse = replace(sparse, copies=_copies(explorer, explored))
    is_range = isinstance(objective, Computed) and (
        isinstance(objective.expression, Filter) and objective.expression.kind == "range"
    )

    @cache
    def model() -> tuple[SparseModel, Callable[[Solution], Solution] | None]:
        if explored.odds is None:
            return sparse, None
        from feint.engine.chance import split_by_chance

        return split_by_chance(sparse, *explored.odds, explorer.watch)

    solutions: dict[Direction, Solution] = {}
    lacked_memory, is_one_way = False, len(sparse.decision) == sparse.states
    for direction in directions:
        if solutions and (not is_range if isinstance(objective, Computed) else is_one_way):
            solutions[direction] = next(iter(solutions.values()))
            continue
        try:
            with log.phase("solve"):
                parts, mean = model()
                is_one_way = len(parts.decision) == parts.states
                found = solve(
                    parts,
                    objective,
                    direction,
                    budget=explored.budget,
                    exact=settings.exact and not sparse.frontier.any(),
                    watch=explorer.watch,
                    method=replace(explorer.method, in_core=settings.uses("core-solver")),
                )
                whole = with_tail(mean(found) if mean else found, explorer, explored, objective)
        except LimitError as error:
            log.note_unfinished("Solving", error)
            lacked_memory |= error.reason == Reason.MEMORY_LIMIT
            shape = (explored.budget or 0) + 1, len(sparse.initial)
            solutions[direction] = unknown(objective, shape)
        else:
            solutions[direction] = whole
            if not found.complete and not sparse.frontier.any():
                log.note(
                    "Rounding errors leave the value uncertain by more than 10⁻⁶.", kind="open"
                )
    return Solved(explored, solutions, lacked_memory=lacked_memory)


def _copies(explorer: Explorer, explored: Explored) -> Copies | None:
    is_stop = np.array([each.name == STOPPED for each in explored.world.program.variables])
    is_own = ~is_stop & (np.arange(len(is_stop)) < len(explorer.world.program.variables))
    if is_own.all():
        return None
    values = explored.valuations()
    # A state is found before its stopped copy, to which only it leads.
    _, first, group = np.unique(values[:, is_own], True, True, axis=0)
    return Copies(first[group.ravel()], np.asarray(values[:, is_stop].any(axis=1)))


def unknown(objective: Objective, shape: tuple[int, ...]) -> Solution:
    """What holds of any value of this kind."""
    least, greatest = (
        (0.0, 1.0) if isinstance(objective, ProbabilityObjective) else (-np.inf, np.inf)
    )
    return Solution(np.zeros(shape), np.full(shape, least), np.full(shape, greatest), False)
