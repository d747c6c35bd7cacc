"""Which states carry the damage of an optimal attack.

By the performance difference lemma (Kakade and Langford, 2002), the impact is the sum, over the
attack's visits, of what each choice gains on the clean value. A recurrent class is visited
infinitely often, so its gain is split by its stationary distribution instead. Shares explain a
value. They are no bounds, and no verdict rests on them.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csgraph, csr_array, diags_array, eye_array
from scipy.sparse.linalg import splu

from feint.ir.query import Direction, Objective, TotalReward
from feint.solver.graph import Method
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import VALUE, Bools, Floats, Indices, ranges
from feint.solver.problem import Rules, SparseModel
from feint.solver.reductions.dispatch import Task, bounded, unbounded
from feint.solver.strategy.induced import induced_by
from feint.solver.strategy.optimal import Strategy
from feint.solver.unbounded.objectives import Reachability, RewardUntil
from feint.support.errors import LimitError, UndecidedError
from feint.support.limits import SCIPY_ENTRIES, Watch

MAX_STEPS, MAX_STEPS_TIMES_STATES = 100_000, 100_000_000
_SWEEPS, _NEGLIGIBLE = 1000, 1e-14


@dataclass(frozen=True, eq=False)
class Shares:
    """By choice of the model."""

    share: Floats
    visits: Floats
    """The expected number of times it is taken. A whole recurrent class counts as one visit."""


def shares_of(
    model: SparseModel,
    objective: Objective,
    direction: Direction,
    strategy: Strategy,
    start: Floats,
    budget: int | None,
    watch: Watch,
    method: Method,
) -> Shares:
    """Under the optimal `strategy`, for runs that begin in each initial state with `start`."""
    whole = LabelledMdp.of(model, watch, method=method.guessing())
    with np.errstate(invalid="ignore"):
        if strategy.task is None:
            gain, visits = _bounded(whole, objective, direction, strategy.rules, start, budget)
        else:
            gain, visits = _unbounded(whole, objective, direction, strategy, start)
    return Shares(gain if direction == "max" else -gain, visits)


def _bounded(
    whole: LabelledMdp,
    objective: Objective,
    direction: Direction,
    rules: Rules,
    start: Floats,
    budget: int | None,
) -> tuple[Floats, Floats]:
    horizon, induced = bounded(whole, objective, direction), induced_by(whole, rules, budget)
    assert horizon is not None
    mdp, graph, watch = induced.mdp, induced.mdp.graph, whole.graph.watch
    states = max(whole.graph.states, graph.states)
    if horizon.steps > MAX_STEPS or horizon.steps * states > MAX_STEPS_TIMES_STATES:
        raise LimitError(
            f"The attack has {horizon.steps:,} steps on {states:,} states. The limits are "
            f"{MAX_STEPS:,} steps, and {MAX_STEPS_TIMES_STATES:,} for the steps times the states. "
            "Lower the step bound, or leave it out."
        )
    state, origin = mdp.state_of(graph.all_states), mdp.choice_of(np.arange(graph.choices))
    reward = horizon.mdp.reward if horizon.sums_rewards else None
    reward = np.zeros(whole.graph.choices) if reward is None else reward
    clean_matrix, matrix = _matrix(whole), _matrix(mdp)

    clean, attacked = horizon.final.astype(float), horizon.final[state].astype(float)
    plan, sign = [], 1 if direction == "min" else -1
    for phase in reversed(horizon.phases):
        ends = phase.won | phase.lost
        for step in reversed(range(phase.begin, phase.end)):
            watch.check()
            clean_worth, worth = reward + clean_matrix @ clean, reward[origin] + matrix @ attacked
            clean = sign * whole.graph.least(np.where(whole.costly, np.inf, sign * clean_worth))
            chosen = graph.argmin(np.where(induced.open_at(step, rules), sign * worth, np.inf))
            taken = origin[chosen]
            gain = np.where(whole.costly[taken], clean_worth[taken] - clean[state], 0)
            clean = np.where(ends, phase.won, clean)
            attacked = np.where(ends[state], phase.won[state], worth[chosen])
            plan.append((ends, chosen.astype(graph.index_type), gain))

    gains, visits = np.zeros((2, whole.graph.choices))
    mass = np.bincount(mdp.roots, start, graph.states).astype(np.float64)
    for ends, chosen, gain in reversed(plan):
        watch.check()
        here = np.flatnonzero((mass > 0) & ~ends[state])
        np.add.at(gains, origin[chosen[here]], mass[here] * gain[here])
        np.add.at(visits, origin[chosen[here]], mass[here])
        mass = mass[here] @ matrix[chosen[here]]
    return gains, visits


def _unbounded(
    whole: LabelledMdp,
    objective: Objective,
    direction: Direction,
    strategy: Strategy,
    start: Floats,
) -> tuple[Floats, Floats]:
    task, chosen = strategy.task, strategy.chosen
    assert task is not None and chosen is not None
    if isinstance(task, Reachability | RewardUntil):
        mdp, decided = task.mdp, task.decided
        clean, attacked = (_values(_on(task, each)) for each in _without_and_with_attacks(mdp))
    else:  # This task stops in place of staying in an end component, so undo that.
        mdp, decided = strategy.mdp, task.decided[:-1]
        chosen = task.model_choices[chosen[:-1]]
        tasks = (unbounded(each, objective, direction) for each in _without_and_with_attacks(mdp))
        clean, attacked = map(_values, tasks)
    graph = mdp.graph
    chain = diags_array((~decided).astype(float)) @ _matrix(mdp)[chosen]
    chain.eliminate_zeros()
    if chain.nnz + graph.states > SCIPY_ENTRIES:
        raise LimitError(
            f"The attacked chain has {chain.nnz + graph.states:,} states and transitions. "
            f"The limit for explaining it is {SCIPY_ENTRIES:,}."
        )
    component = csgraph.connected_components(chain, connection="strong")[1]
    source, target = chain.nonzero()
    is_left = np.isin(component, component[source[component[source] != component[target]]])

    mass = np.bincount(mdp.roots, start, graph.states).astype(np.float64)
    visits = _visits(diags_array(is_left.astype(float)) @ chain, mass, graph.watch)
    is_sum = isinstance(task, RewardUntil) or isinstance(objective, TotalReward)
    reward = mdp.reward[chosen] if is_sum and mdp.reward is not None else 0
    gain = _times(visits * is_left, _difference(reward + chain @ clean, clean))
    # An automaton's jump is no attack, but the attacker alone picks it.
    is_chain = (~whole.costly).sum() == whole.graph.states
    has_jumps = isinstance(task, Reachability) and task.recurrent is not None
    gain[~mdp.costly[chosen] & (not (is_chain and has_jumps))] = 0

    circling = ~is_left & ~decided & np.isin(component, component[visits > 0])
    if circling.any():
        entered = np.bincount(component, visits * circling)
        won = np.bincount(component, _times(visits * circling, _difference(attacked, clean)))
        stationary = _stationary(chain, component, circling, graph.watch)
        gain[circling] = _times(stationary, won[component])[circling]
        visits[circling] = (stationary * entered[component])[circling]
    kept = ~decided & ((origin := mdp.choice_of(chosen)) >= 0)
    totals: list[Any] = [
        np.bincount(origin[kept], x[kept], whole.graph.choices) for x in (gain, visits)
    ]
    return totals[0], totals[1]


def _values(task: Task) -> Floats:
    return np.asarray(task.values()[VALUE], float)


def _on(task: Reachability | RewardUntil, mdp: LabelledMdp) -> Task:
    """The same task on the same nodes. Fewer choices may leave fewer accepting components."""
    if isinstance(task, RewardUntil) or task.recurrent is None:
        return replace(task, mdp=mdp)
    leader = mdp.graph.kernel.end_components(mdp.graph.all_choices)[0]
    return replace(task, mdp=mdp, goal=np.isin(leader, leader[task.recurrent & (leader >= 0)]))


def _without_and_with_attacks(mdp: LabelledMdp) -> tuple[LabelledMdp, LabelledMdp]:
    """Each with every node as a root."""
    mdp = mdp.from_everywhere()
    choices = ~mdp.costly
    first_branch, branches = ranges(mdp.graph.first_branch, np.flatnonzero(choices))
    graph = dataclasses.replace(
        mdp.graph,
        first_choice=np.append(0, choices.cumsum())[mdp.graph.first_choice],
        first_branch=first_branch,
        target=mdp.graph.target[branches],
        probability=mdp.graph.probability[branches],
    )
    reward = None if mdp.reward is None else mdp.reward[choices]
    decision, costly = mdp.decision[choices], mdp.costly[choices]
    clean = replace(mdp, graph=graph, reward=reward, decision=decision, costly=costly, choice=None)
    return clean, mdp


def _matrix(mdp: LabelledMdp) -> csr_array:
    graph = mdp.graph
    rows = graph.weights(), graph.target.astype(np.int64), graph.first_branch.copy()
    return csr_array(rows, shape=(graph.choices, graph.states))


def _visits(chain: csr_array, mass: Floats, watch: Watch) -> Floats:
    """The expected visits of each node, in a chain that every run leaves."""
    visits, onward = np.zeros(len(mass)), chain.T.tocsr()
    for _ in range(_SWEEPS):
        if mass.sum() < _NEGLIGIBLE:
            return visits + mass
        watch.check()
        visits, mass = visits + mass, onward @ mass
    try:
        rest = splu((eye_array(len(mass)) - onward).tocsc()).solve(mass)
    except RuntimeError:
        rest = np.full(len(mass), np.nan)
    # What flows in must flow out. It does not if a cycle is left with less than a rounding error.
    if not np.isclose(rest[chain.sum(axis=1) == 0].sum(), mass.sum(), 1e-6, 1e-9):
        raise UndecidedError(
            "Some cycle is left too rarely for floating point to count its visits."
        )
    return np.asarray(visits + rest)


def _stationary(chain: csr_array, component: Indices, circling: Bools, watch: Watch) -> Floats:
    """Each closed component's stationary distribution, from the visits between two returns."""
    is_first = np.zeros(len(component), np.bool_)
    is_first[np.unique(component, return_index=True)[1]] = True
    first_step = (is_first & circling).astype(float) @ chain
    visits = _visits(diags_array((~is_first).astype(float)) @ chain, first_step, watch)
    return np.where(circling, visits / np.bincount(component, visits)[component], 0)


def _difference(after: Floats, before: Floats) -> Floats:
    return np.where(after == before, 0, after - before)


def _times(chance: Floats, amount: Floats) -> Floats:
    return np.where(chance > 0, chance * amount, 0)
