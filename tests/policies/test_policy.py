"""Settings, files and errors."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from feint.agents.export import write_match, write_policy
from feint.agents.onnx.runtime import Session
from feint.agents.policy import Policy
from feint.examples import EXAMPLES
from feint.support.errors import FeintError, FileError, PolicyError, UsageError
from tests.policies.exports import Around, export, mlp


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "plain.onnx"
    return export(mlp(3, 8, 4), torch.ones(1, 3), path, free=True)


@pytest.fixture
def split(plain, tmp_path):
    """The same network, with its weights in a second file."""
    options = {"location": "split.onnx.data", "size_threshold": 0}
    onnx.save(onnx.load(plain), tmp_path / "split.onnx", save_as_external_data=True, **options)
    return tmp_path / "split.onnx"


def test_a_file_runs_without_onnx_and_torch_and_prints_nothing(plain):
    code = (
        "import sys; from feint.agents.policy import Policy;"
        "Policy(sys.argv[1]).scores([[1, 2, 3]]);"
        "assert not {'onnx', 'torch'} & sys.modules.keys();"
        "import onnx; onnx.checker.check_model(onnx.load(sys.argv[1]))"
    )
    run = subprocess.run([sys.executable, "-c", code, plain], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")


def test_an_order_is_never_guessed(plain, grid):
    with pytest.raises(
        PolicyError, match=r'(?s)declared" +is x,b,y.*sorted" +is flip,left,right,up'
    ):
        Policy(plain).match(grid)


@pytest.mark.parametrize(
    ("observe", "features"),
    [("declared", "xby"), ("sorted", "bxy"), (" y , x,b ", "yxb"), (("b", "y", "x"), "byx")],
)
def test_orders(observe, features, plain, grid):
    matched = Policy(plain, observe, "sorted").match(grid)
    assert matched.features == tuple(features) and matched.is_raw
    assert matched.actions == ("flip", "left", "right", "up")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observe": "x,y"}, "takes 3 inputs, but the observation has 2"),
        ({"actions": "left,right"}, "4 scores.*2 actions"),
        ({"actions": "left,rihgt,up,flip"}, "Did you mean 'right'"),
        ({"actions": "left,left,up,flip"}, "listed twice"),
        ({"observe": {"x", "b", "y"}}, "ordered list"),
        ({"on_disabled": "frist"}, "Did you mean 'first'"),
        ({"temperature": 2}, "stochastic=True"),
        ({"stochastic": True, "temperature": float("nan")}, "above 0"),
        ({"mean": 0}, "both a mean and a variance"),
        ({"mean": [0, 1], "variance": 1}, "2 means"),
        ({"mean": 0, "variance": -1}, "negative"),
        ({"provider": "NoSuchExecutionProvider"}, "not available.*CPUExecutionProvider"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_settings_name_their_cause(options, message, plain, grid):
    with pytest.raises(FeintError, match=message):
        Policy(plain, **{"observe": "declared", "actions": "declared"} | options).match(grid)


def test_a_provider_may_be_named_in_short(plain, views):
    assert (Policy(plain, provider="cpu").scores(views) == Policy(plain).scores(views)).all()
    with pytest.raises(UsageError, match="provider"):
        Policy(mlp(3, 4), provider="cpu")


def test_settings_survive_json_and_metadata(split, grid, views, tmp_path):
    options = {"mean": [0.1, 1 / 3, 2], "variance": 2, "clip_obs": np.inf, "temperature": 0.5}
    policy = Policy(split, "min(x,y), b, gap", "sorted", "first", stochastic=True, **options)
    matched = policy.match(grid)
    (tmp_path / "elsewhere").mkdir()
    write_match(matched, copy := tmp_path / "elsewhere" / "cöpy.onnx")
    stored = json.loads(json.dumps(matched.settings(), allow_nan=False))
    assert stored["actions"] == ["flip", "left", "right", "up"]
    for twin in (Policy(copy), Policy(split, **stored)):
        assert twin.settings() == stored
        assert (twin.match(grid).scores(views) == matched.scores(views)).all()
    overridden = Policy(copy, on_disabled="mask", stochastic=False)
    assert (overridden.on_disabled, overridden.temperature) == ("mask", 1)


@pytest.mark.parametrize("name", ["split.onnx", "split.onnx.data"])
def test_a_match_never_replaces_its_input(name, split, grid):
    with pytest.raises(FileError, match="also an input"):
        write_match(Policy(split, "declared", "declared").match(grid), split.parent / name)


def test_a_written_policy_names_its_wiring(grid, views, tmp_path, capfd):
    wiring = {"observe": ["y", "x", "b"], "actions": "declared", "on_disabled": "error"}
    write_policy(mlp(3, 8, 4), 3, tmp_path / "p.onnx", wiring)
    assert capfd.readouterr() == ("", "") and len(list(tmp_path.iterdir())) == 1
    matched = Policy(tmp_path / "p.onnx").match(grid)
    assert matched.features == ("y", "x", "b") and matched.on_disabled == "error"
    np.testing.assert_allclose(matched.scores(views), Policy(mlp(3, 8, 4)).scores(views), atol=1e-6)


def test_external_weights_count_in_the_digest_and_are_named_when_lost(split):
    weights, digest = split.with_suffix(".onnx.data"), Policy(split).digest
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert Policy(split).digest != digest
    weights.write_bytes(bytes(4))
    with pytest.raises(PolicyError, match=r"split\.onnx\.data is too short"):
        Policy(split)
    weights.unlink()
    with pytest.raises(PolicyError, match=r"split\.onnx\.data, which is missing"):
        Policy(split)


@pytest.mark.parametrize("content", [b"", b"mdp\n", b"PK\x03\x04", b"\x80\x04\x95"])
def test_other_files_are_refused_by_name(content, tmp_path):
    (tmp_path / "p.onnx").write_bytes(content)
    with pytest.raises(PolicyError, match=r"p\.onnx"):
        Policy(tmp_path / "p.onnx")
    with pytest.raises(FileError, match=r"absent\.onnx"):
        Policy(tmp_path / "absent.onnx")


@settings(max_examples=300)
@given(data=st.data())
def test_a_damaged_file_runs_or_gets_our_error(data, plain, grid, views):
    content = bytearray(plain.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (damaged := plain.with_name("damaged.onnx")).write_bytes(content)
    try:
        scores = Policy(damaged, "declared", "declared").match(grid, threads=1).scores(views)
    except PolicyError as error:
        assert "damaged.onnx" in str(error)
    else:
        assert scores.shape == (len(views), 4)


def test_a_nan_names_its_observation(tmp_path):
    module = Around(lambda x: x.sqrt())
    for source in (module, export(module, torch.ones(1, 3), tmp_path / "p.onnx", free=True)):
        with pytest.raises(PolicyError, match=r"NaN for the observation \[4, -1, 2\]"):
            Policy(source).scores([[1, 2, 3], [4, -1, 2]])


def test_scores_depend_on_neither_batch_size_nor_threads(plain, grid):
    policy = Policy(plain, "declared", "declared")
    views = np.random.default_rng(0).integers(0, 9, (2500, 3))
    expected = policy.scores(views)

    def agrees(count):
        scores = policy.match(grid, threads=1 + count % 2).scores(views[:count])
        return np.array_equal(scores, expected[:count])

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, [0, 1, 2, 7, 256, 1025]))
    assert policy.network.with_threads(2) is policy.network.with_threads(2)


def test_only_a_large_batch_starts_threads():
    path = EXAMPLES["taxi"].policy
    session = Session(path.read_bytes(), "taxi", threads=2)
    name = onnx.load(path).graph.input[0].name
    views = np.random.default_rng(0).integers(0, 9, (1000, 10)).astype(np.float32)
    (few,) = session.run(None, {name: views[:50]})
    assert [*session._loaded] == [1]
    (many,) = session.run(None, {name: views})
    assert [*session._loaded] == [1, 2]
    assert np.array_equal(few, many[:50])


def test_code_that_mixes_rows_is_run_one_by_one(views):
    for source in (lambda x: x - x.mean(), Around(lambda x: x - x.mean())):
        policy = Policy(source)
        expected = views - views.mean(1, keepdims=True)
        np.testing.assert_allclose(policy.scores(views), expected, atol=1e-5)
        assert "one by one" in policy.network.notes[0]


def test_a_module_that_takes_no_batch_is_run_one_by_one(views):
    policy = Policy(Around(lambda x: 2 * x.view(1, 3)))
    np.testing.assert_allclose(policy.scores(views), 2 * views)


def test_a_module_that_samples_is_asked_for_its_logits(views):
    with pytest.raises(PolicyError, match="samples its action"):
        Policy(Around(lambda x: torch.multinomial(x.softmax(1), 1))).scores(views)


def test_the_gradient_of_a_module_that_mixes_rows_is_that_of_each_row(grid, views):
    module = Around(lambda x: x * x.sum())
    matched = Policy(module, "declared", "left,right,up").match(grid)
    expected = views[:, :1] + np.outer(views.sum(1), [1, 0, 0])
    np.testing.assert_allclose(matched.gradient(views, [0] * len(views)), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.argmax(1), "not the chosen action"),
        (lambda x: x + np.random.default_rng().random(x.shape), "differ from call to call"),
        (lambda x: {}["key"], "failed: 'key'"),
        (lambda x: None, "array of real numbers"),
    ],
)
def test_bad_functions(function, message, views):
    with pytest.raises(PolicyError, match=message):
        Policy(function).scores(views)


def test_the_users_module_and_views_are_left_alone(views):
    module = torch.nn.Sequential(torch.nn.Dropout(), mlp(3, 4)).train()
    np.testing.assert_allclose(Policy(module).scores(views), Policy(mlp(3, 4)).scores(views))
    assert module.training
    shown = views.astype(np.float32)
    Policy(lambda x: np.negative(x, out=x)).scores(shown)
    assert (shown == views).all()


def test_a_written_module_is_normalised_once(plain, views, tmp_path):
    policy = Policy(plain, mean=1, variance=4)
    write_policy(policy.to_torch(), 3, tmp_path / "p.onnx", policy.settings())
    written = Policy(tmp_path / "p.onnx")
    np.testing.assert_allclose(written.scores(views), policy.scores(views), atol=1e-6)


@pytest.mark.parametrize("names", [["y", "x", "b"], ["obs_y", "obs_x", "obs_b"]])
def test_inputs_named_after_variables_are_matched_by_name(names, grid, tmp_path):
    module = Around(lambda n, *values: n(torch.stack(values, 1)), mlp(3, 4))
    path = export(module, tuple(torch.ones(3, 1)), tmp_path / "p.onnx", input_names=names)
    for observe in (None, "sorted", "x,y,b"):
        assert Policy(path, observe, "declared").match(grid).observe == ("y", "x", "b")
    for options in ({"observe": "x,y,gap"}, {"observe": "x,y,b", "mean": [1, 2, 3], "variance": 1}):
        with pytest.raises(PolicyError, match=r"input 'y' .* would be given 'x'"):
            Policy(path, actions="declared", **options).match(grid)
