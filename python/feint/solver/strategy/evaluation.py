"""The value of a given strategy, and its likeliest run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import NoReturn

import numpy as np

from feint.model.query import Direction, Objective
from feint.solver.arena import Arena
from feint.solver.bounded.induction import Horizon
from feint.solver.nested import without_nested
from feint.solver.problem import Rules, Solution, SparseModel
from feint.solver.reductions.dispatch import bounded, for_runs
from feint.solver.solve import evaluate, miss_of, solution
from feint.solver.strategy.induced import Obeyed, obeying
from feint.solver.strategy.paths import timed_path, unbounded_path
from feint.support.errors import UsageError
from feint.support.limits import Watch

_DIRECTIONS: tuple[Direction, ...] = ("min", "max")


@dataclass(frozen=True)
class Step:
    state: int
    choice: int
    rule: int
    """The row of the rules that applied, or -1."""


@dataclass(frozen=True)
class Run:
    steps: tuple[Step, ...]
    end: int
    """The state after the last step."""
    probability: float
    """Of these steps, given their choices."""
    loop: int | None
    """For a lasso: the steps from this index on lead back to where they began."""
    truncated: bool
    """The run goes on past the limit."""


def follow(
    model: SparseModel,
    objective: Objective,
    rules: Rules,
    *,
    budget: int | None = None,
    watch: Watch | None = None,
) -> dict[Direction, Solution]:
    """The least and the greatest value that the environment can bring about under `rules`.

    Raises UsageError if the rules don't fit the model, the objective or the budget.
    """
    model, objective = flattened(model, objective, watch)
    obeyed = obeying(Arena.of(model, watch), rules, budget)
    miss = miss_of(obeyed.arena, objective)
    solutions = {}
    for direction in _DIRECTIONS:
        if horizon := _horizon(obeyed, objective, direction):
            values = horizon.values(obeyed.schedule)
        else:
            values = evaluate(obeyed.arena, objective, direction)
        solutions[direction] = solution(values, miss, (1, len(model.initial)))
    return solutions


def likeliest_run(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    rules: Rules,
    *,
    budget: int | None = None,
    limit: int = 200,
    initial: int | None = None,
    watch: Watch | None = None,
) -> Run | None:
    """The likeliest run under `rules` that satisfies the path formula (max) or violates it (min),
    cut to `limit` steps; None if there is none. For rewards, any run counts.

    It starts in the state `initial`, or in any initial state.
    """
    model, objective = flattened(model, objective, watch)
    if initial is not None:
        model = replace(model, initial=np.array([initial], np.uint32))
    obeyed = obeying(Arena.of(model, watch), rules, budget)
    if horizon := _horizon(obeyed, objective, direction):
        path = timed_path(horizon, obeyed.schedule or obeyed.arena.schedule(), limit)
    else:
        # Nodes of a further product are to map back to this one.
        path = unbounded_path(
            for_runs(replace(obeyed.arena, state=None, choice=None), objective, direction)
        )
    if path is None:
        return None

    arena, graph = obeyed.arena, obeyed.arena.graph
    nodes, choices = path.nodes[: limit + 1], path.choices[:limit]
    chances = []
    for choice, successor in zip(choices, nodes[1:], strict=True):
        branches = slice(graph.first_branch[choice], graph.first_branch[choice + 1])
        chances.append(float(graph.probability[branches][graph.target[branches] == successor][0]))
    states = arena.state_of(nodes).tolist()
    steps = map(Step, states, arena.choice_of(choices).tolist(), obeyed.rules_along(nodes).tolist())
    truncated = path.unfinished or len(path.choices) > limit
    return Run(tuple(steps), states[-1], prod(chances), None if truncated else path.loop, truncated)


def flattened(
    model: SparseModel, objective: Objective, watch: Watch | None
) -> tuple[SparseModel, Objective]:
    """Turns inner operators into atoms, which is only sound if no attack can change them."""

    def refuse(*_: object) -> NoReturn:
        raise UsageError("A property with a P or R inside has no single attack.")

    if model.costly.any():
        return without_nested(model, objective, refuse, watch)
    return without_nested(model, objective, evaluate, watch)


def _horizon(obeyed: Obeyed, objective: Objective, direction: Direction) -> Horizon | None:
    horizon = bounded(obeyed.arena, objective, direction)
    if horizon is None and obeyed.schedule is not None:
        raise UsageError("The attack counts steps, but the property has no plain step bound.")
    return horizon
