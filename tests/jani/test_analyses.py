"""Every analysis on the bundled JANI model, with a policy that scores labels and one for edges."""

import csv
import json
from pathlib import Path

import pytest

import feint
from feint.examples import copy
from tests.analysis.support import near, table_policy
from tests.cli.conftest import cli, folder  # noqa: F401
from tests.jani.writing import automaton, bounded, edge, goto, load, network, variable

BY_LABELS = "harbour.jani harbour.onnx"
BY_EDGES = f"{BY_LABELS} --observe globals --actions edges:boat"
THREAT = "--features current --epsilon 1"


@pytest.fixture
def run(cli):  # noqa: F811
    copy("harbour")

    def command(line):
        outcome = cli(line)
        assert outcome.code in (0, 1), outcome.err
        return outcome

    return command


@pytest.mark.parametrize(
    "line",
    [
        "check {} -p fuel_used",
        "check {} -p docking --on-disabled stop --exact",
        "check {} -p docking --stochastic",
        "check {} -p docking --fgsm current --epsilon 1",
        "check {} -p docking --fault noise:current:1",
        "verify {} -p docking --budget 2 " + THREAT,
        "verify {} -p fuel_used " + THREAT,
        "impact {} -p grounding --epsilon 1",
        "radius {} -p docking --features y --alpha 0.5",
    ],
)
def test_scores_by_edge_give_what_scores_by_label_give(run, line):
    by_labels, by_edges = (
        run(f"{line.format(each)} --json").result for each in (BY_LABELS, BY_EDGES)
    )
    assert by_labels["complete"]
    for key in ("clean", "attacked", "radius", "best", "by_budget"):
        assert by_edges.get(key) == by_labels.get(key)


def test_an_attack_is_saved_replayed_and_reported(run):
    found = run(
        f"verify {BY_EDGES} -p docking {THREAT} --save-attack a.json --report r.html --json"
    )
    assert found.result["attacked"]["min"] < found.result["clean"]["min"] - 0.01
    replayed = run(f"replay {BY_LABELS} a.json --json").result
    assert replayed["confirmed"]
    assert replayed["attacked"]["min"] == near(found.result["attacked"]["min"])
    assert "boat#" in Path("r.html").read_text(encoding="utf-8")


def test_inspect_lists_the_properties_and_writes_the_edges(run):
    found = run(f"inspect {BY_EDGES} --write edges.onnx --json").json
    assert found["properties"] == ["grounding", "docking", "fuel_used"]
    model = feint.Model("harbour.jani")
    assert feint.Policy("edges.onnx").match(model).actions == ("boat#0", "boat#1", "boat#2")


def test_a_sweep_takes_properties_by_name_and_from_a_jani_file(run):
    properties = json.loads(Path("harbour.jani").read_text(encoding="utf-8"))["properties"]
    Path("more.jani").write_text(json.dumps({"properties": properties[:1]}))
    Path("study.toml").write_text(
        'model = "harbour.jani"\npolicy = "harbour.onnx"\nproperty = ["docking", "more.jani"]\n'
        'analysis = "verify"\nfeatures = "current"\nepsilon = 1\n'
    )
    run("sweep study.toml --csv rows.csv --workers 1")
    rows = {
        r["property"]: r
        for r in csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    }
    assert float(rows["docking"]["attacked_min"]) == near(
        1 - float(rows["grounding"]["attacked_max"])
    )


def test_edges_of_one_action_are_told_apart_with_their_partners_and_rewards():
    def paying(amount, **label):
        return edge(("=", "x", 0), goto(("x", amount), ("r", amount)), **label)

    bank = automaton("bank", edge(True, goto(("y", 1), ("fee", 5)), action="pay"))
    agent = automaton("agent", paying(1, action="pay"), paying(2, action="pay"), paying(3))
    variables = [variable(name, bounded(0, 3), 0) for name in "yx"]
    variables += [variable(name, "int", 0, transient=True) for name in ("r", "fee")]
    model = load(network(variables, bank, agent, syncs=[("pay",) * 3]))
    for chosen, fee in ((0, 5), (1, 5), (2, 0)):
        scores = lambda views, c=chosen: [[float(i == c) for i in range(3)]] * len(views)  # noqa: E731
        policy = feint.Policy(scores, "globals", "edges:agent")
        assert policy.match(model).observe == ("x", "y")
        for reward, value in (("r", chosen + 1), ("fee", fee)):
            clean = feint.check(model, policy, f'R{{"{reward}"}}=? [ C<=1 ]').clean
            assert (clean.min, clean.max) == (near(value), near(value))
    with pytest.raises(feint.UsageError, match="edges:AUTOMATON"):
        table_policy(print, "globals", "edges").match(model)
    with pytest.raises(feint.PolicyError, match=r'(?s)globals" +is x,y.*edges:agent" +is the 3 '):
        feint.Policy(print).match(model)
    # They are declared as y, x.
    notes = feint.check(model, policy, 'R{"r"}=? [ C<=1 ]').notes
    assert any(note.endswith("sorted by name: x, y.") for note in notes)
    candidates = feint.inspect(model, feint.Policy(print)).candidates
    assert candidates["observe"]["globals"] == ["x", "y"]
    assert candidates["actions"]["edges:agent"] == ["agent#0", "agent#1", "agent#2"]


def test_a_variable_named_globals_is_observed_alone_and_gets_no_note_on_the_order():
    text = "mdp module m y : [0..1]; globals : [0..1]; [go] true -> (y'=1); endmodule"
    model, policy = feint.Model.from_text(text), table_policy(lambda _: "go", ["globals"], ["go"])
    assert policy.match(model).observe == ("globals",)
    assert not feint.check(model, policy, "P=? [ F y=1 ]").notes
