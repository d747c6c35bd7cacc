"""From an agent that has trained in an environment to a proof, and back to that environment."""

import json

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C

import feint
from feint.training import AttackedEnv
from tests.cli.conftest import cli, folder
from tests.gymnasium_models.test_models import POSITION, TAXI, case

__all__ = ["cli", "folder"]

THREAT = "--features row,col --epsilon 1 --norm l1"
HOLE = """-p 'Pmax=? [ F<=20 "hole" ]'"""


def test_a_trained_agent_is_verified_and_replayed(cli):
    options = {"policy_kwargs": {"net_arch": [16]}, "seed": 0}
    (agent := A2C("MlpPolicy", gym.make("FrozenLake8x8-v1"), **options).learn(100)).save("lake")
    result = cli(
        f"verify gym:FrozenLake8x8-v1 lake.zip {HOLE} {THREAT} --save-attack a.json --json"
    ).result
    table = feint.Policy(agent.predict(np.arange(64), deterministic=True)[0])
    same = feint.verify(case("FrozenLake8x8-v1")[0], table, result["property"], POSITION)
    assert result["attacked"]["max"] == pytest.approx(same.attacked.max) and result["impact"] > 0

    line = "replay gym:FrozenLake8x8-v1 lake.zip a.json --episodes 500"
    estimate = cli(f"{line} --json").result["estimate"]
    assert estimate["low"] < result["attacked"]["max"] < estimate["high"] < estimate["low"] + 0.1
    assert estimate["runs"] == 500 and "500" in cli(line).out


@pytest.mark.parametrize(
    ("env_id", "constants", "query", "budget"),
    [
        ("CliffWalking-v1", "is_slippery=true", 'Pmax=? [ F<=12 "cliff" ]', 1),
        ("CliffWalking-v1", "is_slippery=true", "Rmin=? [ C<=10 ]", 2),
        (TAXI, "is_rainy=true", 'Pmin=? [ (F<=9 passenger=4) & (F<=18 "delivered") ]', 1),
        (TAXI, None, 'Pmin=? [ F "delivered" ]', None),
        (TAXI, None, 'Rmin=? [ F "delivered" ]', 1),
    ],
)
def test_the_proved_value_lies_within_the_replays_interval(env_id, constants, query, budget):
    model, scores = case(env_id, constants)
    policy = feint.Policy(scores)
    attack = feint.verify(model, policy, query, POSITION, budget=budget).attack()
    result = feint.replay(model, policy, attack, episodes=400)
    estimate = result.estimate
    assert result.confirmed and estimate.low <= attack.value <= estimate.high
    assert estimate.high - estimate.low < max(0.1, abs(attack.value) / 2)


def test_a_replay_notices_an_environment_that_has_changed():
    model, scores = feint.Model("gym:FrozenLake-v1"), case("FrozenLake-v1")[1]
    policy = feint.Policy(scores)
    attack = feint.verify(model, policy, 'Pmax=? [ F<=9 "hole" ]', POSITION).attack()
    model.env.unwrapped.P = gym.make("FrozenLake-v1", success_rate=0.9).unwrapped.P
    assert any(
        "outside" in note for note in feint.replay(model, policy, attack, episodes=500).notes
    )


def test_the_wrapper_attacks_the_real_environment():
    model, scores = case("CliffWalking-v1")
    attack = feint.verify(
        model, feint.Policy(scores), "Rmin=? [ C<=9 ]", POSITION, budget=2
    ).attack()
    env = AttackedEnv(gym.make("CliffWalking-v1"), attack)
    (seen, info), total, offsets = env.reset(seed=0), 0, []
    for _ in range(9):
        assert seen in env.observation_space
        offsets.append(info["offset"])
        seen, reward, _, _, info = env.step(scores[seen].argmax())
        total += reward
    assert total == attack.value < -100 and 0 < sum(map(bool, offsets)) <= 2


def test_arguments_travel_with_the_attack(cli):
    np.save("q.npy", case("FrozenLake8x8-v1", "is_slippery=false")[1])
    model, arguments = "gym:FrozenLake-v1 q.npy", "--const map_name=8x8,is_slippery=False"
    cli(f"verify {model} {arguments} {HOLE} {THREAT} --save-attack a.json")
    assert cli(f"replay {model} a.json --episodes 5 --json").result["estimate"]["mean"] == 1
    made = gym.make("FrozenLake-v1", is_slippery=False, map_name="8x8")
    assert feint.replay(feint.Model.from_gymnasium(made), "q.npy", "a.json").confirmed


@pytest.mark.parametrize(
    "line",
    [
        "inspect LAKE q.npy",
        f"check LAKE q.npy {HOLE} --fault noise:row:9",
        f"impact LAKE q.npy {HOLE} --features row",
        f"radius LAKE q.npy {HOLE} --features row --alpha 0.9",
        "build LAKE q.npy --out lake.drn",
        """train LAKE --imitate 'Pmax=? [ F "goal" ]' --layers 8 --out a.onnx""",
        f"check LAKE q.npy {HOLE} --sample 20",
        f"shield LAKE q.npy {HOLE} {THREAT} --out lake.shield",
    ],
)
def test_every_command_takes_an_environment(cli, line):
    np.save("q.npy", case("FrozenLake-v1")[1])
    outcome = cli(line.replace("LAKE", "gym:FrozenLake-v1") + " --json")
    assert outcome.code == 0, outcome.err
    assert json.loads(outcome.out)


def test_a_sweep_varies_the_arguments(cli, folder):
    np.save("q.npy", case("FrozenLake-v1")[1])
    (folder / "study.toml").write_text(
        'model = "gym:FrozenLake-v1"\npolicy = "q.npy"\nanalysis = "check"\n'
        """property = 'Pmax=? [ F<=20 "goal" ]'\n"""
        'constants = { success_rate = [0.4, 1], desc = "SFFF FHFH FFFH HFFG" }'
    )
    frame = feint.sweep.run("study.toml", workers=1).to_dataframe()
    assert frame["const.success_rate"].tolist() == [0.4, 1] and frame["clean_max"].nunique() == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect gym:FrozenLak-v1", "FrozenLake"),
        ("inspect gym:CartPole-v1", "feint attack"),
        ("inspect gym:FrozenLake-v1 --const map_name=9x9", "Can't make"),
        (f"check gym:FrozenLake-v1 {HOLE} --const slippery=false", "is_slippery"),
        ("replay bridge.prism walker.onnx a.json --episodes 9", "gym:"),
    ],
)
def test_bad_input_gets_a_way_out(cli, line, message):
    cli("verify BRIDGE -p FALL --features wind --epsilon 1 --save-attack a.json")
    outcome = cli(line)
    assert outcome.code == 2 and message in outcome.err
