"""Large components that mix slowly, for which a sparse LU proposes the values."""

import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from scipy import sparse

import feint
from feint.ir.query import Probability, ReachReward
from feint.solver.direct import lu_host, ordering
from feint.solver.graph import Method
from feint.solver.problem import SparseModel
from feint.solver.solve import solve
from feint.solver.strategy.evaluation import evaluate_rules
from feint.solver.strategy.optimal import optimal_rules
from feint.support.errors import LimitError
from feint.support.limits import Watch, resident_memory
from tests.solver.models import DIRECTIONS, TRUE, A, B, eventually

REACH_B, REWARD_TO_A = Probability(eventually(B)), ReachReward(0, A)


def rooms(seed, side=36, copies=1, rare=1e-7):
    """Walks on tori, which an attacker may tilt in some cells. Each is left only rarely, for the
    state 0 or the state 1, and has its own initial state."""
    rng, size = np.random.default_rng(seed), side * side
    choices = rng.choice([1, 1, 2], copies * size)
    owner = np.repeat(np.arange(copies * size), choices)
    x, y = np.divmod(owner % size, side)
    moves = [(x + a) % side * side + (y + b) % side for a, b in [(0, 1), (0, -1), (1, 0), (-1, 0)]]
    targets = [2 + owner - owner % size + move for move in moves] + [1 * (x < side / 3)]
    weights = rng.uniform(0.9, 1.1, (5, len(owner)))
    weights[4] *= rare
    rewards = rng.integers(1, 4, len(owner) + 2).astype(float)
    return walk(owner, targets, weights, size, rewards)


def corridor(width=26, height=1000):
    """A walk that drifts down to the state 0, or under attack slowly up to the state 1."""
    owner = np.repeat(np.arange(width * height), 2)
    y, x = np.divmod(owner, width)
    up, is_top = np.tile([0.02, 0.55], width * height), y == height - 1
    sideways = [2 + y * width + np.clip(x + step, 0, width - 1) for step in (-1, 1)]
    down, ahead = np.where(y == 0, 0, 2 + owner - width), np.where(is_top, 1, 2 + owner + width)
    weights = np.array([np.full(len(up), 0.5)] * 2 + [1 - up, up])
    return walk(owner, [*sideways, down, ahead], weights, width * height)


def walk(owner, targets, weights, size, reward=None):
    """The states 0 and 1 end it. Each `size` others have an initial state, and a state's second
    choice is an attack."""
    rows, choices = np.tile(np.arange(len(owner)), len(targets)), np.bincount(owner)
    moving = sparse.csr_array(((weights / weights.sum(0)).ravel(), (rows, np.ravel(targets))))
    matrix = sparse.vstack([sparse.eye_array(2, moving.shape[1]), moving], "csr")
    matrix.sort_indices()
    costly = np.concatenate([[False] * 3, owner[1:] == owner[:-1]])
    states = np.arange(len(choices) + 2)
    return SparseModel(
        np.cumsum([0, 1, 1, *choices]),
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.uint32),
        matrix.data,
        initial=states[2::size].astype(np.uint32),
        frontier=states < 0,
        atoms={TRUE.node: states >= 0, A.node: states < 2, B.node: states == 1},
        decision=costly.astype(np.int32),
        costly=costly,
        reward=reward,
    )


def regions(tmp_path, size, rare):
    """Four well-connected regions in a row. By symmetry the value is 1/5, whatever is rare."""
    (path := tmp_path / "regions.prism").write_text(f"""dtmc
        const int N = {size}; const double e = {rare};
        module m r : [0..5] init 1; x : [0..N-1];
        [] r>0 & r<5 -> (1-2*e)/3:(x'=mod(2*x+1,N)) + (1-2*e)/3:(x'=mod(3*x+7,N))
            + (1-2*e)/3:(x'=mod(x+1,N)) + e:(r'=r+1) + e:(r'=r-1);
        endmodule""")
    return feint.Model(path)


def slope(tmp_path, width, height, down):
    """A walk on a grid until it leaves below the first row, which the choice `hold` puts off."""
    sideways = "0.25:(x'=max(x-1,0)) + 0.25:(x'=min(x+1,W-1))"
    (path := tmp_path / "slope.prism").write_text(f"""mdp
        const int W = {width}; const int N = {height}; const double d = {down};
        module m x : [0..W-1]; y : [-1..N-1] init 0;
        [walk] y>=0 -> {sideways} + 0.25:(y'=y-1) + 0.25:(y'=min(y+1,N-1));
        [hold] y>=0 -> {sideways} + d/2:(y'=y-1) + (1-d)/2:(y'=min(y+1,N-1));
        endmodule
        rewards true : 1; endrewards""")
    return feint.Model(path)


@pytest.fixture
def factored(monkeypatch):
    """The sizes that the core has got room for, each of which it then decomposes."""
    sizes, reserve = [], lu_host.LuHost.reserve

    def recording(host, size, poll):
        is_for_the_core = isinstance(size, float)
        if (has_room := reserve(host, size, poll)) and is_for_the_core:
            sizes.append(size)
        return has_room

    monkeypatch.setattr(lu_host.LuHost, "reserve", recording)
    return sizes


