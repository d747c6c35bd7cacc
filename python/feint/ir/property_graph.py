"""Compiles the values of operators together with the model's own expressions.

While a property is compiled, the value of each P, R, E or filter in it stands in the graph as a
variable with a negative index, so it is typed and combined as any other. The nodes above such
variables then become an `Expression`, and the largest nodes without one its atoms and numbers.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple, cast

from msgspec.structs import replace

from feint.ir import paths
from feint.ir.graph import TRUE, Graph, TooLarge
from feint.ir.limits import MAX_PATH_DEPTH
from feint.ir.program import Node, Op, Program, RewardItem, Rewards, Type
from feint.ir.query import (
    BOTH,
    Arithmetic,
    Atom,
    Computed,
    Direction,
    Expression,
    Filter,
    FilterKind,
    Formula,
    Nested,
    Number,
    Objective,
    Optimum,
    StateValue,
    Threshold,
)

_CONNECTIVES = {Op.NOT: "!", Op.AND: "&", Op.OR: "|"}


class Question(NamedTuple):
    """The last fields of a Query."""

    objective: Objective
    directions: tuple[Direction, ...]
    threshold: Threshold | None
    filter: Direction | None = None
    for_each_start: bool = False


class PropertyGraph:
    """Methods that build a formula or an expression raise TooLarge past a limit."""

    def __init__(self, graph: Graph, program: Program) -> None:
        """`graph` is a copy of the one that made the nodes of `program`."""
        self.graph, self._program = graph, program
        self._rewards = list(program.rewards)
        self._expressions: dict[int, Expression] = {}
        self._is_computed = [False] * len(program.nodes)

    def program(self) -> Program:
        """The model's, with the further nodes and reward structures."""
        nodes = tuple(
            Node(Op.LITERAL, node.type, (), 0.0 if node.type == Type.REAL else 0)
            if self.is_computed(index)
            else node
            for index, node in enumerate(self.graph.nodes)
        )
        return replace(self._program, nodes=nodes, rewards=tuple(self._rewards))

    def node(self, expression: Expression, type: Type) -> int:
        """A node that stands for the value of an operator or a filter."""
        paths.check_size(expression)
        index = self.graph.leaf(Node(Op.VARIABLE, type, (), -1 - len(self.graph.nodes)))
        self._expressions[index] = expression
        return index

    def is_computed(self, index: int) -> bool:
        """Whether the node depends on an operator, so that only the solver can evaluate it."""
        known = self._is_computed
        for node in self.graph.nodes[len(known) : index + 1]:
            stands_in = node.op == Op.VARIABLE and node.value < 0
            known.append(stands_in or any(known[operand] for operand in node.operands))
        return known[index]

    def formula(self, index: int) -> Formula:
        """For a BOOL node."""
        return cast(Formula, self.expression(index))

    def expression(self, index: int, depth: int = 0) -> Expression:
        if depth > MAX_PATH_DEPTH:
            raise TooLarge(f"This property is nested deeper than the limit of {MAX_PATH_DEPTH}.")
        if index not in self._expressions:
            self._expressions[index] = self._converted(index, depth)
        return self._expressions[index]

    def filter(self, kind: FilterKind, operand: int, states: int, of_starts: bool) -> int:
        """The node for a filter over two nodes, whose types must fit its kind."""
        graph, type = self.graph, self.graph.nodes[operand].type
        if type != Type.BOOL and not (self.is_computed(operand) or self.is_computed(states)):
            # Outside the filter's states, its operand may have no value.
            zero = graph.to_real(graph.integer(0)) if type == Type.REAL else graph.integer(0)
            operand = graph.cases(type, [states, operand, zero])
        order = tuple(
            self.expression(graph.leaf(Node(Op.VARIABLE, variable.type, (), number)))
            for number, variable in enumerate(self._program.variables if kind == "first" else ())
        )
        types = {"count": Type.INT, "avg": Type.REAL, "argmin": Type.BOOL, "argmax": Type.BOOL}
        filter = Filter(kind, self.expression(operand), self.formula(states), order, of_starts)
        return self.node(filter, types.get(kind, type))

    def question(self, index: int) -> Question:
        """A node as a whole property, which only `check` takes."""
        expression = self.expression(index)
        paths.check_size(expression)
        if self.graph.nodes[index].type == Type.BOOL:
            return Question(Computed(expression), ("min",), Threshold(">=", Fraction(1)))
        return Question(Computed(expression), BOTH, None)

    def structure(self, items: Iterable[RewardItem]) -> int:
        """The index of a reward structure with these items."""
        rewards = Rewards("", tuple(items))
        if rewards not in self._rewards:
            self._rewards.append(rewards)
        return self._rewards.index(rewards)

    def steps(self) -> int:
        """The structure that gives 1 for each step."""
        return self._state_reward(self.graph.integer(1))

    def state_rewards(self, structure: int) -> int:
        """The structure without its action rewards."""
        items = self._rewards[structure].items
        return self.structure(item for item in items if item.action is None)

    def _state_reward(self, index: int) -> int:
        return self.structure([RewardItem(None, TRUE, self.graph.to_real(index), 0)])

    def _converted(self, index: int, depth: int) -> Expression:
        node = self.graph.nodes[index]
        if not self.is_computed(index):
            if node.type == Type.BOOL:
                return Atom(index)
            if node.op == Op.LITERAL:
                exact = Fraction(node.value) if node.type == Type.INT else node.exact
                return Number(float(node.value), exact)
            return StateValue(self._state_reward(index), node.type)
        operands = [self.expression(operand, depth + 1) for operand in node.operands]
        if node.op in _CONNECTIVES:
            return paths.connect(self.graph, _CONNECTIVES[node.op], cast(list[Formula], operands))
        # A threshold of 0 or 1 on a probability is decided without fractions.
        match node.op, operands:
            case Op.LT | Op.LE, [Optimum(objective, str(way)), Number(_, Fraction() as bound)]:
                return Nested(objective, way, Threshold("<" if node.op == Op.LT else "<=", bound))
            case Op.LT | Op.LE, [Number(_, Fraction() as bound), Optimum(objective, str(way))]:
                return Nested(objective, way, Threshold(">" if node.op == Op.LT else ">=", bound))
        return Arithmetic(node.op, node.type, tuple(operands))
