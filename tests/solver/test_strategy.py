import numpy as np
import pytest
from hypothesis import example, given, settings
from msgspec.structs import astuple

from feint.ir.query import And, CumulativeReward, Next, Probability, ReachReward
from feint.solver.graph import Method
from feint.solver.problem import UNCONTROLLED, Rules
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import Run, Step, evaluate_rules, likeliest_run
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import UndecidedError, UsageError
from tests.solver import reference
from tests.solver.models import (
    DIRECTIONS,
    OBJECTIVES,
    SEEDS,
    A,
    B,
    always,
    choice,
    eventually,
    make,
    random_models,
    rules,
    slow_chain,
)

REACH_B = Probability(eventually(B))
FOREVER = Rules.FOREVER


def rows(found):
    return np.column_stack(astuple(found)).tolist()


def attacks(found):
    return dict(zip(found.state.tolist(), found.decision.tolist(), strict=True))


def assert_is_a_run(model, found, run):
    states = [*(step.state for step in run.steps), run.end]
    probability = 1
    for step, successor in zip(run.steps, states[1:], strict=True):
        assert step.choice in reference.choices(model, step.state)
        probability *= dict(reference.branches(model, step.choice))[successor]
        if model.costly[step.choice]:
            assert step.rule >= 0 and found.decision[step.rule] == model.decision[step.choice]
    assert states[0] in model.initial
    assert run.probability == pytest.approx(float(probability))
    assert run.loop is None or states[run.loop] == run.end


@settings(max_examples=7)
@given(SEEDS)
@example(seed=7892)
@example(seed=3639)  # In the other direction, a cycle has a mean reward of exactly 0.
@pytest.mark.parametrize("budget", [None, 1])
def test_following_the_optimal_rules_gives_the_value(budget, seed):
    model, _ = random_models(seed)
    for objective in OBJECTIVES:
        for direction in DIRECTIONS:
            value = solve(model, objective, direction, budget=budget).value[-1]
            if (value == -np.inf).any():
                with pytest.raises(UndecidedError, match="negative reward"):
                    optimal_rules(model, objective, direction, budget=budget)
                continue
            found = optimal_rules(model, objective, direction, budget=budget)
            method = Method(may_guess=True)
            followed = evaluate_rules(model, objective, found, budget=budget, method=method)
            np.testing.assert_allclose(followed[direction].value[0], value, rtol=1e-6, atol=1e-6)
            run = likeliest_run(model, objective, direction, found, budget=budget)
            if isinstance(objective, Probability):
                assert (run is None) == (value == (direction == "min")).all()
            if run is not None:
                assert_is_a_run(model, found, run)


@settings(max_examples=5)
@given(SEEDS)
def test_rules_count_the_frontier_in_their_favour(seed):
    _, model = random_models(seed)
    for objective in OBJECTIVES:
        for direction, side in [("min", "lower"), ("max", "upper")]:
            bound = getattr(solve(model, objective, direction), side)
            if isinstance(objective, ReachReward) and model.reward.min() < 0:
                continue
            followed = evaluate_rules(model, objective, optimal_rules(model, objective, direction))
            np.testing.assert_allclose(getattr(followed[direction], side), bound, atol=1e-6)


@settings(max_examples=5)
@given(SEEDS)
def test_no_rules_give_the_clean_range(seed):
    model, _ = random_models(seed)
    for objective in OBJECTIVES:
        for direction, found in evaluate_rules(model, objective, rules()).items():
            clean = solve(model, objective, direction, budget=0)
            np.testing.assert_allclose(found.value, clean.value, atol=1e-7)


def test_it_attacks_only_where_the_clean_choices_circle():
    states = [[choice(2, 1), choice(1)], [choice(1), choice(2, 1)], [choice(2)]]
    assert attacks(optimal_rules(make(states, b=[2]), REACH_B, "max")) == {1: 1}


def test_a_clean_choice_that_ties_up_to_rounding_is_kept():
    states = [
        [choice({3: "3/10", 4: "7/10"}, 1), choice(1)],
        [choice({2: "1/2", 3: "3/20", 4: "7/20"})],
        [choice({1: "9/10", 3: "3/100", 4: "7/100"})],
        [choice(3)],
        [choice(4)],
    ]
    for direction in DIRECTIONS:
        assert attacks(optimal_rules(make(states, b=[3]), REACH_B, direction)) == {}


def test_it_lists_no_state_that_it_avoids():
    states = [[choice(1), choice(2, 1)], [choice(3), choice({2: "1/2", 3: "1/2"}, 1)]]
    model = make([*states, [choice(2)], [choice(3)]], b=[2])
    assert attacks(optimal_rules(model, REACH_B, "max")) == {0: 1}
    assert rows(optimal_rules(model, Probability(eventually(B, 9)), "max")) == [
        [0, 0, 0, 0, 0, 1, 0]
    ]


