"""What a property needs from an exploration, and what it lets the explorer leave out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from feint.model.query import (
    And,
    Atom,
    CumulativeReward,
    Formula,
    Nested,
    Next,
    Not,
    Objective,
    Or,
    Probability,
    ReachReward,
    Until,
)

_MAX_DECIDING_ATOMS = 8
_FAR = 2**62


@dataclass(frozen=True)
class Scope:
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
    parts = list(_parts(objective))
    atoms = tuple(dict.fromkeys(part.node for part in parts if isinstance(part, Atom)))
    rewards = [part for part in parts if isinstance(part, ReachReward | CumulativeReward)]
    scope = Scope(atoms, tuple(dict.fromkeys(part.structure for part in rewards)))
    if has_nested_operator(objective):
        return scope
    if isinstance(objective, CumulativeReward):
        return replace(scope, horizon=min(objective.steps, _FAR))
    if isinstance(objective, ReachReward):
        return replace(scope, decided_by=_rows_where(objective.target, atoms))
    horizon = _horizon(objective.path)
    return replace(
        scope,
        decided_by=_rows_where(_decider(objective.path), atoms),
        horizon=horizon if horizon < _FAR else None,
    )


def has_nested_operator(objective: Objective) -> bool:
    return any(isinstance(part, Nested) for part in _parts(objective))


def _children(part: Formula | Objective) -> tuple[Formula | Objective, ...]:
    match part:
        case Not(operand) | Next(operand) | Probability(operand) | ReachReward(_, operand):
            return (operand,)
        case And(operands) | Or(operands):
            return operands
        case Until(left, right):
            return left, right
        case Nested(objective):
            return (objective,)
    return ()


def _parts(root: Formula | Objective) -> Iterator[Formula | Objective]:
    """Each part once, however often it is shared, and the root first."""
    seen, pending = {id(root)}, [root]
    while pending:
        yield (part := pending.pop())
        fresh = [child for child in _children(part) if id(child) not in seen]
        seen.update(map(id, fresh))
        pending += fresh


def _horizon(path: Formula) -> int:
    known: dict[int, int] = {}

    def steps(part: Formula | Objective) -> int:
        if id(part) not in known:
            own = int(isinstance(part, Next))
            if isinstance(part, Until):
                own = _FAR if part.last is None else max(part.last, 0)
            known[id(part)] = own + max(map(steps, _children(part)), default=0)
        return known[id(part)]

    return steps(path)


def _decider(path: Formula) -> Formula | None:
    """For `a U b` and its negation, over state formulas: what decides it on the spot."""
    while isinstance(path, Not):
        path = path.operand
    if not isinstance(path, Until) or path.first > 0:
        return None
    decider = Or((path.right, Not(path.left)))
    return None if any(isinstance(part, Next | Until) for part in _parts(decider)) else decider


def _rows_where(formula: Formula | None, atoms: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    if formula is None or len(atoms) > _MAX_DECIDING_ATOMS:
        return ()
    rows = itertools.product((0, 1), repeat=len(atoms))
    return tuple(row for row in rows if _holds(formula, dict(zip(atoms, row, strict=True))))


def _holds(formula: Formula, atoms: Mapping[int, int]) -> bool:
    match formula:
        case Atom(node):
            return bool(atoms[node])
        case Not(operand):
            return not _holds(operand, atoms)
        case And(operands):
            return all(_holds(operand, atoms) for operand in operands)
        case Or(operands):
            return any(_holds(operand, atoms) for operand in operands)
    raise TypeError(f"not a state formula: {formula}")
