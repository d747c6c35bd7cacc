"""The solver as a guest in someone's process: threads, signals, limits and bad arrays."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from feint.ir.query import CumulativeReward, Probability
from feint.solver.graph import Method
from feint.solver.problem import SparseModel
from feint.solver.solve import solve
from feint.support.errors import LimitError
from feint.support.limits import Watch
from tests.solver.models import DIRECTIONS, B, always, choice, eventually, make, slow_chain

REACH_B = Probability(eventually(B))


def band(states):
    """Each state has two choices of four branches nearby. Values spread slowly through it."""
    rng = np.random.default_rng(0)
    offsets = np.cumsum(rng.integers(1, 300, (2 * states, 4)), axis=1)
    start = np.clip(np.arange(states).repeat(2) - 300, 0, states - 1200)
    weights = rng.random((2 * states, 4)) + 0.1
    return SparseModel(
        first_choice=np.arange(states + 1) * 2,
        first_branch=np.arange(2 * states + 1) * 4,
        target=(start[:, None] + offsets).ravel().astype(np.uint32),
        probability=(weights / weights.sum(axis=1, keepdims=True)).ravel(),
        initial=np.array([0, states // 2, states - 5000], np.uint32),
        frontier=np.zeros(states, bool),
        atoms={0: np.ones(states, bool), 2: np.arange(states) % 9000 > 8900},
        decision=np.tile(np.array([0, 1], np.int32), states),
        costly=np.tile([False, True], states),
        reward=rng.normal(size=2 * states) * (np.arange(2 * states) % 20000 < 500),
    )


@pytest.mark.parametrize("objective", [Probability(eventually(B, 60)), CumulativeReward(0, 60)])
def test_large_models_give_the_same_on_any_threads_and_in_storm(objective):
    model = band(40_000)
    for direction in DIRECTIONS:
        alone = solve(model, objective, direction).value
        assert (solve(model, objective, direction, method=Method(threads=2)).value == alone).all()
        assert alone.any()
        np.testing.assert_allclose(
            solve(model, objective, direction, method=Method(in_core=False)).value, alone
        )


def rings(count, size):
    """Each ring is a large component. Runs leave it for one of two later rings or, at the end, for
    one of two sinks, and always by way of a state on no cycle."""
    rng, step = np.random.default_rng(0), size + 1
    end, states = count * step, []
    for ring in range(count):
        first = ring * step
        for place in range(size):
            ahead = first + (place + 1) % size, first + rng.integers(size)
            stays = rng.uniform(0.9, 0.99, 2)
            states.append(
                [
                    choice({to: p, first + size: (1 - p) / 2, end + side: (1 - p) / 2}, reward=p)
                    for side, (to, p) in enumerate(zip(ahead, stays, strict=True))
                ]
            )
        later = [min((2 * ring + way) * step, end + way - 1) for way in (1, 2)]
        states.append([choice(dict.fromkeys(later, 0.5))])
    return make([*states, [choice(end)], [choice(end + 1)]], b=[end], initial=[0, step, 5 * step])


def test_components_solved_side_by_side_give_the_same_values():
    model = rings(7, 600)
    for direction in DIRECTIONS:
        alone, shared = (
            solve(model, REACH_B, direction, method=Method(threads=threads)) for threads in (1, 2)
        )
        assert (alone.lower == shared.lower).all() and (alone.upper == shared.upper).all()
        assert alone.complete and 0 < alone.value.min() < alone.value.max() < 1


def test_several_threads_solve_at_once_in_silence(capfd):
    models = [make(slow_chain(n), b=[0], initial=[n]) for n in range(3, 23)]
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda model: solve(model, REACH_B, "max").value[0, 0], models))
    assert values == pytest.approx([0.7] * len(models))
    assert capfd.readouterr() == ("", "")


def test_the_core_obeys_the_watch():
    model = make([[choice(0, reward=1)]])
    with pytest.raises(LimitError, match="time limit"):
        solve(model, CumulativeReward(0, 10**15), "max", watch=Watch(timeout=0.1))


_ENDLESS = """
import signal, sys, threading, psutil
from feint.support.errors import LimitError
from feint.solver.graph import Method
from feint.solver.solve import solve
from feint.support.limits import Watch
from tests.solver.models import *

def endless(**options):
    solve(make([[choice(0, reward=1)]]), CumulativeReward(0, 10**15), "max", **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
host = psutil.Process()
threads = host.num_threads()
by_storm = {"method": Method(in_core=False)}
for options in ({}, by_storm, {"exact": True}):
    try:
        endless(watch=Watch(timeout=0.3), **options)
    except LimitError:
        print("LimitError", host.num_threads() - threads, len(host.children()))
for options in ({}, by_storm):
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    try:
        endless(**options)
    except KeyboardInterrupt:
        print("KeyboardInterrupt", len(host.children()))
print("stormpy" in sys.modules, flush=True)
endless(**by_storm)
"""


def test_abandoned_work_ends_and_leaves_nothing_behind():
    command, root = [sys.executable, "-c", _ENDLESS], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as host:
        try:
            lines = [host.stdout.readline().strip() for _ in range(6)]
            assert lines == ["LimitError 0 0"] * 3 + ["KeyboardInterrupt 0"] * 2 + ["False"]
            (worker,) = eventually_true(psutil.Process(host.pid).children)
        finally:
            host.kill()
    eventually_true(lambda: has_ended(worker))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually_true(condition):
    for _ in range(1200):
        if outcome := condition():
            return outcome
        time.sleep(0.05)
    pytest.fail("It never happened.")


def test_a_worker_that_has_ended_is_replaced():
    model = make(slow_chain(3), b=[0], initial=[3])
    for _ in range(2):
        assert solve(model, REACH_B, "max", method=Method(in_core=False)).value[
            0, 0
        ] == pytest.approx(0.7)
        for child in psutil.Process().children():
            if not has_ended(child) and "feint.solver.storm.worker" in child.cmdline():
                child.kill()


@pytest.mark.parametrize(
    "damage",
    [
        {"target": np.array([1, 2], np.uint32)},
        {"first_branch": np.array([0, 0, 2])},
        {"first_choice": np.array([0, 1, 3])},
        {"probability": np.array([1.0, np.nan])},
        {"probability": np.ones(1)},
        {"initial": np.array([2], np.uint32)},
    ],
)
def test_malformed_arrays_raise(damage):
    model = replace(make([[choice(1)], [choice(1)]], b=[1]), **damage)
    for objective in (REACH_B, Probability(always(B, 3))):
        with pytest.raises(ValueError):
            solve(model, objective, "max")
