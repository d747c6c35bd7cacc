import math

import pytest

from feint.cli.job import Job
from feint.support import extras
from tests.cli.bridge import MODEL, write_policy

THREAT = "--features wind --epsilon 1"
VERIFY = f"verify BRIDGE -p FALL {THREAT}"
BARE = "check bridge.prism bare.onnx --const N=3 -p FALL"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check gone.prism -p FALL", "gone.prism"),
        ("check bridge.prism gone.onnx --const N=3 -p FALL", "gone.onnx"),
        ("check BRIDGE -p gone.props", "gone.props"),
        ("check broken.prism --const N=3 -p FALL", "broken.prism:5"),
        ("check bridge.prism -p FALL", "N"),
        ("check BRIDGE --const M=1 -p FALL", "'M'"),
        ("check BRIDGE --const N=4 -p FALL", "twice"),
        ("check BRIDGE -p 'P=? [ F \"fel\" ]'", "fell"),
        ("check bridge.prism nan.onnx --const N=3 -p FALL", "NaN"),
        (BARE, "--observe declared"),
        (f"{BARE} --observe x,wind --actions go,brake", "brake"),
        (f"{BARE} --observe declared --actions declared", "takes 2 inputs"),
        ("verify BRIDGE -p FALL --features wnd --epsilon 1", "wind"),
        ("verify BRIDGE -p FALL --features wind", "--epsilon"),
        ("verify BRIDGE -p FALL --epsilon 1", "--features"),
        ("verify BRIDGE -p FALL --features wind --epsilon 0,5", "must be a number"),
        (f"{VERIFY} --alpha nan", "α"),
        (f"{VERIFY} --timeout nan", "--timeout"),
        (f"{VERIFY} --without early-stp", "early-stop"),
        (f"{VERIFY} --max-memory lots", "lots"),
        (f"{VERIFY} --provider nonesuch", "nonesuch"),
        (f"{VERIFY} --temperature 2", "--stochastic"),
        (f"{VERIFY} -p FALL --save-attack a.json", "one property"),
        (f"{VERIFY} --grid 3", "--report"),
        ("check BRIDGE -p FALL --fgsm wind --norm l1", "linf"),
        ("check BRIDGE -p FALL --fgsm wind --timed 0.5", "Choose one"),
        ("check BRIDGE -p FALL --fgsm wind --features x", "--timed"),
        ("check BRIDGE -p FALL --timed 0.5", "--features"),
        ("check BRIDGE -p FALL --epsilon 2", "--epsilon needs an attack"),
        ("check bridge.prism -p FALL --fgsm all", "--fgsm needs a policy"),
        ("check bridge.prism -p FALL --observe x", "--observe needs a policy"),
        ("impact BRIDGE -p FALL --seed 1", "--sri"),
        ("impact BRIDGE -p FALL --epsilon 1,x", "must be a number"),
        ("radius BRIDGE -p FALL --features x", "--alpha"),
        ("replay bridge.prism walker.onnx bridge.prism", "bridge.prism"),
        ("inspect bridge.prism --write p.onnx", "--write needs a policy"),
        ("inspect bridge.prism bare.onnx --const N=3 --write p.onnx", "--observe"),
        ("build BRIDGE --out m.txt", ".umb or .drn"),
        ("build BRIDGE --out m.drn --clip", "--features"),
        ("verfy", "verfy"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, folder, line, cause):
    (folder / "broken.prism").write_text(MODEL.replace("[0..N] init", "[0..N init"))
    write_policy(folder / "nan.onnx", go=math.nan)
    done = cli(f"{line} --json")
    assert (done.code, done.out) == (2, "")
    assert cause in done.err


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(Job, "call", lambda *_: pytest.fail("the work began"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--save-attack gone/a.json", "does not exist"),
        ("--save-attack walker.onnx", "also an input"),
        ("--save-attack same --report same", "same"),
        ("--report .", "folder"),
    ],
)
def test_outputs_are_checked_before_the_work(cli, no_work, flags, cause):
    done = cli(f"{VERIFY} {flags}")
    assert (done.code, cause in done.err) == (2, True)


def test_a_report_names_its_extra_before_the_work(cli, no_work, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    done = cli(f"{VERIFY} --report out.html")
    assert (done.code, "feint[report]" in done.err) == (2, True)
