"""Shields on generated models, against the plain reference and against replays."""

from functools import partial
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import feint
from feint.defence import planning
from tests import generators, reference
from tests.analysis.support import near
from tests.analysis.test_generated import load
from tests.defence.playing import played

WAYS = ("min", "max")


@settings(max_examples=10)
@given(generators.cases(negative_rewards=False), st.sampled_from(WAYS), st.sampled_from([None, 2]))
def test_a_saved_shield_gets_the_claimed_values(tmp_path_factory, case, way, max_sets):
    model, policy, threat = load(case)
    path, query = tmp_path_factory.mktemp("shield") / "a.shield", case.query.text(way)
    # The claims must hold however poor the plan is, so the search may be short.
    with mock.patch.multiple(planning, _STEPS=10, Polish=partial(planning.Polish, steps=2)):
        result = feint.shield(model, policy, query, threat, path, max_sets=max_sets, threads=1)
    shield, end = feint.Shield.load(path), WAYS.index(way)
    attacked = played(case.model, case.policy, shield, case.threat)
    assume(len(attacked.choices) < 3000)
    worst = getattr(result.attacked, way)
    assert worst == near(reference.value_range(attacked, case.query)[end])
    clean = played(case.model, case.policy, shield)
    assert getattr(result.clean, way) == near(reference.value_range(clean, case.query)[end])

    alone = reference.build(case.model, case.policy, case.threat)
    before = reference.value_range(alone, case.query)[end]
    assert getattr(result.before.attacked, way) == near(before)
    sign = 1 if way == "max" else -1
    assert sign * result.optimum - 1e-5 <= sign * worst <= sign * before + 1e-5
    assert not any("alarm can be raised" in note for note in result.notes)

    plain = feint.verify(model, policy, query, threat, shield=path, exhaustive=True)
    assert getattr(plain.attacked, way) == near(worst)
    wider = feint.Threat("all", 1, "l1")
    for attack, budget in ((threat, None), (threat, 1), (wider, None)):
        found = feint.verify(model, policy, query, attack, budget=budget, shield=path)
        replayed = feint.replay(model, policy, found.attack(way), shield=path)
        assert getattr(replayed.attacked, way) == near(getattr(found.attacked, way))
