"""Environments with no table, against their twins in PRISM and against real episodes."""

import json
import pickle
import runpy
from fractions import Fraction
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C

import feint
import feint.sweep
from feint.frontends.gymnasium.features import Features
from feint.simulation.features import positions_of
from feint.simulation.observations import Spaces
from feint.training import AttackedEnv
from tests.cli.conftest import cli, folder
from tests.gymnasium_models.worlds import BARGE, Barge
from tests.stepping.worlds import world

__all__ = ["cli", "folder"]

ID = "gym:tests.gymnasium_models.worlds:FeintBarge-v0"
AGROUND = 'Pmax=? [ F<=5 "aground" ]'
ACROSS = feint.Threat("obs[0]", 1)


def pilot(scale=1):
    """It steers back once it sees itself 1.75 off the middle, or 0.75 towards the near bank."""
    network = torch.nn.Linear(2, 3).requires_grad_(False)
    network.weight.copy_(torch.tensor([[1 / scale, 0], [0, 0], [-1 / scale, 0]]))
    network.bias.copy_(torch.tensor([-3.75, 0, 1.25]))
    return network


@cache
def barge(scale=1):
    return feint.Model(ID, {"scale": scale}), feint.Policy(pilot(scale))


@cache
def twin(epsilon=None, attack=None, **settings):
    """The value in the model in PRISM, as the mean over the two currents."""
    policy = feint.Policy(pilot(), observe="across,along", actions="declared", **settings)
    values = []
    for current in -1, 1:
        model = feint.Model.from_text(BARGE, {"CURRENT": current})
        result = (
            feint.check(model, policy, AGROUND, attack)
            if epsilon is None
            else feint.verify(model, policy, AGROUND, feint.Threat("across", epsilon))
        )
        values.append((result.attacked or result.clean).max)
    return pytest.approx(np.dot([0.25, 0.75], values), abs=1e-7)


@pytest.mark.parametrize(("scale", "epsilon"), [(1, 1), (1, 0.5), (0.25, 0.5), (0.25, 1.5)])
def test_the_worst_case_is_that_of_the_twin(scale, epsilon):
    model, policy = barge(scale)
    result = feint.verify(model, policy, AGROUND, feint.Threat("obs[0]", epsilon * scale))
    assert result.clean.max == twin() and result.attacked.max == twin(epsilon) and result.impact > 0
    played = feint.replay(model, policy, result.attack(), episodes=60)
    assert played.confirmed and played.estimate.mean == pytest.approx(result.attacked.max, abs=0.2)


def test_features_and_labels_in_properties():
    model, policy = barge(0.25)
    ends = '"lost" & "terminated" & !"won" & obs[0]=1.5'
    asked = f"P=? [ F {ends} ]", 'P=? [ F "aground" & obs[0]>1.4 ]'
    first, second = (feint.check(model, None, q.replace("P=", "Pmax="), exact=True) for q in asked)
    assert first.clean.exact == second.clean.exact and first.clean.exact["max"] > Fraction(3, 4)
    assert model.outline().variables == {"obs[1]": "[0..5]", "obs[0]": "double"}
    with pytest.raises(feint.ModelError, match='Unknown label "agrund"'):
        feint.check(model, policy, 'P<=0 [ F "agrund" ]')


def test_functions_of_the_environment_are_variables_and_labels():
    variables = {"current": lambda env: env.current, "half": lambda env: env.along / 2}
    labels = {"late": lambda env: env.along > 3}
    model = feint.Model.from_gymnasium(Barge(), variables, labels)
    for each in model, pickle.loads(pickle.dumps(model)):
        found = feint.check(each, None, 'Pmax=? [ current=1 U ("late" & half=2) ]').clean.max
        assert found == pytest.approx(0.75)
    result = feint.verify(model, feint.Policy(pilot()), AGROUND, ACROSS, explain=1)
    assert result.critical[0].state.keys() == {"obs[0]", "obs[1]", "current", "half"}
    with pytest.raises(feint.UsageError, match="functions of the environment"):
        feint.Model.from_gymnasium(Barge(), labels={"far": [3]})


