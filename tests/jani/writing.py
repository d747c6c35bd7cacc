"""Short ways to write JANI. Expressions are the tuples of tests/reference, or JANI's own JSON."""

import json
from fractions import Fraction

import feint

_SIGNS = {
    "!=": "≠", "<=": "≤", ">=": "≥", "&": "∧", "|": "∨", "=>": "⇒", "!": "¬", "mod": "%",
}  # fmt: skip


def exp(e):
    """Also ("[]", array, index…), ("call", name, argument…), and a list for an array."""
    if isinstance(e, Fraction):
        return {"op": "/", "left": e.numerator, "right": e.denominator}
    if isinstance(e, list):
        return {"op": "av", "elements": list(map(exp, e))}
    if not isinstance(e, tuple):
        return e
    sign, *operands = e[0], *map(exp, e[1:])
    if sign == "call":
        return {"op": sign, "function": operands[0], "args": operands[1:]}
    if sign == "?":
        return {"op": "ite", **dict(zip(("if", "then", "else"), operands, strict=True))}
    result, *rest = operands
    if not rest:
        return {"op": _SIGNS.get(sign, sign), "exp": result}
    for operand in rest:
        sides = ("exp", "index") if sign == "[]" else ("left", "right")
        result = dict(zip(sides, (result, operand), strict=True))
        result["op"] = "aa" if sign == "[]" else _SIGNS.get(sign, sign)
    return result


def bounded(low, high):
    return {"kind": "bounded", "base": "int", "lower-bound": low, "upper-bound": high}


def array(base):
    return {"kind": "array", "base": base}


def variable(name, type, initial=None, *, transient=False):
    start = {} if initial is None else {"initial-value": exp(initial)}
    return {"name": name, "type": type, "transient": transient, **start}


def function(name, type, body, **parameters):
    listed = [{"name": each, "type": kind} for each, kind in parameters.items()]
    return {"name": name, "type": type, "parameters": listed, "body": exp(body)}


def assignments(triples):
    return [dict(zip(("ref", "value", "index"), map(exp, each), strict=False)) for each in triples]


def goto(*writes, p=None, to="l"):
    """A destination. Each write is a target, a value and perhaps an index."""
    chance = {} if p is None else {"probability": {"exp": exp(p)}}
    return {"location": to, "assignments": assignments(writes), **chance}


def edge(guard, *destinations, action=None, at="l"):
    label = {"action": action} if action else {}
    return {"location": at, "guard": {"exp": exp(guard)}, "destinations": [*destinations], **label}


def automaton(name, *edges, locations=None, variables=(), starts=None):
    """`locations` gives the transient values of each; the first is the initial one."""
    locations = locations or {"l": []}
    return {
        "name": name,
        "variables": [*variables],
        "locations": [
            {"name": n, "transient-values": assignments(v)} for n, v in locations.items()
        ],
        "initial-locations": starts or [next(iter(locations))],
        "edges": [*edges],
    }


def network(variables, *automata, syncs=(), type="mdp", properties=None, **more):
    """Each of `syncs` is a result, and then an action or None for each automaton."""
    labels = [e.get("action") for each in automata for e in each["edges"]]
    actions = filter(None, dict.fromkeys([*labels, *(a for sync in syncs for a in sync)]))
    vectors = [{"synchronise": [*parts]} | ({"result": r} if r else {}) for r, *parts in syncs]
    return {
        "jani-version": 1,
        "name": "test",
        "type": type,
        "features": ["arrays", "derived-operators", "functions", "state-exit-rewards"],
        "actions": [{"name": name} for name in actions],
        "variables": [*variables],
        "automata": [*automata],
        "system": {"elements": [{"automaton": a["name"]} for a in automata], "syncs": vectors},
        "properties": [{"name": n, "expression": e} for n, e in (properties or {}).items()],
        **{key.replace("_", "-"): value for key, value in more.items()},
    }


def initially(values, fun="values"):
    return {"op": "filter", "fun": fun, "values": exp(values), "states": {"op": "initial"}}


def expected(op, value, *accumulate, **ends):
    more = {key.replace("_", "-"): exp(end) for key, end in ends.items()}
    return {"op": op, "exp": exp(value), "accumulate": [*accumulate], **more}


def load(document, constants=None):
    text = json.dumps(document, ensure_ascii=False)
    return feint.Model.from_text(text, constants, name="test.jani")


def values(document, text):
    """The least and the greatest value with no policy."""
    clean = feint.check(load(document), None, text).clean
    return clean.min, clean.max
