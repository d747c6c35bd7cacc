"""Sets of recurrent states: they hold all that the runtime reaches, and their bounds the values."""

import copy
import itertools

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from msgspec.structs import replace
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import nn

import feint
from bench import activations
from feint.agents.batch import Batch
from feint.agents.bounds import recurrent_layers
from feint.agents.bounds.affine import FUNCTION_ERROR, Forms
from feint.agents.covering import UNDEFINED, Covering, step_bounds
from feint.agents.memory.ellipsoids import Ellipsoids
from feint.engine import covers, solving
from feint.ir.query import BOTH
from tests.memory.support import ACTIONS, ROAD, THREAT, road, worst
from tests.memory.test_recurrent import ONE, Last, exported

UNITS = 3
H = torch.zeros(1, 1, UNITS)


class Net(nn.Module):
    def __init__(self, layer, gain=1.5, head=None):
        super().__init__()
        self.layer, self.head = layer, head or nn.Linear(UNITS, 2)
        for weight in self.parameters():
            weight.data *= gain

    def forward(self, gap, state=None):
        features, state = self.layer(self.encoded(gap)[None], state)
        return self.head(features[0]) + (gap - 3) * torch.tensor([0, 0.3]), state

    def encoded(self, gap):
        return (gap - 3) / 2


class OneHot(Net):
    def encoded(self, gap):
        return nn.functional.one_hot(gap[:, 0].long(), 8).float()


class Cell(Net):
    def forward(self, gap, state=None):
        state = self.layer(self.encoded(gap), state)
        return self.head(state[0] if isinstance(state, tuple) else state).softmax(1), state


class Masked(Net):
    def forward(self, gap, action_mask, state):
        scores, state = super().forward(gap, state)
        return torch.where(action_mask > 0, scores, -torch.inf), state


def edited(path, **attributes):
    """A GRU, whose node has other attributes than torch writes."""
    model = onnx.load(exported(Net(nn.GRU(1, UNITS)), [H], path))
    (node,) = (each for each in model.graph.node if each.op_type == "GRU")
    kept = [each for each in node.attribute if each.name not in attributes]
    del node.attribute[:]
    node.attribute.extend(
        [*kept, *itertools.starmap(onnx.helper.make_attribute, attributes.items())]
    )
    onnx.save(model, path)
    return path


def masked(path):
    names = ["gap", "action_mask", "h"], ["scores", "h_next"]
    return exported(Masked(nn.GRU(1, UNITS)), [ONE.repeat(1, 2), H], path, *names)


def recurrent_ppo(_):
    return RecurrentActorCriticPolicy(
        spaces.Box(0, 6), spaces.Discrete(2), lambda _: 0, [4], lstm_hidden_size=UNITS
    )


def deep_head():
    return nn.Sequential(
        nn.Linear(UNITS, 4), nn.LeakyReLU(0.3), nn.Linear(4, 2), nn.Hardtanh(-2, 2)
    )


FORMS = {
    "gru": lambda _: Net(nn.GRU(1, UNITS)),
    "gru that resets first": lambda path: edited(path, linear_before_reset=0),
    "two lstm layers": lambda _: Net(nn.LSTM(1, UNITS, 2)),
    "rnn": lambda _: Net(nn.RNN(1, UNITS), 1, deep_head()),
    "relu rnn": lambda _: Net(nn.RNN(1, UNITS, nonlinearity="relu", bias=False), 1),
    "gru cell": lambda _: Cell(nn.GRUCell(1, UNITS)),
    "lstm cell": lambda _: Cell(nn.LSTMCell(1, UNITS)),
    "one-hot": lambda _: OneHot(nn.GRU(8, UNITS)),
    "mask": masked,
    "RecurrentPPO": recurrent_ppo,
}


def policy_of(form, folder, seed=0, **settings):
    torch.manual_seed(seed)
    return feint.Policy(FORMS[form](folder / "p.onnx"), "gap", ACTIONS, **settings)


