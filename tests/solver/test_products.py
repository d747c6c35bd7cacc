"""Only memory limits a product, and its indices are as wide as its own size needs."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

import feint
from feint import _core
from feint.ir.query import CoSafeReward, Next, Probability, RewardBounded, Threshold
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.problem import Rules
from feint.solver.reductions.dispatch import unbounded
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import evaluate_rules, likeliest_run
from feint.solver.strategy.induced import induced_by
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError, Reason
from feint.support.limits import Watch, resident_memory
from tests.analysis.support import model as compiled
from tests.analysis.support import walker
from tests.solver.models import (
    BOUNDED,
    DIRECTIONS,
    LTL,
    SEEDS,
    TRUE,
    UNBOUNDED,
    A,
    B,
    choice,
    eventually,
    make,
    random_models,
    rules,
)

IN_TWO_STEPS = Probability(Next(Next(B)))
EARNING = RewardBounded(TRUE, B, ((0, Threshold(">=", Fraction(3))),))
FOREVER = Rules.FOREVER
RING = make([[choice({0: "1/2", 1: "1/2"}, 0, 1), choice(1, 1, 1)], [choice(0, 0, 1)]], b=[1])
PRODUCTS = {
    "budget": lambda mdp: mdp.with_budget(2),
    "automaton": lambda mdp: unbounded(mdp, IN_TWO_STEPS, "max").mdp,
    "co-safe reward": lambda mdp: unbounded(mdp, CoSafeReward(0, Next(Next(B))), "max").mdp,
    "reward bound": lambda mdp: unbounded(mdp, EARNING, "max").mdp,
    "attack": lambda mdp: (
        induced_by(mdp, rules([0, 0, 0, 0, FOREVER, 1, 1], [0, 1, 0, 0, FOREVER, 1, 2]), None).mdp
    ),
}


def compact_up_to(count):
    return mock.patch.object(_core, "MOST_COMPACT", count)


def with_room(size):
    return mock.patch.object(Watch, "room", lambda _: size)


@pytest.mark.parametrize("product_of", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_of_a_compact_model_widens_once_it_has_too_many_choices(product_of):
    compact = product_of(LabelledMdp.of(RING, None))
    assert compact.graph.choices > len(RING.decision)
    for most in range(len(RING.decision), compact.graph.choices + 1):
        with compact_up_to(most):
            whole = LabelledMdp.of(RING, None)
            product = product_of(whole)
            assert whole.graph.index_type is np.uint32
        kind = np.int64 if most < compact.graph.choices else np.uint32
        assert product.graph.target.dtype == product.roots.dtype == kind
        np.testing.assert_array_equal(product.graph.target, compact.graph.target)
        np.testing.assert_array_equal(product.roots, compact.roots)


@pytest.mark.parametrize("product_of", PRODUCTS.values(), ids=PRODUCTS)
def test_a_product_of_a_wide_model_is_wide(product_of):
    wide = replace(RING, target=RING.target.astype(np.int64))
    assert product_of(LabelledMdp.of(wide, None)).graph.target.dtype == np.int64


@pytest.mark.parametrize(
    "objective",
    [UNBOUNDED[1], BOUNDED[2], LTL[3], LTL[5], CoSafeReward(0, eventually(A)), EARNING],
)
@settings(max_examples=15)
@given(SEEDS, st.sampled_from([None, 1, 3]), st.sampled_from(DIRECTIONS), st.integers(0, 12))
def test_wide_products_give_the_same_values_attacks_and_runs(objective, seed, budget, way, spare):
    model = random_models(seed)[0]
    model = replace(model, reward=abs(model.reward), exact_probability=None, exact_reward=None)

    def findings():
        attack = optimal_rules(model, objective, way, budget=budget)
        solutions = [
            solve(model, objective, way, budget=budget),
            *evaluate_rules(model, objective, attack, budget=budget).values(),
        ]
        run = likeliest_run(model, objective, way, attack, budget=budget)
        return [asdict(attack), *map(asdict, solutions), run]

    compact = findings()
    with compact_up_to(len(model.decision) + spare):
        np.testing.assert_equal(findings(), compact)


@settings(max_examples=50)
@given(SEEDS, st.integers(0, 6), st.booleans())
def test_the_size_of_a_product_with_budgets_is_known_beforehand(seed, budget, by_size):
    model = random_models(seed)[0]
    cost = model.costly * np.random.default_rng(seed).integers(1, 4, len(model.costly), np.uint32)
    mdp = LabelledMdp.of(replace(model, cost=cost) if by_size else model, None)
    size = mdp.graph.kernel.size_with_budgets(mdp.roots, cost if by_size else mdp.costly, budget)
    graph = mdp.with_budget(budget, all_lower=True).graph
    assert size == (graph.states, graph.choices, len(graph.target))


def test_a_budget_is_limited_only_by_what_it_can_reach():
    """With a copy of the model for each budget, the product would have 600 million transitions."""
    coin = [choice({1: "1/2", 2: "1/2"}), choice(1, 1)]
    model = make([coin, [choice(1)], [choice(2)], *[[choice(0)]] * 60_000], b=[1])
    watch = Watch(max_memory=resident_memory() + 2**28)
    found = solve(model, UNBOUNDED[0], "max", budget=10_000, watch=watch)
    assert found.value[:, 0].tolist() == [0.5] + [1] * 10_000


def test_a_budget_that_does_not_fit_is_refused_before_anything_is_built():
    model = make([[choice((state + 1) % 1000), choice(state, 1)] for state in range(1000)])
    watch = Watch(max_memory=resident_memory() + 2**30)
    with (
        mock.patch.object(_core.Mdp, "unfold_budget", None),
        pytest.raises(LimitError, match=r"budget=100000 takes about .*max_memory=") as raised,
    ):
        solve(model, UNBOUNDED[0], "max", budget=100_000, watch=watch)
    assert raised.value.reason == Reason.MEMORY_LIMIT


@pytest.mark.parametrize("product_of", PRODUCTS.values(), ids=PRODUCTS)
def test_each_product_asks_for_room(product_of):
    mdp = LabelledMdp.of(RING, Watch(max_memory=2**40))
    with with_room(200), pytest.raises(LimitError, match=r"product.*max_memory=") as raised:
        product_of(mdp)
    assert raised.value.reason == Reason.MEMORY_LIMIT
    with with_room(10_000):
        assert product_of(mdp).graph.states > mdp.graph.states


def test_a_product_stops_growing_once_it_has_no_room():
    """Each of these would take terabytes."""
    mdp = LabelledMdp.of(RING, Watch(max_memory=resident_memory() + 2**28))
    endless = replace(EARNING, bounds=((0, Threshold(">=", Fraction(10**12))),))
    with with_room(10_000):
        for product_of in lambda: mdp.with_budget(10**12), lambda: unbounded(mdp, endless, "max"):
            with pytest.raises(LimitError, match="A part of the model's product"):
                product_of()


def test_a_product_that_does_not_fit_leaves_a_verdict_undecided():
    ring = """mdp module m x : [0..899];
      [walk] true -> (x'=mod(x+1, 900)); [jump] true -> (x'=mod(x+2, 900)); endmodule"""
    subjects = compiled(ring), walker(), "P<=0.5 [ F G x!=1 ]", feint.Threat("x", 1)
    result = feint.verify(*subjects, budget=100_000, max_memory=resident_memory() + 2**30)
    assert (result.verdict, result.limit) == ("undecided", "memory")
    assert any("budget=100000 takes about" in note for note in result.notes)
