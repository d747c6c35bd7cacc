"""Solving attacked models, which mix slowly, against Storm's sound solver and SciPy's sparse LU.

Each side gets the same explored model, with its imports done, and only solving is timed. Ratios are
of CPU times on one thread.
"""

import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import stormpy

import feint
from bench import policy_iteration
from bench.cases import SHARED, attack_case
from bench.timing import timed, within
from feint.ir.query import Atom, Not
from feint.solver.problem import SparseModel
from feint.solver.solve import solve
from feint.solver.storm.export import to_stormpy
from feint.solver.strategy.optimal import optimal_rules

pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")

STORM_SECONDS = 5
"""Storm is stopped once it has taken so long, and twice as long as feint."""


@dataclass
class Task(Exception):
    """What a verb hands to the solver. Raising it ends the verb there."""

    model: SparseModel
    objective: object
    direction: str

    def value(self):
        found = solve(self.model, self.objective, self.direction)
        assert found.complete
        return found.value[0, 0]

    def holds(self, formula):
        if isinstance(formula, Not):
            return ~self.holds(formula.operand)
        assert isinstance(formula, Atom)
        return self.model.atoms[formula.node]

    def with_scipy(self):
        path = self.objective.path
        goal, stop = self.holds(path.right), ~self.holds(path.left)
        ends = np.diff(self.model.first_branch[self.model.first_choice]) == 1
        ends &= self.model.target[self.model.first_branch[self.model.first_choice[:-1]]] == (
            np.arange(self.model.states)
        )
        return policy_iteration.reach(self.model, goal, stop | ends, self.direction)

    def for_storm(self):
        """A function that solves the exported model."""
        path = self.objective.path
        exported = to_stormpy(
            self.model,
            labels={"on": self.holds(path.left), "goal": self.holds(path.right)},
            rewards={},
            actions=[],
            choice_action=np.full(len(self.model.costly), -1, np.int32),
            variables=[],
            valuations=None,
        )
        bound = "" if path.last is None else f"<={path.last}"
        query = stormpy.parse_property(f'P{self.direction}=? [ "on" U{bound} "goal" ]')
        return lambda: stormpy.model_checking(
            exported, query, only_initial_states=True, environment=stormpy.environments.sound()
        ).get_value(0)


def handed_to_the_solver(verb, *arguments, skip=1, **options):
    """The task that follows `skip` others, which by default is the one after the clean model's."""
    seen = []

    def intercept(model, *task, **how):
        seen.append(model)
        if len(set(seen)) > skip:
            raise Task(model, *task)
        return solve(model, *task, **how)

    with mock.patch("feint.engine.solving.solve", intercept), pytest.raises(Task) as raised:
        verb(*arguments, **options)
    return raised.value


def drifting_table(side, *columns):
    """Random scores for each cell, with a preference for the second and the third action."""
    with tempfile.TemporaryDirectory() as folder:
        scores = np.random.default_rng(1).random((side * side, 4)) + np.array([0, 0.6, 0.6, 0])
        np.save(path := Path(folder, "scores.npy"), scores)
        return feint.Policy(path, *columns)


def grid(side, direction="max", features=("x",), query='P{}=? [ !"bad" U "goal" ]'):
    return handed_to_the_solver(
        feint.verify,
        feint.Model(SHARED / "strain" / "grid.prism", f"N={side}"),
        drifting_table(side, f"x*{side}+y", "w,e,n,s"),
        query.format(direction),
        feint.Threat(features, 1, clip=True),
    )


def regions():
    model = feint.Model(SHARED / "strain" / "regions.prism", "N=1000,K=4,e=1e-7")
    return handed_to_the_solver(feint.check, model, None, 'Pmax=? [ F "goal" ]', skip=0)


@cache
def frozen_lake(side):
    """Gymnasium's slippery FrozenLake, with holes in 2% of its cells."""
    from gymnasium.envs.toy_text import FrozenLakeEnv

    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.02, "H", "F")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return feint.Model.from_gymnasium(FrozenLakeEnv(desc=["".join(row) for row in cells]))


def lake(side, direction):
    return handed_to_the_solver(
        feint.verify,
        frozen_lake(side),
        drifting_table(side, f"row*{side}+col"),
        f'P{direction}=? [ F "goal" ]',
        feint.Threat(["col"], 1, clip=True),
    )


def racetrack(episode):
    folder, name = SHARED / "field" / "mogym", f"racetrack/episode_{episode}.json"
    row = next(r for r in json.loads((folder / "values.json").read_text()) if r["name"] == name)
    return handed_to_the_solver(
        feint.verify,
        feint.Model(folder / row["model"]),
        feint.Policy(folder / name, "globals", row["actions"]),
        row["property"],
        feint.Threat(["car_dx"], 1),
    )


def paper(name):
    return handed_to_the_solver(attack_case(name).verify)


MODELS = {
    **{name: (paper, name) for name in ("jobs", "collision", "blackout", "bankruptcy", "crossed")},
    **{f"racetrack_{episode}": (racetrack, episode) for episode in (999, 3999, 12999, 19999)},
    **{f"lake_{n}_{way}": (lake, n, way) for n in (100, 200) for way in ("min", "max")},
    **{f"grid_100_{way}": (grid, 100, way) for way in ("min", "max")},
}


@pytest.fixture(scope="module", autouse=True)
def _imported():
    small = grid(10)
    assert small.value() == pytest.approx(small.with_scipy())
    small.for_storm()()


@pytest.mark.parametrize("name", MODELS)
def test_against_storm(benchmark, record, name):
    task = MODELS[name][0](*MODELS[name][1:])
    value, _, cpu = benchmark.pedantic(timed, (task.value,), rounds=1)
    theirs, peer_cpu = within(max(STORM_SECONDS, 2 * cpu), task.for_storm())
    record(states=task.model.states, value=value, cpu=cpu, peer_cpu=peer_cpu, ratio=peer_cpu / cpu)
    record(peer_was_stopped=theirs is None)
    assert theirs is None or value == pytest.approx(theirs, rel=3e-6)


BESIDE_SCIPY = {
    "grid_100": lambda: grid(100),
    "grid_300": lambda: grid(300),
    "two_features": lambda: grid(300, features=("x", "y")),
    "regions": regions,
}


@pytest.mark.parametrize("name", BESIDE_SCIPY)
def test_against_scipy(benchmark, record, name):
    task = BESIDE_SCIPY[name]()
    value, _, cpu = benchmark.pedantic(timed, (task.value,), rounds=1)
    theirs, _, peer_cpu = timed(task.with_scipy)
    attack_cpu = timed(optimal_rules, task.model, task.objective, task.direction)[2]
    record(states=task.model.states, cpu=cpu, peer_cpu=peer_cpu, ratio=peer_cpu / cpu)
    record(attack_cpu=attack_cpu)
    assert value == pytest.approx(theirs, rel=1e-6)


WITHOUT_A_PEER = {
    "million": lambda: grid(1000),
    "steps": lambda: grid(300, features=("x", "y"), query='R{}=? [ F "goal" | "bad" ]'),
}


@pytest.mark.parametrize("name", WITHOUT_A_PEER)
def test_without_a_peer(benchmark, record, name):
    """SciPy would take many minutes on the first. Runs of the second are too long for its LU."""
    task = WITHOUT_A_PEER[name]()
    value, seconds, cpu = benchmark.pedantic(timed, (task.value,), rounds=1)
    record(states=task.model.states, value=value, seconds=seconds, cpu=cpu)
