"""Lumping merges what has no bearing on the goals, and keeps the values of a table."""

import numpy as np
import pytest

import feint
from feint.defence.case import Case
from feint.defence.game import Game, Payoff, view_table
from feint.defence.lumping import lumped
from tests.analysis.support import model, table_policy

# The clock matters only after the fall at x=2, where it decides whether the walker gets up again.
WALK = """mdp module m x : [0..9]; clock : [0..3];
[step] x<2 -> 0.5:(x'=x+1) + 0.5:(clock'=mod(clock+1,4));
[leave] x<2 -> 0.5:(x'=6) + 0.5:(x'=0);
[] x=2 & clock=1 -> (x'=9); endmodule"""


def payoffs_of(text, second_input, query, keep, attacked):
    policy = table_policy(lambda *_: "step", ["x", second_input], ["step", "leave"])
    threat = feint.Threat(attacked, 1)
    case = Case(model(text), policy, query, threat, keep, None, {}, "shield", 1.0)
    full = case.full_model()
    game = Game.without_memory(full, view_table(full, case.allowed)[1])
    return [Payoff(game, case.goal, case.poll), *(c.payoff for c in case.constraints(game))]


@pytest.mark.parametrize(("keep", "is_merged"), [((), True), ("P<=0.5 [ F x=9 ]", False)])
def test_what_follows_the_end_of_all_goals_tells_no_states_apart(keep, is_merged):
    payoffs = payoffs_of(WALK, "clock", "Pmax=? [ F x=2 ]", keep, "x")
    small, position, _ = lumped(payoffs)
    assert (len(set(position[payoffs[0].game.full.views[:, 0] == 1])) == 1) == is_merged
    actions = np.random.default_rng(0).integers(2, size=small.observation.max() + 1)
    table = actions[small.observation[small.pair]]
    for payoff in payoffs:
        values = Payoff(small, payoff.goal, payoff.poll).values(table)
        assert payoff.values(table[position]) == pytest.approx(values[position])


def test_states_with_the_same_moves_stay_apart_if_one_ends_a_goal():
    fork = """mdp module m x : [0..4]; y : [0..0]; unseen : [0..3];
        [step] x=0 -> 0.25:(x'=1) + 0.25:(x'=2) + 0.5:(unseen'=mod(unseen+1,4));
        [step] x=1 | x=2 -> (x'=3); [leave] x=1 | x=2 -> (x'=4); endmodule"""
    payoffs = payoffs_of(fork, "y", "Pmax=? [ F x=1 | x=3 ]", "P<=0.5 [ F x=4 ]", "y")
    small, _, pair = lumped(payoffs)
    assert len(small.pair_state) < len(pair)
    for payoff in payoffs:
        assert (Payoff(small, payoff.goal, payoff.poll).matters[pair] == payoff.matters).all()


def test_a_shield_follows_the_policy_once_all_properties_are_decided():
    # Only `keep` rules the policy's first action out, so no table that restores it can win.
    road = """mdp module m x : [0..12]; [step] x=0 -> (x'=1); [leave] x=0 -> (x'=2);
        [step] x=1 | x=2 -> (x'=3); [leave] x=1 | x=2 -> (x'=4);
        [step] x>3 & x<12 -> (x'=x+1); [leave] x>3 & x<12 -> (x'=x+1); endmodule"""
    policy = table_policy(lambda x: "leave" if x % 3 else "step", ["x"], ["step", "leave"])
    threat, keep = feint.Threat("x", 1), "P<=0 [ x<3 U x=1 ]"
    result = feint.shield(model(road), policy, "Pmin=? [ F x>3 ]", threat, keep=keep)
    assert result.attacked.min == 1
    memory, actions = result.shield.start, {}
    for x in 0, 2, *range(4, 12):
        actions[x], memory = result.shield.step(memory, {"x": x})
    assert [x for x, action in actions.items() if action == "step"] == [6, 9]