def test_faults_samples_and_frame_stacks():
    model, policy = barge()
    noisy = feint.check(model, policy, AGROUND, feint.Fault("noise:obs[0]:1"))
    assert noisy.attacked.max == twin(attack=feint.Fault("noise:across:1"))
    estimate = feint.check(
        model, policy, AGROUND, feint.Fault("noise:obs[0]:1"), sample=500
    ).estimate
    assert estimate.low <= noisy.attacked.max <= estimate.high
    late = feint.Policy(
        lambda x: pilot()(torch.tensor(x[:, :2])).numpy(), stack=2, stack_padding="first"
    )
    result = feint.verify(model, late, AGROUND, ACROSS)
    assert result.clean.max > noisy.clean.max and result.impact > 0
    assert feint.replay(model, late, result.attack(), episodes=20).confirmed


def test_a_second_question_steps_nothing_again(monkeypatch):
    stepped = []
    usual = feint.frontends.gymnasium.subject.Stepper.step
    model, policy = (
        feint.Model.from_gymnasium(Barge()),
        feint.Policy(lambda x: x[:, [0] * 3] * [0, 1, 0]),
    )
    monkeypatch.setattr(
        "feint.frontends.gymnasium.subject.Stepper.step",
        lambda self, state, action: stepped.append(action) or usual(self, state, action),
    )
    monkeypatch.setattr("feint.frontends.gymnasium.subject.Stepper.test", lambda self: None)
    feint.check(model, policy, 'P=? [ F "lost" ]')
    assert set(stepped) == {1}
    stepped.clear()
    feint.check(model, policy, 'P=? [ F<=3 "won" ]')
    assert not stepped


def test_a_key_that_is_a_truth_value_only_at_first_is_no_label():
    class Sloppy(Barge):
        def reset(self, **given):
            return super().reset(**given)[0], {"lost_it": False}

        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"lost_it": float(result[1] < 0)}

    with pytest.raises(feint.ModelError, match="not always True or False"):
        feint.check(feint.Model.from_gymnasium(Sloppy()), None, 'P<=0 [ F "lost_it" ]')


class Logging(Barge):
    """It reads its log only in a state that takes a determined pilot, or an attack, to reach."""

    def __init__(self):
        super().__init__(length=14)

    def reset(self, **given):
        self.log = []
        return super().reset(**given)

    def step(self, action):
        self.log.append(self.along == 0 and action == 0)
        if self.along == 12 and self.across == 5 and self.log[0]:
            action = 2
        return super().step(action)


def test_an_attack_is_replayed_by_a_model_that_has_learnt_less(tmp_path):
    policy, query = feint.Policy(pilot()), 'Pmax=? [ F "aground" ]'
    model = feint.Model.from_gymnasium(Logging())
    (result := feint.verify(model, policy, query, ACROSS)).attack().save(tmp_path / "a.json")
    anew = feint.replay(
        feint.Model.from_gymnasium(Logging()), policy, tmp_path / "a.json", episodes=9
    )
    assert anew.confirmed and anew.attacked.max == pytest.approx(result.attacked.max)


class Masked(Barge):
    def action_masks(self):
        return [self.across > 2, self.across < 4, self.across < 3]

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def test_a_mask_is_obeyed():
    model = feint.Model.from_gymnasium(Masked())
    rightwards = feint.Policy(lambda x: np.tile([0.0, 1, 2], (len(x), 1)), mask=True)
    result = feint.verify(model, rightwards, AGROUND, ACROSS)
    assert result.attacked.max == 0 and result.about.mask == "action_masks()"


class Pictured(gym.ObservationWrapper):
    """A Dict with a picture whose channels come last."""

    def __init__(self):
        super().__init__(Barge())
        picture, along = gym.spaces.Box(0, 255, (7, 3, 2), np.uint8), gym.spaces.Discrete(6)
        self.observation_space = gym.spaces.Dict({"picture": picture, "along": along})

    def observation(self, seen):
        picture = np.zeros((7, 3, 2), np.uint8)
        picture[int(seen[0]), 1, 0] = picture[0, int(seen[1]) % 3, 1] = 255
        return {"picture": picture, "along": int(seen[1])}


