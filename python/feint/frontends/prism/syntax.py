"""The syntax tree of models and properties. Each `at`, `start` and `end` is a text offset."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, field

from feint.ir.program import Type

SHARED = -1
"""The `at` of a term that is shared by many places in the text."""


class Term:
    """A token, which is also a leaf of an expression; or an operator with its operands."""

    __slots__ = ("at", "operands", "text", "type")

    def __init__(self, type: str, text: str, at: int, operands: Sequence[Term] = ()) -> None:
        self.type = type
        self.text = text
        self.at = at
        self.operands = operands


class Temporal(Term):
    """X, F, G, U, W or R. The expressions of its bounds are among its operands."""

    __slots__ = ("relation", "reward_bounds")

    relation: str
    """"" without a bound, "[" for an interval, else the comparison."""
    reward_bounds: list[tuple[Term | None, str]]
    """The name of each reward, or None for steps, and its comparison."""


class Operator(Term):
    """P, R, T, S or LRA. Its operands: the reward's number and the threshold if any, the path."""

    __slots__ = ("direction", "is_numbered", "measure", "relation", "reward_name")

    reward_name: Term | None
    is_numbered: bool
    direction: str | None
    relation: str | None
    measure: str
    """Such as "C<=" or "S", if R has no path. The last operand is then its argument, or `true`."""


class Definition(Struct, frozen=True):
    """A constant, a formula, or a label, whose name keeps its quotes."""

    kind: str
    name: Term
    type: Type | None
    body: Term | None


class Range(Struct, frozen=True):
    low: Term
    high: Term
    start: int
    end: int


class Variable(Struct, frozen=True):
    name: Term
    type: Type
    range: Range | None
    initial: Term | None


Assignment = tuple[Term, Term]
Branch = tuple[Term, list[Assignment]]


class Command(Struct, frozen=True):
    action: Term
    guard: Term
    branches: list[Branch]


class Module(Struct, frozen=True):
    name: Term
    variables: list[Variable]
    commands: list[Command]
    length: int


class RenamedModule(Struct, frozen=True):
    name: Term
    base: Term
    pairs: list[tuple[Term, Term]]


class Reward(Struct, frozen=True):
    action: Term | None
    guard: Term
    value: Term
    at: int


class Rewards(Struct, frozen=True):
    name: Term | None
    items: list[Reward]


class Initial(Struct, frozen=True):
    at: int
    condition: Term


class System(Struct, frozen=True):
    at: int
    name: Term | None
    postfix: list[Term]
    """Modules, names of systems and operators, each operator after its operands."""


class ModelFile(Struct):
    is_dtmc: bool = False
    is_pomdp: bool = False
    observables: list[Term] = field(default_factory=list)
    """The names of the variables that can be observed."""
    observed: list[Definition] = field(default_factory=list)
    """The `observable` expressions, whose names keep their quotes."""
    definitions: list[Definition] = field(default_factory=list)
    parts: list[Variable | Module | RenamedModule] = field(default_factory=list)
    """Global variables and modules, in the order of the file."""
    rewards: list[Rewards] = field(default_factory=list)
    initial: Initial | None = None
    systems: list[System] = field(default_factory=list)


class Statement(Struct, frozen=True):
    """A property or a declaration, not yet parsed. Its name lies before `start`."""

    name: Term | None
    tokens: list[Term]
    start: int
    end: int
    is_declaration: bool

    @property
    def title(self) -> str | None:
        return self.name.text[1:-1] if self.name else None


class PropertiesFile(Struct):
    declarations: list[Statement] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    """The same, parsed."""
    properties: list[Statement] = field(default_factory=list)