@pytest.fixture
def loops(monkeypatch):
    """The explorer and the objective of each run that is explored in rounds."""
    seen, deepening = [], solving.deepening

    def spy(explorer, objective, solve):
        seen.append((explorer, objective))
        return deepening(explorer, objective, solve)

    monkeypatch.setattr("feint.engine.solving.deepening", spy)
    monkeypatch.setattr("feint.engine.attacked.deepening", spy)
    return seen


def bound(policy, loops):
    feint.check(road(), policy, 'P=? [ F<=1 "crash" ]')
    return loops[-1][0].policy


def in_ball(random, count, size):
    points = random.normal(size=(count, size))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def assert_step_is_bounded(policy, random, count=600):
    """On the surface of ellipsoids of all widths, where the bounds are at their closest."""
    bounds, matched = step_bounds(policy), policy.matched
    size, widths = bounds.size, 10 ** random.uniform(-6, 0.5, (count, 1, 1))
    axes = widths * (np.eye(size) + random.normal(size=(count, size, size))) / size
    point = in_ball(random, count, size)
    states = random.uniform(-1, 1, (count, size)).astype(np.float32)
    centres = states - np.einsum("bij,bj->bi", axes, point)
    gaps, enabled = random.integers(0, 8, (count, 1)), random.random((count, 2)) < [1, 0.7]
    shown = np.hstack([gaps, enabled]) if matched.sees_enabled else gaps
    found = bounds.run(centres, axes, shown.astype(float))
    for forms, real in zip(found, matched.step(gaps, enabled, states), strict=True):
        linear = forms.centre + np.einsum("ubi,bi->ub", forms.slopes, point)
        assert (abs(real.T - linear) <= forms.rest)[np.isfinite(real.T)].all()
        assert forms.rest[:, widths.ravel() < 1e-4].max() < 1e-3


def assert_runs_are_covered(policy, random, margin, count=200):
    agent, matched = Covering(policy, step_bounds(policy), margin), policy.matched
    states, sets = matched.network.start(count), np.zeros(count, np.int64)
    for _ in range(8):
        situations = np.zeros((count, len(policy.program.variables) + 1), np.int64)
        situations[:, -1], gaps = sets, random.integers(2, 5, (count, 1))
        enabled = random.random((count, 2)) < [1, 0.8]
        reactions = agent.react(Batch(policy, situations, enabled), gaps, False)
        scores, states = matched.step(gaps, enabled, states)
        taken, sets = matched.rule.top(scores, enabled), reactions.memory.ravel()
        assert ((reactions.action[:, 0] == taken) | reactions.tied[range(count), taken]).all()
        held = sets[sets < UNDEFINED]
        away = states[sets < UNDEFINED] - agent.sets.centres[held]
        inside = np.linalg.solve(agent.sets.axes[held], away[..., None])
        assert (np.linalg.norm(inside, axis=(1, 2)) <= 1).all()
    return len(held) / count, len(agent.sets) / agent.steps


@pytest.mark.parametrize("form", FORMS)
def test_the_sets_hold_every_state_that_the_runtime_reaches(form, tmp_path, loops):
    policy, random = bound(policy_of(form, tmp_path), loops), np.random.default_rng(0)
    assert_step_is_bounded(policy, random)
    held, distinct = assert_runs_are_covered(policy, random, 0.02)
    assert held > 0.9 and distinct < 0.9


def test_a_set_is_put_only_into_an_ellipsoid_that_contains_it():
    random, count, sets = np.random.default_rng(0), 3000, Ellipsoids(2, 0.02)
    for _ in range(2):
        centres, slopes = random.normal(0, 0.05, (2, count)), random.normal(0, 0.02, (2, count, 2))
        rests = random.uniform(0, 0.01, (2, count))
        hosts = sets.holding(Forms(centres, slopes, rests))
        assert hosts.min() > 0 and len(sets) < count
        inverse = np.linalg.inv(sets.axes[hosts])
        for point, signs in itertools.product(in_ball(random, 30, 2), [[1, 1], [1, -1], [-1, 1]]):
            away = (centres + slopes @ point).T + signs * rests.T - sets.centres[hosts]
            assert np.linalg.norm(inverse @ away[..., None], axis=(1, 2)).max() <= 1


