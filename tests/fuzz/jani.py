"""Fuzz the reader of JANI models and properties.

    python -m tests.fuzz.jani --seconds 600 --seed 1

Each input must give a FeintError, or programs that the core accepts and can explore.
"""

import copy
import json

import feint
from feint import _core
from feint.examples import EXAMPLES
from tests.fuzz import driver
from tests.jani import writing as w

_CELL = ("[]", "a", "i")
_WITH_BOUNDS = {
    "op": "F",
    "exp": "lit",
    "step-bounds": {"upper": 4, "upper-exclusive": True},
    "reward-bounds": [{"exp": "r", "accumulate": ["steps"], "bounds": {"lower": 1}}],
}
_CONDITION = {"op": "state-condition", "exp": w.exp(("<", "i", 2))}
_STATE = [{"var": n, "value": w.exp(v)} for n, v in (("a", [0, 1, 2]), ("i", 0), ("own", True))]
_LISTED = {"op": "states-values", "values": [{"variables": _STATE}]}
_SMALL = w.network(
    [
        w.variable(
            "a", w.array(w.bounded(0, 3)), {"op": "ac", "var": "k", "length": 3, "exp": "k"}
        ),
        w.variable("i", w.bounded(0, 2)),
        w.variable("r", "real", 0, transient=True),
        w.variable("lit", "bool", False, transient=True),
    ],
    w.automaton(
        "p",
        w.edge(True, w.goto((_CELL, ("mod", ("+", _CELL, 1), 4)), ("r", "i")), action="go"),
        w.edge("lit", w.goto(("i", ("abs", ("-", "i", 1))), p=0.5), w.goto(p=0.5)),
    ),
    w.automaton(
        "q",
        w.edge(True, w.goto(("own", (">", "r", 0), 1), to="m"), action="go"),
        locations={"l": [], "m": [("lit", "own")]},
        variables=[w.variable("own", "bool", False)],
    ),
    syncs=[("go", "go", "go")],
    restrict_initial={"exp": w.exp(("<", "i", 2))},
    properties={
        "p": w.initially((">=", {"op": "Pmax", "exp": _WITH_BOUNDS}, 0.5), "∀"),
        "e": w.initially(
            ("-", 1, w.expected("Emin", ("*", "r", "i"), "steps", reach="lit")), "max"
        ),
        "s": w.initially({"op": "Smax", "exp": w.exp(("∃", ("U", ("!", "lit"), ("G", "own"))))}),
        "pa": {"op": "PA", "start": _CONDITION, "reach": _LISTED, "objective": {}},
    },
)
_SAMPLES = [_SMALL, _SMALL, json.loads(EXAMPLES["harbour"].model.read_text(encoding="utf-8"))]
_ODDITIES = [
    *(None, True, 0, -1, 1, 3, 0.5, 1e308, -1e-320, 2**63, -(2**63), 2**70, "", "\ud800", "\0"),
    *([], {}, [[]], [None], {"op": []}, {"constant": "e"}, {"op": "av", "elements": []}),
    *("lts", "dtmc", "real", "int", "bool", "array", "time", "exit", "count", "argmin", "X", "W"),
    *("ite", "pow", "log", "%", "/", "sgn", "trc", "=", "deadlock", "filter", "let", "Emax"),
]


def attempt(generator):
    document = copy.deepcopy(generator.choice(_SAMPLES))
    for _ in range(generator.choice((1, 1, 2, 3))):
        _mutate(document, generator)
    text = json.dumps(document)
    if generator.random() < 0.05:
        start = generator.randrange(len(text))
        text = text[:start] + text[start + generator.randint(1, 9) :]
    try:
        model = feint.Model.from_text(text)
        model.outline()
        for query in model.properties(text):
            if isinstance(query, feint.Query):
                _core.Dynamics(query.program)
        feint.build(model, max_states=300, threads=1)
    except feint.FeintError:
        return False
    except Exception as error:
        raise AssertionError(f"fails on {text}") from error
    return True


def _mutate(document, generator):
    slots = list(_slots(document))
    parent, key = generator.choice(slots)
    kind = generator.random()
    if kind < 0.15:
        del parent[key]
    elif kind < 0.45:
        parent[key] = copy.deepcopy(generator.choice(_ODDITIES))
    else:
        # A part from under the same key most often makes another legal model.
        other, name = generator.choice([s for s in slots if s[1] == key or kind > 0.85])
        parent[key] = copy.deepcopy(other[name])


def _slots(part):
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(len(part)):
            yield part, key
            yield from _slots(part[key])


if __name__ == "__main__":
    driver.main(attempt)
