"""Reads the statements of a large model whole, and parses each distinct piece of text once.

Large models are generated, and repeat a few thousand pieces such as `x=3` or `(y'=4)`. Commands,
rewards and formulas are cut into those with string methods; any other form is left to the grammar.
A shared term has no single place, so its `at` is SHARED, and errors in it can't be located.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from feint.frontends.prism import syntax
from feint.frontends.prism.lalr import UnexpectedToken
from feint.frontends.prism.syntax import SHARED, Term
from feint.frontends.prism.tokens import CLASSES, GAP, model_tokens
from feint.ir.constants import NAME, NUMBER
from feint.ir.source import Flaw

_TEXT = r'(?:[^;\["/-]++|/(?!/)|-(?!>))++'
_ACTION = rf"\[\s*+(?P<action>(?:{NAME})?)\s*+\]"
_STATEMENTS = {
    "MODULE": re.compile(rf"{GAP}{_ACTION}({_TEXT})->({_TEXT});"),
    "REWARDS": re.compile(rf"{GAP}(?:{_ACTION})?\s*+({_TEXT});"),
    "": re.compile(rf'{GAP}(formula|label)\s++({NAME}|"[^"\n]*+")\s*+=(?!>)({_TEXT});'),
}
_BEFORE_STATEMENT = {"SEMICOLON", "MODEL_TYPE", "ENDMODULE", "ENDREWARDS"}

_GROUP = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
_IN_PARENTHESES = re.compile(_GROUP)
_BETWEEN = {sign: re.compile(rf"(?:[^(){sign}]++|{_GROUP})++") for sign in "|&+"}
_LEAF = re.compile(rf"({NAME})|{NUMBER}")
_COMPARISON = re.compile(r"([\w.]++)\s*+([<>!]?=|[<>])\s*+([\w.]++)")
_CONJUNCTION = re.compile(r"(\()?+((?:[\w\s.=!<]++&)++[\w\s.=!<]++)(?(1)\))")
_ASSIGNMENT = re.compile(rf"\s*+\(\s*+({NAME})\s*+'\s*+=(.*)\)\s*+", re.DOTALL)


class _NotPlain(Exception):
    pass


class Parsed(Term):
    """A token that holds whole statements."""

    __slots__ = ("statements",)

    statements: list[syntax.Command | syntax.Reward | syntax.Definition]


def tokens(
    text: str, literals: Mapping[str, str], parse: Callable[[Iterator[Term]], Term]
) -> Iterator[Term]:
    """The tokens of a model. `parse` makes the tree of an expression from its tokens."""
    reader, block, at = _Reader(literals, parse), "", 0
    while True:
        parsed = Parsed(f"PARSED_{block or 'DEFINITION'}", "", at)
        parsed.statements = []
        with suppress(_NotPlain, Flaw, UnexpectedToken):
            while match := _STATEMENTS[block].match(text, at):
                parsed.statements.append(reader.statement(block, match))
                at = match.end()
        if parsed.statements:
            yield parsed
        for token in model_tokens(text, literals, at):
            yield token
            if token.type in ("MODULE", "REWARDS", "ENDMODULE", "ENDREWARDS"):
                block = token.type if token.type in _STATEMENTS else ""
            if token.type in _BEFORE_STATEMENT:
                at = token.at + len(token.text)
                break
        else:
            return


class _Reader:
    def __init__(
        self, literals: Mapping[str, str], parse: Callable[[Iterator[Term]], Term]
    ) -> None:
        self._literals, self._parse = literals, parse
        self._keywords = {*literals, *CLASSES}
        self._term, self._branch = cache(self._new_term), cache(self._new_branch)
        self._update, self._assignment = cache(self._new_update), cache(self._new_assignment)

    def statement(self, block: str, match: re.Match[str]) -> Any:
        if not block:
            kind, name, body = match.groups()
            if (kind == "label") != (name[0] == '"') or name in self._keywords:
                raise _NotPlain
            return syntax.Definition(
                kind, Term("NAME", name, match.start(2)), None, self._term(body)
            )
        action = None if match[1] is None else Term("ACTION", match[1], match.start(1))
        if block == "REWARDS":
            guard, _, value = match[2].partition(":")
            at = match.start(1 if action else 2)
            return syntax.Reward(action, self._term(guard), self._term(value), at)
        assert action
        if ":" not in (effect := match[3]):
            branches = [(self._term("1"), self._update(effect.strip()))]
        else:
            try:
                branches = list(map(self._branch, effect.split("+")))
            except _NotPlain:
                branches = list(map(self._branch, _split(effect, "+")))
        return syntax.Command(action, self._term(match[2]), branches)

    def _new_branch(self, text: str) -> syntax.Branch:
        probability, _, update = text.partition(":")
        assignments = self._update(update.strip())
        return self._term(probability), assignments

    def _new_update(self, text: str) -> list[syntax.Assignment]:
        if text == "true":
            return []
        try:
            return list(map(self._assignment, text.split("&")))
        except _NotPlain:
            return list(map(self._assignment, _split(text, "&")))

    def _new_assignment(self, text: str) -> syntax.Assignment:
        match = _ASSIGNMENT.fullmatch(text)
        if not match or text.count("(") != text.count(")"):
            raise _NotPlain
        return Term("ASSIGN", match[1], SHARED), self._term(match[2])

    def _new_term(self, text: str) -> Term:
        text = text.strip()
        if text.isascii() and text.isdigit():
            return Term("LITERAL", text, SHARED)
        # The commonest form of all: comparisons joined by &, perhaps in parentheses.
        if match := _CONJUNCTION.fullmatch(text):
            return Term("INFIX", "&", SHARED, list(map(self._term, match[2].split("&"))))
        if (match := _LEAF.fullmatch(text)) and text not in self._keywords:
            return Term("NAME" if match[1] else "LITERAL", text, SHARED)
        if match := _COMPARISON.fullmatch(text):
            return Term("INFIX", match[2], SHARED, [self._term(match[1]), self._term(match[3])])
        if _IN_PARENTHESES.fullmatch(text):
            return self._term(text[1:-1])
        # Only ? and the implications bind more loosely than these two.
        for sign in "|&" if "?" not in text and "=>" not in text else "":
            if sign in text:
                if len(pieces := _split(text, sign)) > 1:
                    return Term("INFIX", sign, SHARED, list(map(self._term, pieces)))
                if not _BETWEEN[sign].fullmatch(text):
                    break
        term = self._parse(model_tokens(text, self._literals))
        term.at = SHARED
        return term


def _split(text: str, sign: str) -> list[str]:
    """At each `sign` outside parentheses, or nowhere if those are nested too deeply to tell."""
    if "(" not in text:
        return text.split(sign)
    pieces = _BETWEEN[sign].findall(text)
    return pieces if sign.join(pieces) == text else [text]
