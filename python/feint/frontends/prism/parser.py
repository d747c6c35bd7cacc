"""Parsing, and the wording of syntax errors."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import cache, partial
from typing import Any

from feint.frontends.prism.lalr import END, Parser, UnexpectedToken
from feint.frontends.prism.property_tokens import statements
from feint.frontends.prism.syntax import ModelFile, PropertiesFile, Statement, Term
from feint.frontends.prism.tokens import FUNCTIONS, expression_tokens, model_tokens
from feint.frontends.prism.tree_builder import TreeBuilder
from feint.ir.source import Flaw, Source
from feint.support.errors import suggestion

_OTHER_MODEL_TYPES = {
    *("ctmc", "stochastic", "ctmdp", "ma", "pta", "popta", "lts"),
    *("smg", "csg", "tsg", "tptg", "stpg", "imdp", "idtmc", "ipomdp"),
}
_OTHER_CONSTRUCTS = {"clock", "invariant", "player"}
_DESCRIPTIONS = {
    "NAME": "a name",
    "QUOTED": "a name in double quotes",
    "MODEL_TYPE": "'mdp', 'dtmc'",
    "TYPE": "a type",
    "ACTION": "an action in [ ]",
    "ASSIGN": "an update such as (x'=1)",
    "OPERATOR": "a P or R operator",
    "QUESTION": "'=?'",
    "COMPARISON": "a comparison",
    "$END": "the end",
}
_STARTS_EXPRESSION = {"NAME", "QUOTED", "OPERATOR", "TRUE", "LPAR", "BANG", "MINUS"}
_CONTINUES_EXPRESSION = {"COMPARISON", "PLUS", "MINUS", "AMPERSAND", "EQUAL", "QMARK"}
_HINTS = {
    "'": "An update is written in parentheses, as in (x'=1).",
    '"': "The closing quote is missing.",
    "||": "Write 'or' as |.",
    "#": "A comment starts with //.",
    **dict.fromkeys("“”„\u2018\u2019", "Use straight quotes."),
    **dict.fromkeys("\0\ufffd", "Save the file as UTF-8 text."),
}
_UNSUPPORTED = {
    "multi": "The multi-objective query multi(…) is not supported. Ask for one value at a time.",
    "quantile": "quantile(…) is not supported. Ask for the probability within a given bound.",
    "<<": "Coalitions in << >> belong to games, which are not supported.",
}
_REPEATED_SIGNS = {"==": "Write equality as =.", "&&": "Write 'and' as &."}


def parse_model(source: Source, share_terms: bool = False) -> ModelFile:
    def tokens() -> Iterator[Term]:
        if not share_terms:
            return model_tokens(source.text, _parser().literals)
        from feint.frontends.prism import shared_terms

        parse = partial(_parser().parse, start="expression")
        return shared_terms.tokens(source.text, _parser().literals, parse)

    model: ModelFile = _parse(source, "model", tokens)
    return model


def parse_properties(source: Source, declared: Container[str]) -> PropertiesFile:
    """Only the declarations are parsed; each property is left to `parse_statement`."""
    file = PropertiesFile()
    for statement in statements(source.text, _parser().literals, declared):
        if statement.is_declaration:
            file.declarations.append(statement)
            file.definitions.append(_parse(source, "declaration", statement.tokens.__iter__))
        else:
            file.properties.append(statement)
    return file


def parse_statement(source: Source, statement: Statement) -> Term:
    # Parsing changes the tokens, so it takes copies.
    def tokens() -> Iterator[Term]:
        for token in statement.tokens:
            if token.type == "UNSUPPORTED":
                raise Flaw(token.at, _UNSUPPORTED[token.text])
            yield Term(token.type, token.text, token.at)

    if not statement.tokens:
        raise source.error(statement.start, "A property must follow its name.")
    term: Term = _parse(source, "expression", tokens)
    return term


def parse_expression(source: Source) -> Term:
    term: Term = _parse(
        source, "expression", lambda: expression_tokens(source.text, _parser().literals)
    )
    return term


@cache
def _parser() -> Parser:
    return Parser(TreeBuilder())


def _parse(source: Source, start: str, scan: Callable[[], Iterator[Term]]) -> Any:
    with source.locating():
        try:
            return _parser().parse(scan(), start)
        except UnexpectedToken as error:
            flaw = _syntax_fault(source, start, scan(), error)
        raise flaw  # Not in the handler: Dask pickles an error's context, and tokens can be deep.


def _syntax_fault(
    source: Source, start: str, tokens: Iterator[Term], error: UnexpectedToken
) -> Flaw:
    at_end = error.token is END
    at = len(source.text) if at_end else error.token.at
    word, expected = error.token.text, error.expected
    previous, in_system, after_operator = Term("", "", 0), False, False
    for token in tokens:
        if token.at >= at:
            break
        previous = token
        after_operator |= token.type == "OPERATOR"
        in_system = token.type == "SYSTEM" or (in_system and token.type != "ENDSYSTEM")

    if start == "model" and word in _OTHER_MODEL_TYPES:
        return Flaw(at, f"The model type {word} is not supported, only mdp, pomdp and dtmc.")
    for construct in {word, previous.text} & _OTHER_CONSTRUCTS:
        return Flaw(at, f"'{construct}' is not supported: it belongs to neither mdp nor dtmc.")
    if {word, previous.text} & {"observable", "observables"}:
        return Flaw(
            at,
            'Write observables x, y endobservables for variables, and observable "name" = …; for '
            "an expression.",
        )
    if in_system and word in ("|", "/", "{"):
        return Flaw(
            at,
            "In system … endsystem, write synchronisation as |[a,b]|, hiding as /{a,b} and "
            "renaming as {a<-b,c<-d}.",
        )
    if after_operator and word == "||":
        return Flaw(
            at,
            "Storm's conditional probabilities and rewards, as in P=? [ F a || F b ], are not "
            "supported. Ask for P=? [ (F a) & (F b) ] and for P=? [ F b ]. Write 'or' as |.",
        )
    if word == "(" and previous.type == "NAME":
        hint = suggestion(previous.text, FUNCTIONS)
        return Flaw(previous.at, f"Unknown function '{previous.text}'.{hint}")

    # A misspelt `endmodule` reads as the start of a variable, and `endrewards` as that of a guard.
    if previous.type == "NAME" and (close := _closest(previous.text, ["endmodule", "endrewards"])):
        return Flaw(previous.at, f"Unexpected '{previous.text}'. Did you mean '{close}'?")
    found = "end of the text" if at_end else f"'{word[:40]}'" if word else "'[]'"
    if not word.isprintable():
        found = f"character {word[:40]!a}"
    hint = _HINTS.get(word) or _REPEATED_SIGNS.get(previous.text + word, "")
    if not hint:
        keywords = [text for text, name in _parser().literals.items() if name in expected]
        keywords += ["mdp", "dtmc"] * ("MODEL_TYPE" in expected)
        close = _closest(word, keywords) if word.isidentifier() else None
        hint = f"Did you mean '{close}'?" if close else f"Expected {_list(expected)}."
    if at_end:
        at = previous.at + len(previous.text)
    return Flaw(at, f"Unexpected {found}. {hint}")


def _closest(word: str, keywords: list[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word.lower(), keywords, n=1, cutoff=0.75)), None)


def _list(expected: set[str]) -> str:
    options = []
    if "LITERAL" in expected:
        options.append("an expression")
        expected = expected - _STARTS_EXPRESSION
    if "INFIX" in expected:
        options.append("an operator")
        expected = expected - _CONTINUES_EXPRESSION
    spelt = {name: f"'{text}'" for text, name in _parser().literals.items()} | _DESCRIPTIONS
    *others, last = sorted(spelt[name] for name in expected if name in spelt) + options
    return f"{', '.join(others)} or {last}" if others else last
