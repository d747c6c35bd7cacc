"""No result depends on how threads share the solver's work."""

import random
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

from feint import _core
from feint.solver import graph
from feint.solver.graph import Method
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.problem import UNCONTROLLED
from feint.solver.solve import solve
from tests.solver.models import DIRECTIONS, LTL, SEEDS, UNBOUNDED, choice, make


def chained_parts(seed):
    """Random parts of several sizes. Some states of each lead on to later ones, or to a sink."""
    rng = random.Random(seed)
    sizes = [rng.choice([3, 4, 9, 40]) for _ in range(8)]
    end, states = sum(sizes), []
    for size in sizes:
        first = len(states)
        for _ in range(size):
            states.append([])
            for decision in range(rng.randint(1, 3)):
                targets = {first + to for to in rng.sample(range(size), rng.randint(1, 2))}
                if rng.random() < 0.4:
                    targets.add(rng.choice([rng.randint(first + size, end), end, end + 1]))
                branches = dict.fromkeys(targets, Fraction(1, len(targets)))
                states[-1].append(choice(branches, decision, rng.choice([0, 0, 1, 3])))
    sinks = [[choice(end, UNCONTROLLED)], [choice(end + 1, UNCONTROLLED)]]
    safe = [state for state in range(end + 1) if rng.random() < 0.95]
    return make(states + sinks, a=safe, b=[end], initial=range(0, end, rng.choice([1, 17])))


@pytest.mark.parametrize("objective", [*UNBOUNDED, LTL[3]])
@settings(max_examples=6)
@given(SEEDS)
def test_values_are_equal_to_the_last_bit_however_the_work_is_shared(objective, seed):
    model = chained_parts(seed)
    ways = Method(threads=2), Method(threads=16), Method(threads=16, shares_graphs=False)
    for direction in DIRECTIONS:
        alone = solve(model, objective, direction)
        assert alone.complete
        for method in ways:
            # With so small a grain, a hundred states take the paths of a million.
            with mock.patch.object(graph, "GRAIN", 2):
                shared = solve(model, objective, direction, method=method)
            np.testing.assert_array_equal(
                [shared.lower, shared.value, shared.upper], [alone.lower, alone.value, alone.upper]
            )


@pytest.mark.parametrize("shares_graphs", [True, False])
def test_the_shortcut_decides_whether_threads_share_graph_analysis(shares_graphs):
    method = Method(threads=2, shares_graphs=shares_graphs)
    with mock.patch.object(graph, "GRAIN", 2):
        whole = LabelledMdp.of(chained_parts(0), None, method=method).graph
        _core.open_ledger()
        whole.kernel.end_components(whole.all_choices)
    assert (len(_core.close_ledger()[2]) > 0) == shares_graphs
