"""Estimates from sampled runs, against the proved values."""

import pytest

import feint
from feint.analysis.sampling import value
from tests.analysis.support import FALLS, LEDGE, model, walker
from tests.analysis.test_explanations import PROPERTIES, random_chain

SAMPLED = [*PROPERTIES[:5], *PROPERTIES[7:10], PROPERTIES[11]]


def assert_estimates(estimate, proved):
    # Twice the interval, so that no seed is unlucky.
    assert abs(estimate.mean - proved) <= estimate.high - estimate.low + 1e-6
    assert estimate.high - estimate.low < 0.15 * max(1, proved)


@pytest.mark.parametrize("query", SAMPLED)
def test_an_estimate_is_near_the_proved_value(query):
    files = random_chain(1)
    proved = feint.check(*files, query).clean
    result = feint.check(*files, query, sample=4000)
    assert_estimates(result.estimate, proved.min if proved.max is None else proved.max)
    assert (result.clean, result.verdict, result.estimate.runs) == (None, None, 4000)


def test_fixed_and_saved_attacks_and_faults_are_sampled_too():
    files, threat = (model(LEDGE), walker()), feint.Threat("x", 2)
    faults = [feint.Fault("noise:x:2")], [feint.Fault("delay:x")]
    for attack in (feint.Timed(threat, 0.1), *faults):
        proved = feint.check(*files, FALLS, attack).attacked.max
        assert_estimates(feint.check(*files, FALLS, attack, sample=2000).estimate, proved)
    saved = feint.verify(*files, FALLS, threat, budget=1).attack()
    assert_estimates(feint.check(*files, FALLS, saved, sample=2000).estimate, 0.5)


def test_a_threshold_gets_no_verdict_and_a_run_that_is_cut_off_widens_the_interval(monkeypatch):
    monkeypatch.setattr(value, "MAX_STEPS", 20)
    text = (
        "dtmc module m x : int; [] x=0 -> 0.5:(x'=-1) + 0.5:(x'=1); [] x>0 -> (x'=x+1); endmodule"
    )
    entry = feint.check(model(text), None, "P<=0.9 [ F x<0 ]", sample=1000, seed=3).to_json()
    assert 0.4 < entry["estimate"]["low"] < 0.5
    assert (entry["estimate"]["high"], "robust" in entry) == (1, False)


def test_a_property_that_no_single_run_settles_is_refused():
    with pytest.raises(feint.UsageError, match="--sample takes"):
        feint.check(*random_chain(0), "Rmin=? [ LRA ]", sample=10)