@pytest.mark.parametrize("function", activations.FUNCTIONS)
def test_the_runtimes_functions_are_well_within_their_allowance(function):
    points = [*activations.numbers(0, np.inf, 65_537), *activations.numbers(2.0**-3, 32, 1025)]
    errors = activations.greatest_errors(function, points).values()
    assert all(0 < error < FUNCTION_ERROR / 4 for error in errors)


def rounds_of(explorer, objective, rounds=7):
    explored = explorer.explore(replace(explorer.scope(objective), horizon=1))
    starts = explored.valuations(explored.sparse.initial.astype(int))
    found = (each.bounds for each in covers.enclosures(explorer, objective, BOTH, starts))
    return list(itertools.islice(filter(None, found), rounds))


def enclosures(explorer, objective):
    return [(each.lower[-1].min(), each.upper[-1].max()) for each in rounds_of(explorer, objective)]


PAID = ROAD + "rewards [slow] true : 1; gap>4 : -2; endrewards"
CRASH = 'P=? [ F<=6 "crash" ]'
CASES = [
    ("gru", CRASH, THREAT, {}, {}),
    ("two lstm layers", "R=? [ C<=6 ]", THREAT, {}, {"budget": 1}),
    ("rnn", "R=? [ C<=6 ]", THREAT, {"on_disabled": "first"}, {"budget": 2, "cost": "size"}),
    ("gru cell", CRASH, THREAT, {"on_disabled": "stop"}, {}),
    ("relu rnn", "R=? [ C<=6 ]", feint.Fault("noise:gap:1"), {"pick": "lowest"}, {}),
    ("mask", "P=? [ G<=6 gap>2 ]", feint.Fault("dropout:gap:0.3"), {}, {}),
]


def assert_values_are_enclosed(case, seed, folder, loops):
    form, query, channel, settings, options = case
    model, policy = feint.Model.from_text(PAID), policy_of(form, folder, seed, **settings)
    verb = feint.check if isinstance(channel, feint.Fault) else feint.verify
    result, gaps = verb(model, policy, query, channel, **options), []
    assert result.complete
    for exact, loop in zip((result.clean, result.attacked), loops[-2:], strict=True):
        lower, upper = np.transpose(enclosures(*loop))
        assert lower.max() <= exact.min + 1e-9 and exact.max - 1e-9 <= upper.min()
        gaps.append(exact.min - lower.max() + upper.min() - exact.max)
    return max(gaps)


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_the_bounds_enclose_the_exact_values_and_come_close(case, tmp_path, loops):
    assert assert_values_are_enclosed(case, 1, tmp_path, loops) < 0.05


def test_wide_sets_leave_actions_open_and_still_enclose_the_values(tmp_path, loops, monkeypatch):
    monkeypatch.setattr("feint.engine.covers._FIRST_MARGIN", 0.5)
    monkeypatch.setattr("feint.engine.covers._LEAST_MARGIN", 0.125)
    monkeypatch.setattr("feint.engine.covers._MOST_LOST", 1)
    assert max(assert_values_are_enclosed(case, 2, tmp_path, loops) for case in CASES) > 0.1


# It ends after four steps, so every property has an exact value. The world has choices of its own.
OPEN = """mdp
module road
  gap : [0..6]; t : [0..4];
  [slow] t<4 -> 0.6:(gap'=min(6,gap+1))&(t'=t+1) + 0.4:(t'=t+1);
  [slow] t<4 & gap=5 -> (gap'=2)&(t'=t+1);
  [fast] t<4 & gap!=4 -> 0.7:(gap'=max(0,gap-1))&(t'=t+1) + 0.3:(t'=t+1);
  [] t=1 & gap=3 -> (gap'=4)&(t'=t+1);
endmodule
init t=0 & gap>=2 & gap<=4 endinit
rewards [slow] true : 1; gap>4 & t<4 : -2; endrewards
rewards "time" true : 1; endrewards
"""
NOISY = [feint.Fault("noise:gap:1")]
OPEN_CASES = [
    ("P=? [ (F G gap>2) & ((X gap<4) | (X X gap=3)) ]", THREAT, {"on_disabled": "first"}, 2),
    ('R{"time"}=? [ F gap>3 ]', THREAT, {}, None),
    ('R{"time"}=? [ F gap>3 | t=4 ]', NOISY, {}, None),
    ("R=? [ C ]", feint.Threat("gap", 1, perturb="inputs"), {"pick": "lowest"}, 1),
    ("S=? [ gap<3 ]", [feint.Fault("delay:gap")], {"on_disabled": "stop"}, None),
]


