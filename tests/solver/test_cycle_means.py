"""Cycles whose mean reward doubles can't tell from 0, from the model's text to the verdict."""

import math

import numpy as np
import pytest

import feint

LEAST = "Rmin=? [ F x=2 ]"


def ring(back, again="1/3"):
    """From x=1, `on` is repeated until it leads back: 3/2 times on average, by default."""
    return feint.Model.from_text(f"""
    mdp
    module m
      x : [0..2];
      [on] x=0 -> (x'=1);
      [on] x=1 -> {again}:true + 1-{again}:(x'=0);
      [off] x=0 -> (x'=2);
      [] x=1 -> (x'=0);
    endmodule
    rewards [on] x=0 : 0.3; [on] x=1 : {back}; [off] true : 5; [] x=1 : 1; endrewards
    """)


def leaver():
    """Takes `off` if it is shown x=0, and `on` otherwise."""
    return feint.Policy(lambda x: np.hstack([np.abs(x), 0 * x + 0.5]), "x", "on,off")


@pytest.mark.parametrize(
    ("back", "again", "least"),
    [
        ("-0.2", "1/3", 5),
        ("-0.2+1e-20", "1/3", 5),
        ("-0.2-1e-20", "1/3", -math.inf),
        ("-0.2", "(1/3+1e-20)", -math.inf),
        ("-0.3*1000002/1000003", "1/1000003", 5),
    ],
)
def test_the_sign_of_the_mean_is_that_of_the_numbers_as_written(back, again, least):
    model = ring(back, again)
    assert feint.check(model, None, LEAST).clean.min == pytest.approx(least)
    result = feint.verify(model, leaver(), LEAST, feint.Threat("x", 1), 0.1)
    assert result.attacked.min == pytest.approx(least)
    assert (result.verdict == "not robust") == (least < 5)


def test_an_attack_beside_a_cycle_of_mean_0_replays():
    model = feint.Model.from_text("""
    mdp
    module m
      x : [0..3];
      [on] x=0 -> (x'=1);
      [off] x=0 -> (x'=2);
      [up] x=1 -> (x'=3);
      [down] x=3 -> (x'=1);
      [] x=3 -> (x'=2);
    endmodule
    rewards [off] true : 5; [up] true : 0.1; [down] true : -0.1; endrewards
    """)
    result = feint.verify(model, leaver(), LEAST, feint.Threat("x", 1), explain=1)
    replayed = feint.replay(model, leaver(), result.attack())
    assert replayed.confirmed and replayed.attacked.min == pytest.approx(0.1)


def test_a_mean_near_0_that_has_no_fraction_gives_no_value():
    with pytest.raises(feint.UndecidedError, match="no exact value"):
        feint.check(ring("-0.2*pow(2, 1e-20)"), None, LEAST)
    assert feint.check(ring("-0.1*pow(2, 0.5)"), None, LEAST).clean.min == pytest.approx(5)
