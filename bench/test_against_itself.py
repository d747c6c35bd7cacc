"""Jobs whose only peer is an earlier feint, each in a fresh process.

pip install --no-deps --target "$PWD/build/before" CLONE_OF_THE_EARLIER_RELEASE
FEINT_BEFORE="$PWD/build/before" pytest bench/test_against_itself.py
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bench.cases import SHARED, attack_case
from feint.examples import EXAMPLES

BEFORE = os.environ.get("FEINT_BEFORE", "")
pytestmark = pytest.mark.skipif(not Path(BEFORE, "feint").is_dir(), reason="needs FEINT_BEFORE")

TIMED = """
import json, sys, time, feint
model, policy = feint.Model({model!r}, {constants!r}), feint.Policy({policy!r})
analyse, query = feint.{verb}, {query!r}
start = time.perf_counter()
result = analyse(model, policy, query, {arguments})
print(json.dumps([time.perf_counter() - start, result.to_json()]))
"""


def python(code, *arguments, is_before=False):
    check = f"import feint; assert feint.__file__.startswith({BEFORE!r}) == {is_before}"
    environment = os.environ | ({"PYTHONPATH": BEFORE} if is_before else {})
    command = [sys.executable, "-c", f"{check}\n{code}", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return done.stdout


@pytest.fixture
def in_turns(benchmark, record):
    """Like `race`, for a function that gives its own seconds beside its answer."""

    def in_turns(timed, rounds):
        ours, theirs = [], []
        benchmark.pedantic(
            lambda: ours.append(timed(is_before=False)),
            setup=lambda: theirs.append(timed(is_before=True)),
            rounds=rounds,
        )
        our, peer = (statistics.median(run[0] for run in runs) for runs in (ours, theirs))
        record(ours=our, peer=peer, ratio=peer / our)
        return ours[0][1], theirs[0][1]

    return in_turns


def test_the_readme_example(in_turns, record, monkeypatch, tmp_path):
    # Both releases run from bytecode, as installed packages do, whatever the shell has set.
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    taxi = EXAMPLES["taxi"]
    arguments = ["verify", taxi.model, taxi.policy, "-p", 'Pmax=? [ F "empty" ]']
    arguments += [
        "--const=MAX_JOBS=2,MAX_FUEL=10",
        "--features=fuel",
        "--epsilon=2",
        "--alpha=0.05",
    ]

    def timed(is_before):
        start = time.perf_counter()
        text = python("from feint.cli.main import main; main()", *arguments, is_before=is_before)
        return time.perf_counter() - start, text

    timed(False), timed(True)  # Python compiles the modules, and 0.1.0 stores its parse table.
    for text in in_turns(timed, 9):
        assert "NOT ROBUST: the impact is 1, above" in text and "1,183" in text

    def floor():
        """What Python, NumPy and ONNX Runtime take to load the policy, without feint."""
        code = "import gc, os, sys; gc.disable(); import numpy, onnxruntime"
        code += "; onnxruntime.InferenceSession(sys.argv[1]); os._exit(0)"
        quiet = {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_THREAD_TIMEOUT": "20"}
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", code, taxi.policy], env=os.environ | quiet, check=True
        )
        return time.perf_counter() - start

    record(floor=statistics.median(floor() for _ in range(9)))


@pytest.mark.parametrize("threads", [1, None])
def test_sampling_a_wide_grid(in_turns, record, benchmark, threads):
    if not (folder := SHARED / "faults").is_dir():
        pytest.skip("needs ../shared")
    runs, steps = 30_000, 100
    code = TIMED.format(
        model=str(folder / "wide_grid.prism"),
        constants="SIZE=1000,A=500,O=510",
        policy=str(folder / "flee.onnx"),
        verb="check",
        query=f"P=? [ F<={steps} obs2_x=530 ]",
        arguments=f"sample={runs}, threads={threads}",
    )
    ours, theirs = in_turns(lambda **who: json.loads(python(code, **who)), 5)
    ours, theirs = ours["estimate"], theirs["estimate"]  # Releases may draw in other ways.
    assert 0 < ours["low"] < theirs["mean"] < ours["high"] < 0.02
    record(million_steps_a_second=runs * steps / benchmark.extra_info["ours"] / 1e6)


def test_a_shield_against_collisions(in_turns):
    case = attack_case("collision")
    arguments = f"feint.Threat({case.features}, {case.epsilon}), threads=1"
    code = TIMED.format(**vars(case), verb="shield", arguments=arguments)
    ours, theirs = in_turns(lambda **who: json.loads(python(code, **who)), 1)
    for run in ("clean", "attacked"):
        assert ours[run]["max"] <= theirs[run]["max"] + 1e-9
