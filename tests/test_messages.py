"""Errors and notes: the settings that they name, their kinds and their places."""

import ast
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import feint
from feint.cli.flags import as_flag
from feint.cli.main import COMMANDS
from feint.cli.main import feint as group
from feint.support.spelling import as_key, setting, spelt
from feint.sweep import Study
from tests.cli.bridge import FALL, MODEL
from tests.cli.conftest import cli, folder
from tests.sweep.studies import write_study

__all__ = ["cli", "folder"]

SOURCE = Path(feint.__file__).parent
FLAG = r"--(?<![\w-]--)[a-z][a-z-]*"
STORMS_FLAGS = {"--buildstateval", "--buildchoicelab"}
SPELT = r"""\bsetting\(["'](\w+)"""
BLAMED = r'(?:argument=|\b(?:whole_number|share|positive|non_negative)\([^,]*, )"([a-z_]+)"'


@cache
def sources():
    paths = [*SOURCE.rglob("*.py"), *SOURCE.rglob("__init__.pyi")]
    return {path.relative_to(SOURCE).as_posix(): path.read_text("utf-8") for path in paths}


def modules(pattern):
    """Those in which `pattern` occurs, as parsing them all is slow."""
    return {path: ast.parse(text) for path, text in sources().items() if re.search(pattern, text)}


def occurring(pattern):
    return {name for text in sources().values() for name in re.findall(pattern, text)}


def command(name):
    return group.get_command(None, name)


def test_only_the_command_line_names_flags():
    found = set()
    for path, module in modules(FLAG).items():
        if not path.startswith("cli/"):
            nodes = list(ast.walk(module))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
            flags = set(re.findall(FLAG, " ".join(map(str, texts))))
            found |= {(path, flag) for flag in flags - STORMS_FLAGS}
    assert not found


