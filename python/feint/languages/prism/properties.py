"""Compiling properties, and other expressions over a finished model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

from feint.languages.prism import operators, parser, syntax
from feint.languages.prism.expressions import BUILT_IN_LABELS, Compiler
from feint.languages.prism.syntax import Operator, Temporal, Term
from feint.model import paths
from feint.model.formulas import is_temporal
from feint.model.front_end import Compiled
from feint.model.graph import TooLarge
from feint.model.program import Node, Op, Program, Type
from feint.model.query import (
    Atom,
    CumulativeReward,
    Direction,
    Formula,
    Nested,
    Objective,
    Probability,
    Query,
    ReachReward,
    Threshold,
)
from feint.model.source import Fault, Source
from feint.support.errors import ModelError, suggestion

_CONNECTIVES = ("!", "&", "|", "=>", "<=>", "=", "!=", "?")

_Parts = tuple[Objective, tuple[Direction, ...], Threshold | None]


def compile_queries(model: Compiled, source: Source, given: Mapping[str, str]) -> list[Query]:
    file = parser.parse_properties(source, model.kinds)
    if not file.properties:
        raise ModelError(f'{source.name} holds no property. Write one such as P=? [ F "goal" ].')
    compiler = _PropertyCompiler(model, given)
    with source.locating():
        compiler.define(file.definitions)
        for definition in file.definitions:
            if definition.body and definition.name.text in given:
                raise Fault(
                    definition.name.at,
                    f"{definition.name.text} is defined here, so it can't be given a value.",
                )
        parts = [compiler.outermost(each.operator) for each in file.properties]
    context, program = _declarations(source, file), compiler.program()
    return [
        Query(
            source.excerpt(operator.at, operator.end),
            name.text[1:-1] if name else None,
            context,
            program,
            *compiled,
        )
        for (name, operator, _), compiled in zip(file.properties, parts, strict=True)
    ]


def compile_expressions(model: Compiled, texts: Sequence[str]) -> tuple[Program, list[int]]:
    compiler, nodes = _PropertyCompiler(model, {}), []
    for text in texts:
        source = Source("<expression>", text)
        term = parser.parse_expression(source)
        with source.locating():
            nodes.append(compiler.value(term))
    return compiler.program(), nodes


def _declarations(source: Source, file: syntax.PropertiesFile) -> str:
    starts = sorted(item.start for items in (file.definitions, file.properties) for item in items)
    ends = dict(zip(starts, [*starts[1:], len(source.text)], strict=True))
    texts = (source.excerpt(each.start, ends[each.start]) for each in file.definitions)
    return "".join(f"{text.rstrip('; ')};\n" for text in texts)


class _PropertyCompiler(Compiler):
    """A value is a node until it meets a temporal, P or R operator, and a Formula from there."""

    def __init__(self, model: Compiled, given: Mapping[str, str]) -> None:
        super().__init__(model.graph.copy(), given)
        self.top.values.update(model.values)
        self.kinds.update(model.kinds)
        self._program = model.program

    def program(self) -> Program:
        return dataclasses.replace(self._program, nodes=tuple(self.graph.nodes))

    def outermost(self, term: Operator) -> _Parts:
        return self._operator(term, [self.value(operand) for operand in term.operands])

    def label(self, term: Term) -> int:
        if term.text == '"deadlock"':
            return self.graph.leaf(Node(Op.DEADLOCK, Type.BOOL))
        if term.text == '"init"':
            try:
                return self._initial_states()
            except TooLarge as error:
                raise Fault(term.at, str(error)) from None
        name = term.text[1:-1]
        if name in self.kinds:
            hint = f" The {self.kinds[name]} {name} is written without quotes."
        else:
            labels = (known[1:-1] for known in (*self.kinds, *BUILT_IN_LABELS) if known[0] == '"')
            hint = suggestion(name, labels)
        raise Fault(term.at, f"Unknown label {term.text}.{hint}")

    def apply(self, term: Term, operands: list[Any]) -> int | Formula:
        result: Formula
        if isinstance(term, Operator):
            objective, directions, threshold = self._operator(term, operands)
            if threshold is None:
                raise Fault(
                    term.at, f"{term.text} inside a property needs a threshold, such as >=0.5."
                )
            result = Nested(objective, directions[0], threshold)
        elif isinstance(term, Temporal):
            result = self._temporal(term, operands)
        elif all(isinstance(operand, int) for operand in operands):
            return operators.apply(self.graph, term, operands)
        elif term.text in _CONNECTIVES:
            formulas = list(map(self._formula, term.operands, operands))
            result = paths.connect(self.graph, term.text, formulas)
        else:
            raise Fault(term.at, f"'{term.text}' takes numbers, not temporal, P or R operators.")
        paths.check_size(result)
        return result

    def _formula(self, term: Term, value: int | Formula) -> Formula:
        if isinstance(value, int):
            return Atom(operators.require(self.graph, term, value, boolean=True))
        return value

    def _initial_states(self) -> int:
        if self._program.initial_condition is not None:
            return self._program.initial_condition
        tests = [
            self.graph.equality(
                self.top.values[variable.name],
                self.graph.leaf(Node(Op.LITERAL, variable.type, (), variable.initial)),
            )
            for variable in self._program.variables
        ]
        return self.graph.connective(Op.AND, tests)

    def _steps(self, term: Term, value: Any) -> int:
        steps = int(self.constant(term, value, Type.INT, "A step bound").value)
        if steps < 0:
            raise Fault(term.at, f"A step bound can't be negative, but this one is {steps}.")
        return steps

    def _temporal(self, term: Temporal, values: list[Any]) -> Formula:
        pairs = list(zip(term.operands, values, strict=True))
        sides = [pairs.pop(0), pairs.pop()] if term.type == "UNTIL" else [pairs.pop()]
        bounds = [self._steps(*pair) for pair in pairs] or [0]
        steps = bounds[0]
        first, last = {
            "": (0, None),
            "<=": (0, steps),
            "<": (0, steps - 1),
            ">=": (steps, None),
            ">": (steps + 1, None),
            "=": (steps, steps),
            "[": (steps, bounds[-1]),
        }[term.relation]
        if last is not None and last < first:
            raise Fault(term.at, "No step lies within this bound.")
        formulas = [self._formula(*side) for side in sides]
        return paths.temporal(self.graph, term.text, formulas, first, last)

    def _operator(self, term: Operator, values: list[Any]) -> _Parts:
        threshold = None
        directions: tuple[Direction, ...] = ("min", "max")
        if term.relation:
            bound = self.constant(term.operands[-2], values[-2], Type.REAL, "A threshold")
            if term.text == "P" and not 0 <= bound.value <= 1:
                raise Fault(
                    term.operands[-2].at,
                    f"A probability lies between 0 and 1, unlike {bound.value:.12g}.",
                )
            value = Fraction(bound.value) if bound.exact is None else bound.exact
            threshold = Threshold(cast(Any, term.relation), value)
            directions = ("max",) if term.relation[0] == "<" else ("min",)
        if term.direction:
            directions = (cast(Direction, term.direction),)
        return self._objective(term, values), directions, threshold

    def _objective(self, term: Operator, values: list[Any]) -> Objective:
        path = term.operands[-1]
        if term.text == "P":
            return Probability(self._formula(path, values[-1]))
        structure = self._structure(term, values[0])
        if term.is_cumulative:
            return CumulativeReward(structure, self._steps(path, values[-1]))
        is_reach = isinstance(path, Temporal) and path.text == "F" and not path.relation
        if not is_reach or is_temporal(values[-1].right):
            raise Fault(
                path.at,
                "R supports only C<=k, and F without a step bound or further temporal operators.",
            )
        return ReachReward(structure, values[-1].right)

    def _structure(self, term: Operator, number: Any) -> int:
        names = [rewards.name for rewards in self._program.rewards]
        if not names:
            raise Fault(term.at, "The model has no rewards … endrewards.")
        if label := term.reward_name:
            name = label.text[1:-1]
            if name not in names:
                hint = suggestion(name, filter(None, names))
                raise Fault(label.at, f"Unknown reward structure {label.text}.{hint}")
            return names.index(name)
        if not term.is_numbered:
            return 0
        position = self.constant(term.operands[0], number, Type.INT, "A reward's number").value
        if not 1 <= position <= len(names):
            raise Fault(
                term.operands[0].at, f"The reward structures are numbered 1 to {len(names)}."
            )
        return int(position) - 1
