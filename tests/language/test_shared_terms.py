"""A large model is read by another route, which must give the same program and the same errors."""

import random
import re

import pytest
from hypothesis import given, settings
from msgspec.structs import asdict

from bench import parsing
from feint.frontends.model import Model
from feint.frontends.prism import front_end
from feint.support.errors import FeintError
from tests import generators
from tests.fuzz import parsers

ODD = """
    formula f = (x=1 & (y | x<2)) | !y & x!=0; label "l" = x=1 & y => x=2 | y;
    global g : [0..2];
    module m x : [0..3]; y : bool;
      [a] f & (x>1 ? y : !y) -> (1-0.5)+0.25 : (x'=min(x+1, 3)) & (y'=y & f) + 0.25 : true;
      [] x=1 // why; not
         & y -> (x'=y ? 1 : 2);
      [ b ] ((((y)))) & true | x = 1 <=> y -> y ? 0.5 : 0.2 : (g'=1) + (y ? 0.5 : 0.8) : (x'=0);
      [b] x<=-1 & !x=2 & 1e1>=x -> .5 : (x'=(x)+(0)) + 1/2 : (g'=0) & (x'=2^1^2);
    endmodule
    module n = m [x=u, y=v, min=max, b=c] endmodule
    rewards "r" x=0 : 1; [a] y : x/2; [] true : y ? 1 : 2; y ? f : y : 3; endrewards
"""


def both_ways(text, constants=None):
    outcomes = []
    for length in (0, len(text)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(front_end, "SHARE_TERMS_FROM", length)
            try:
                outcomes.append(asdict(Model.from_text(text, constants).program))
            except FeintError as error:
                outcomes.append(str(error))
    assert outcomes[0] == outcomes[1], text
    return outcomes[0]


@pytest.mark.parametrize("text", [ODD, *(style(3000) for style in parsing.STYLES)], ids=len)
def test_the_same_program(text):
    assert both_ways(text)["commands"]


@settings(max_examples=10)
@given(generators.models(types=("mdp", "dtmc")))
def test_generated_models(model):
    assert both_ways(model.text)["commands"]


@pytest.mark.parametrize(
    ("text", "constants"), [(ODD, None), (parsers.MODEL, parsers.CONSTANTS)], ids=["odd", "sample"]
)
def test_damaged_models(text, constants):
    draw, words = random.Random(0), re.findall(r"\w+|\s+|.", text)
    for _ in range(60):
        changed = list(words)
        changed[draw.randrange(len(words))] = draw.choice(["", draw.choice(words)])
        both_ways("".join(changed), constants)
