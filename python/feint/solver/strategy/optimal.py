"""Optimal strategies for the attacker."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from feint.ir.query import Direction, Objective
from feint.solver.bounded.induction import Horizon
from feint.solver.graph import DEFAULT, Graph, Method
from feint.solver.labelled_mdp import LabelledMdp, useful_budget
from feint.solver.numbers import LOWER, UPPER, VALUE, Bools, Indices, Values
from feint.solver.problem import Rules, SparseModel
from feint.solver.reductions.dispatch import Task, bounded, unbounded
from feint.solver.solve import TOLERANCE, evaluate
from feint.solver.strategy.evaluation import without_inner_operators
from feint.solver.strategy.induced import induced_by
from feint.solver.unbounded.reachability import OptimalChoices
from feint.support.errors import UndecidedError
from feint.support.limits import Watch

_TIES = (1e-8, 1e-11, 0.0)
"""The regrets to count as a tie, tried in turn: over a long run even a small one adds up."""
_CAREFUL_ROUNDS = 16


class Strategy(Struct, frozen=True, eq=False):
    rules: Rules
    mdp: LabelledMdp
    """The model, or its product with a budget."""
    task: Task | None = None
    chosen: Indices | None = None
    """Unless the rules count steps: the choice in each node of the task, the environment's too."""


def optimal_rules(
    model: SparseModel, objective: Objective, direction: Direction, **options: Any
) -> Rules:
    """The rules of `optimal_strategy`."""
    return optimal_strategy(model, objective, direction, **options).rules


def optimal_strategy(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    *,
    budget: int | None = None,
    tie_rank: NDArray[np.uint8] | None = None,
    watch: Watch | None = None,
    method: Method = DEFAULT,
    is_wary: bool = False,
) -> Strategy:
    """A strategy that attains the value from every initial state, with the frontier in its favour.

    Of equally good choices it takes the one of least `tie_rank`, by default a clean one. If it
    `is_wary`, the frontier is against it, so that it attains what is proved.
    """
    model, objective = without_inner_operators(model, objective, watch, method)
    whole = LabelledMdp.of(model, watch, method=method.guessing())
    mdp = whole if budget is None else whole.with_budget(useful_budget(budget, objective, model))
    tie_rank = model.costly.astype(np.uint8) if tie_rank is None else tie_rank
    if horizon := bounded(mdp, objective, direction):
        return Strategy(_timed_rules(horizon, _by_choice(mdp, tie_rank), is_wary), mdp)

    def attains(rules: Rules, best: Values) -> bool:
        attained = evaluate(induced_by(whole, rules, budget).mdp, objective, direction)
        if model.frontier.any() and not is_wary:
            attained = attained[[UPPER if direction == "max" else LOWER] * 3]
        return bool(np.allclose(attained[VALUE], best[VALUE], TOLERANCE / 4, TOLERANCE / 4))

    task = unbounded(mdp, objective, direction)
    outcome = task.with_choices(is_wary)
    for tie in _TIES:
        chosen = _choices(task, outcome.optimal, tie, tie_rank)
        rules = _rules(task, chosen)
        if not model.costly.any() or attains(rules, outcome.values):
            return Strategy(rules, mdp, task, chosen)
    raise UndecidedError(
        "The value holds, but its best choices are too close for floating point to tell apart, so "
        "no attack can be given. A step bound on the property avoids this."
    )


def _by_choice(mdp: LabelledMdp, tie_rank: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return tie_rank if mdp.choice is None else tie_rank[mdp.choice]


def _timed_rules(horizon: Horizon, tie_rank: NDArray[np.uint8], is_wary: bool) -> Rules:
    mdp, nodes = horizon.mdp, horizon.mdp.roots
    met = []
    for phase, plan in zip(horizon.phases, horizon.plans(tie_rank, is_wary), strict=True):
        entries = plan[np.lexsort((plan[:, 1], plan[:, 0]))]
        first, last, nodes = mdp.graph.kernel.visit(
            mdp.schedule(entries), nodes, phase.won | phase.lost, phase.begin, phase.end
        )
        met.append(np.column_stack([entries[:, 0], first, last, entries[:, 3]])[first >= 0])
    node, first, last, decision = np.concatenate(met).T
    zeros = np.zeros_like(node)
    return _sorted(mdp.state_of(node), zeros, mdp.spent[node], first, last, decision, zeros)


def _choices(
    task: Task, optimal: tuple[OptimalChoices, ...], tie: float, tie_rank: NDArray[np.uint8]
) -> Indices:
    mdp, graph = task.mdp, task.mdp.graph
    # Where the ranks leave a tie, a clean choice wins it.
    levels = 2 * _by_choice(mdp, tie_rank).astype(np.int64) + mdp.costly
    rank = np.minimum(levels, 255).astype(np.uint8)
    chosen = graph.argmin(rank)
    for part in optimal:
        good = part.regret <= tie
        better = _choose(graph, good, part.towards, rank)
        chosen = np.where(better < 0, chosen, better)
    return chosen


def _rules(task: Task, chosen: Indices) -> Rules:
    mdp, graph = task.mdp, task.mdp.graph
    leads_to = mdp.mode[graph.target[graph.first_branch[:-1]]]
    next_mode = leads_to[chosen]
    decision = np.where(mdp.costly[chosen], mdp.decision[chosen], Rules.CLEAN)
    is_open = mdp.open_under(decision)
    active = ~task.decided & ~mdp.frontier
    is_open &= graph.spread(active) & (leads_to == graph.spread(next_mode))
    met = graph.kernel.reachable(mdp.roots, is_open) & active
    attacks = met & (decision != Rules.CLEAN)
    node = np.flatnonzero(attacks | (met & (next_mode != mdp.mode) & attacks.any()))
    return _sorted(
        mdp.state_of(node),
        mdp.mode[node],
        mdp.spent[node],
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
    lowest = graph.first(admitted)
    if towards is None:
        return lowest
    for round_ in range(_CAREFUL_ROUNDS + 1):
        chosen = graph.kernel.approach(towards, admitted, rank)
        stuck = graph.spread((chosen < 0) & ~towards)
        more = good & ~admitted & stuck
        if not more.any():
            break
        circling = more & graph.spread(graph.kernel.end_components(admitted & stuck)[0] >= 0)
        admitted |= circling if circling.any() and round_ + 1 < _CAREFUL_ROUNDS else more
    return np.where(chosen < 0, lowest, chosen)


def _least(graph: Graph, choices: Bools, rank: NDArray[np.uint8]) -> Bools:
    return np.asarray(choices & (rank == graph.spread(graph.least(np.where(choices, rank, 255)))))
