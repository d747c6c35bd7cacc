"""Splits a model or an expression into the tokens of prism.lark."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from feint.frontends.prism.syntax import Term
from feint.ir.constants import NAME, NUMBER

FUNCTIONS = ("min", "max", "floor", "ceil", "round", "pow", "mod", "log")

GAP = r"\s*+(?://.*+\s*+)*+"
COMMON = rf"""
    (?P<FUNCTION>{"|".join(FUNCTIONS)}|func)(?={GAP}\()
  | (?P<RATE>rate|prob)(?=\s++{NAME}\s*+[=;])
  | (?P<NAME>{NAME})
  | (?P<LITERAL>{NUMBER})
  | (?P<QUOTED>"[^"\n]*+")
  | (?P<OTHER><=>|[<>!]=|[=-]>|\.\.|\|{{2,3}}|.)
  | (?P<END>\Z)
"""
_NAMES = rf"{GAP}{NAME}{GAP}(?:,{GAP}{NAME}{GAP})*+"
_PAIR = rf"{GAP}{NAME}{GAP}<-{GAP}{NAME}{GAP}"
_IN_MODELS = rf"""{GAP}(?:
    \({GAP}(?P<ASSIGN>{NAME}){GAP}'{GAP}=
  | \[{GAP}(?P<ACTION>(?:{NAME})?){GAP}\]
  | (?P<PARALLEL>\|{GAP}\[{_NAMES}\]{GAP}\|)
  | (?P<HIDE>/{GAP}\{{{_NAMES}\}})
  | (?P<RENAME>\{{{_PAIR}(?:,{_PAIR})*+\}})
  | (?P<OBSERVABLES>observables\b(?:{GAP}|{_NAMES})\bendobservables)\b
  | (?P<OBSERVABLE>observable)(?={GAP}")
  | {COMMON})"""
WIDE_NAME = rf"(?P<WIDE_NAME>`[^`\n]++`|{NAME}(?:\.{NAME}|\[[0-9]++\])++)"
"""What only a JANI model declares: `any text`, car.x or cell[3]."""

CLASSES = {
    word: terminal
    for terminal, words in {
        "MODEL_TYPE": "mdp dtmc pomdp nondeterministic probabilistic",
        "TYPE": "int double bool",
        "LITERAL": "false",
        "INFIX": "* / ^ % | => <=> !=",
        "COMPARISON": "< <= > >=",
        "PARALLEL": "|| |||",
    }.items()
    for word in words.split()
}


def model_tokens(text: str, literals: Mapping[str, str], start: int = 0) -> Iterator[Term]:
    """`literals` maps the words and signs that the grammar spells out to their terminals."""
    return scan(_IN_MODELS, text, literals, start)


def expression_tokens(text: str, literals: Mapping[str, str]) -> Iterator[Term]:
    for token in scan(rf"{GAP}(?:{WIDE_NAME} | {COMMON})", text, literals):
        token.type = token.type.removeprefix("WIDE_")
        yield token


def scan(pattern: str, text: str, literals: Mapping[str, str], start: int = 0) -> Iterator[Term]:
    terminal = {**CLASSES, **literals}.get
    for match in re.compile(pattern, re.VERBOSE).finditer(text, start):
        kind = match.lastgroup
        if kind is None or kind == "END":
            return
        word = match[kind]
        if kind == "NAME" or kind == "OTHER":
            yield Term(terminal(word, kind), word, match.start(kind))
        else:
            yield Term(kind, word.strip("`"), match.start(kind))
