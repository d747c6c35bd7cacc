"""Compiling expressions, and the constants, formulas and labels that they name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, field

from feint.frontends.prism import operators
from feint.frontends.prism.syntax import SHARED, Definition, Temporal, Term
from feint.frontends.prism.tokens import FUNCTIONS
from feint.ir import arithmetic, constants
from feint.ir.graph import FALSE, TRUE, Graph, TooLarge
from feint.ir.limits import MAX_RENAMED_OPERANDS
from feint.ir.program import Node, Op, Type
from feint.ir.source import Flaw
from feint.support.errors import suggestion

BUILT_IN_LABELS = ('"deadlock"', '"init"')


class Namespace(Struct):
    """The top level, or a renamed module."""

    renaming: Mapping[str, str] = field(default_factory=dict)
    values: dict[Any, Any] = field(default_factory=lambda: {"true": TRUE, "false": FALSE})
    """By the text of a leaf, or by shared term: a node, or in a property also a path formula."""


class Compiler:
    def __init__(self, graph: Graph, given: Mapping[str, str]) -> None:
        self.graph = graph
        self.top = Namespace()
        self.kinds: dict[str, str] = {}
        """What each declared name is, for messages. A label's name has its quotes."""
        self._given = given
        self._definitions: dict[str, Definition] = {}
        self._copied = 0

    def declare(self, name: Term, kind: str) -> None:
        if name.text in BUILT_IN_LABELS:
            raise Flaw(name.at, f"The label {name.text} is built in. Choose another name.")
        if other := self.kinds.get(name.text):
            raise Flaw(name.at, f"The name {name.text} is already taken by a {other}.")
        self.kinds[name.text] = kind

    def define(self, definitions: Iterable[Definition]) -> None:
        """Declare definitions, which are compiled on their first use and so may be in any order."""
        for definition in definitions:
            self.declare(definition.name, definition.kind)
            self._definitions[definition.name.text] = definition

    def value(self, term: Term, namespace: Namespace | None = None) -> Any:
        """Compile a term. A loop, as neither terms nor chains of formulas have a bounded depth."""
        namespace = namespace or self.top
        pending: list[tuple[Term, list[Any] | Definition]] = []
        expanding: dict[str, None] = {}
        while True:
            value = namespace.values.get(term if term.operands else term.text)
            if value is None:
                if term.operands:
                    pending.append((term, []))
                    term = term.operands[0]
                    continue
                definition = self._definitions.get(term.text)
                if definition and definition.body and self._expands_in(definition, namespace):
                    _enter(term, expanding)
                    pending.append((term, definition))
                    term = definition.body
                    continue
                value = namespace.values[term.text] = self._leaf(term, namespace)
            while pending:
                parent, done = pending[-1]
                if isinstance(done, list):
                    done.append(value)
                    if len(done) < len(parent.operands):
                        term = parent.operands[len(done)]
                        break
                    value = self._apply_within_limits(parent, done, namespace)
                    if parent.at == SHARED:
                        namespace.values[parent] = value
                else:
                    del expanding[parent.text]
                    value = namespace.values[parent.text] = self._defined(done, value)
                pending.pop()
            else:
                return value

    def condition(self, term: Term, namespace: Namespace | None = None) -> int:
        return operators.require(self.graph, term, self.value(term, namespace), boolean=True)

    def real(self, term: Term, namespace: Namespace | None = None) -> int:
        node = operators.require(self.graph, term, self.value(term, namespace), boolean=False)
        try:
            return self.graph.to_real(node)
        except TooLarge as error:
            raise Flaw(term.at, str(error)) from None

    def constant(self, term: Term, value: Any, type: Type, what: str) -> Node:
        """The literal of `type` for `value`, the compiled `term`; `what` starts a message."""
        if value in self.graph.undefined:
            raise Flaw(term.at, f"{what} has no value, due to {self.graph.undefined[value]}.")
        if not isinstance(value, int) or self.graph.nodes[value].op != Op.LITERAL:
            raise Flaw(term.at, f"{what} must be constant, but depends on the state.")
        operators.require(self.graph, term, value, boolean=type == Type.BOOL)
        node = self.graph.nodes[self.graph.to_real(value) if type == Type.REAL else value]
        if node.type == type:
            return node
        number = arithmetic.value_of(node, self.graph.is_exact)
        if number % 1 or not arithmetic.INT_MIN <= number <= arithmetic.INT_MAX:
            raise Flaw(term.at, f"{what} must be an int, but is {node.value:.12g}.")
        return Node(Op.LITERAL, type, (), int(number))

    def apply(self, term: Term, operands: list[Any]) -> Any:
        if isinstance(term, Temporal) or term.type == "OPERATOR":
            raise Flaw(term.at, f"{term.text} can stand only in a property.")
        return operators.apply(self.graph, term, operands)

    def label(self, term: Term) -> Any:
        """The value of a label that has no definition left to compile."""
        raise Flaw(term.at, "A label can stand only in a property. Use a formula here.")

    def _apply_within_limits(self, term: Term, operands: list[Any], namespace: Namespace) -> Any:
        if namespace is not self.top:
            is_call = term.type == "FUNCTION" and term.text not in self.kinds
            if is_call and term.text in namespace.renaming:
                term = _renamed_function(term, namespace.renaming[term.text])
            self._copied += len(operands)
            if self._copied > MAX_RENAMED_OPERANDS:
                raise Flaw(
                    term.at,
                    f"Renamed modules have too many operands, over {MAX_RENAMED_OPERANDS:,}.",
                )
        try:
            return self.apply(term, operands)
        except TooLarge as error:
            raise Flaw(term.at, str(error)) from None

    def _expands_in(self, definition: Definition, namespace: Namespace) -> bool:
        """Formulas are expanded before renaming; a constant's definition is never renamed."""
        return namespace is self.top or definition.kind == "formula"

    def _defined(self, definition: Definition, value: Any) -> Any:
        assert definition.body
        if definition.kind == "label" and isinstance(value, int):
            operators.require(self.graph, definition.body, value, boolean=True)
        if definition.type is None:
            return value
        is_infinite = value in self.graph.undefined and self.graph.nodes[value].type == Type.REAL
        if is_infinite and definition.type == Type.REAL:
            return value  # 1/0 is legal in PRISM, and harmless where it is never evaluated.
        what = f"The constant {definition.name.text}"
        return self.graph.leaf(self.constant(definition.body, value, definition.type, what))

    def _leaf(self, term: Term, namespace: Namespace) -> Any:
        if term.type == "LITERAL":
            try:
                return self.graph.leaf(arithmetic.number(term.text))
            except arithmetic.Undefined as error:
                raise Flaw(term.at, f"This number is too large: it gives {error}.") from None
        if term.type == "QUOTED":
            return self.label(term)
        if namespace is not self.top:
            return self.value(Term("NAME", namespace.renaming.get(term.text, term.text), term.at))
        name = term.text
        if (definition := self._definitions.get(name)) and definition.type is not None:
            if name not in self._given:
                raise missing_constants([definition], term.at)
            return self.graph.leaf(constants.literal(name, self._given[name], definition.type))
        if f'"{name}"' in self.kinds:
            raise Flaw(term.at, f"Unknown name '{name}'. The label needs its quotes: \"{name}\".")
        names = (known for known in self.kinds if known[0] != '"')
        raise Flaw(term.at, f"Unknown name '{name}'.{suggestion(name, names)}")


def missing_constants(definitions: list[Definition], at: int) -> Flaw:
    return Flaw(at, constants.missing_values([each.name.text for each in definitions]))


def _renamed_function(call: Term, name: str) -> Term:
    if name not in FUNCTIONS:
        raise Flaw(
            call.at,
            f"A copy of this module renames {call.text} to {name}, which is not a "
            f"function.{suggestion(name, FUNCTIONS)}",
        )
    return Term(call.type, name, call.at, call.operands)


def _enter(name: Term, expanding: dict[str, None]) -> None:
    if name.text in expanding:
        names = list(expanding)
        cycle = " → ".join([*names[names.index(name.text) :][:20], name.text])
        raise Flaw(name.at, f"The definition of {name.text} depends on itself: {cycle}.")
    expanding[name.text] = None
