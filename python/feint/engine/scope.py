"""What a property needs from an exploration, and what it lets the explorer leave out."""

from __future__ import annotations

import itertools

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from feint.ir import formulas
from feint.ir.formulas import has_nested_operator
from feint.ir.query import (
    Computed,
    Exists,
    Filter,
    Formula,
    Not,
    Objective,
    Or,
    Probability,
    ReachReward,
    RewardBounded,
)

_MAX_DECIDING_ATOMS = 8


class Scope(Struct, frozen=True):
    atoms: tuple[int, ...]
    rewards: tuple[int, ...]
    """Reward structures; that of the objective itself comes first."""
    decided_by: tuple[tuple[int, ...], ...] = ()
    """The values of `atoms` with which a state ends all interest in the run."""
    horizon: int | None = None
    """The number of steps after which nothing matters."""

    def widened(self) -> Scope:
        return replace(self, decided_by=(), horizon=None)


def scope_of(objective: Objective) -> Scope:
    parts, atoms = list(formulas.parts(objective)), formulas.atoms(objective)
    structures = (each for part in parts for each in formulas.own_structures(part))
    scope = Scope(atoms, tuple(dict.fromkeys(structures)))
    if isinstance(objective, Computed):
        is_plain = not any(isinstance(part, Filter | Exists | Objective) for part in parts[1:])
        return replace(scope, horizon=1 if is_plain else None)
    if has_nested_operator(objective):
        return scope
    match objective:
        case ReachReward(_, target):
            return replace(scope, decided_by=_rows_where(target, atoms))
        case RewardBounded(left, right, bounds):
            may_be_early = any(threshold.relation[0] == ">" for _, threshold in bounds)
            decider = Not(left) if may_be_early else Or((right, Not(left)))
            return replace(scope, decided_by=_rows_where(decider, atoms))
        case Probability(path):
            scope = replace(scope, decided_by=_rows_where(_decider(path), atoms))
    return replace(scope, horizon=formulas.horizon(objective))


def _decider(path: Formula) -> Formula | None:
    """For `a U b` and its negation, over state formulas: what decides it on the spot."""
    until, _ = formulas.plain_until(path) or (None, False)
    return None if until is None or until.first > 0 else Or((until.right, Not(until.left)))


def _rows_where(formula: Formula | None, atoms: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    if formula is None or len(atoms) > _MAX_DECIDING_ATOMS:
        return ()
    rows = np.array(list(itertools.product((False, True), repeat=len(atoms))))
    holds = formulas.holds(formula, lambda node: rows[:, atoms.index(node)])
    return tuple(map(tuple, rows[holds].astype(int).tolist()))
