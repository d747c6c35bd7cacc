"""A shield with faults, samples and exports, against a recursion that only calls `step`."""

import itertools
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import stormpy

import feint
from tests.analysis.support import model, near
from tests.analysis.test_faults import ACTIONS, FAULTS, SIZE, STEPS, as_prism, draws, random_world
from tests.combinations import grid

QUERY = f"P=? [ F<={STEPS} x={SIZE - 1} ]"
ALARM = None


def shielded_loop(seed):
    world = random_world(random.Random(seed))

    def ranking(x, y):
        return random.Random(f"{seed} {int(x)} {int(y)}").sample(ACTIONS, 3)

    def scores(views):
        return [[-ranking(*view).index(a) for a in ACTIONS] for view in views]

    compiled, policy = model(as_prism(world)), feint.Policy(scores, ["x", "y"], ACTIONS)
    defended = QUERY.replace("P", "Pmax")
    shield = feint.shield(compiled, policy, defended, feint.Threat("x", 1), threads=1).shield
    return world, ranking, compiled, policy, shield


def reference(world, ranking, shield, faults, best):
    def react(memory, view, enabled):
        if memory is not ALARM:
            mask = [enabled] * shield.needs_mask
            try:
                action, then = shield.step(memory, dict(zip("xy", view, strict=True)), *mask)
                return action if action in enabled else min(enabled, default=""), then
            except feint.Alarm:
                pass
        return min(enabled, key=ranking(*view).index, default=""), ALARM

    @cache
    def value(state, memory, past, left):
        if state[0] == SIZE - 1 or not left:
            return Fraction(state[0] == SIZE - 1)
        total, enabled = 0, sorted({label for label, _ in world[state]} - {""})
        for (p, x, m), (q, y, n) in itertools.product(*map(draws, faults, state, past)):
            taken, then = react(memory, (x, y), enabled)
            choices = [targets for label, targets in world[state] if label in (taken, "")]
            worth = (
                sum(Fraction(k, 3) * value(t, then, (m, n), left - 1) for k, t in enumerate(ts, 1))
                for ts in choices
            )
            total += p * q * best(worth)
        return total

    return best(value((x, 0), shield.start, (x, 0), STEPS) for x in (0, 1))


@pytest.mark.parametrize("seed", range(10), indirect=True)
def test_faults_behind_a_shield_give_the_values_of_a_plain_recursion(seed):
    world, ranking, compiled, policy, shield = shielded_loop(seed)
    for faults in itertools.product([FAULTS[seed % 5].format("x")], ["", "dropout:y:0.25"]):
        given = [feint.Fault(text) for text in faults if text]
        found = feint.check(compiled, policy, QUERY, given, shield=shield, exact=True).attacked
        low, high = (reference(world, ranking, shield, faults, best) for best in (min, max))
        assert found.exact == {"min": low, "max": high}
        drawn = feint.check(compiled, policy, QUERY, given, shield=shield, sample=4000).estimate
        assert low - 0.04 <= drawn.mean <= high + 0.04


@pytest.mark.parametrize("seed", range(3), indirect=True)
@pytest.mark.parametrize("threat", [None, feint.Threat("x", 1), feint.Threat("y", 1)])
def test_storm_finds_the_verified_value_in_an_export_behind_a_shield(seed, threat, tmp_path):
    *_, compiled, policy, shield = shielded_loop(seed)
    built = feint.build(compiled, policy, threat, shield=shield)
    assert built.variables == ("x", "y", "t", "shield memory")
    assert built.valuations.shape == (built.states, 4)
    for suffix in ("umb", "drn"):
        built.save(path := tmp_path / f"model.{suffix}")
        assert path.stat().st_size
    exported = built.to_stormpy()
    exported.labeling.add_label("end")
    for state in np.flatnonzero(built.valuations[:, 0] == SIZE - 1):
        exported.labeling.add_label_to_state("end", int(state))
    (formula,) = stormpy.parse_properties(f'Pmax=? [ F<={STEPS} "end" ]')
    values = stormpy.model_checking(exported, formula).get_value_vector()
    verified = feint.verify(compiled, policy, QUERY, threat or feint.Threat("x", 0), shield=shield)
    assert max(values[state] for state in exported.initial_states) == near(verified.attacked.max)


RETURNS = """mdp module m x : [0..3];
  [a] x<3 -> 0.5:(x'=x+1) + 0.5:(x'=0); [b] x<2 -> (x'=x+1); [b] x=2 -> (x'=0); endmodule"""


def returning_loop():
    """Runs come back to the start with another memory, and the shield then acts otherwise."""
    world = model(RETURNS)
    policy = feint.Policy(lambda views: [[1.5 - x, 0] for (x,) in views], ["x"], ["a", "b"])
    return world, policy, feint.shield(world, policy, "Pmax=? [ F<=5 x=3 ]", feint.Threat("x", 1))


@pytest.mark.parametrize("kind", ["state", "first", "avg", "sum", "range", "min", "max"])
def test_a_filter_over_the_starts_takes_only_the_first_memory(kind):
    world, policy, made = returning_loop()

    def values(query):
        found = feint.check(world, policy, query, feint.Fault("bias:x:1"), shield=made.shield)
        return found.attacked.min, found.attacked.max

    step = "P=? [ X x=0 ]"
    assert values(f"filter(min, {step}, x=0)") != values(f"filter(max, {step}, x=0)")
    for starts in '"init"', 'x<2 & "init"':
        assert values(f"filter({kind}, 0 + {step}, {starts})") == values(step)


@pytest.mark.parametrize("verb", grid.VERBS)
def test_every_verb_refuses_a_shield_on_a_policy_with_a_memory(verb):
    world = grid.world("prism")
    policy, options = grid.agent("stacked", world)[0], grid.agent("shielded", world)[1]
    for channel in grid.VERBS[verb]:
        with pytest.raises(feint.UsageError, match="policy that has a memory"):
            verb(world, policy, channel, options)