def test_the_rank_decides_between_equal_attacks():
    model = make([[choice(0), choice(1, 1), choice(1, 2)], [choice(1)]], b=[1])
    for objective in (REACH_B, Probability(eventually(B, 1))):
        for tie_rank, decision in [([0, 2, 1, 0], 2), ([0, 1, 2, 0], 1)]:
            found = optimal_rules(model, objective, "max", tie_rank=np.array(tie_rank, np.uint8))
            assert attacks(found) == {0: decision}


def test_step_bounded_rules_wait_as_long_as_they_can():
    model = make([[choice(0), choice(1, 1)], [choice(1)]], b=[1])
    for steps in (5, 10**9):
        objective = Probability(eventually(B, steps))
        found = optimal_rules(model, objective, "max")
        assert rows(found) == [[0, 0, 0, steps - 1, steps - 1, 1, 0]]
        assert evaluate_rules(model, objective, found)["min"].lower[0, 0] == 1


def test_choices_that_doubles_cannot_tell_apart():
    states = slow_chain(70)
    states[70].append(choice({69: "4/5", 71: "1/5"}, 1))
    model = make(states, b=[0], initial=[70])
    assert attacks(optimal_rules(model, REACH_B, "max")) == {70: 1}


def test_an_ltl_attack_remembers():
    states = [[choice(0), choice(1, 1), choice(2, 2)], [choice(0)], [choice(0)]]
    model = make(states, a=[1], b=[2])
    both = Probability(And((always(eventually(A)), always(eventually(B)))))
    found = optimal_rules(model, both, "max")
    assert evaluate_rules(model, both, found)["min"].value[0, 0] == 1
    run = likeliest_run(model, both, "max", found)
    assert {step.state for step in run.steps[run.loop :]} == {0, 1, 2}
    forgetful = rules((0, 0, 0, 0, FOREVER, 1, 0))
    assert evaluate_rules(model, both, forgetful)["max"].value[0, 0] == 0


def test_the_environment_keeps_its_choices():
    states = [[choice(1), choice(2, 1), choice(3, UNCONTROLLED)], *([choice(s)] for s in (1, 2, 3))]
    found = evaluate_rules(make(states, b=[2]), REACH_B, rules((0, 0, 0, 0, FOREVER, 1, 0)))
    assert (found["min"].value[0, 0], found["max"].value[0, 0]) == (0, 1)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        ([(7, 0, 0, 0, FOREVER, 1, 0)], "names no state"),
        ([(0, 0, 0, 0, FOREVER, 5, 0)], "does not have"),
        ([(0, 0, 1, 0, FOREVER, 1, 0)], "past the budget of 1"),
        ([(0, -1, 0, 0, FOREVER, 1, 0)], "negative"),
        ([(0, 0, 0, 4, 3, 1, 0)], "ends before"),
        ([(0, 0, 0, 0, 3, 1, 0), (0, 0, 0, 3, 4, 1, 0)], "Rule 2 .* another rule"),
        ([(0, 0, 0, 0, 3, 1, 1)], "has a mode"),
        ([(0, 0, 0, 0, 3, 1, 0)], "no plain step bound"),
    ],
)
def test_faulty_rules_are_refused(faulty, message):
    model = make([[choice(0), choice(1, 1)], [choice(1)]], b=[1])
    with pytest.raises(UsageError, match=message):
        evaluate_rules(model, REACH_B, rules(*faulty), budget=1)


def test_the_likeliest_run_is_not_the_shortest():
    states = [[choice({1: "9/10", 2: "1/10"})], [choice({2: "3/4", 3: "1/4"})]]
    model = make([*states, [choice(2)], [choice(3)]], b=[2], initial=[0])
    first, second = Step(0, 0, -1), Step(1, 1, -1)

    def run(objective, direction, **options):
        return likeliest_run(model, objective, direction, rules(), **options)

    reaching = Run((first, second), 2, pytest.approx(0.675), None, False)
    assert run(REACH_B, "max") == run(ReachReward(0, B), "min") == reaching
    assert run(Probability(Next(Next(B))), "max") == run(CumulativeReward(0, 2), "max") == reaching
    assert run(Probability(eventually(B, 1)), "max") == Run((first,), 2, 0.1, None, False)
    assert run(REACH_B, "min") == Run((first, second, Step(3, 3, -1)), 3, 0.225, 2, False)
    assert run(REACH_B, "max", limit=1) == Run((first,), 1, 0.9, None, True)
    assert run(REACH_B, "max", initial=3) is None
    endless = run(Probability(eventually(B, 10**9)), "min", limit=5)
    # It ends in the state from which the target is out of reach.
    assert (len(endless.steps), endless.end, endless.truncated) == (2, 3, False)
