from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from feint.ir.query import (
    And,
    Atom,
    CumulativeReward,
    Nested,
    Next,
    Probability,
    ReachReward,
    Threshold,
)
from feint.solver.graph import Method
from feint.solver.problem import NeedsExactError
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import evaluate_rules
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError, UsageError
from tests.solver import reference
from tests.solver.models import (
    BOUNDED,
    DIRECTIONS,
    LTL,
    OBJECTIVES,
    SEEDS,
    TRUE,
    UNBOUNDED,
    A,
    B,
    always,
    choice,
    eventually,
    make,
    random_models,
    slow_chain,
)

REACH_B, REWARD_TO_B = Probability(eventually(B)), ReachReward(0, B)


def assert_encloses(solution, expected, row=0, slack=1e-12):
    expected = np.array(expected, float)
    slack *= np.nan_to_num(abs(expected), posinf=0).clip(1) ** 2  # The reference rounds too.
    assert solution.complete
    np.testing.assert_allclose(solution.value[row], expected, rtol=1e-7, atol=1e-7)
    assert (solution.lower[row] <= expected + slack).all()
    assert (solution.upper[row] >= expected - slack).all()


@settings(max_examples=30)
@given(SEEDS)
def test_unbounded_values_are_the_best_of_all_strategies(seed):
    model, _ = random_models(seed)
    for objective in UNBOUNDED:
        for direction in DIRECTIONS:
            expected = reference.unbounded(model, objective, direction)[model.initial]
            assert_encloses(solve(model, objective, direction), expected)
            assert_encloses(solve(model, objective, direction, exact=True), expected)
            assert_encloses(
                solve(model, objective, direction, method=Method(in_core=False)), expected
            )


@settings(max_examples=10)
@given(SEEDS)
def test_bounded_values_agree_in_the_core_in_storm_and_exactly(seed):
    model, _ = random_models(seed)
    for objective in BOUNDED:
        for direction in DIRECTIONS:
            core = solve(model, objective, direction, budget=2)
            storm = solve(model, objective, direction, budget=2, method=Method(in_core=False))
            exact = solve(model, objective, direction, budget=2, exact=True)
            for budget in range(3):
                expected = reference.bounded(model, objective, direction, budget)
                assert exact.exact[budget] == expected
                assert_encloses(core, expected, budget, slack=0)
                assert_encloses(storm, expected, budget, slack=0)
                if isinstance(objective, Probability):
                    certain = core.lower[budget] == core.upper[budget]
                    assert certain.tolist() == [value in (0, 1) for value in expected]


@settings(max_examples=12)
@given(SEEDS)
def test_the_automaton_agrees_with_the_direct_methods(seed):
    model, _ = random_models(seed)
    for objective in UNBOUNDED + BOUNDED:
        if isinstance(objective, Probability):
            disguised = Probability(And((objective.path, TRUE)))
            for direction in DIRECTIONS:
                expected = solve(model, objective, direction).value[0]
                assert_encloses(solve(model, disguised, direction), expected, slack=1e-9)


@settings(max_examples=8)
@given(SEEDS)
def test_budgets_run_from_the_clean_value_towards_the_free_one(seed):
    model, _ = random_models(seed)
    for objective in UNBOUNDED + LTL:
        for direction, sign in [("min", -1), ("max", 1)]:
            curve = solve(model, objective, direction, budget=2)
            assert_encloses(solve(model, objective, direction, budget=1), curve.value[1], 1, 1e-7)
            exact = solve(model, objective, direction, budget=2, exact=True)
            assert_encloses(curve, exact.exact[2], 2, slack=0)
            rising = sign * np.vstack([curve.value, solve(model, objective, direction).value])
            assert (rising[:-1] <= rising[1:] + 1e-7).all()


@settings(max_examples=10)
@given(SEEDS)
def test_bounds_hold_whatever_the_frontier_hides(seed):
    whole, partial = random_models(seed)
    for objective in OBJECTIVES:
        for direction in DIRECTIONS:
            true, bounds = solve(whole, objective, direction), solve(partial, objective, direction)
            assert (bounds.lower <= true.upper).all() and (true.lower <= bounds.upper).all()
            assert (bounds.lower <= bounds.value).all() and (bounds.value <= bounds.upper).all()
            if bounds.complete:
                np.testing.assert_allclose(bounds.value, true.value, atol=1e-6)


