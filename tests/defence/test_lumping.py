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


@pytest.mark.parametrize(("keep", "is_merged"), [((), True), ("P<=0.5 [ F x=9 ]", False)])
def test_what_follows_the_end_of_all_goals_tells_no_states_apart(keep, is_merged):
    policy = table_policy(lambda x, clock: "step", ["x", "clock"], ["step", "leave"])
    threat = feint.Threat("x", 1)
    case = Case(model(WALK), policy, "Pmax=? [ F x=2 ]", threat, keep, None, {}, "shield", 1.0)
    full = case.full_model()
    game = Game.without_memory(full, view_table(full, case.allowed)[1])
    payoffs = [Payoff(game, case.goal, case.poll), *(c.payoff for c in case.constraints(game))]
    small, position, _ = lumped(payoffs)
    assert (len(set(position[full.views[:, 0] == 1])) == 1) == is_merged
    actions = np.random.default_rng(0).integers(2, size=small.observation.max() + 1)
    table = actions[small.observation[small.pair]]
    for payoff in payoffs:
        values = Payoff(small, payoff.goal, case.poll).values(table)
        assert payoff.values(table[position]) == pytest.approx(values[position])
