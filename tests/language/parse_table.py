"""Writes the parser's table anew, after a change to prism.lark.

python -m tests.language.parse_table
"""

import json

from lark import Lark
from lark.lexer import Lexer
from lark.parsers.lalr_analysis import Shift

from feint.frontends.prism.lalr import END, TABLE


class ReadyTokens(Lexer):
    def __init__(self, _):
        pass

    def lex(self, tokens):
        return tokens


def lark_parser(**options):
    grammar = TABLE.with_name("prism.lark").read_text(encoding="utf-8")
    starts = ["model", "declaration", "expression"]
    return Lark(
        grammar, parser="lalr", lexer=ReadyTokens, start=starts, keep_all_tokens=True, **options
    )


def table():
    """A state is its shifts by symbol, and its reductions as numbers of a rule and a lookahead."""
    lark = lark_parser()
    made = lark.parser.parser.parser.parse_table
    # Lark's own numbers differ from one run to the next, so states are numbered as they are met.
    met, rules, lookaheads, states = [made.start_states[s] for s in lark.options.start], [], [], []
    for state in met:
        shifts, reductions = {}, {}
        for symbol, (action, target) in sorted(made.states[state].items()):
            if action is Shift:
                shifts[symbol] = number(target, met)
            else:
                reductions.setdefault(number(target, rules), []).append(symbol)
        if state in made.end_states.values():
            shifts[END.type] = len(states)
        states.append([shifts, [[r, number(after, lookaheads)] for r, after in reductions.items()]])
    return {
        "literals": dict(sorted((each.pattern.value, each.name) for each in lark.terminals)),
        "starts": {start: index for index, start in enumerate(lark.options.start)},
        "rules": [described(rule) for rule in rules],
        "lookaheads": lookaheads,
        "states": states,
    }


def described(rule):
    symbols = rule.expansion
    inlined = [at for at, each in enumerate(symbols) if not each.is_term and each.name[0] == "_"]
    return [rule.origin.name, rule.alias or rule.origin.name, len(symbols), inlined]


def number(item, known):
    if item not in known:
        known.append(item)
    return known.index(item)


def text():
    """With a line for each rule, lookahead and state."""

    def dumped(part):
        if isinstance(part, dict):
            return json.dumps(part)
        return "[\n" + ",\n".join(json.dumps(each, separators=(",", ":")) for each in part) + "\n]"

    return "{\n" + ",\n".join(f'"{key}": {dumped(part)}' for key, part in table().items()) + "\n}\n"


if __name__ == "__main__":
    TABLE.write_text(text(), encoding="utf-8")
