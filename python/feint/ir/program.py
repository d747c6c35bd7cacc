"""A compiled model: flat, typed, and free of constants, formulas and renaming."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

from msgspec import Struct

from feint.ir.table import Table


class Type(IntEnum):
    BOOL = 0
    INT = 1
    REAL = 2


TYPE_NAMES = {Type.BOOL: "bool", Type.INT: "int", Type.REAL: "double"}


class Op(IntEnum):
    """Operators, numbered as in cpp/program/program.hpp.

    The operands of one node share a type, TO_REAL being explicit. Those marked "any number" take
    one or more, from left to right, so that long chains stay shallow.
    """

    LITERAL = 0
    VARIABLE = 1
    DEADLOCK = 2  # true where no command is enabled; only in properties
    NOT = 3
    AND = 4  # any number; stops at the first false one
    OR = 5  # any number; stops at the first true one
    CASES = 6  # condition, value, condition, value, …, value otherwise
    EQ = 7
    NE = 8
    LT = 9
    LE = 10
    NEG = 11
    ADD = 12  # any number; a - b is ADD(a, NEG(b))
    MUL = 13  # any number
    DIV = 14  # REAL operands
    MIN = 15  # any number
    MAX = 16  # any number
    FLOOR = 17  # REAL to INT
    CEIL = 18  # REAL to INT
    ROUND = 19  # REAL to INT; a half goes up
    POW = 20
    MOD = 21  # in [0, |divisor|); a divisor of 0 is an error
    LOG = 22  # REAL operands: value, base
    TO_REAL = 23  # INT to REAL
    FAIL = 24  # an error wherever it is evaluated; its value is a Failure


class Failure(IntEnum):
    INDEX = 0  # an array has no such cell
    CLASH = 1  # one variable is given two values at once
    TYPE = 2  # a value that is no part of the state is outside its declared type
    NEGATIVE = 3  # a reward that a bound sums is below 0


MAX_DEPTH = 1000
"""The core evaluates nodes recursively, and refuses deeper ones."""


Digits = tuple[int, int]
"""A mantissa, and the power of two by which it is multiplied."""


class Node(NamedTuple):
    """An expression. Its operands are earlier entries of `Program.nodes`."""

    op: Op
    type: Type
    operands: tuple[int, ...] = ()
    value: int | float = 0
    """A literal's value (a double for REAL, 0 or 1 for BOOL), or a variable's index."""
    exact: Fraction | None = None
    """A REAL literal as the fraction that the user wrote; None if it is not known to be one."""
    digits: Digits | None = None
    """A REAL literal that is no fraction of 128-bit integers, to 512 bits. Weights go by this."""


def nodes_below(nodes: Sequence[Node], roots: Iterable[int]) -> list[int]:
    """The roots and all that they read, each after its operands."""
    stack = list(used := set(roots))
    while stack:
        stack += (fresh := set(nodes[stack.pop()].operands) - used)
        used |= fresh
    return sorted(used)


class Variable(NamedTuple):
    name: str
    type: Type
    low: int
    """-2**63 for an unbounded int; a boolean has the range 0..1."""
    high: int
    initial: int
    """Unused if the program has an `initial_condition` and no extra start."""
    line: int
    is_local: bool = False
    """Whether it belongs to one JANI automaton, as its location does."""

    @property
    def is_internal(self) -> bool:
        """Whether feint has added it to those that a user knows."""
        return self.name.startswith("(")


class Branch(NamedTuple):
    probability: int
    """A REAL node."""
    assignments: tuple[tuple[int, int], ...]
    """Pairs of variable and node. A REAL node for an INT variable must come out whole."""


class Command(NamedTuple):
    module: int
    action: int
    """An index into `Program.actions`, or -1 for no label."""
    guard: int
    branches: tuple[Branch, ...]
    line: int
    sync: int = 0
    """Commands move together if they share this and the action. Those with no label and 0 move
    alone. It numbers JANI's synchronisation vectors, of which an action may have several."""
    edges: tuple[tuple[int, int], ...] = ()
    """The JANI edges that it stands for: pairs of automaton and edge, both by position."""


