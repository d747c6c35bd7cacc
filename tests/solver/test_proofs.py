"""Bounds on large models that mix slowly or leave their cycles rarely, against exact values."""

import random
from fractions import Fraction

import numpy as np
import pytest
from msgspec.structs import replace

import feint
from feint.ir.query import Probability, ReachReward
from feint.solver.graph import Method
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import evaluate_rules
from feint.solver.strategy.optimal import optimal_rules
from feint.solver.unbounded import equations
from tests.solver.models import DIRECTIONS, A, B, choice, eventually, make, slow_chain

REACH_B, REWARD_TO_A = Probability(eventually(B)), ReachReward(0, A)


def rare_exits(seed, size):
    """Rings in a row, with shortcuts and choices. A ring is left by two rare steps, with a chance
    down to 1e-20 a round, for the next ring or one of two ends that pay almost the same."""
    rng = random.Random(seed)
    states = [[choice(0)], [choice(1)], [choice(0, reward=1000)], [choice(1, reward="10001/10")]]
    onwards = [2, 3]
    for _ring in range(3):
        first, length = len(states), size // 3
        rare = Fraction(1, 10 ** rng.choice([3, 7, 10]))
        rewards = rng.choice([[0], [0], [0] * 20 + [1]])
        gate = first + length
        for at in range(length):
            after, near = (first + (at + rng.randint(a, b)) % length for a, b in [(1, 1), (2, 5)])
            before = first + (at - 1) % length
            options = [{after: 1}, {after: "1/2", before: "1/2"}, {after: "9/10", near: "1/10"}]
            if at % (length // 4) == 0:
                options = [{gate + rng.randrange(3): rare, to: 1 - rare} for to in (after, near)]
            picked = rng.sample(options, 2 if len(options) == 2 or rng.random() < 0.03 else 1)
            states.append([choice(row, n, rng.choice(rewards)) for n, row in enumerate(picked)])
        for end in (2, 3, rng.choice(onwards)):
            states.append([choice({end: rare, first: 1 - rare})])
        onwards = [first]
    return make(states, a=[0, 1], b=[1], initial=[first, first + 7])


def grid(width, seed):
    """A walk in two dimensions, which an attacker may tilt here and there."""
    rng = random.Random(seed)

    def moves(x, y, weights):
        cells = [(x + 1, y), (x - 1, y), (x, (y + 1) % width), (x, (y - 1) % width)]
        return {a * width + b: Fraction(w, 10) for (a, b), w in zip(cells, weights, strict=True)}

    states = [
        [choice(x * width + y)]
        if x in (0, width - 1)
        else [
            choice(moves(x, y, rng.sample([1, 2, 3, 4], 4)), decision, rng.choice([0, 1, 2]))
            for decision in range(rng.choice([1, 1, 1, 2]))
        ]
        for x in range(width)
        for y in range(width)
    ]
    left, right = range(width), range(width * (width - 1), width * width)
    return make(states, a=[*left, *right], b=right, initial=[width * (width // 2)])


def assert_proved(model, objective, direction, **options):
    found = solve(model, objective, direction, **options)
    (exact,) = solve(model, objective, direction, exact=True).exact
    assert found.complete
    for lower, value, upper in zip(found.lower[0], exact, found.upper[0], strict=True):
        assert float(lower) <= value <= float(upper)
        assert lower == upper or upper - lower <= 1e-8 * upper
    return found


@pytest.mark.parametrize("seed", range(3), indirect=True)
def test_cycles_that_are_rarely_left(seed):
    model = rare_exits(seed, 2100)
    for objective in (REACH_B, REWARD_TO_A):
        for direction in DIRECTIONS:
            found = assert_proved(model, objective, direction)
            rules = optimal_rules(model, objective, direction)
            attained = evaluate_rules(model, objective, rules)[direction]
            np.testing.assert_allclose(attained.value, found.value, rtol=1e-6)


@pytest.mark.parametrize("in_core", [True, False])
def test_a_well_connected_model(in_core):
    for objective, direction in [(REACH_B, "min"), (REWARD_TO_A, "max")]:
        assert_proved(grid(17, seed=1), objective, direction, method=Method(in_core=in_core))


def with_passing_states(width, seed):
    """A walk on a torus whose steps pass through further states, of which a few pay or branch."""
    rng, size = random.Random(seed), width * width
    states = [[choice(0)], [choice(1)], *([] for _ in range(size))]

    def way_to(end):
        for _ in range(rng.randrange(3)):
            detour = [choice(rng.randrange(2, size + 2), 1)] * (rng.random() < 0.02)
            states.append([choice(end, 0, int(rng.random() < 0.1)), *detour])
            end = len(states) - 1
        return end

    for cell in range(size):
        near = [2 + (cell + step) % size for step in (1, -1, width, -width)]
        near[0] = rng.randrange(2) if rng.random() < 0.1 else near[0]
        for decision in range(rng.choice([1, 1, 2])):
            ends = near if decision == 0 else rng.sample(near, rng.choice([1, 2]))
            row = {way_to(end): Fraction(1, len(ends)) for end in ends}
            states[2 + cell].append(choice(row, decision, int(len(ends) > 1)))
    return make(states, a=[0, 1], b=[1], initial=[2, len(states) - 1])


@pytest.mark.parametrize("seed", range(2), indirect=True)
def test_states_that_only_pass_on(seed):
    model = with_passing_states(9, seed)
    for objective in (REACH_B, REWARD_TO_A):
        for direction in DIRECTIONS:
            found = assert_proved(model, objective, direction)
            rules = optimal_rules(model, objective, direction)
            attained = evaluate_rules(model, objective, rules)[direction]
            np.testing.assert_allclose(attained.value, found.value, rtol=1e-6)


def test_storms_own_values_lie_within_the_cores_bounds():
    model = grid(50, seed=2)
    graph, unknown = LabelledMdp.of(model, None).graph, ~model.atoms[1]
    everywhere = replace(model, initial=np.flatnonzero(unknown).astype(np.uint32))
    for objective, success, reward in [
        (REACH_B, model.atoms[2], None),
        (REWARD_TO_A, None, model.reward),
    ]:
        for direction in DIRECTIONS:
            storm = equations.proposed_by_storm(graph, unknown, direction, success, None, reward)
            core = solve(everywhere, objective, direction)
            assert (core.lower[0] <= storm[unknown] * (1 + 1e-9)).all()
            assert (core.upper[0] >= storm[unknown] * (1 - 1e-9)).all()


@pytest.mark.parametrize("error", [0.999, 1.001, 0, np.nan, np.inf, 1e300])
def test_a_wrong_proposal_changes_nothing(monkeypatch, error):
    model = grid(30, seed=3)
    everywhere = replace(model, initial=np.arange(model.states, dtype=np.uint32))
    right = solve(everywhere, REWARD_TO_A, "max").value[0]
    monkeypatch.setattr(equations, "proposed_by_storm", lambda *_: (right + 1e-9) * error)
    found = solve(everywhere, REWARD_TO_A, "max", method=Method(in_core=False))
    np.testing.assert_allclose([found.lower[0], found.upper[0]], [right, right], rtol=1e-8)


@pytest.mark.parametrize("half", [1500])
def test_long_walks(half):
    def step(x, reach):
        return choice({x - reach: "1/2", x + reach: "1/2"}, reach - 1, reward=1)

    ends = (0, 2 * half)
    states = [
        [choice(x)] if x in ends else [step(x, 1), *([step(x, 2)] * (1 < x < 2 * half - 1))]
        for x in range(2 * half + 1)
    ]
    model = make(states, a=ends, b=[0], initial=[half])
    for objective, direction, expected in [
        (REACH_B, "max", 0.5),
        (REACH_B, "min", 0.5),
        (REWARD_TO_A, "max", half**2),
        (REWARD_TO_A, "min", half**2 / 4),
    ]:
        found = solve(model, objective, direction)
        assert found.complete and found.lower[0, 0] <= expected <= found.upper[0, 0]


def test_what_no_precision_can_prove_is_left_as_bounds():
    model = make(slow_chain(2700), b=[0], initial=[2700])
    found = solve(model, REACH_B, "max")
    assert (found.complete, found.lower[0, 0], found.upper[0, 0]) == (False, 0, 1)
    assert solve(model, REACH_B, "max", exact=True).exact == [[Fraction(7, 10)]]


def test_a_value_that_hangs_on_weights_that_underflowed_is_left_open():
    model = make([[choice({0: "1/3", 1: "1/3", 2: "1/3"})], [choice(1)], [choice(2)]], b=[1])
    least = np.finfo(float).tiny
    found = solve(replace(model, probability=np.array([1, least, least, 1, 1])), REACH_B, "max")
    assert (found.lower[0, 0], found.upper[0, 0]) == (0, 1)


@pytest.mark.parametrize("tiny", [1e-200, 1e-300, np.finfo(float).tiny])
@pytest.mark.parametrize("back", [0, 3])
def test_tiny_weights_beside_ordinary_ones_do_no_harm(tiny, back):
    start = choice({1: "1/4", 2: "1/4", 3: "1/4", 4: "1/4"}, reward=1)
    states = [[start], [choice(1)], [choice(2)], [choice(3)], [choice(back)]]
    model = make(states, a=[1, 2, 3], b=[1])
    model = replace(model, probability=np.array([0.25, tiny, 0.25, 0.5, 1, 1, 1, 1]))
    for objective, expected in [(REACH_B, 0.25), (REWARD_TO_A, 1)]:
        found = solve(model, objective, "max")
        assert found.complete and found.value[0, 0] == pytest.approx(expected * (1 if back else 2))


@pytest.mark.parametrize(("direction", "share"), [("min", 0.25), ("max", 0.75)])
def test_a_well_connected_model_that_is_rarely_left(direction, share):
    rng, size = random.Random(5), 2500

    def move(decision):
        near = sorted(rng.sample(range(size), 3))
        return choice(dict.fromkeys([*near, size, size + 1], "1/5"), decision)

    states = [[move(0), move(1)] for _ in range(size)]
    model = make([*states, [choice(size)], [choice(size + 1)]], b=[size])
    weights = np.tile([0.2, 0.3, 0.5, 1e-20, 3e-20, 0.5, 0.3, 0.2, 6e-20, 2e-20], size)
    found = solve(replace(model, probability=np.append(weights, [1, 1])), REACH_B, direction)
    assert found.complete and found.lower[0, 0] <= share <= found.upper[0, 0]


_DETOUR = """mdp const double E;
module m w : [0..2100]; s : [0..3];
  [] s=0 & w=0 -> (s'=1);
  [] s=0 & w<2100 -> (w'=w+1);
  [] s=0 & w=2100 -> E:(s'=2) + 1-E:(w'=0);
  [] s=1 | s=2 -> (s'=3);
endmodule
rewards s=1 : 1000; s=2 : 1000.1; endrewards"""


@pytest.mark.parametrize("chance", ["1e-13", "1e-20"])
def test_a_rare_exit_as_users_write_it(chance):
    model, query = feint.Model.from_text(_DETOUR, f"E={chance}"), "Rmax=? [ F s=3 ]"
    assert feint.check(model, None, query, exact=True).clean.exact["max"] == Fraction("1000.1")
    assert feint.check(model, None, query).clean.max == pytest.approx(1000.1, rel=1e-9)
    assert feint.check(model, None, "R<=1000.05 [ F s=3 ]").verdict == "not robust"