def test_a_trained_agent_gets_its_dict_as_in_its_own_loop(tmp_path):
    from stable_baselines3.common.torch_layers import CombinedExtractor

    env = gym.wrappers.FilterObservation(Pictured(), ["along"])
    agent = A2C("MultiInputPolicy", env, seed=0, policy_kwargs={"net_arch": [8]}).learn(20)
    assert isinstance(agent.policy.features_extractor, CombinedExtractor)
    agent.save(tmp_path / "a.zip")
    assert feint.Policy(tmp_path / "a.zip").match(feint.Model.from_gymnasium(env)).observe == (
        "along",
    )

    env = gym.wrappers.TransformObservation(
        Pictured(), lambda seen: seen["picture"], Pictured().observation_space["picture"]
    )
    agent = A2C("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [8]}).learn(20)
    agent.save(tmp_path / "a.zip")
    matched = feint.Policy(tmp_path / "a.zip").match(feint.Model.from_gymnasium(env))
    pictures = np.random.default_rng(0).integers(256, size=(30, 7, 3, 2), dtype=np.uint8)
    views = [[eval(name, {"obs": each}) for name in matched.features] for each in pictures]
    own = agent.predict(pictures, deterministic=True)[0]
    assert (matched.scores(views).argmax(1) == own).all() and len(set(own)) > 1


def test_a_flat_input_needs_the_order_of_the_keys():
    model, scores = feint.Model.from_gymnasium(Pictured()), lambda x: x[:, :3]
    with pytest.raises(feint.PolicyError, match="order is never guessed"):
        feint.check(model, feint.Policy(scores), AGROUND)
    observed = feint.Policy(scores, observe="along,picture").match(model).observe
    assert observed[:3] == ("along", "picture[0][0][0]", "picture[0][0][1]") and len(observed) == 43


class Demand(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {"flood": False}

    def step(self, action):
        count = int(self.np_random.poisson(1))
        return np.float32([count > 0]), float(count > 0), False, False, {"flood": count > 500}


def test_outcomes_that_are_not_listed_count_as_best_and_as_worst():
    model, policy = feint.Model.from_gymnasium(Demand()), feint.Policy(lambda x: x)
    for query in (
        'P<=0 [ X "flood" ]',
        'P<=0 [ F "flood" ]',
        'P<=0.5 [ F "flood" ]',
        "R<=9 [ C<=2 ]",
    ):
        assert feint.check(model, policy, query).verdict == "undecided"
    assert feint.check(model, policy, 'P<=1e-9 [ F<=9 "flood" ]').robust
    (env := Demand()).reward_range = 0, 1
    result = feint.check(feint.Model.from_gymnasium(env), policy, "R=? [ C<=2 ]")
    assert result.clean.max == pytest.approx(2 - 2 / np.e)


def test_a_start_that_is_not_listed_hardly_counts():
    class Late(Demand):
        def reset(self, **given):
            return np.float32([self.np_random.poisson(1) > 0]), {}

    model = feint.Model.from_gymnasium(Late())
    assert feint.check(model, None, "P=? [ obs[0]=1 ]").clean.max == pytest.approx(1 - 1 / np.e)
    assert feint.build(model).labels["unlisted"].sum() == 1


class Endless(Barge):
    def step(self, action):
        self.visits = 2 * self.visits + int(self.np_random.integers(2))
        return self.seen(), float(self.visits == 1), self.visits == 1, False, {}

    def reset(self, **given):
        self.visits = 2
        self.across = self.along = 0
        return self.seen(), {}


@pytest.mark.parametrize("limit", [{"max_states": 200}, {"timeout": 0.3}])
def test_a_model_that_does_not_fit_gives_bounds_and_the_cause(limit):
    reports, model = [], feint.Model.from_gymnasium(Endless())
    result = feint.check(model, None, 'Pmax=? [ F "won" ]', progress=reports.append, **limit)
    assert result.clean.bounds["max"] == (0, 1) and reports
    assert any("visits" in note for note in result.notes)


@pytest.fixture
def files(cli):
    torch.onnx.export(
        pilot(),
        torch.zeros(1, 2),
        "pilot.onnx",
        dynamo=False,
        input_names=["x"],
        dynamic_axes={"x": {0: "n"}},
    )
    return f"{ID} pilot.onnx"


THREAT = "--features 'obs[0]' --epsilon 1"


def test_a_saved_attack_is_played_in_another_model_and_in_the_wrapper(cli, files):
    verified = cli(f"verify {files} -p '{AGROUND}' {THREAT} --save-attack a.json --json").result
    played = cli(f"replay {files} a.json --episodes 50 --json").result
    assert played["confirmed"] and played["attacked"]["max"] == verified["attacked"]["max"]
    env, network, lost = AttackedEnv(Barge(), "a.json"), pilot(), 0
    for seed in range(100):
        (seen, _), is_over = env.reset(seed=seed), False
        while not is_over:
            seen, reward, is_over, *_ = env.step(int(network(torch.tensor(seen)).argmax()))
        lost += reward < 0
    assert lost / 100 == pytest.approx(verified["attacked"]["max"], abs=0.15)


@pytest.mark.parametrize(
    "line",
    [
        "inspect FILES",
        f"impact FILES -p '{AGROUND}' --features obs",
        f"radius FILES -p '{AGROUND}' --features all --alpha 0.9 --limit 2",
        "build FILES --out barge.drn",
    ],
)
def test_every_command_takes_it(cli, files, line):
    outcome = cli(line.replace("FILES", files) + " --json")
    assert outcome.code == 0 and json.loads(outcome.out), outcome.err


def test_a_shield_works_in_the_real_environment():
    model, policy = barge()
    defended = feint.shield(model, policy, AGROUND, ACROSS)
    assert defended.attacked.max < defended.before.attacked.max
    env = feint.ShieldWrapper(Barge(), defended.shield)
    env.reset(seed=0)
    assert env.step(2)[4]["overruled"]


def test_a_sweep_runs_the_code_in_its_workers(files, folder):
    (folder / "study.toml").write_text(
        f"""model = "{ID}"\npolicy = "pilot.onnx"\nproperty = '{AGROUND}'\n"""
        'analysis = "verify"\nfeatures = "obs[0]"\nepsilon = 1\nconstants = { length = [2, 5] }'
    )
    short, whole = feint.sweep.run("study.toml", workers=1).to_dataframe()["attacked_max"]
    assert short < whole == twin(1)


@pytest.mark.parametrize("draw", [lambda: np.random.default_rng().random(), lambda: torch.rand(())])
def test_an_environment_that_is_made_at_random_is_refused(draw, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Any-v0", lambda: Barge(float(draw())))
    monkeypatch.setitem(gym.registry, "Any-v0", spec)
    with pytest.raises(feint.UsageError, match="draws another world"):
        feint.Model("gym:Any-v0")


@pytest.mark.parametrize("number", range(6))
def test_the_reference_environments(shared, number):
    case = json.loads((shared / "environments/values.json").read_text())[number]
    kind = runpy.run_path(shared / "environments/worlds.py")[case["name"]]
    is_dict = isinstance(kind.observation_space, gym.spaces.Dict)
    policy = feint.Policy(kind.policy, observe="x,y" if is_dict else None)
    features = ["xy"[at] if is_dict else f"obs[{at}]" for at in case["inputs"]]
    asked = f'Pmax=? [ F<={case["steps"]} "bad" ]', feint.Threat(features, case["epsilon"])
    result = feint.verify(feint.Model.from_gymnasium(kind()), policy, *asked)
    expected = pytest.approx((case["clean"], case["attacked"]), abs=1e-9)
    assert (result.clean.max, result.attacked.max) == expected


@pytest.mark.parametrize("kind", ["float32", "float64"])
@pytest.mark.parametrize(("number", "other"), [("0.7", "0.7-1e-9"), ("1/3", "0.3")])
def test_a_feature_equals_the_number_that_it_was_rounded_from(kind, number, other):
    model = feint.Model.from_gymnasium(world(f"x = np.{kind}({number})"))
    equal = f"obs={number} & obs>={number} & {number}>=obs & !(obs<{number}) & obs!={other}"
    assert feint.check(model, None, f"Pmin=? [ X {equal} ]", exact=True).clean.min == 1


def test_what_an_environment_prints_stays_out_of_the_result(capsys):
    model = feint.Model.from_gymnasium(world("print('step'); done = True", "print('reset')"))
    policy, ends = feint.Policy(torch.nn.Linear(1, 2)), 'Pmin=? [ F<=1 "lost" ]'
    attack = feint.verify(model, policy, ends, feint.Threat("obs", 1)).attack()
    assert feint.replay(model, policy, attack, episodes=3).confirmed
    assert not capsys.readouterr().out


@pytest.mark.parametrize("is_own", [True, False])
def test_the_label_truncated_does_not_overlook_the_time_limit(is_own):
    env = world("self.t += 1; cut = self.t >= 3", "self.t = 0")
    model = feint.Model.from_gymnasium(env if is_own else gym.wrappers.TimeLimit(world(""), 3))
    with pytest.raises(feint.UsageError, match="would miss it"):
        feint.check(model, None, 'P<=0.1 [ F<=3 "truncated" ]')
    assert feint.check(model, None, 'Pmax=? [ F<=2 "truncated" ]').clean.max == 0


def test_only_a_property_that_reads_the_label_truncated_is_refused():
    model = feint.Model.from_gymnasium(gym.wrappers.TimeLimit(world(""), 3))
    _, *reading, other = model.queries("""
        label "cut" = obs>0 ? false : "truncated";
        "soon": P>0 [ X "truncated" ];
        Pmax=? [ F "cut" ];
        Pmax=? [ F "soon" ];
        Pmax=? [ F "terminated" ];""")
    for query in reading:
        with pytest.raises(feint.UsageError, match="would miss it"):
            feint.check(model, None, query)
    assert feint.check(model, None, other).clean.max == 0


def test_a_total_that_is_only_compared_in_a_tuple_counts():
    # No real episode finds the gold.
    step = "old = (self.gold,)\nif rng.random() < 1e-6: self.gold += 1\ndone = (self.gold,) != old"
    model = feint.Model.from_gymnasium(world(step, "self.gold = 0"))
    result = feint.check(model, None, 'Pmax=? [ X "terminated" ]', exact=True)
    assert result.clean.max == pytest.approx(1e-6)


class Timed(gym.RewardWrapper):
    def reward(self, reward):
        return self.env._elapsed_steps


class Fined(gym.Wrapper):
    def step(self, action):
        seen, reward, *ends, info = self.env.step(action)
        return seen, reward - ("episode" in info), *ends, info


def test_a_wrapper_may_read_one_that_only_watches():
    model = feint.Model.from_gymnasium(Timed(gym.wrappers.TimeLimit(world(""), 5)))
    assert feint.check(model, None, "Rmax=? [ C<=3 ]").clean.max == 6
    recorded = gym.wrappers.RecordEpisodeStatistics(world("done = rng.random() < 1e-6"))
    with pytest.raises(feint.ModelError, match="outermost"):
        feint.Model.from_gymnasium(Fined(recorded))


def test_a_misshapen_result_is_shown():
    with pytest.raises(feint.ModelError, match="a number for the reward"):
        feint.check(feint.Model.from_gymnasium(world("reward = [1, 2]")), None, "Rmax=? [ C<=1 ]")


@pytest.mark.parametrize("step", ["done = rng.random() < self.p", "reward = self.p"])
def test_chances_and_rewards_that_are_drawn_as_it_is_made_are_refused(step, monkeypatch):
    spec = gym.envs.registration.EnvSpec(
        "Drawn-v0", lambda: world(step, init="self.p = random.random()")
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.raises(feint.UsageError, match="draws another world"):
        feint.Model("gym:Drawn-v0")


BIT, PAIR = gym.spaces.Discrete(2), gym.spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    "space",
    [
        BIT,
        gym.spaces.Box(0, 1, (2, 3)),
        gym.spaces.Tuple([PAIR, BIT, PAIR]),
        gym.spaces.Dict([("z", gym.spaces.Tuple([BIT, PAIR])), ("a", gym.spaces.Dict(b=PAIR))]),
    ],
)
def test_the_simulator_has_the_same_names_for_features(space):
    env, features = world(""), Features(space, "World")
    env.observation_space = space
    named = Spaces(env).named_positions()
    for name in (*features.names, *features.groups):
        entries = [features.names[at] for at in positions_of(name, named, "World")]
        assert entries == list(features.groups.get(name, [name]))
