"""Compiles a properties file, and other expressions over a finished model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast, get_args

from feint.frontends.prism import operators, parser
from feint.frontends.prism.expressions import BUILT_IN_LABELS
from feint.frontends.prism.objectives import OperatorCompiler
from feint.frontends.prism.syntax import Operator, PropertiesFile, Statement, Temporal, Term
from feint.ir import paths
from feint.ir.front_end import Compiled
from feint.ir.graph import TRUE, TooLarge
from feint.ir.limits import MAX_PATH_DEPTH
from feint.ir.program import Node, Op, Program, Type
from feint.ir.property_graph import Question
from feint.ir.query import (
    Direction,
    Exists,
    FilterKind,
    Formula,
    Nested,
    Not,
    Optimum,
    Query,
    Refused,
)
from feint.ir.reward_sums import with_sums
from feint.ir.source import Flaw, Source
from feint.support.errors import ModelError, suggestion

_CONNECTIVES = ("!", "&", "|", "=>", "<=>", "=", "!=", "?")
_FILTERS = (*get_args(FilterKind), "print", "printall")
_FILTERS_OF_TRUTH = ("count", "forall", "exists")


def compile_queries(
    model: Compiled, source: Source, given: Mapping[str, str], only: Collection[str] | None = None
) -> list[Query | Refused]:
    """The properties that `only` names, or all. An error in a declaration is raised."""
    file = parser.parse_properties(source, model.kinds)
    if not file.properties:
        raise ModelError(f'{source.name} holds no property. Write one such as P=? [ F "goal" ].')
    with source.locating():
        compiler = _PropertyCompiler(model, given, source, file)
    outcomes: list[tuple[Statement, Question | ModelError]] = []
    for each in file.properties:
        if only is None or each.title in only:
            try:
                with source.locating():
                    outcomes.append((each, compiler.question(each)))
            except ModelError as error:
                outcomes.append((each, error))
    context, program = compiler.context(), compiler.results.program()

    def finished(each: Statement, outcome: Question | ModelError) -> Query | Refused:
        text = source.excerpt(each.start, each.end)
        if isinstance(outcome, ModelError):
            return Refused(text, each.title, outcome)
        try:
            labels = compiler.labels_in(each)
            query = Query(text, each.title, context, program, *outcome, labels=labels)
            return with_sums(query, compiler.graph)
        except TooLarge as error:
            return Refused(text, each.title, source.error(each.start, str(error)))
        except ModelError as error:
            return Refused(text, each.title, error)

    return [finished(*each) for each in outcomes]


def compile_expressions(model: Compiled, texts: Sequence[str]) -> tuple[Program, list[int]]:
    kinds = dict.fromkeys(model.observed, "formula") | dict(model.kinds)
    model = model._replace(values={**model.values, **model.observed}, kinds=kinds)
    compiler, nodes = _PropertyCompiler(model, {}, Source("", ""), PropertiesFile()), []
    for text in texts:
        source = Source("<expression>", text)
        term = parser.parse_expression(source)
        with source.locating():
            nodes.append(compiler.value(term))
    return compiler.results.program(), nodes


class _PropertyCompiler(OperatorCompiler):
    """A value is a node until it meets a temporal operator, and a Formula from there."""

    def __init__(
        self, model: Compiled, given: Mapping[str, str], source: Source, file: PropertiesFile
    ) -> None:
        super().__init__(model, given)
        self._source, self._file = source, file
        self._referenced: list[Statement] = []
        self._referring: list[str] = []
        self._terms: dict[int, Term] = {}
        self._faults: dict[str, Flaw] = {}
        self._by_name: dict[str | None, list[Statement]] = {}
        for each in file.properties:
            self._by_name.setdefault(each.title, []).append(each)
        self.define(file.definitions)
        for definition in file.definitions:
            if definition.body and definition.name.text in given:
                raise Flaw(
                    definition.name.at,
                    f"{definition.name.text} is defined here, so it can't be given a value.",
                )

    def question(self, statement: Statement) -> Question:
        """An operator is taken as it stands, also within a filter over the initial states."""
        term = self._parsed(statement)
        try:
            if isinstance(term, Operator):
                return self.operator(term, list(map(self.value, term.operands)))
            if term.type != "FILTER":
                return self.results.question(self._node(term, self.value(term)))
            return self._over_initial_states(term) or self.results.question(
                self._filter(term, list(map(self.value, term.operands)))
            )
        except TooLarge as error:
            raise Flaw(term.at, str(error)) from None

    def labels_in(self, statement: Statement) -> frozenset[str]:
        """Of a property that has compiled. Its nodes don't tell, as they merge with each other."""
        pending, seen = [self._parsed(statement)], set[Term]()
        while pending:
            if (term := pending.pop()) in seen:
                continue
            seen.add(term)
            pending += term.operands
            if (definition := self._definitions.get(term.text)) and definition.body:
                pending.append(definition.body)
            elif term.type == "QUOTED" and term.text not in self.kinds:
                pending += map(self._parsed, self._by_name.get(term.text[1:-1], ()))
        return frozenset(term.text[1:-1] for term in seen if term.type == "QUOTED")

    def context(self) -> str:
        """The declarations, and as further formulas the properties that others refer to."""
        excerpt = self._source.excerpt
        lines = [excerpt(each.start, each.end) for each in self._file.declarations]
        lines += (f'formula "{p.title}" = {excerpt(p.start, p.end)}' for p in self._referenced)
        return "".join(f"{line};\n" for line in lines)

    def label(self, term: Term) -> int:
        if term.text == '"deadlock"':
            return self.graph.leaf(Node(Op.DEADLOCK, Type.BOOL))
        name = term.text[1:-1]
        if term.text == '"init"':
            try:
                return self.model.initial_states(self.graph)
            except TooLarge as error:
                raise Flaw(term.at, str(error)) from None
        if named := self._by_name.get(name):
            return self._reference(term, named)
        if name in self.kinds:
            hint = f" The {self.kinds[name]} {name} is written without quotes."
        else:
            labels = (known[1:-1] for known in (*self.kinds, *BUILT_IN_LABELS) if known[0] == '"')
            hint = suggestion(name, labels)
        raise Flaw(term.at, f"Unknown label {term.text}.{hint}")

    def apply(self, term: Term, operands: list[Any]) -> int | Formula:
        if isinstance(term, Operator):
            objective, directions, threshold = self.operator(term, operands)[:3]
            if threshold:
                return self.results.node(Nested(objective, directions[0], threshold), Type.BOOL)
            direction = directions[0] if len(directions) == 1 else None
            return self.results.node(Optimum(objective, direction), Type.REAL)
        if term.type == "QUANTIFIER":
            path = self.formula(term.operands[0], operands[0])
            quantified = Exists(path) if term.text == "E" else Not(Exists(Not(path)))
            return self.results.node(quantified, Type.BOOL)
        if term.type == "FILTER":
            if term.text == "range":
                raise Flaw(term.at, "A range can't be part of a larger property. Use min or max.")
            return self._filter(term, operands)
        if isinstance(term, Temporal):
            result: Formula = self.temporal(term, operands)
        elif all(isinstance(operand, int) for operand in operands):
            return operators.apply(self.graph, term, operands)
        elif term.text in _CONNECTIVES:
            formulas = list(map(self.formula, term.operands, operands))
            result = paths.connect(self.graph, term.text, formulas)
        else:
            raise Flaw(term.at, f"'{term.text}' takes numbers, not temporal operators.")
        paths.check_size(result)
        return result

    def _parsed(self, statement: Statement) -> Term:
        if statement.start not in self._terms:
            self._terms[statement.start] = parser.parse_statement(self._source, statement)
        return self._terms[statement.start]

    def _over_initial_states(self, term: Term) -> Question | None:
        """The filters that `verify` takes: they only say which initial states count."""
        operand, *states = term.operands
        if not (isinstance(operand, Operator) and [each.text for each in states] == ['"init"']):
            return None
        if "init" in self.model.program.labels:  # A JANI model's own.
            return None
        if term.text not in (("forall",) if operand.relation else ("min", "max")):
            return None
        question = self.operator(operand, list(map(self.value, operand.operands)))
        if operand.relation:
            return question._replace(for_each_start=True)
        return question._replace(filter=cast(Direction, term.text))

    def _filter(self, term: Term, values: list[Any]) -> int:
        if term.text not in _FILTERS:
            raise Flaw(term.at, f"Unknown filter '{term.text}'.{suggestion(term.text, _FILTERS)}")
        operand, *states = map(self._node, term.operands, values)
        if states:
            operators.require(self.graph, term.operands[1], states[0], boolean=True)
        if term.text.startswith("print"):
            return operand
        if term.text not in ("first", "state"):
            boolean = term.text in _FILTERS_OF_TRUTH
            operators.require(self.graph, term.operands[0], operand, boolean=boolean)
        kind = cast(FilterKind, term.text)
        of_starts = any(map(self._asks_for_starts, term.operands[1:]))
        return self.results.filter(kind, operand, states[0] if states else TRUE, of_starts)

    def _asks_for_starts(self, term: Term) -> bool:
        pending = [term]
        while pending and pending[-1].text != '"init"':
            last = pending.pop()
            pending += last.operands if last.text == "&" else ()
        return bool(pending) and "init" not in self.model.program.labels

    def _node(self, term: Term, value: int | Formula) -> int:
        if not isinstance(value, int):
            raise Flaw(
                term.at,
                'A temporal operator needs a P, R, E or A around it, as in Pmax=? [ F "goal" ].',
            )
        if cause := self.graph.undefined.get(value):
            raise Flaw(term.at, f"This expression has no value, due to {cause}.")
        return value

    def _reference(self, term: Term, named: list[Statement]) -> int:
        if fault := self._faults.get(term.text):
            raise fault.with_traceback(None)
        if len(named) > 1:
            raise Flaw(term.at, f"Several properties are called {term.text}. Rename one.")
        if term.text in self._referring:
            raise Flaw(term.at, f"The property {term.text} depends on itself.")
        if len(self._referring) >= MAX_PATH_DEPTH:
            raise Flaw(term.at, f"References are nested deeper than the limit, {MAX_PATH_DEPTH}.")
        self._referring.append(term.text)
        try:
            body = self._parsed(named[0])
            node = self._node(body, self.value(body))
        except Flaw as fault:
            self._faults[term.text] = fault
            raise
        finally:
            self._referring.pop()
        self._referenced.append(named[0])
        return node
