"""The solver as a guest in someone's process: threads, signals, limits and bad arrays."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from feint.model.query import CumulativeReward, Probability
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
        assert (solve(model, objective, direction, threads=2).value == alone).all()
        assert alone.any()
        np.testing.assert_allclose(solve(model, objective, direction, in_core=False).value, alone)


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
import signal, threading
from feint.support.errors import LimitError
from feint.solver.storm import handover as storm
from feint.solver.solve import solve
from feint.support.limits import Watch
from tests.solver.models import *

def attempt(in_core):
    try:
        solve(make([[choice(0, reward=1)]]), CumulativeReward(0, 10**15), "max", in_core=in_core)
    except KeyboardInterrupt:
        print("KeyboardInterrupt")

try:
    hopeless = make(slow_chain(1200), b=[0], initial=[1200])
    solve(hopeless, Probability(eventually(B)), "max", watch=Watch(timeout=1))
except LimitError:
    print("LimitError")
signal.signal(signal.SIGINT, signal.default_int_handler)
for in_core in (True, False):
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    attempt(in_core)
"""


_ENDS_DURING_SHUTDOWN = """
import time
from feint.support.errors import LimitError
from feint.solver.storm import handover as storm
from feint.solver.solve import solve
from feint.support.limits import Watch
from tests.solver.models import *

class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(3)

try:
    steps = CumulativeReward(0, 3 * 10**7)
    solve(make([[choice(0, reward=1)]]), steps, "max", watch=Watch(timeout=0.05), in_core=False)
except LimitError:
    print("LimitError")
lingering = SlowToGo()
"""


def run(script):
    root = Path(__file__).parents[2]
    return subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=120
    )


def test_abandoned_work_may_end_while_python_shuts_down():
    done = run(_ENDS_DURING_SHUTDOWN)
    assert (done.returncode, done.stdout, done.stderr) == (0, "LimitError\n", "")


def test_endless_work_can_be_abandoned():
    done = run(_ENDLESS)
    assert done.stdout.split() == ["LimitError", "KeyboardInterrupt", "KeyboardInterrupt"]
    assert (done.returncode, done.stderr) == (0, "")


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