def assert_agree(first, second):
    assert first.complete
    assert second.complete
    assert (np.maximum(first.lower, second.lower) <= np.minimum(first.upper, second.upper)).all()


@pytest.mark.parametrize("seed", range(1), indirect=True)
@pytest.mark.parametrize(("objective", "direction"), [(REACH_B, "min"), (REWARD_TO_A, "max")])
def test_values_are_equal_without_it_and_on_any_threads(seed, objective, direction, factored):
    model = rooms(seed, copies=2)
    plain = solve(model, objective, direction, method=Method(threads=2, sparse_lu=False))
    assert not factored
    found = [
        solve(model, objective, direction, method=Method(threads=threads)) for threads in (1, 2, 16)
    ]
    assert any(factored)
    assert_agree(found[0], plain)
    for other in found[1:]:
        np.testing.assert_array_equal([other.lower, other.upper], [found[0].lower, found[0].upper])


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_an_attack_attains_the_value(direction, factored):
    model = rooms(1)
    rules = optimal_rules(model, REACH_B, direction)
    assert any(factored)
    attained = evaluate_rules(model, REACH_B, rules)[direction]
    np.testing.assert_allclose(attained.value, solve(model, REACH_B, direction).value, rtol=1e-6)


def test_an_attack_attains_a_value_where_most_states_are_all_but_certain(factored):
    model = corridor()
    attained = evaluate_rules(model, REACH_B, optimal_rules(model, REACH_B, "max"))["max"]
    assert factored
    assert attained.value[0, 0] == pytest.approx(1 - 0.45 / 0.55)  # The gambler's ruin.


@pytest.mark.parametrize(
    ("size", "rare", "without"),
    [
        (300, 1e-9, []),
        (300, 1e-9, ["compact-indices"]),
        (80, 1e-9, ["sparse-lu"]),
        (160, 1e-20, []),
    ],
)
def test_regions_with_rare_moves_between_them(tmp_path, factored, size, rare, without):
    result = feint.check(regions(tmp_path, size, rare), None, "P=? [ F r=5 ]", without=without)
    assert result.clean.min == pytest.approx(0.2, rel=1e-9)
    assert bool(factored) == ("sparse-lu" not in without)


@pytest.mark.parametrize(
    ("width", "height", "down"), [(60, 60, 0.3), (60, 60, 0.1), (60, 60, 0.01), (12, 900, 0.45)]
)
def test_runs_of_far_more_steps_than_doubles_can_count(tmp_path, factored, width, height, down):
    steps = 0
    for _ in range(height):  # From a row to the one below it, starting with the last.
        steps = (2 + (1 - down) * steps) / down
    result = feint.check(slope(tmp_path, width, height, down), None, "Rmax=? [ F y<0 ]")
    assert steps > 1e22
    assert result.clean.max == pytest.approx(steps, rel=1e-9)
    assert factored


@pytest.mark.parametrize("fault", ["entries", "room to order", "order", "room to decompose"])
def test_other_methods_go_on_where_it_fails(monkeypatch, factored, fault):
    model = rooms(2)
    expected, watch = solve(model, REACH_B, "max"), None
    factored.clear()
    if fault == "entries":
        monkeypatch.setattr(lu_host, "SCIPY_ENTRIES", 1000)
    if fault == "room to order":
        monkeypatch.setattr(lu_host, "_BYTES_AN_ENTRY", 2**20)
        watch = Watch(max_memory=resident_memory() + 2**29)
    if fault == "order":
        monkeypatch.setattr(ordering, "spilu", mock.Mock(side_effect=MemoryError))
    if fault == "room to decompose":
        monkeypatch.setattr(lu_host.Room, "take", mock.Mock(side_effect=[True, False]))
    assert_agree(solve(model, REACH_B, "max", watch=watch), expected)
    assert not factored


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("end", [None, LimitError, KeyboardInterrupt])
def test_long_orderings_have_a_process_that_never_stays_behind(monkeypatch, threads, end):
    model, host, started = rooms(3, copies=threads), psutil.Process(), []
    expected, others = solve(model, REACH_B, "max"), set(host.children())

    def on_poll(_):
        started.extend(set(host.children()) - others)
        if started and end is KeyboardInterrupt:
            signal.default_int_handler(signal.SIGINT, None)
        if started and end is LimitError:
            watch.timeout = 0

    monkeypatch.setattr(lu_host, "_MOMENT", 0)
    watch = Watch(on_poll=on_poll)
    if end is None:
        found = solve(model, REACH_B, "max", watch=watch, method=Method(threads=threads))
        np.testing.assert_array_equal(found.upper, expected.upper)
    else:
        with pytest.raises(end):
            solve(model, REACH_B, "max", watch=watch, method=Method(threads=threads))
    assert started
    assert not set(host.children()) - others


def test_small_and_quickly_mixing_models_do_not_load_it():
    script = """
import sys
from tests.solver.test_sparse_lu import *
del sys.modules["feint.solver.direct.ordering"]
assert solve(rooms(0, side=8), REACH_B, "max").complete
assert solve(rooms(0, side=150, rare=0.1), REACH_B, "max").complete
assert "feint.solver.direct.ordering" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
