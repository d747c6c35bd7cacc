"""A query from one model, used with another."""

import pickle

import pytest

from feint import Model, ModelError

TEXT = """mdp const double P;
module m s : [0..2]; [go] s=0 -> P : (s'=1) + 1-P : (s'=2); endmodule
label "bad" = s=1;"""
PROPERTY = 'const double LIMIT = P/2; "risk": P<=LIMIT [ F "bad" ]'


def chances(query):
    nodes = query.program.nodes
    return [nodes[branch.probability].value for branch in query.program.commands[0].branches]


def test_a_models_own_query_is_returned_as_it_is():
    model = Model.from_text(TEXT, "P=0.5")
    (query,) = model.queries(PROPERTY)
    assert model.own(query) is query


@pytest.mark.parametrize("travel", [lambda query: query, lambda q: pickle.loads(pickle.dumps(q))])
def test_a_query_under_other_constants_is_compiled_anew(travel):
    (foreign,) = Model.from_text(TEXT, "P=0.25").queries(PROPERTY)
    query = Model.from_text(TEXT, "P=0.75").own(travel(foreign))
    assert chances(query) == [0.75, 0.25]
    assert (query.name, query.text, query.threshold.value) == ("risk", foreign.text, 0.375)


def test_a_query_that_does_not_fit_is_refused():
    (foreign,) = Model.from_text(TEXT, "P=0.25").queries(PROPERTY)
    with pytest.raises(ModelError, match="Unknown label"):
        Model.from_text(TEXT.replace("bad", "good"), "P=0.25").own(foreign)
