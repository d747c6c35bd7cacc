"""One generated model in both languages: feint must agree with itself, Storm and Momba."""

import json
import math
import random

import pytest
import stormpy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import feint
from tests import generators, reference
from tests.jani import writing
from tests.jani.translation import Translation

seeds = st.integers(0, 2**16).map(random.Random)
models = generators.models(types=("mdp", "mdp", "dtmc"), negative_rewards=False)


def close(value):
    return value if value is None or math.isinf(value) else pytest.approx(value, abs=3e-6, rel=3e-6)


@settings(max_examples=20)
@given(models, seeds, st.data())
def test_both_languages_give_the_same_states_and_values(model, generator, data):
    query = data.draw(generators.properties(model))
    jani = writing.load(Translation(model, generator).document(query))
    prism = feint.Model.from_text(model.text)
    assert feint.build(jani).states == feint.build(prism).states
    wanted = feint.check(prism, None, query.text()).clean
    assert feint.check(jani, None, "min").clean.min == close(wanted.min)
    assert feint.check(jani, None, "max").clean.max == close(wanted.max)
    if "near" not in query.text():
        found = feint.check(jani, None, query.text()).clean
        assert (found.min, found.max) == (close(wanted.min), close(wanted.max))


@settings(max_examples=15)
@given(generators.cases(negative_rewards=False, several_initial=False), seeds)
def test_both_languages_give_the_same_worst_case(case, generator):
    written, network = Translation(case.model, generator), case.policy
    found = []
    for model, text, name in (
        (feint.Model.from_text(case.model.text), case.query.text(), str),
        (writing.load(written.document(case.query)), "max", written.name),
    ):
        policy = feint.Policy(
            network, [*map(name, network.observe)], network.actions, network.on_disabled
        )
        threat = feint.Threat([*map(name, case.threat.features)], *case.threat[1:])
        result = feint.verify(model, policy, text, threat)
        found.append([result.clean.min, result.clean.max, result.attacked.min, result.attacked.max])
    assert found[1] == list(map(close, found[0]))


@settings(max_examples=15)
@given(generators.models(negative_rewards=False, several_initial=False), seeds)
def test_storm_reads_the_same_model(model, generator):
    document = Translation(model, generator, arrays=False).document(reference.Cumulative("cost", 4))
    theirs, properties = stormpy.parse_jani_model_from_string(json.dumps(document))
    built = stormpy.build_model(theirs, properties[1:])
    ours = writing.load(document)
    assert feint.build(ours).states == built.nr_states
    # Storm drops the state reward of a deadlock.
    assume(not list(built.labeling.get_states("deadlock")))
    value = stormpy.model_checking(built, properties[1]).get_value(built.initial_states[0])
    assert feint.check(ours, None, "max").clean.max == close(value)


@settings(max_examples=8)
@given(generators.models(several_initial=False), seeds)
def test_momba_finds_the_same_states(model, generator):
    momba = pytest.importorskip("momba.jani")
    engine = pytest.importorskip("momba.engine")
    # Momba's engine has no functions, and forgets transient values from one index to the next.
    written = Translation(model, generator, functions=False, arrays=False, indices=False)
    document = written.document(reference.Until(True, '"goal"', None))
    theirs = momba.load_model(json.dumps(document))
    explorer = engine.Explorer.new_discrete_time(theirs)
    seen, pending = set(), list(explorer.initial_states)
    while pending:
        state = pending.pop()
        known = state.global_env
        if (key := tuple(repr(known[each.name]) for each in model.variables)) not in seen:
            seen.add(key)
            for transition in state.transitions:
                chances = transition.destinations
                pending += (d.state for d in chances.support if chances.get_probability(d) > 0)
    assert feint.build(writing.load(document)).states == len(seen)
    dumped = momba.dump_model(theirs, properties={})  # It fails on the operators F and G.
    assert feint.build(feint.Model.from_text(dumped)).states == len(seen)