def test_a_frontier_only_hides_the_steps_after_it():
    states = [[choice({1: "1/4", 2: "3/4"}, reward=2)], [choice(1)], [choice(2)]]
    model = make(states, b=[1], frontier=[2])
    for objective, bounds in [
        (Probability(eventually(B, 1)), (0.25, 0.25)),
        (Probability(Next(B)), (0.25, 0.25)),
        (Probability(eventually(B, 2)), (0.25, 1)),
        (REACH_B, (0.25, 1)),
        (CumulativeReward(0, 1), (2, 2)),
        (CumulativeReward(0, 2), (-np.inf, np.inf)),
        (REWARD_TO_B, (-np.inf, np.inf)),
    ]:
        found = solve(model, objective, "max")
        assert (found.lower[0, 0], found.upper[0, 0]) == pytest.approx(bounds)
        assert found.complete == (bounds[0] == bounds[1])
    known_sign = replace(model, nonnegative_rewards=True)
    assert solve(known_sign, REWARD_TO_B, "min").lower[0, 0] == pytest.approx(2)


@pytest.mark.parametrize("leaves", [1, 12])
def test_a_label_that_was_never_seen_may_hold_past_the_frontier(leaves):
    model = make([[choice(1)], [choice(1)]], frontier=[1])
    model = replace(model, atoms=dict.fromkeys(range(leaves), model.atoms[2]))
    path = And(tuple(Next(Next(Atom(node))) for node in range(leaves)))
    for direction in DIRECTIONS:
        found = solve(model, Probability(path), direction)
        assert (found.lower[0, 0], found.upper[0, 0]) == (0, 1)


@pytest.mark.parametrize("n", [20, 100, 300])
def test_the_slowly_converging_chain(n):
    model = make(slow_chain(n), b=[0], initial=[n])
    assert_encloses(solve(model, REACH_B, "max"), [0.7], slack=0)
    assert solve(model, REACH_B, "max", exact=True).exact == [[Fraction(7, 10)]]


def test_a_leak_too_small_for_doubles_still_beats_a_quick_exit():
    states = slow_chain(70)
    states[70].append(choice({0: "1/2", 140: "1/2"}, 1))
    assert_encloses(solve(make(states, b=[0], initial=[70]), REACH_B, "max"), [0.7], slack=0)


def test_probabilities_that_underflow_do_not_hold_up_the_others():
    top = 2500
    walk = [[choice({x - 1: "9/10", x + 1: "1/10"})] for x in range(1, top)]
    model = make([[choice(0)], *walk, [choice(top)]], b=[top], initial=[1, top - 10, top - 1])
    found = solve(model, REACH_B, "max")
    assert_encloses(found, [0, 9.0**-10, 1 / 9])
    assert found.upper[0, 0] > 0 and found.value[0, 1] == pytest.approx(9.0**-10, rel=1e-8)


def test_a_reward_behind_an_underflow_is_not_taken_for_zero():
    states = slow_chain(1200)
    states[0] = [choice(2400, reward=10)]
    model = make(states, b=[2400], initial=[1200])
    assert_encloses(solve(model, REWARD_TO_B, "max"), [7], slack=0)
    assert solve(model, REWARD_TO_B, "max", exact=True).exact == [[7]]


def test_penalties_on_a_cycle():
    loop = [[choice({1 - x: "9/10", 2: "1/10"}, reward=-10)] for x in (0, 1)]
    for direction in DIRECTIONS:
        assert_encloses(solve(make([*loop, [choice(2)]], b=[2]), REWARD_TO_B, direction), [-100])


@pytest.mark.parametrize(
    ("there", "back", "least"),
    [(0, 0, 5), (-1, 3, 4), (-1, 1, 4), ("-1/10", "1/10", 4.9), (-2, 1, -np.inf), (-1, 0, -np.inf)],
)
def test_a_cycle_that_can_be_repeated_at_will(there, back, least):
    states = [
        [choice(1, reward=there), choice(2, 1, 9)],
        [choice(0, reward=back), choice(2, 1, 5)],
        [choice(2)],
    ]
    for exact in (False, True):
        found = solve(make(states, b=[2]), REWARD_TO_B, "min", exact=exact)
        assert_encloses(found, [least])
        assert found.miss.tolist() == [[1]]


