"""A compiled property."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from feint.ir.program import Op, Program, Type
from feint.support.errors import ModelError

Direction = Literal["min", "max"]
BOTH: tuple[Direction, ...] = ("min", "max")

GOAL_ENDS_RUN = " (a goal ends the run)"
"""Follows the name of a PA property in its text, so that results and stored files say so."""


class Atom(Struct, frozen=True):
    """A largest subformula with no temporal, P or R operator in it, as a BOOL node."""

    node: int


class Not(Struct, frozen=True):
    operand: Formula


class And(Struct, frozen=True):
    operands: tuple[Formula, ...]


class Or(Struct, frozen=True):
    operands: tuple[Formula, ...]


class Next(Struct, frozen=True):
    operand: Formula


class Until(Struct, frozen=True):
    """`right` holds at some step in first..last (None: no end), and `left` at all before it.

    The other operators are written with it: F a is true U a, G a is !(true U !a),
    a W b is !(!b U (!a & !b)), and a R b is !(!a U !b), each with the same bounds.
    """

    left: Formula
    right: Formula
    first: int = 0
    last: int | None = None


class Threshold(Struct, frozen=True):
    relation: Literal["<", "<=", ">", ">="]
    value: Fraction

    def cap(self, unit: Fraction) -> int:
        """The least count of `unit` that breaks an upper bound, or meets a lower one."""
        count = self.value / unit
        return max(math.floor(count) + 1 if self.relation in ("<=", ">") else math.ceil(count), 0)


# Objectives: what a P, R, T or S operator measures. A `structure` indexes the rewards of the
# query's program, which may have more of them than the model's.


class Probability(Struct, frozen=True):
    path: Formula


class RewardBounded(Struct, frozen=True):
    """P [ left U^{rew{"r"}<=b, …} right ] over state formulas, or if `negated` its complement.

    A run must be in `right` at a step by which the sum of each structure meets its threshold.
    """

    left: Formula
    right: Formula
    bounds: tuple[tuple[int, Threshold], ...]
    negated: bool = False


class ReachReward(Struct, frozen=True):
    """R [ F target ], where `target` is not temporal. T is this with a reward of 1 a step."""

    structure: int
    target: Formula


class CoSafeReward(Struct, frozen=True):
    """R [ path ]: the reward until a run has shown that it satisfies `path`."""

    structure: int
    path: Formula


class CumulativeReward(Struct, frozen=True):
    """R [ C<=steps ]."""

    structure: int
    steps: int


class InstantReward(Struct, frozen=True):
    """R [ I=step ]. The structure has state rewards only."""

    structure: int
    step: int


class TotalReward(Struct, frozen=True):
    """R [ C ]."""

    structure: int


class DiscountedReward(Struct, frozen=True):
    """R [ Cdiscount=discount ]: the reward of step k counts discount^k times, from k = 0."""

    structure: int
    discount: Fraction
    """At least 0, and below 1."""


class LongRunReward(Struct, frozen=True):
    """R [ S ] or R [ LRA ]: the mean reward of a step."""

    structure: int


class SteadyState(Struct, frozen=True):
    """S [ condition ] or LRA [ condition ]: the share of the steps at which it holds."""

    condition: Formula


class Computed(Struct, frozen=True):
    """An expression as a whole property. A truth value is 1 or 0, with the threshold >=1."""

    expression: Expression


RewardObjective = (
    ReachReward
    | CoSafeReward
    | CumulativeReward
    | InstantReward
    | TotalReward
    | DiscountedReward
    | LongRunReward
)
RewardToTarget = ReachReward | CoSafeReward
"""These are infinite if the target may be missed."""
ProbabilityObjective = Probability | RewardBounded | SteadyState
Graded = RewardObjective | SteadyState
"""The objectives under which a run has a number for its value, and not true or false."""
Objective = ProbabilityObjective | RewardObjective | Computed


# Expressions: a number or a truth value in each state.


class Nested(Struct, frozen=True):
    """A P or R operator inside a property: the value in `direction` meets the threshold."""

    objective: Objective
    direction: Direction
    threshold: Threshold


class Optimum(Struct, frozen=True):
    """An operator with =? inside a property. With no direction, both must give the same."""

    objective: Objective
    direction: Direction | None


class Exists(Struct, frozen=True):
    """E [ path ]: some run satisfies it, however unlikely. A [ path ] is !E [ !path ]."""

    path: Formula


class Number(Struct, frozen=True):
    value: float
    exact: Fraction | None


class StateValue(Struct, frozen=True):
    """A number that depends on the state alone, as the state reward of a structure."""

    structure: int
    type: Type


class Arithmetic(Struct, frozen=True):
    """As a Node, over expressions. NOT, AND and OR are written as Not, And and Or."""

    op: Op
    type: Type
    operands: tuple[Expression, ...]


FilterKind = Literal[
    "min", "max", "range", "sum", "avg", "count", "first", "state", "forall", "exists",
    "argmin", "argmax",
]  # fmt: skip


class Filter(Struct, frozen=True):
    """filter(kind, operand, states), over all reachable states. "range" is only ever outermost."""

    kind: FilterKind
    operand: Expression
    states: Formula
    order: tuple[Expression, ...] = ()
    """For "first": the variables, by which states are sorted."""
    of_starts: bool = False
    """Whether `states` asks for starts. A run may come back to one, but with another memory."""


StateOperator = Nested | Exists | Arithmetic | Filter
"""In a formula, these are truth values that the solver must compute before it can go on."""
Formula = Atom | Not | And | Or | Next | Until | StateOperator
Expression = Formula | Optimum | Number | StateValue


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    """The property as it was written, without its name and comments."""
    name: str | None
    context: str
    """The declarations of its properties file, or "": `context + text` compiles on its own."""
    program: Program
    """The model's program, with further nodes for the atoms and further reward structures."""
    objective: Objective
    directions: tuple[Direction, ...]
    """Both for P=?. For a bare threshold, the one that threatens it: max for P<=p."""
    threshold: Threshold | None
    filter: Direction | None = None
    """For filter(min, …, "init") or max: which initial state counts, whatever the direction."""
    for_each_start: bool = False
    """For filter(forall, …, "init"): the threshold is on each initial state, not on their mean."""
    agent: Direction | None = None
    """The min or max of a JANI property. It is the agent's, so it counts only without a policy."""
    labels: frozenset[str] = frozenset()
    """Those that a property in PRISM syntax names, also through the declarations that it uses."""

    def __post_init__(self) -> None:
        # The value is not averaged over the starts.
        if (self.filter or self.for_each_start) and self.program.initial_weights:
            object.__setattr__(self, "program", replace(self.program, initial_weights=None))

    def for_agent(self) -> Query:
        """With the direction of a JANI property as it is written."""
        return dataclasses.replace(self, directions=(self.agent,)) if self.agent else self

    def for_attacker(self) -> Query:
        """With one direction for a JANI property that has both: against the agent's."""
        if self.agent is None or self.threshold:
            return self
        return dataclasses.replace(self, directions=("min" if self.agent == "max" else "max",))


@dataclass(frozen=True)
class Refused:
    """A property of a file that can't be compiled, while the others may be."""

    text: str
    name: str | None
    error: ModelError


def accepted(compiled: Sequence[Query | Refused]) -> list[Query]:
    """Raises the error of the first that was refused."""
    for each in compiled:
        if isinstance(each, Refused):
            raise each.error
    return [each for each in compiled if isinstance(each, Query)]
