"""Walking over the formulas of a property: their parts, their atoms and their truth.

Operators such as W and <=> share their operands, so a formula is a graph. Its own `==` and `hash`
would visit a shared part at each use; the functions here go by identity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from feint.model.query import And, Atom, Formula, Nested, Next, Not, Objective, Or, Until

Part = Formula | Objective

_P = TypeVar("_P", bound=Part)
_T = TypeVar("_T")


def children(part: Part) -> list[Part]:
    """The formulas and objectives directly inside."""
    if isinstance(part, And | Or):
        return list(part.operands)
    return [value for value in vars(part).values() if isinstance(value, Part)]


def with_children(part: _P, inner: list[Any]) -> _P:
    """A copy of `part` with `inner` in the places of its `children`."""
    if isinstance(part, And | Or):
        return type(part)(tuple(inner))
    names = [name for name, value in vars(part).items() if isinstance(value, Part)]
    return replace(part, **dict(zip(names, inner, strict=True)))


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


def has_nested_operator(root: Part) -> bool:
    return any(isinstance(part, Nested) for part in parts(root))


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
