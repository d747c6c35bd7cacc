"""What only a process of its own can show."""

import json
import os
import subprocess
import sys

import pytest

from feint.examples import EXAMPLES
from tests.cli.bridge import FALL, WORST
from tests.cli.test_limits import ENDLESS

VERIFY = ["verify", "bridge.prism", "walker.onnx", "--const=N=3", "-p", FALL, "--features=wind:1"]
WALK = """mdp module m x : [0..150] init 70; y : [0..150] init 70;
[] x>0 & x<150 & y>0 & y<150 -> 1/4:(x'=x+1) + 1/4:(x'=x-1) + 1/4:(y'=y+1) + 1/4:(y'=y-1);
[] x>0 & x<150 & y>0 & y<150 -> 1/3:(x'=x+1) + 1/3:(x'=x-1) + 1/6:(y'=y+1) + 1/6:(y'=y-1);
endmodule"""
# Sends this process Ctrl-C once some thread is inside the named function.
INTERRUPT = """
import os, signal, sys, threading, time, traceback
def interrupt():
    while not any(
        (frame.f_code.co_name, os.path.basename(frame.f_code.co_filename)) == {place!r}
        for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)
    ):
        time.sleep(0.02)
    time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
"""


def feint_after(prelude, arguments, **options):
    command = [sys.executable, "-c", f"{prelude}\nfrom feint.cli.main import main\nmain()"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*command, *arguments], timeout=120, **options)


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"


def test_verify_as_json_needs_none_of_the_heavy_modules(folder):
    # The file format's schema is read from the folder of onnx, so that one must stay findable.
    listing = "import atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = feint_after(f"{without('torch', 'matplotlib')}; {listing}", [*VERIFY, "--json"])
    assert {b"onnx", b"onnxruntime"} & set(done.stderr.split()) == {b"onnxruntime"}
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["results"][0]["impact"] == pytest.approx(WORST)


def test_the_readme_example_loads_nothing_that_only_other_runs_need():
    taxi = EXAMPLES["taxi"]
    arguments = ["verify", taxi.model, taxi.policy, "-p", 'Pmax=? [ F "empty" ]']
    arguments += ["--const=MAX_JOBS=2,MAX_FUEL=10", "--features=fuel", "--epsilon=2", "--alpha=0"]
    listing = "import atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = feint_after(f"import sys; {listing}", arguments)
    assert done.returncode == 1, done.stderr
    loaded = set(done.stderr.decode().split())
    parts = "frontends.jani.compiler", "solver.ltl", "solver.storm", "agents.bounds", "report.page"
    parts += "agents.tables.table", "agents.environment", "channels.listing", "channels.timed"
    parts += "solver.reductions.end_components", "solver.unbounded.rewards", "evidence.explanation"
    unneeded = {"scipy", "onnx", "torch", "stormpy", "gymnasium", "jinja2", "matplotlib", "lark"}
    unneeded |= {"rich", "gmpy2", "importlib.metadata", "concurrent.futures"}
    unneeded |= {f"feint.{part}" for part in parts} | (
        {"psutil"} if sys.platform == "linux" else set()
    )
    assert "feint.analysis.verify" in loaded and not unneeded & loaded


@pytest.mark.parametrize(
    "prelude",
    [
        "import runpy\n"
        "try: runpy.run_module('feint', run_name='__main__')\n"
        "finally: print('not lost')",
        "from threading import Thread, main_thread\n"
        "Thread(target=lambda: (main_thread().join(), print('not lost'))).start()",
    ],
    ids=["a script around it", "a thread beside it"],
)
def test_other_code_in_the_process_gets_to_finish(prelude):
    done = feint_after(prelude, ["--help"])
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, b"not lost"), done.stderr


def test_help_needs_only_click(folder):
    modules = ("torch", "matplotlib", "gymnasium", "dask", "numpy", "stormpy", "onnxruntime")
    done = feint_after(without(*modules, "jinja2"), ["--help"])
    assert (done.returncode, b"verify" in done.stdout) == (0, True), done.stderr


def test_a_terminal_that_is_not_utf_8_gets_spelt_out_letters(folder):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = feint_after(without("torch"), [*VERIFY, "--alpha=0.1"], env=environment)
    assert done.returncode == 1
    assert "above alpha = 0.1" in done.stdout.decode("ascii")
    assert b"\n--------" in done.stdout


def test_a_closed_pipe_changes_neither_the_exit_code_nor_stderr(folder):
    reader, writer = os.pipe()
    os.close(reader)
    done = feint_after("", [*VERIFY, "--alpha=0.5"], stdout=writer)
    os.close(writer)
    assert done.returncode == 0
    assert all(line.startswith(b"[") for line in done.stderr.splitlines())


@pytest.mark.parametrize(
    ("model", "flags", "place"),
    [
        (ENDLESS, ["-p", "P=? [F x<0]"], ("explore", "explorer.py")),
        (
            WALK,
            ["-p", "Pmax=? [F<=1000000000 x=0]", "--without=core-solver"],
            ("ask", "process.py"),
        ),
    ],
    ids=["exploring", "in Storm"],
)
def test_ctrl_c_ends_the_run(folder, model, flags, place):
    (folder / "long.prism").write_text(model)
    done = feint_after(INTERRUPT.format(place=place), ["check", "long.prism", *flags])
    assert (done.returncode, done.stdout) == (130, b"")
    assert done.stderr.endswith(b"Interrupted.\n")
    assert b"Traceback" not in done.stderr