@pytest.mark.parametrize("case", OPEN_CASES, ids=[case[0] for case in OPEN_CASES])
def test_the_bounds_hold_for_each_initial_state_and_budget(case, tmp_path, loops, monkeypatch):
    monkeypatch.setattr("feint.engine.covers._FIRST_MARGIN", 0.25)
    monkeypatch.setattr("feint.engine.covers._MOST_LOST", 1)
    query, channel, settings, budget = case
    model, policy = feint.Model.from_text(OPEN), policy_of("gru", tmp_path, 1, **settings)
    if isinstance(channel, list):
        feint.check(model, policy, query, channel)
    else:
        feint.verify(model, policy, query, channel, budget=budget)
    for explorer, objective in loops[-2:]:
        explored = explorer.explore(explorer.scope(objective))
        exact = solving.solve_explored(explorer, explored, objective, BOTH).solutions
        least, most, rounds = exact["min"].value, exact["max"].value, rounds_of(explorer, objective)
        assert all((each.lower <= least + 1e-6).all() for each in rounds)
        assert all((most - 1e-6 <= each.upper).all() for each in rounds)
        assert np.allclose([rounds[-1].lower, rounds[-1].upper], [least, most], atol=0.05)


class Leaky(nn.Module):
    """It acts on the last two gaps, but its state keeps a trace of all earlier ones."""

    def forward(self, gap, h):
        return torch.cat([0 * gap + 2.5, 2 * gap - h], 1), gap + h / 20


def leaky(folder, **settings):
    path = exported(Leaky(), [0 * ONE], folder / "p.onnx", ["gap", "h"], ["scores", "h_next"])
    return feint.Policy(path, "gap", ACTIONS, **settings)


def test_robust_is_proved_on_a_long_horizon_and_only_where_it_is_true(tmp_path):
    clean, attacked = (
        worst(lambda h, gap: ((2.5, 2 * gap - h), gap), 0, offsets, 30, budget=1)
        for offsets in ((0,), (0, -1, 1))
    )

    def verify(bound, **options):
        query = f'P<={bound} [ F<=30 "crash" ]'
        options |= {"budget": 1, "max_states": 3000}
        return feint.verify(road(), leaky(tmp_path), query, THREAT, **options)

    assert clean + 0.01 < attacked < 0.99
    assert verify(attacked + 1e-4, without="memory-sets").robust is None
    assert verify(attacked - 1e-4).robust is not True
    assert verify(attacked + 1e-4).robust


def test_bounds_that_meet_give_the_value(tmp_path):
    names = ["gap", "h"], ["scores", "h_next"]
    twin = feint.Policy(exported(Last(), [0 * ONE], tmp_path / "q.onnx", *names), "gap", ACTIONS)
    query, noise = 'Pmax=? [ F<=12 "crash" ]', feint.Fault("noise:gap:1")
    exact = feint.check(road(), twin, query, noise).attacked.max
    result = feint.check(road(), leaky(tmp_path), query, noise, max_states=8000)
    assert result.attacked.max == pytest.approx(exact, abs=1e-6) and 0.1 < exact < 0.99
    assert not result.limit_reached and "sets" in result.notes[0]