class RewardItem(NamedTuple):
    action: int | None
    """None for a state reward, -1 for commands with no label, else an index into the actions."""
    guard: int
    value: int
    """A REAL node."""
    line: int
    command: int = -1
    """If this is an index into the commands, that one earns the reward, and `action` is -1."""
    by_branch: tuple[int, ...] = ()
    """What each branch of that command earns, if they differ. `value` is then their mean."""


class Rewards(NamedTuple):
    name: str
    """Empty for a structure without a name."""
    items: tuple[RewardItem, ...]
    is_averaged: bool = False
    """Whether some item is a mean over branches, and has no `by_branch`. Expected values are
    right, but the reward of a single run is not."""


class ActionMask(NamedTuple):
    """The mask that a Gymnasium environment offers to an agent."""

    source: str
    """Such as "action_masks()"."""
    allowed: tuple[int, ...]
    """For each action, the node that tells whether the mask allows it."""
    problem: str | None = None
    """Why it can't be used, as the end of a sentence about it."""


class Environment(NamedTuple):
    """The Gymnasium environment that a program stands for."""

    states: range
    """If its observation is the number of a state, which has the name `s`. Otherwise empty."""
    actions: int
    has_gaps: bool
    """Whether some combination of the variables' values is no state."""
    first_action: int = 0
    """The number that `step` takes for the program's first action."""
    mask: ActionMask | None = None
    """The environment's mask. The commands ignore it, as only some policies obey it."""
    reals: Mapping[str, tuple[float, float]] = {}
    """The features that have fractions, and so are no variables, with their ranges."""
    ranges: Mapping[str, tuple[float, float]] = {}
    """Of each entry of the observation, by its space."""
    groups: Mapping[str, tuple[str, ...]] = {}
    """The features that a further name stands for, such as a key of a Dict."""
    shapes: Mapping[str, tuple[int, ...]] = {}
    """Of the arrays in the observation, by their names."""
    columns: Mapping[str, Any] = {}
    """The features that are looked up by `s`, with their values."""


class Program(Struct, frozen=True, eq=False):
    """A module takes part in an action if it has a command with that label, even a dead one."""

    source: str
    """The file's name, for messages."""
    is_dtmc: bool
    nodes: tuple[Node, ...]
    variables: tuple[Variable, ...]
    """In the order of their declarations in the file."""
    actions: tuple[str, ...]
    """In the order of their first use in the file."""
    commands: tuple[Command, ...]
    labels: dict[str, int]
    rewards: tuple[Rewards, ...]
    initial_condition: int | None
    """The node of `init … endinit`."""
    initial_line: int = 0
    places: tuple[str, ...] = ()
    """If there are any, line n stands for the n-th of these, such as "automata[0].edges[3]"."""
    automata: tuple[tuple[str, int], ...] = ()
    """Of a JANI model: each one's name and number of edges."""
    is_exact: bool = False
    """Reals are fractions in every expression. Otherwise they are doubles, as in PRISM."""
    initial_weights: dict[tuple[int, ...], Fraction] | None = None
    """The probability of each initial valuation. A value is then the mean over them."""
    environment: Environment | None = None
    idle_assignments: tuple[tuple[int, int], ...] = ()
    """For a step that is added later and has no reward of its own: they sum the state's."""
    left_out: frozenset[int] = frozenset()
    """The variables that slicing has frozen. Their values in a state mean nothing."""
    has_extra_start: bool = False
    """The variables' initial values fail the `initial_condition`, and are a start all the same.
    A disjunction would hide the bounds and sums by which the core lists billions of starts."""
    observables: dict[str, int] | None = None
    """Of a POMDP: the node of each thing that a policy may read, by its name."""

    table: Table | None = None
    """If there is one, commands have only a guard and an action. It gives their branches and the
    first structure's rewards, and lists the states that meet the `initial_condition`."""

    def chances_of(self, starts: list[list[int]]) -> list[float] | None:
        """The probability of each of the initial valuations; None if all are alike."""
        if (weights := self.initial_weights) is None:
            return None
        own = len(next(iter(weights)))  # A sensor's memory may follow.
        return [float(weights[tuple(start[:own])]) for start in starts]
