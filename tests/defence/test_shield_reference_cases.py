"""Shields for the reference cases, played against every attack by the reference's own loop."""

import json

import pytest

import feint
from tests.analysis.support import near


@pytest.mark.parametrize(
    ("name", "best", "goal", "feature", "promised"),
    [
        ("blackout", max, "IS_BLACKOUT", "non_renewable", 0.042),
        ("jobs", min, "jobs_done=2", "x", 1),
    ],
)
def test_a_saved_shield_gets_its_value(
    shared, tmp_path, monkeypatch, name, best, goal, feature, promised
):
    monkeypatch.syspath_prepend(shared / "tools")
    from fault_oracle import Loop

    cases = json.loads((shared / "cases.json").read_text())["attacks"]
    case = next(each for each in cases if each["name"] == name)
    model, policy, path = shared / case["model"], shared / case["policy"], tmp_path / "a.shield"
    result = feint.shield(
        feint.Model(model, case["constants"]),
        feint.Policy(policy, threads=1),
        f"P{best.__name__}=? [ F<=100 {goal} ]",
        feint.Threat([feature], 1),
        path,
    )
    value = getattr(result.attacked, best.__name__)
    assert best(value, promised) == promised
    loop = Loop(model, case["constants"], policy, goal, 100)
    assert loop.shielded(best, feint.Shield.load(path), feature, 1) == near(value)