@pytest.mark.parametrize("step", [5, 8])
def test_a_disabled_action_with_no_rule_hides_its_step_and_all_that_follows(step, tmp_path, loops):
    text = f"""mdp module m gap : [0..6] init 5; t : [0..9];
      [slow] t<9 -> (t'=t+1);  [fast] t<{step} -> (t'=t+1); endmodule"""
    model, query = feint.Model.from_text(text), "P=? [ F<=9 t=9 ]"
    feint.check(model, leaky(tmp_path, on_disabled="first"), query)
    assert enclosures(*loops[-1])[-1] == (1, 1)
    with pytest.raises(feint.PolicyError, match="not enabled"):
        feint.check(model, leaky(tmp_path, on_disabled="error"), query)
    assert set(enclosures(*loops[-1])) == {(0, 1)}


@pytest.mark.parametrize(
    "attributes", [{"clip": 0.5}, {"activations": ["HardSigmoid", "Tanh"]}], ids=str
)
def test_a_node_that_is_not_understood_leaves_the_other_bounds(attributes, tmp_path):
    policy = feint.Policy(edited(tmp_path / "p.onnx", **attributes), "gap", ACTIONS)
    query = 'Pmax=? [ F<=30 "crash" ]'
    results = [
        feint.verify(road(), policy, query, THREAT, max_states=200, without=without)
        for without in ((), "memory-sets")
    ]
    assert results[0].attacked == results[1].attacked and results[0].notes == results[1].notes


def test_a_misread_graph_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(recurrent_layers._USUAL, "GRU", [b"Sigmoid", b"Sigmoid"])
    arguments = road(), policy_of("gru", tmp_path), 'Pmax=? [ F<=30 "crash" ]'
    with pytest.raises(feint.PolicyError, match=r"leaves feint's bounds.*memory-sets"):
        feint.check(*arguments, max_states=200)
    assert feint.check(*arguments, max_states=200, without="memory-sets").clean.bounds


@pytest.mark.parametrize("wrong", [0.5, np.nan])
def test_earlier_rounds_do_not_outlast_a_step_that_leaves_the_bounds(wrong, tmp_path, monkeypatch):
    solve = covers._Rounds._solve

    def spoiling(rounds, *arguments):
        found, matched = solve(rounds, *arguments), copy.copy(rounds._agent.policy.matched)
        step = matched.step
        matched.step = lambda *given: (step(*given)[0], step(*given)[1] + wrong)
        policy = copy.copy(rounds._agent.policy)
        policy.matched, rounds._agent.policy = matched, policy
        return found

    monkeypatch.setattr(covers._Rounds, "_solve", spoiling)
    with pytest.raises(feint.PolicyError, match="leaves feint's bounds"):
        feint.check(road(), policy_of("gru", tmp_path), 'P=? [ F<=30 "crash" ]', max_states=1000)


class Level(nn.Module):
    """Its softmax is even, so it takes the first enabled action, whose score trails a little."""

    def forward(self, gap, action_mask, h):
        scores = 0 * h + torch.tensor([0, 1e-9, 0])
        return torch.where(action_mask > 0, scores, -torch.inf).softmax(1), gap + h / 20


def test_a_mask_and_a_near_tie_stay_within_the_bounds(tmp_path, loops):
    names = ["gap", "action_mask", "h"], ["scores", "h_next"]
    path = exported(Level(), [ONE.repeat(1, 3), 0 * ONE], tmp_path / "p.onnx", *names)
    text = """mdp module m gap : [0..6] init 1;
      [a] gap=1 -> (gap'=2); [b] gap=1 -> (gap'=0); [c] gap>1 -> true; endmodule"""
    policy = feint.Policy(path, "gap", "a,b,c")
    assert feint.check(feint.Model.from_text(text), policy, "P=? [ F<=2 gap=0 ]").clean.max == 0
    assert enclosures(*loops[-1])[-1] == (0, 1)


def test_the_cruising_gru_is_not_robust_by_alpha(shared):
    model = feint.Model(shared / "memory/cruise.prism", "GAP=5,OPENING=-2")
    policy = feint.Policy(shared / "memory/gru.onnx", "gap", "brake,hold,gas")
    query = 'Pmax=? [ F<=50 "crash" ]'
    result = feint.verify(model, policy, query, THREAT, 0.01, max_states=40_000)
    low, high = result.clean.bounds["max"]
    assert result.robust is False and 0.00988 < low < high < 0.035
    assert result.attack().value > high + 0.01
