"""Optimal strategies for the attacker."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from feint.model.query import Direction, Objective
from feint.solver.arena import Arena, useful_budget
from feint.solver.bounded.induction import Horizon
from feint.solver.graph import Graph
from feint.solver.numbers import LOWER, UPPER, VALUE, Bools, Indices, Values
from feint.solver.problem import UNCONTROLLED, Rules, SparseModel
from feint.solver.reductions.dispatch import Task, bounded, unbounded
from feint.solver.solve import TOLERANCE, evaluate
from feint.solver.strategy.evaluation import flattened
from feint.solver.strategy.induced import obeying
from feint.solver.unbounded.reachability import Advice
from feint.support.errors import UndecidedError
from feint.support.limits import Watch

_TIES = (1e-8, 1e-11, 0.0)
"""How much regret counts as a tie. On a long run even a little adds up, so each is checked."""
_PATIENT_ROUNDS = 16


def optimal_rules(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    *,
    budget: int | None = None,
    reluctance: NDArray[np.uint8] | None = None,
    watch: Watch | None = None,
) -> Rules:
    """A strategy that attains the value from every initial state, with the frontier in its favour.

    Of equally good choices it takes the one of least `reluctance`, by default a clean one.
    """
    model, objective = flattened(model, objective, watch)
    whole = Arena.of(model, watch)
    arena = whole if budget is None else whole.with_budget(useful_budget(budget, objective))
    reluctance = model.costly.astype(np.uint8) if reluctance is None else reluctance
    if horizon := bounded(arena, objective, direction):
        return _timed_rules(horizon, _by_choice(arena, reluctance))

    def attains(rules: Rules, best: Values) -> bool:
        attained = evaluate(obeying(whole, rules, budget).arena, objective, direction)
        if model.frontier.any():
            attained = attained[[UPPER if direction == "max" else LOWER] * 3]
        return bool(np.allclose(attained[VALUE], best[VALUE], TOLERANCE / 4, TOLERANCE / 4))

    task = unbounded(arena, objective, direction)
    outcome = task.advised()
    for tie in _TIES:
        rules = _rules(task, outcome.advice, tie, reluctance)
        if attains(rules, outcome.values):
            return rules
    raise UndecidedError(
        "The value holds, but its best choices are too close for floating point to tell apart, so "
        "no attack can be given. A step bound on the property avoids this."
    )


def _by_choice(arena: Arena, reluctance: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return reluctance if arena.choice is None else reluctance[arena.choice]


def _timed_rules(horizon: Horizon, reluctance: NDArray[np.uint8]) -> Rules:
    arena, nodes = horizon.arena, horizon.arena.roots
    met = []
    for phase, plan in zip(horizon.phases, horizon.plans(reluctance), strict=True):
        orders = plan[np.lexsort((plan[:, 1], plan[:, 0]))]
        first, last, nodes = arena.graph.kernel.visit(
            arena.schedule(orders), nodes, phase.won | phase.lost, phase.begin, phase.end
        )
        met.append(np.column_stack([orders[:, 0], first, last, orders[:, 3]])[first >= 0])
    node, first, last, decision = np.concatenate(met).T
    zeros = np.zeros_like(node)
    return _sorted(arena.state_of(node), zeros, arena.spent[node], first, last, decision, zeros)


def _rules(
    task: Task,
    advice: tuple[Advice, ...],
    tie: float,
    reluctance: NDArray[np.uint8],
) -> Rules:
    arena, graph = task.arena, task.arena.graph
    # Where reluctance leaves a tie, a clean choice wins it.
    levels = 2 * _by_choice(arena, reluctance).astype(np.int64) + arena.costly
    rank = np.minimum(levels, 255).astype(np.uint8)
    chosen = _first(graph, _least(graph, np.ones(graph.choices, np.bool_), rank))
    for hint in advice:
        good = hint.regret <= tie
        better = _choose(graph, good, hint.towards, rank)
        chosen = np.where(better < 0, chosen, better)

    leads_to = arena.mode[graph.target[graph.first_branch[:-1]]]
    next_mode = leads_to[chosen]
    decision = np.where(arena.costly[chosen], arena.decision[chosen], Rules.CLEAN)
    forced = graph.spread(decision)
    forcible = (arena.decision == forced) | (arena.decision == UNCONTROLLED)
    is_open = np.where(forced == Rules.CLEAN, ~arena.costly, forcible)
    active = ~task.decided & ~arena.frontier
    is_open &= graph.spread(active) & (leads_to == graph.spread(next_mode))
    met = graph.kernel.reachable(arena.roots, is_open) & active
    attacks = met & (decision != Rules.CLEAN)
    node = np.flatnonzero(attacks | (met & (next_mode != arena.mode) & attacks.any()))
    return _sorted(
        arena.state_of(node),
        arena.mode[node],
        arena.spent[node],
        np.zeros_like(node),
        np.full_like(node, Rules.FOREVER),
        decision[node],
        next_mode[node],
    )


def _sorted(*columns: Indices) -> Rules:
    order = np.lexsort(columns[3::-1])
    return Rules(*(column[order].astype(np.int64) for column in columns))


def _choose(graph: Graph, good: Bools, towards: Bools | None, rank: NDArray[np.uint8]) -> Indices:
    """By node, a good choice of low rank that makes progress, or -1 if none is good.

    Start with the lowest ranks, and admit more only in the end components where those circle. If
    the clean choices lead a -> b -> b, and both nodes could be forced to the goal, only b is.
    """
    admitted = _least(graph, good, rank)
    lowest = _first(graph, admitted)
    if towards is None:
        return lowest
    for round_ in range(_PATIENT_ROUNDS + 1):
        chosen = graph.kernel.approach(towards, admitted, rank)
        stuck = graph.spread((chosen < 0) & ~towards)
        more = good & ~admitted & stuck
        if not more.any():
            break
        circling = more & graph.spread(graph.kernel.end_components(admitted & stuck)[0] >= 0)
        admitted |= circling if circling.any() and round_ + 1 < _PATIENT_ROUNDS else more
    return np.where(chosen < 0, lowest, chosen)


def _least(graph: Graph, choices: Bools, rank: NDArray[np.uint8]) -> Bools:
    lowest = np.minimum.reduceat(np.where(choices, rank, 255), graph.first_choice[:-1])
    least: Bools = choices & (rank == graph.spread(lowest))
    return least


def _first(graph: Graph, choices: Bools) -> Indices:
    index = np.where(choices, np.arange(graph.choices), graph.choices)
    first = np.minimum.reduceat(index, graph.first_choice[:-1])
    return np.where(first < graph.choices, first, -1)
