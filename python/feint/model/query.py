"""A compiled property."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from feint.model.program import Program

Direction = Literal["min", "max"]


@dataclass(frozen=True)
class Atom:
    """A largest subformula with no temporal, P or R operator in it, as a BOOL node."""

    node: int


@dataclass(frozen=True)
class Not:
    operand: Formula


@dataclass(frozen=True)
class And:
    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class Or:
    operands: tuple[Formula, ...]


@dataclass(frozen=True)
class Next:
    operand: Formula


@dataclass(frozen=True)
class Until:
    """`right` holds at some step in first..last (None: no end), and `left` at all before it.

    The other operators are written with it: F a is true U a, G a is !(true U !a),
    a W b is !(!b U (!a & !b)), and a R b is !(!a U !b), each with the same bounds.
    """

    left: Formula
    right: Formula
    first: int = 0
    last: int | None = None


@dataclass(frozen=True)
class Probability:
    path: Formula


@dataclass(frozen=True)
class ReachReward:
    """R [ F target ]; `structure` indexes `Program.rewards`, and `target` is not temporal."""

    structure: int
    target: Formula


@dataclass(frozen=True)
class CumulativeReward:
    """R [ C<=steps ]."""

    structure: int
    steps: int


Objective = Probability | ReachReward | CumulativeReward


@dataclass(frozen=True)
class Threshold:
    relation: Literal["<", "<=", ">", ">="]
    value: Fraction


@dataclass(frozen=True)
class Nested:
    """A P or R operator inside a property: the value in `direction` meets the threshold."""

    objective: Objective
    direction: Direction
    threshold: Threshold


Formula = Atom | Not | And | Or | Next | Until | Nested


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    """The property as it was written, without its name and comments."""
    name: str | None
    context: str
    """The declarations of its properties file, or "": `context + text` compiles on its own."""
    program: Program
    """The model's program, with further nodes for the atoms."""
    objective: Objective
    directions: tuple[Direction, ...]
    """Both for P=?. For a bare threshold, the one that threatens it: max for P<=p."""
    threshold: Threshold | None
