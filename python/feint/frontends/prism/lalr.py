"""Runs the LALR(1) table that Lark makes of prism.lark, which is kept in parse_table.json.

Importing Lark and loading its own form of the table takes longer than a small analysis.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from feint.frontends.prism.syntax import Term

TABLE = Path(__file__).with_name("parse_table.json")
END = Term("$END", "", 0)

Build = Callable[[list[Any]], Any]


class _Rule(NamedTuple):
    origin: str
    size: int
    build: Build


_Row = dict[str, Any]
"""A state. For each symbol that may come, the number of the next state, or a rule to reduce by."""


class UnexpectedToken(Exception):
    def __init__(self, token: Term, expected: set[str]) -> None:
        super().__init__(token, expected)
        self.token, self.expected = token, expected


class Parser:
    def __init__(self, builder: object) -> None:
        """`builder` has a method for each rule, which makes its value from its children's."""
        table = json.loads(TABLE.read_bytes())
        self.literals: dict[str, str] = table["literals"]
        """The words and signs that the grammar spells out, with their terminals."""
        self._starts: dict[str, int] = table["starts"]
        rules = [_rule(builder, *rule) for rule in table["rules"]]
        self._rows: list[_Row] = []
        for row, reductions in table["states"]:
            for rule, lookahead in reductions:
                row |= dict.fromkeys(table["lookaheads"][lookahead], rules[rule])
            self._rows.append(row)

    def parse(self, tokens: Iterable[Term], start: str) -> Any:
        rows = self._rows
        stack = [rows[self._starts[start]]]
        values: list[Any] = []
        for token in chain(tokens, [END]):
            while type(action := stack[-1].get(token.type)) is _Rule:
                origin, size, build = action
                first = len(values) - size
                values[first:] = [build(values[first:])]
                stack[first + 1 :] = [rows[stack[first][origin]]]
            if action is None:
                raise UnexpectedToken(token, self._expected(stack))
            stack.append(rows[action])
            values.append(token)
        return values[0]

    def _expected(self, stack: list[_Row]) -> set[str]:
        """The terminals that could have come. LALR merges states, so the last row has more."""

        def is_shifted(terminal: str) -> bool:
            rest = stack.copy()
            while type(action := rest[-1].get(terminal)) is _Rule:
                del rest[len(rest) - action.size :]
                rest.append(self._rows[rest[-1][action.origin]])
            return action is not None

        return {symbol for symbol in stack[-1] if symbol.isupper() and is_shifted(symbol)}


def _rule(builder: object, origin: str, name: str, size: int, inlined: list[int]) -> _Rule:
    """A rule whose name starts with _ has no method. Its children take its place, `inlined`."""
    build: Build = (lambda children: children) if name[0] == "_" else getattr(builder, name)

    def build_inlined(values: list[Any]) -> Any:
        children = values[0] if 0 in inlined else values[:1]  # Copies would take quadratic time.
        for index in range(1, size):
            children += values[index] if index in inlined else [values[index]]
        return build(children)

    return _Rule(origin, size, build_inlined if inlined else build)
