"""The clean value that an impact is measured from, under a tie tolerance.

Ties are broken in the policy's favour, while the model's open choices go the attacker's way, as
they do under attack. That is a game. Fixing a strategy for either player leaves an MDP, and the
values of the two MDPs enclose that of the game.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from feint.agents.batch import Flags, Ints
from feint.channels.controller import Access
from feint.engine.explorer import Explorer
from feint.engine.solving import Solved, solve_explored
from feint.ir.formulas import has_nested_operator
from feint.ir.query import Direction, Query
from feint.solver.numbers import ranges
from feint.solver.problem import UNCONTROLLED, Solution, SparseModel
from feint.solver.solve import TOLERANCE
from feint.support.errors import UndecidedError

OPPOSITE: dict[Direction, Direction] = {"min": "max", "max": "min"}


def most_favourable(explorer: Explorer, query: Query, clean: Solved) -> dict[Direction, Solution]:
    """By the attacker's direction. It is empty if the clean run has no ties."""
    if not clean.explored.has_ties:
        return {}
    if not _has_open_choices(clean.explored.sparse):
        return {way: clean.solutions[OPPOSITE[way]] for way in query.directions}
    found = {way: _game_value(explorer, query, clean, way) for way in query.directions}
    if clean.complete and not all(each.complete for each in found.values()):
        explorer.log.note(
            "Ties and the model's nondeterminism both move the clean value, so the impact is only "
            "bounded. A threshold on the property needs no clean value.",
            kind="open",
        )
    return found


def _game_value(explorer: Explorer, query: Query, clean: Solved, way: Direction) -> Solution:
    explored, sparse, against = clean.explored, clean.explored.sparse, OPPOSITE[way]

    def solved(part: SparseModel, direction: Direction) -> Solution:
        found = solve_explored(
            explorer, replace(explored, sparse=part), query.objective, [direction]
        )
        return found.filtered(query.filter).solutions[direction]

    value = _between(clean.solutions[against], clean.solutions[way], way)
    if value.complete or not clean.complete or has_nested_operator(query.objective):
        return value
    with suppress(UndecidedError):
        owner, decision = sparse.owner, sparse.decision
        best = _best_choices(explorer, query, sparse, way)[owner]
        is_other_action = (np.minimum(decision, decision[best]) >= 0) & (decision != decision[best])
        kept = (best == np.arange(len(best))) | is_other_action
        fixed_environment = _only(sparse, kept)

        best = _best_choices(explorer, query, fixed_environment, against)[owner]
        action = fixed_environment.decision[best]
        is_taken = np.where(action < 0, explored.access != Access.TIED, decision == action)
        fixed_ties = _only(sparse, is_taken | (decision == UNCONTROLLED))
        return _between(solved(fixed_environment, against), solved(fixed_ties, way), way)
    return value


def _between(kind: Solution, harsh: Solution, way: Direction) -> Solution:
    low, high = (kind, harsh) if way == "max" else (harsh, kind)
    if low.exact is not None and low.exact == high.exact:
        return low
    is_close = np.allclose(low.value, high.value, TOLERANCE, TOLERANCE)
    return Solution(harsh.value, low.lower, high.upper, low.complete and high.complete and is_close)


def _has_open_choices(sparse: SparseModel) -> bool:
    """Whether some state still has several choices once the policy's action is known."""
    owner, decision = sparse.owner, sparse.decision
    if (np.diff(sparse.first_choice)[owner[decision == UNCONTROLLED]] > 1).any():
        return True
    return len(np.unique(owner * (int(decision.max()) + 2) + decision)) < len(decision)


def _best_choices(explorer: Explorer, query: Query, sparse: SparseModel, way: Direction) -> Ints:
    """By state: the optimal first choice of a run from there."""
    from feint.solver.strategy.optimal import optimal_rules

    # Rules name decisions, so each choice becomes one. Where none applies, the first is taken.
    places = np.arange(len(sparse.decision)) - sparse.first_choice[sparse.owner]
    everywhere = replace(
        sparse,
        initial=sparse.all_states,
        decision=places.astype(np.int32),
        costly=places > 0,
    )
    with explorer.log.phase("solve"):
        rules = optimal_rules(
            everywhere, query.objective, way, watch=explorer.watch, method=explorer.method
        )
    is_first = (rules.first_step == 0) & (rules.mode == 0) & (rules.decision >= 0)
    best, states = sparse.first_choice[:-1].copy(), rules.state[is_first]
    best[states] += rules.decision[is_first]
    return best


def _only(sparse: SparseModel, kept: Flags) -> SparseModel:
    choice = np.flatnonzero(kept)
    first_branch, branch = ranges(sparse.first_branch, choice)
    return sparse.reindexed(
        np.arange(sparse.states),
        choice,
        branch,
        first_choice=np.append(0, kept.cumsum())[sparse.first_choice],
        first_branch=first_branch,
        target=sparse.target[branch],
    )
