"""Works out from `system … endsystem` which commands move together, and under which label.

The operators are those of CSP, as the PRISM manual defines them. A process is kept as its
synchronisation vectors: for each label, the sets of modules that make such a step together.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from feint.frontends.prism import syntax
from feint.frontends.prism.modules import Instance
from feint.frontends.prism.syntax import Term
from feint.ir.constants import NAME
from feint.ir.source import Flaw
from feint.support.errors import suggestion

MAX_PARTICIPANTS = 100_000
"""In all synchronisation vectors together."""

_Vector = tuple[tuple[str, str], ...]
"""Modules, each with the label that its own commands have."""
_Process = dict[str, list[_Vector]]
"""By label; "" for hidden steps. A label without vectors is blocked."""


class Composition(Struct, frozen=True):
    actions: tuple[str, ...]
    """In the order of their first use."""
    steps: dict[tuple[str, str], list[tuple[str, int]]]
    """By module and own label: the label and the `Command.sync` of each vector that it is in."""


def compose(systems: list[syntax.System], instances: list[Instance]) -> Composition:
    labels = {each.name.text: dict.fromkeys(each.actions()) for each in instances if each.name}
    own = [(module, label) for module in labels for label in labels[module]]
    if not systems:
        actions = tuple(dict.fromkeys(label for _, label in own))
        return Composition(actions, {pair: [(pair[1], 0)] for pair in own})

    stack: list[_Process] = []
    unused = dict(labels)
    for term in _postfix(systems):
        if term.type == "NAME":
            if term.text not in labels:
                raise Flaw(term.at, f"Unknown module '{term.text}'.{suggestion(term.text, labels)}")
            if term.text not in unused:
                raise _not_once(term.at, term.text)
            stack.append({label: [((term.text, label),)] for label in unused.pop(term.text)})
        elif term.type == "PARALLEL":
            right = stack.pop()
            stack.append(_parallel(term, stack.pop(), right))
        else:
            stack.append(_relabelled(term, stack.pop()))
    for module in unused:
        raise _not_once(systems[0].at, module)

    (process,) = stack
    steps: dict[tuple[str, str], list[tuple[str, int]]] = {pair: [] for pair in own}
    for label, vectors in process.items():
        # Commands with no label and the number 0 would move alone.
        for sync, vector in enumerate(vectors, start=not label):
            for pair in vector:
                steps[pair].append((label, sync))
    used = [label for pair in own for label, _ in steps[pair]]
    return Composition(tuple(filter(None, dict.fromkeys([*used, *process]))), steps)


def _postfix(systems: list[syntax.System]) -> Iterator[Term]:
    """The first system, with the named ones that it refers to written out."""
    named = {system.name.text: system for system in systems[1:] if system.name}
    if len(named) < len(systems) - 1:
        raise Flaw(systems[-1].at, "Each further system … endsystem needs a name of its own.")
    pending = systems[0].postfix[::-1]
    while pending:
        if (term := pending.pop()).type != "QUOTED":
            yield term
        elif term.text in named:
            pending += named.pop(term.text).postfix[::-1]
        else:
            raise Flaw(term.at, f"The system {term.text} is unknown, or is used a second time.")


def _parallel(operator: Term, left: _Process, right: _Process) -> _Process:
    shared = left.keys() & right.keys() - {""} if operator.text == "||" else _names(operator)
    process: _Process = {}
    participants = 0
    for label in left | right:
        ours, theirs = left.get(label, []), right.get(label, [])
        copies = (len(theirs), len(ours)) if label in shared else (1, 1)
        participants += sum(map(len, ours)) * copies[0] + sum(map(len, theirs)) * copies[1]
        if participants > MAX_PARTICIPANTS:
            raise Flaw(
                operator.at,
                f"The modules can synchronise in too many ways: over {MAX_PARTICIPANTS:,}.",
            )
        process[label] = [a + b for a in ours for b in theirs] if label in shared else ours + theirs
    return process


def _relabelled(operator: Term, process: _Process) -> _Process:
    names = _names(operator)
    olds, news = (
        (names, [""] * len(names)) if operator.type == "HIDE" else (names[::2], names[1::2])
    )
    if operator.type == "RENAME" and (twice := [n for n, k in Counter(olds).items() if k > 1]):
        raise Flaw(operator.at, f"{twice[0]} is renamed twice.")
    labels = dict(zip(olds, news, strict=True))
    result: _Process = {}
    for label, vectors in process.items():
        result.setdefault(labels.get(label, label), []).extend(vectors)
    return result


def _names(operator: Term) -> list[str]:
    return re.findall(NAME, re.sub("//.*", "", operator.text))


def _not_once(at: int, module: str) -> Flaw:
    return Flaw(at, f"system … endsystem must name the module {module} exactly once.")