def test_miss_is_the_greatest_chance_of_never_arriving():
    states = [[choice(1, reward=3), choice({1: "3/4", 2: "1/4"}, 1)], [choice(1)], [choice(2)]]
    found = solve(make(states, b=[1]), REWARD_TO_B, "max", budget=1)
    assert found.value[:, 0].tolist() == [pytest.approx(3), np.inf]
    assert found.miss[:, 0].tolist() == [0, pytest.approx(0.25)]
    assert solve(make(states, b=[1]), REWARD_TO_B, "max", budget=0).miss is None


def test_rounding_makes_no_value_certain():
    model = make([[choice({0: "1/100", 1: "99/100"})], [choice(1)]], a=[0], b=[1])
    almost_sure = solve(model, Probability(eventually(B, 500)), "max")
    almost_never = solve(model, Probability(always(A, 500)), "max")
    assert almost_sure.lower[0, 0] < 1 and almost_never.upper[0, 0] > 0


def test_a_huge_step_bound_ends_at_the_fixed_point():
    states = [[choice({0: "1/2", 1: "1/8", 2: "3/8"}, reward=-1)], [choice(1)], [choice(2)]]
    model = make(states, a=[0, 2], b=[1])
    assert_encloses(solve(model, Probability(eventually(B, 10**12)), "max"), [0.25])
    assert_encloses(solve(model, Probability(always(A, 10**30)), "max"), [0.75])
    assert_encloses(solve(model, CumulativeReward(0, 10**12), "max"), [-2])


def test_inner_operators_at_their_threshold_are_settled_exactly():
    states = [[choice(1)], [choice({2: "1/10", 3: "1/5", 4: "7/10"}, reward=2)]]
    model = make([*states, [choice(2)], [choice(3)], [choice(4)]], b=[2, 3])
    model = replace(model, other_rewards={1: model.reward})
    rounded = replace(model, exact_probability=None)

    def value(source, inner, relation, bound):
        nested = Nested(inner, "max", Threshold(relation, Fraction(bound)))
        return solve(source, Probability(Next(nested)), "max").value[0, 0]

    assert [value(model, REACH_B, r, "3/10") for r in ("<", "<=", ">", ">=")] == [0, 1, 0, 1]
    assert [value(model, CumulativeReward(1, 3), r, 2) for r in ("<", "<=")] == [0, 1]
    assert [value(rounded, REACH_B, ">", bound) for bound in (0, "1/4", "1/3", 1)] == [1, 1, 0, 0]
    with pytest.raises(NeedsExactError):
        value(rounded, REACH_B, ">", "3/10")


def test_an_inner_operator_proves_nothing_past_a_frontier():
    model = make([[choice(1)], [choice(1)]], frontier=[1])
    found = solve(model, Probability(Nested(REACH_B, "max", Threshold(">", Fraction(0)))), "max")
    assert (found.lower[0, 0], found.upper[0, 0], found.complete) == (0, 1, False)


@pytest.mark.parametrize(
    "objective", [Probability(eventually(B, 3)), CumulativeReward(0, 3), Probability(Next(Next(B)))]
)
def test_budgets_above_the_step_bound_cost_nothing(objective):
    onwards = [[choice(s), choice({s + 1: "1/2", 3000: "1/2"}, 1, reward=1)] for s in range(3000)]
    model = make([*onwards, [choice(3000)]], b=[2])
    curve = solve(model, objective, "max", budget=100_000).value
    assert curve.shape == (100_001, 1) and curve[0] == 0 < curve[3]
    assert (curve[:4] == solve(model, objective, "max", budget=3).value).all()
    assert (curve[3:] == solve(model, objective, "max").value).all()
    rules = optimal_rules(model, objective, "max", budget=100_000)
    assert evaluate_rules(model, objective, rules, budget=100_000)["max"].value == curve[-1]


def test_budgets_out_of_range_are_refused():
    model = make([[choice(0), choice(0, 1)]] * 500)
    with pytest.raises(UsageError, match="negative"):
        solve(model, REACH_B, "max", budget=-1)
    for budget in (900_000, 10**18):
        with pytest.raises(LimitError, match="budget="):
            solve(model, REACH_B, "max", budget=budget)
