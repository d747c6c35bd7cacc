"""Splitting text into the tokens of prism.lark.

Lark's own lexer takes as long as all the rest of the compilation, and can't tell the operator F
from a variable of that name.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping

from feint.languages.prism.syntax import Term
from feint.model.constants import NAME, NUMBER
from feint.model.source import Fault

FUNCTIONS = ("min", "max", "floor", "ceil", "round", "pow", "mod", "log")

_GAP = r"\s*+(?://.*+\s*+)*+"
_COMMON = rf"""
    (?P<FUNCTION>{"|".join(FUNCTIONS)}|func)(?={_GAP}\()
  | (?P<RATE>rate|prob)(?=\s++{NAME}\s*+[=;])
  | (?P<NAME>{NAME})
  | (?P<LITERAL>{NUMBER})
  | (?P<QUOTED>"[^"\n]*+")
  | (?P<OTHER><=>|[<>!]=|[=-]>|\.\.|\|{{2,3}}|.)
  | (?P<END>\Z)
"""
_IN_MODELS = rf"""{_GAP}(?:
    \({_GAP}(?P<ASSIGN>{NAME}){_GAP}'{_GAP}=
  | \[{_GAP}(?P<ACTION>(?:{NAME})?){_GAP}\]
  | {_COMMON})"""
_IN_PROPERTIES = rf"{_GAP}(?:(?P<QUESTION>=\s*+\?)|{_COMMON})"

_CLASSES = {
    word: terminal
    for terminal, words in {
        "MODEL_TYPE": "mdp dtmc nondeterministic probabilistic",
        "TYPE": "int double bool",
        "LITERAL": "false",
        "INFIX": "* / ^ % | => <=> !=",
        "COMPARISON": "< <= > >=",
        "PARALLEL": "|| |||",
    }.items()
    for word in words.split()
}

# What follows a word decides whether it is an operator.
_BARE_OPERAND = r'(?![UWR]\b\s*+[^-\s<>=!&|+*/)\]])(?:[\w("]|!(?!=))'
_BOUND = rf"(?:[<>]=?|=)\s*+(?:\w++|\([^()]*+\))(?:\s*+[-+*/]\s*+\w++)*+{_GAP}"
_OPERAND = rf"(?![UWR]\s*+{_BOUND}{_BARE_OPERAND}){_BARE_OPERAND}"
_BEFORE_OPERAND = re.compile(rf'{_GAP}(?:[\w("\[]|!(?!=))')
_BEFORE_BOUND = re.compile(rf"{_GAP}{_BOUND}{_OPERAND}")
_BEFORE_UNTIL = re.compile(rf"{_GAP}(?!{_OPERAND})[UWR]\b")
_BEFORE_QUERY = re.compile(
    rf'{_GAP}(?:\{{|(?:min|max)?\s*+(?:=\s*+\?|[<>]=?[^][<>=&|!"]*+(?<![UWRFG])\[))'
)
_BEFORE_BRACKET = re.compile(rf"{_GAP}[\[(]")
_BEFORE_AT_MOST = re.compile(rf"{_GAP}<=")

_OPERATORS = ("P", "Pmin", "Pmax", "R", "Rmin", "Rmax")
_OTHER_REWARDS = {
    "I": "The instantaneous reward I=k",
    "S": "The steady-state reward S",
    "C": "The total reward C, without a bound <=k,",
}
_OTHER_QUERIES = {
    "S": "The steady-state operator S",
    "LRA": "The long-run operator LRA",
    **dict.fromkeys(("T", "Tmin", "Tmax"), "The expected-time operator T"),
}
_OTHER_BRACKETS = {
    "E": "The path quantifier E",
    "A": "The path quantifier A",
    "filter": "filter(…)",
    "multi": "The multi-objective query multi(…)",
    "quantile": "quantile(…)",
}
_ENDS_OPERAND = {"NAME", "LITERAL", "QUOTED", "TRUE", "RPAR", "RSQB"}


def model_tokens(text: str, literals: Mapping[str, str]) -> Iterator[Term]:
    """`literals` maps the words and signs that the grammar spells out to their terminals."""
    return _scan(_IN_MODELS, text, literals)


def property_tokens(
    text: str, literals: Mapping[str, str], declared: Container[str]
) -> Iterator[Term]:
    """A letter such as F is an operator unless it is `declared` and stands where a name can."""
    previous = Term("", "", 0)
    in_reward_head = False
    own_names = set()
    for token in _scan(_IN_PROPERTIES, text, literals):
        if token.type == "NAME":
            if previous.text in ("const", "formula") or previous.type in ("TYPE", "RATE"):
                own_names.add(token.text)
            elif in_reward_head and previous.text == "[" and token.text in _OTHER_REWARDS:
                token.type = _reward_word(text, token)
            else:
                is_name = token.text in declared or token.text in own_names
                token.type = _word(text, token, previous, is_name)
        if token.type == "OPERATOR":
            in_reward_head = token.text[0] == "R"
        elif previous.text == "[":
            in_reward_head = False
        if not (previous.type == "CUMULATIVE" and token.text == "<="):
            yield token
        previous = token


def _scan(pattern: str, text: str, literals: Mapping[str, str]) -> Iterator[Term]:
    terminal = {**_CLASSES, **literals}.get
    for match in re.finditer(pattern, text, re.VERBOSE):
        kind = match.lastgroup
        if kind is None or kind == "END":
            return
        word = match[kind]
        is_spelt_out = kind == "NAME" or kind == "OTHER"
        yield Term(terminal(word, kind) if is_spelt_out else kind, word, match.start(kind))


def _word(text: str, token: Term, previous: Term, is_name: bool) -> str:
    word, end = token.text, token.at + len(token.text)
    if word in ("min", "max") and (previous.type == "OPERATOR" or previous.text == "}"):
        return "DIRECTION"
    if word in _OPERATORS and _BEFORE_QUERY.match(text, end):
        return "OPERATOR"
    if word in ("X", "F", "G", "U", "W", "R"):
        kind = "TEMPORAL" if word in "XFG" else "UNTIL"
        if not is_name:
            return kind
        if kind == "UNTIL" and previous.type not in _ENDS_OPERAND:
            return "NAME"
        if _BEFORE_OPERAND.match(text, end):
            return "NAME" if _BEFORE_UNTIL.match(text, end) else kind
        return kind if word != "X" and _BEFORE_BOUND.match(text, end) else "NAME"
    if is_name and previous.type:
        return "NAME"
    if word in _OTHER_QUERIES and _BEFORE_QUERY.match(text, end):
        raise _unsupported(token, _OTHER_QUERIES[word])
    if word in _OTHER_BRACKETS and _BEFORE_BRACKET.match(text, end):
        raise _unsupported(token, _OTHER_BRACKETS[word])
    return "OPERATOR" if word in _OPERATORS else "NAME"


def _reward_word(text: str, token: Term) -> str:
    if token.text == "C" and _BEFORE_AT_MOST.match(text, token.at + 1):
        return "CUMULATIVE"
    raise _unsupported(token, _OTHER_REWARDS[token.text])


def _unsupported(token: Term, what: str) -> Fault:
    return Fault(token.at, f"{what} is not supported. Use P [ … ], R [ F … ] or R [ C<=k ].")
