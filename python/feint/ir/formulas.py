"""Walking over the formulas of a property: their parts, their atoms and their truth.

Operators such as W and <=> share their operands, so a formula is a graph. Its own `==` and `hash`
would visit a shared part at each use; the functions here go by identity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from feint.ir.query import (
    And,
    Atom,
    Computed,
    CumulativeReward,
    Expression,
    Formula,
    InstantReward,
    Next,
    Not,
    Objective,
    Or,
    Probability,
    RewardBounded,
    RewardObjective,
    StateOperator,
    StateValue,
    Until,
)

Part = Expression | Objective

_FAR = 2**62
_P = TypeVar("_P", bound=Part)
_T = TypeVar("_T")


def children(part: Part) -> list[Part]:
    """The formulas, expressions and objectives directly inside."""
    return [child for held in _holders(part).values() for child in _listed(held)]


def with_children(part: _P, inner: list[Any]) -> _P:
    """A copy of `part` with `inner` in the places of its `children`."""
    rest = iter(inner)
    changes: dict[str, Any] = {
        name: tuple(islice(rest, len(held))) if isinstance(held, tuple) else next(rest)
        for name, held in _holders(part).items()
    }
    return replace(part, **changes)


def _holders(part: Part) -> dict[str, Any]:
    """The fields that hold a part, or a tuple of them."""
    fields = asdict(part).items()
    return {name: held for name, held in fields if all(isinstance(p, Part) for p in _listed(held))}


def _listed(held: Any) -> tuple[Any, ...]:
    return held if isinstance(held, tuple) else (held,)


def parts(root: Part) -> Iterator[Part]:
    """Each part once, and the root first."""
    seen, pending = {id(root)}, [root]
    while pending:
        yield (part := pending.pop())
        fresh = [child for child in children(part) if id(child) not in seen]
        seen.update(map(id, fresh))
        pending += fresh


def fold(root: Part, combine: Callable[[Any, list[_T]], _T]) -> _T:
    """Call `combine` once for each part, with what it returned for the part's children."""
    known: dict[int, _T] = {}

    def visit(part: Part) -> _T:
        if id(part) not in known:
            known[id(part)] = combine(part, [visit(child) for child in children(part)])
        return known[id(part)]

    return visit(root)


def atoms(root: Part) -> tuple[int, ...]:
    """The nodes of its atoms, each once."""
    return tuple(dict.fromkeys(part.node for part in parts(root) if isinstance(part, Atom)))


def own_structures(part: Part) -> tuple[int, ...]:
    """The reward structures that it reads, those of its children aside."""
    if isinstance(part, RewardBounded):
        return tuple(structure for structure, _ in part.bounds)
    return (part.structure,) if isinstance(part, RewardObjective | StateValue) else ()


def has_nested_operator(root: Part) -> bool:
    """Whether some part has to be solved by itself, and would so pick its own attacker."""
    return any(isinstance(part, StateOperator | Computed) for part in parts(root))


def horizon(objective: Objective) -> int | None:
    """The number of steps whose choices can matter, or None if there is no last one."""

    def ahead(part: Part, inner: list[int]) -> int:
        own = int(isinstance(part, Next))
        if isinstance(part, Until):
            own = _FAR if part.last is None else max(part.last, 0)
        return own + max(inner, default=0)

    if isinstance(objective, CumulativeReward):
        return min(objective.steps, _FAR)
    if isinstance(objective, InstantReward):
        # A state's reward is only known once it is expanded.
        return min(objective.step + 1, _FAR)
    if not isinstance(objective, Probability) or has_nested_operator(objective):
        return None
    return steps if (steps := fold(objective.path, ahead)) < _FAR else None


def is_temporal(formula: Part) -> bool:
    """Whether it has a temporal operator outside any nested P or R."""
    if isinstance(formula, Not | And | Or):
        return any(map(is_temporal, children(formula)))
    return isinstance(formula, Next | Until)


def plain_until(path: Formula) -> tuple[Until, bool] | None:
    """If `path` is one U over state formulas: that, and whether it is negated."""
    negated = False
    while isinstance(path, Not):
        path, negated = path.operand, not negated
    if isinstance(path, Until) and not (is_temporal(path.left) or is_temporal(path.right)):
        return path, negated
    return None


def holds(formula: Formula, atom: Callable[[int], NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Where a Boolean combination of atoms is true, given where the node of each atom is."""
    if isinstance(formula, Atom):
        return atom(formula.node)
    if isinstance(formula, Not):
        return ~holds(formula.operand, atom)
    assert isinstance(formula, And | Or)
    join = np.logical_and if isinstance(formula, And) else np.logical_or
    return reduce(join, (holds(operand, atom) for operand in formula.operands))
