"""Inputs in ../shared that once gave a false verdict, a wrong value or a refusal."""

import json

import pytest

from feint.cli.main import BAD_INPUT, NOT_ROBUST, run
from tests.analysis.test_reference_cases import near
from tests.conftest import SHARED


def cases():
    if not SHARED.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared"))]
    rows = json.loads((SHARED / "faults" / "cases.json").read_text())
    return [pytest.param(row, id=row["name"]) for row in rows]


@pytest.mark.parametrize("case", cases())
def test_the_command_line_gives_the_right_value(case, monkeypatch, capfd):
    monkeypatch.chdir(SHARED / "faults")
    code = run([*case["args"], "--json"])
    out, err = capfd.readouterr()
    if code == BAD_INPUT and case.get("also_right") == "refusal":
        assert "^" in err
        return
    (result,) = json.loads(out)["results"]
    which = "attacked" if "attacked" in case else "clean"
    assert result[which]["max"] == near(case[which])
    assert code == (NOT_ROBUST if which == "attacked" else 0)
