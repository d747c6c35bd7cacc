"""Splits a properties file into statements, and each into the tokens of prism.lark.

Semicolons are optional, and letters such as F or S may be names as well as operators, so what
stands around a word decides what it is. Each statement is parsed alone: an error spoils no other.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise

from feint.frontends.prism.syntax import Statement, Term
from feint.frontends.prism.tokens import COMMON, GAP, WIDE_NAME, scan

_PATTERN = rf"""{GAP}(?:
    (?P<QUESTION>=\s*+\?)
  | (?P<FILTER>filter){GAP}\(
  | (?P<UNSUPPORTED>(?:multi|quantile)(?={GAP}\()|<<)
  | (?P<BOUNDS>\^\s*+\{{)
  | {WIDE_NAME} | {COMMON})"""

_BARE_OPERAND = r'(?![UWR]\b\s*+[^-\s<>=!&|+*/)\]])(?:[\w("`]|!(?!=))'
_BOUND = rf"(?:[<>]=?|=)\s*+(?:\w++|\([^()]*+\))(?:\s*+[-+*/]\s*+\w++)*+{GAP}"
_OPERAND = rf"(?![UWR]\s*+{_BOUND}{_BARE_OPERAND}){_BARE_OPERAND}"
_BEFORE_OPERAND = rf'{GAP}(?:[\w("`\[]|!(?!=)|\^\s*+\{{|\{{"\w*+"\}}\s*+[<>])'
_BEFORE_BOUND = rf"{GAP}{_BOUND}{_OPERAND}"
_BEFORE_UNTIL = rf"{GAP}(?!{_OPERAND})[UWR]\b"
_QUERY = r'(?:min|max)?\s*+(?:=\s*+\?|[<>]=?[^][<>=&|!";]*+(?<![UWRFG])\[)'
_BEFORE_QUERY = rf"{GAP}{_QUERY}"
_BEFORE_STRUCTURE = rf"{GAP}\{{[^{{}}]*+\}}{GAP}(?:{_QUERY}|[<>])"
_BEFORE_BRACKET = rf"{GAP}\["
_MEASURE = rf"(?:Cdiscount|I){GAP}=|C{GAP}<(?!=>)=?|(?:C|S|LRA)(?={GAP}[\]{{])"

_OPERATOR = re.compile(r"(?:[PRST]|LRA)(?:min|max)?")
_ENDS_OPERAND = {"NAME", "LITERAL", "QUOTED", "TRUE", "RPAR", "RSQB"}
_DEFINES = {"CONST", "FORMULA", "LABEL", "RATE"}
_STARTS_STATEMENT = {"OPERATOR", "QUANTIFIER", "FILTER", "UNSUPPORTED"}
_STARTS_LINE = {"NAME", "LITERAL", "QUOTED", "TRUE", "LPAR", "BANG", "FUNCTION"}
_DEPTH = {
    **dict.fromkeys(("LPAR", "LSQB", "LBRACE", "FILTER", "BOUNDS"), 1),
    **dict.fromkeys(("RPAR", "RSQB", "RBRACE"), -1),
}


def statements(text: str, literals: Mapping[str, str], declared: Container[str]) -> list[Statement]:
    """A letter such as F is an operator unless it is `declared` and stands where a name can."""
    tokens = list(_classified(text, list(scan(_PATTERN, text, literals)), declared))
    found: list[Statement] = []
    current: list[Term] = []
    depth = conditions = 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        is_name = token.type == "QUOTED" and following is not None and following.type == "COLON"
        begins = token.type in _DEFINES or (is_name and not conditions)
        if current and current[-1].type in _ENDS_OPERAND and not depth:
            on_new_line = text.find("\n", current[-1].at, token.at) >= 0
            begins |= token.type in _STARTS_STATEMENT or (
                on_new_line and token.type in _STARTS_LINE
            )
        # `const rate r` is one definition.
        if token.type == "SEMICOLON" or (begins and [t.type for t in current] != ["CONST"]):
            found += [_statement(current, token.at)] if current else []
            current, depth, conditions = [], 0, 0
        if token.type != "SEMICOLON":
            current.append(token)
            depth += _DEPTH.get(token.type, 0)
            conditions = max(conditions + (token.type == "QMARK") - (token.type == "COLON"), 0)
    return found + ([_statement(current, len(text))] if current else [])


def _statement(tokens: list[Term], end: int) -> Statement:
    if [token.type for token in tokens[:2]] == ["QUOTED", "COLON"]:
        return Statement(tokens[0], tokens[2:], tokens[2].at if tokens[2:] else end, end, False)
    return Statement(None, tokens, tokens[0].at, end, tokens[0].type in _DEFINES)


def _classified(text: str, tokens: list[Term], declared: Container[str]) -> Iterator[Term]:
    own_names = {
        token.text
        for previous, token in pairwise(tokens)
        if previous.type in ("CONST", "FORMULA", "TYPE", "RATE")
    }
    previous, in_reward_head, skip_to = Term("", "", 0), False, 0
    for token in tokens:
        if token.at < skip_to:
            continue
        if token.type == "WIDE_NAME":
            token.type = "NAME"
        elif token.type == "NAME" and previous.type not in ("CONST", "FORMULA", "TYPE", "RATE"):
            is_first = in_reward_head and previous.type == "LSQB"
            if is_first and (measure := _match(_MEASURE, text, token.at)):
                token.type, skip_to = "MEASURE", measure.end()
                token.text = re.sub(r"//.*|\s", "", measure[0])
            else:
                is_name = token.text in declared or token.text in own_names
                token.type = _word(text, token, previous, is_name)
        if token.type == "OPERATOR":
            in_reward_head = token.text[0] == "R"
        elif previous.type == "LSQB":
            in_reward_head = False
        yield token
        previous = token


def _match(pattern: str, text: str, at: int) -> re.Match[str] | None:
    """Most properties need few of the patterns, so each is compiled on its first use."""
    return re.compile(pattern).match(text, at)


def _word(text: str, token: Term, previous: Term, is_name: bool) -> str:
    word, end = token.text, token.at + len(token.text)
    if word in ("min", "max") and previous.type in ("OPERATOR", "RBRACE"):
        return "DIRECTION"
    if word == "rew" and _match(rf"{GAP}\{{", text, end):
        return "REW"
    if _OPERATOR.fullmatch(word):
        takes_structure = word[0] == "R" or not is_name
        if _match(_BEFORE_QUERY, text, end) or (
            takes_structure and _match(_BEFORE_STRUCTURE, text, end)
        ):
            return "OPERATOR"
    if word in ("X", "F", "G", "U", "W", "R"):
        kind = "TEMPORAL" if word in "XFG" else "UNTIL"
        if not is_name:
            return kind
        if kind == "UNTIL" and previous.type not in _ENDS_OPERAND:
            return "NAME"
        if _match(_BEFORE_OPERAND, text, end):
            return "NAME" if _match(_BEFORE_UNTIL, text, end) else kind
        return kind if word != "X" and _match(_BEFORE_BOUND, text, end) else "NAME"
    if word in ("E", "A") and _match(_BEFORE_BRACKET, text, end):
        in_threshold = previous.type in ("COMPARISON", "PLUS", "MINUS") or previous.text in tuple(
            "*/^"
        )
        return "NAME" if is_name and in_threshold else "QUANTIFIER"
    return "OPERATOR" if word[0] in "PR" and _OPERATOR.fullmatch(word) and not is_name else "NAME"
