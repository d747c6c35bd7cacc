"""The stored table is that of the grammar, and running it gives what Lark's own parser gives."""

import random

import lark
import pytest

from feint.frontends.prism import lalr
from feint.frontends.prism.property_tokens import statements
from feint.frontends.prism.tokens import model_tokens
from tests.fuzz.parsers import MODEL, PROPERTIES
from tests.language import parse_table


class Trees:
    def __getattr__(self, rule):
        return lambda children: lark.Tree(rule, children)


def test_the_table_is_up_to_date():
    stored = lalr.TABLE.read_text(encoding="utf-8")
    assert stored == parse_table.text(), "Run python -m tests.language.parse_table"


def test_trees_and_errors_are_those_of_lark():
    ours, theirs = lalr.Parser(Trees()), parse_table.lark_parser()
    texts = [("model", list(model_tokens(MODEL, ours.literals)))]
    for each in statements(PROPERTIES, ours.literals, ()):
        texts.append(("declaration" if each.is_declaration else "expression", each.tokens))
    generator, errors = random.Random(0), 0
    for start, whole in texts:
        cuts = generator.sample(range(len(whole)), min(len(whole), 2 + len(whole) // 20))
        for kept in (whole, whole[:-1], *(whole[:at] + whole[at + 1 :] for at in cuts)):
            tokens = [lark.Token(token.type, token.text, token.at) for token in kept]
            try:
                tree = theirs.parse(iter(tokens), start)
            except lark.UnexpectedToken as error:
                errors += 1
                with pytest.raises(lalr.UnexpectedToken) as caught:
                    ours.parse(tokens, start)
                is_end = error.token.type == lalr.END.type
                assert caught.value.token is (lalr.END if is_end else error.token)
                assert caught.value.expected == error.accepts
            else:
                assert ours.parse(tokens, start) == tree
    assert errors > len(texts)
