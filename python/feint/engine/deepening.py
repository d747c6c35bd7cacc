"""Ever closer bounds for a policy whose memories may never repeat, as a recurrent network's.

Each round expands the states on runs above some probability, and lowers that for the next. An
attacker's options are all certain, so by probability alone they would fill the room within a few
steps. Those that a guide does not take therefore count as unlikely. That only picks the states:
each has all its options, and whatever lies beyond them counts as best and as worst.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Floats, Ints
from feint.agents.rows import row_keys
from feint.engine.explored import Explored
from feint.engine.explorer import Explorer
from feint.engine.guide import Guide, guide_for
from feint.ir.query import Direction, Objective
from feint.solver.problem import UNCONTROLLED, Rules, SparseModel

_FIRST_BITS = 8.0
_DETOUR = 2.0**-8
"""What an option counts as that the guide does not take."""
_GROWTH, _LEAST_GROWTH = 4.0, 1.2
MOST_STEPS = 2000
_TIME_SHARE = 0.6
"""Of what is left: a round is planned to take this much."""


def likeliest_parts(
    explorer: Explorer, objective: Objective, ways: list[Direction], starts: Ints
) -> Iterator[Explored]:
    """Larger and larger parts of the loop, for as long as the limits allow."""
    watch, scope = explorer.watch, explorer.scope(objective)
    guide = guide_for(explorer, objective, ways) if explorer.channel.is_adversary else None
    bits, last_bits, last_size, room = _FIRST_BITS, 0.0, 1, watch.max_states or math.inf
    alone = replace(explorer.settings, given_threads=1)  # A step is too short for more threads.
    while True:
        began, free = watch.elapsed(), watch.room()
        picker = replace(explorer, watch=watch.part(0.5, 0.5), settings=alone)
        chosen, is_all = _likely_states(picker, objective, guide, starts, 2.0**-bits, room)
        explored = explorer.explore(scope, only=chosen)
        size = explored.sparse.states
        yield explored
        spent, used = watch.elapsed() - began, free - watch.room()
        del explored
        growth = min(_GROWTH, 0.9 * room / size)
        if watch.timeout is not None:
            growth = min(growth, _TIME_SHARE * (watch.timeout - watch.elapsed()) / spent)
        if used > 0:
            growth = min(growth, 0.5 * watch.room() / used)
        if not is_all or growth < _LEAST_GROWTH or bits > 1000:
            return
        # The size doubles with every so many bits.
        slope = max(math.log2(size / last_size) / (bits - last_bits), 2 / bits)
        last_bits, last_size, bits = bits, size, bits + math.log2(growth) / slope


def _likely_states(
    explorer: Explorer,
    objective: Objective,
    guide: Guide | None,
    starts: Ints,
    least: float,
    room: float,
) -> tuple[Ints, bool]:
    """The valuations of those that runs reach with the weight `least`, and whether that is all."""
    scope, seen, size = explorer.scope(objective), set[bytes](), 0
    level, found = starts, [starts]
    weights, spent = np.full(len(starts), 1 / len(starts)), np.zeros(len(starts))
    for _ in range(min(MOST_STEPS, scope.horizon or MOST_STEPS) - 1):
        seen.update(row_keys(level))
        step = explorer.explore(replace(scope, horizon=1), starts=level)
        sparse, size = step.sparse, size + step.sparse.states - len(level)
        if sparse.frontier.any() or size > room or explorer.watch.exceeded():
            return np.concatenate(found), False
        owner = sparse.owner[: sparse.first_choice[len(level)]]
        shares = weights[owner] * _shares(step, owner, guide, level, spent)
        choice, target, flow = flows(sparse, shares)
        costs = sparse.costly if sparse.cost is None else sparse.cost
        reached = np.bincount(target, flow, sparse.states)
        paid = np.bincount(
            target, flow * (spent[owner] + costs[: len(owner)])[choice], sparse.states
        )
        states = np.flatnonzero(reached >= least)
        level = step.valuations(states)
        is_new = np.array([key not in seen for key in row_keys(level)], bool)
        level, states = level[is_new], states[is_new]
        if not len(level):
            break
        weights, spent = np.minimum(reached[states], 1), paid[states] / reached[states]
        found.append(level)
    return np.concatenate(found), True


def flows(sparse: SparseModel, shares: Floats) -> tuple[Ints, Ints, Floats]:
    """By branch of the first choices, which have these weights: its choice, target and weight."""
    choice = np.repeat(np.arange(len(shares)), np.diff(sparse.first_branch[: len(shares) + 1]))
    branches = slice(len(choice))
    target = sparse.target[branches].astype(np.int64)
    return choice, target, shares[choice] * sparse.probability[branches]


def _shares(step: Explored, owner: Ints, guide: Guide | None, level: Ints, spent: Floats) -> Floats:
    """By choice of the states in `level`: how much of its state's weight goes through it."""
    decision, costly = step.sparse.decision[: len(owner)], step.sparse.costly[: len(owner)]
    if step.odds is not None:
        counts, total = step.odds
        return np.where(decision == UNCONTROLLED, 1, counts[: len(owner)] / total)
    if guide is None:
        return np.asarray(1 / np.bincount(owner)[owner])
    can_pay = spent < (math.inf if step.budget is None else step.budget - 0.5)
    is_taken = np.zeros(len(owner), bool)
    for wanted in guide.decisions(level):
        strikes = costly & (decision == np.where(can_pay, wanted, Rules.CLEAN)[owner])
        is_taken |= strikes | (~costly & (np.bincount(owner, strikes) == 0)[owner])
    return np.where(is_taken, 1, np.where(costly & ~can_pay[owner], _DETOUR**2, _DETOUR))
