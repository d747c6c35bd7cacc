"""Bellman equations, solved with proved bounds in the core, or exactly."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from feint.ir.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import LOWER, UPPER, Bools, Floats, Numbers, States, Values, certain

if TYPE_CHECKING:
    from feint.solver.direct.lu_host import Room

PRECISION = 1e-9
"""Relative. Far below the promised 1e-6, so that differences of large values keep that too."""


def solve_equations(
    graph: Graph,
    roots: States,
    unknown: Bools,
    direction: Direction,
    *,
    success: Bools | None = None,
    kept: Bools | None = None,
    reward: Numbers | None = None,
    with_choices: bool = False,
    precision: float = PRECISION,
) -> tuple[Values, Floats | None]:
    """By root, the best probability of leaving `unknown` into `success`, or else the best total
    `reward` until it is left. Only `kept` choices count.

    Rewards are not negative, and no total is 0 or infinite. Only strategies that surely leave
    count, so an end component without reward acts as one state. `with_choices` also gives each
    choice its regret: how far it falls short of the best, relatively.
    """
    doubles = None if reward is None else np.asarray(reward, np.float64)
    guess = None
    if not graph.method.in_core and not graph.exact and unknown.any():
        guess = proposed_by_storm(graph, unknown, direction, success, kept, doubles)
    graph.kernel.forget_predecessors()
    flat, shortfall = graph.kernel.solve(
        graph.all_states if graph.exact else roots,
        unknown,
        direction == "max",
        success,
        kept,
        doubles,
        guess,
        precision,
        with_choices or graph.exact,
        _lu_hosts(graph),
        tries_depth_first=graph.method.tries_depth_first,
    )
    values: Values = flat.reshape(3, -1)
    regret = shortfall.astype(np.float64)
    if graph.exact:
        from feint.solver.exact import ExactEquations

        known = graph.zeros(graph.states)
        if success is not None:
            unknown = values[LOWER] != values[UPPER]
            known[values[LOWER] == 1] = 1
        equations = ExactEquations(graph, unknown, known, kept, reward, direction)
        values = certain(equations.solve(roots, regret)[roots])
        regret = equations.regret
    return values, regret if with_choices else None


def greatest_totals(graph: Graph, roots: States, target: Bools, reward: Floats) -> Values:
    """By root, the greatest total of non-negative rewards, or ∞ if a run may miss `target`.

    The core tells that within each component, so no analysis of the whole graph comes first.
    """
    graph.kernel.forget_predecessors()
    flat, _ = graph.kernel.solve(
        *(roots, ~target, True, None, None, reward, None, PRECISION, False),
        _lu_hosts(graph),
        counts_endless_runs=True,
        tries_depth_first=graph.method.tries_depth_first,
    )
    return flat.reshape(3, -1)


def _lu_hosts(graph: Graph) -> Callable[[], object] | None:
    """Makes the hosts of sparse LUs, which share the memory that is free for the first."""
    rooms: list[Room] = []

    def make() -> object:
        from feint.solver.direct.lu_host import LuHost, Room

        if not rooms:  # Two threads may each add one, and both then take the first.
            rooms.append(Room(graph.watch))
        return LuHost(rooms[0])

    return make if graph.method.sparse_lu else None


def proposed_by_storm(
    graph: Graph,
    unknown: Bools,
    direction: Direction,
    success: Bools | None,
    kept: Bools | None,
    reward: Floats | None,
) -> Floats:
    """By state, Storm's solution of the same equations. Nothing about it is proved yet."""
    from feint.solver.storm.process import check

    choices = None if kept is None else kept | graph.spread(~unknown)
    if success is not None:
        query, labels = f'P{direction}=? [ "on" U "goal" ]', {"on": unknown, "goal": success}
    else:
        assert reward is not None
        query, labels = f'R{direction}=? [ F "goal" ]', {"goal": ~unknown}
        reward = np.where(graph.spread(unknown), reward, 0)
    return check(graph, query, labels, reward, choices)