def test_every_setting_that_is_named_is_a_public_parameter():
    # Read from the source, as importing all that is public would load torch.
    public = {
        alias.name
        for path, module in modules("__all__|read at run time").items()
        for node in module.body
        if "__init__" in path and isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    parameters = set(feint.Options.__annotations__)
    for module in modules(rf"\n(def|class) ({'|'.join(public)})\b").values():
        for node in module.body:
            if getattr(node, "name", None) in public:
                for each in node.body if isinstance(node, ast.ClassDef) else [node]:
                    if isinstance(each, ast.FunctionDef):
                        parameters |= {a.arg for a in each.args.args + each.args.kwonlyargs}
    assert "max_states" in occurring(SPELT) and {"query", "rounds"} <= occurring(BLAMED)
    assert (occurring(SPELT) | occurring(BLAMED)) - parameters == set()


def test_every_setting_that_is_spelt_has_a_flag():
    unknown = occurring(SPELT)
    for each in map(command, COMMANDS):
        taken = {word for p in each.params for word in (*p.opts, p.human_readable_name)}
        unknown = {name for name in unknown if as_flag(each, name, None) not in taken}
    assert not unknown


def test_no_setting_is_spelt_before_its_reader_is_known():
    for path, module in modules(SPELT).items():
        for node in module.body:
            for each in node.body if isinstance(node, ast.ClassDef) else [node]:
                at_import = each.args if isinstance(each, ast.FunctionDef) else each
                assert not re.search(SPELT, ast.unparse(at_import)), path


@pytest.mark.parametrize(
    ("named", "keyword", "flag", "key"),
    [
        (["max_states"], "max_states=", "--max-states", "`max_states`"),
        (["pick", "lowest"], 'pick="lowest"', "--pick lowest", '`pick = "lowest"`'),
        (["budget", 0], "budget=0", "--budget 0", "`budget = 0`"),
        (["budget", 1], "budget=1", "--budget 1", "`budget = 1`"),
        (["clip", True], "clip=True", "--clip", "`clip = true`"),
        (["mask", False], "mask=False", "--no-mask", "`mask = false`"),
        (["constants", "N=3"], 'constants="N=3"', "--const N=3", '`constants = "N=3"`'),
        (["query"], "query=", "--property", "`property`"),
        (["policy"], "policy=", "POLICY", "`policy`"),
    ],
)
def test_each_front_has_its_spelling_on_every_thread(named, keyword, flag, key):
    with ThreadPoolExecutor(1) as pool:
        for spelling, expected in (partial(as_flag, command("verify")), flag), (as_key, key):
            with spelt(spelling):
                assert pool.submit(setting, *named).result() == expected
    assert setting(*named) == keyword


def test_one_error_reads_right_on_each_front(cli):
    assert "add --stochastic." in cli("check BRIDGE -p FALL --temperature 2").err
    with pytest.raises(feint.UsageError, match=r"add stochastic=True\.") as caught:
        feint.Policy("walker.onnx", temperature=2)
    assert caught.value.argument == "temperature"
    write_study(policy='{ path = "walker.onnx", temperature = 2 }')
    assert "add `stochastic = true`." in cli("sweep study.toml --dry-run").err


def test_a_users_own_text_is_left_as_it_is(cli):
    name = "max_states= --timeout `clip`.prism"
    assert name in cli(f"inspect '{name}'").err


def test_a_note_is_a_string_with_a_kind(cli):
    model = feint.Model("bridge.prism", {"N": 3})
    result = feint.check(model, feint.Policy("walker.onnx"), FALL, max_states=1)
    (note,) = pickle.loads(pickle.dumps(result.notes))
    assert note.kind == "limit"
    assert note == "Exploring stopped past the state limit of 1 (max_states=)."
    assert json.loads(json.dumps(result.to_json()))["notes"] == [note]
    assert "(--max-states)" in cli("check BRIDGE -p FALL --max-states 1 --json").result["notes"][0]
    with pytest.raises(feint.LimitError) as caught:
        feint.build(model, timeout=0)
    assert caught.value.argument == "timeout"


def test_inspect_reports_whichever_order_is_missing(folder):
    model = feint.Model("bridge.prism", {"N": 3})
    (note,) = feint.inspect(model, feint.Policy("bare.onnx", "x,wind")).notes
    assert note.kind == "advice" and note.endswith("never guessed. Give actions=.")
    Path("go.csv").write_text("x,wind,action\n0,0,go\n")
    found = feint.inspect(model, feint.Policy("go.csv"))
    assert found.match is None and "never takes brace" in found.notes[-1]
    lake = feint.Model("gym:FrozenLake-v1")
    np.savetxt("q.csv", np.eye(16, 4), delimiter=",", header="a,b,c,d", comments="")
    assert feint.inspect(lake, feint.Policy("q.csv")).candidates["actions"]


def _properties(path):
    return feint.Model("bridge.prism", {"N": 3}).queries(path)


@pytest.mark.parametrize(
    ("read", "file", "text", "line", "column"),
    [
        (feint.Model, "a.prism", MODEL.replace("const int N;", "const int ?;"), 2, 11),
        (feint.Model, "a.jani", '{\n  "name": ?}', 2, 11),
        (feint.Model, "a.jani", '{"jani-version": 1}', None, None),
        (_properties, "a.props", f"{FALL};\nP=? [ F y=1 ]", 2, 9),
        (feint.Policy, "a.csv", "go,brace\n1.5,2.5\n0.5,1.5\n3.5\n", 4, None),
        (feint.Policy, "a.json", "[[1, 2],\n [?]]", 2, 3),
        (Study, "a.toml", "threads = 1\nmodel = ?\n", 2, 9),
        (Study, "a.toml", "threads = 1\nmodle = 2\n", 2, None),
    ],
)
def test_an_error_in_a_file_knows_its_place(folder, read, file, text, line, column):
    Path(file).write_text(text)
    with pytest.raises(feint.FeintError) as caught:
        read(file)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column) == (file, line, column)


def test_an_error_in_text_knows_its_place(folder):
    model = feint.Model("bridge.prism", {"N": 3})
    with pytest.raises(feint.ModelError) as caught:
        model.queries("P=? [ F y=1 ]")
    assert (caught.value.file, caught.value.line, caught.value.column) == ("<property>", 1, 9)
    with pytest.raises(feint.FeintError) as caught:
        feint.Policy("walker.onnx", ["x", "wind + y"]).match(model)
    assert (caught.value.file, caught.value.line, caught.value.column) == ("<expression>", 1, 8)
