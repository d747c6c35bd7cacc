"""What a function's bytecode says that it may touch."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from feint.frontends.gymnasium.stepping.stops import Place, in_gymnasium

_INTROSPECTION = frozenset(
    {"vars", "__dict__", "dir", "delattr", "__delattr__", "__getstate__", "dumps", "getmembers"}
)
_REPLACED = frozenset({"int", "float", "list", "dict", "set", "deque", "ndarray", "__name__"})
"""The types that a tripwire or a guard may stand for, and the name of a type."""
_SET_MAKERS = frozenset({"set", "frozenset", "union", "intersection", "symmetric_difference"})
_IMPORTERS = frozenset({"__import__", "import_module", "modules"})
_PROTOCOLS = frozenset({"__len__", "__iter__", "__getitem__", "__float__", "__index__"})


class Uses(NamedTuple):
    globals: list[str]
    names: frozenset[str]
    """Also the strings, which `getattr` may take."""
    stored: frozenset[str]
    imports: list[str]
    misses_traps: bool
    """It may notice that an attribute is gone, without reading it."""
    misses_tripwires: bool
    """It may tell a tripwire from the real value, without touching it."""
    identified: frozenset[str]
    """The names in its comparisons with `is`, other than with None or a truth value."""
    copied: frozenset[str]
    """The names in its expressions that make a set from others."""


@functools.lru_cache(maxsize=4096)
def uses_of(code: CodeType) -> Uses:
    steps = list(dis.get_instructions(code))
    named = [(step.opname, step.argval) for step in steps if step.opcode in dis.hasname]
    names = frozenset({*code.co_names, *(each for each in code.co_consts if isinstance(each, str))})
    operations = {step.opname for step in steps}
    return Uses(
        sorted({name for op, name in named if op.endswith(("_GLOBAL", "D_NAME", "_GLOBALS"))}),
        names,
        frozenset(name for op, name in named if op.startswith(("STORE_", "DELETE_"))),
        [name for op, name in named if op == "IMPORT_NAME"]
        + ([] if names.isdisjoint(_IMPORTERS) else sorted(names)),
        "DELETE_ATTR" in operations or not names.isdisjoint(_INTROSPECTION),
        not operations.isdisjoint({"MATCH_SEQUENCE", "MATCH_MAPPING"})
        or ("hasattr" in names and not names.isdisjoint(_PROTOCOLS))
        or ("type" in names and _asks_type(steps)),
        _names_in(
            steps, [b for a, b in pairwise(steps) if b.opname == "IS_OP" and not _is_single(a)]
        ),
        _names_in(steps, _making_sets(steps)),
    )


def place_of(slot: str, codes: Iterable[CodeType]) -> Place | None:
    """A line that sets the variable of a slot, or else one that reads it."""
    name = slot.rpartition(".")[2]
    found = [
        (not step.opname.startswith("STORE_"), code.co_filename, step.positions.lineno)
        for code in codes
        if not in_gymnasium(code.co_filename)
        for step in dis.get_instructions(code)
        if step.opcode in dis.hasname and step.argval == name
        if step.positions and step.positions.lineno
    ]
    return min(found)[1:] if found else None


def _is_single(step: dis.Instruction) -> bool:
    return step.opname == "LOAD_CONST" and (step.argval is None or type(step.argval) is bool)


def _making_sets(steps: list[dis.Instruction]) -> list[dis.Instruction]:
    starts = {_span(s)[0] for s in steps if s.opcode in dis.hasname and s.argval in _SET_MAKERS}
    calls = [step for step in steps if step.opname == "CALL" and _span(step)[0] in starts]
    return calls + [step for step in steps if step.opname == "SET_UPDATE"]


def _names_in(steps: list[dis.Instruction], outer: list[dis.Instruction]) -> frozenset[str]:
    """The names and the strings in the expressions of the `outer` instructions."""
    return frozenset(
        step.argval
        for start, end in map(_span, outer)
        for step in steps
        if type(step.argval) is str and step.opcode not in dis.haslocal
        if start <= _span(step)[0] and _span(step)[1] <= end
    )


def _span(step: dis.Instruction) -> tuple[tuple[int, ...], tuple[int, ...]]:
    line, last, column, end = (each or 0 for each in step.positions or (0, 0, 0, 0))
    return (line, column), (last, end)


def _asks_type(steps: list[dis.Instruction]) -> bool:
    """Whether `type(…)` of something other than `self` is followed by one of those names."""
    for place, (step, following) in enumerate(pairwise(steps)):
        if (step.opname, step.argval) == ("LOAD_GLOBAL", "type"):
            end = next((at for at in range(place, len(steps)) if steps[at].opname == "CALL"), place)
            is_of_self = following.argval == "self" and "CALL" in steps[place + 2].opname
            after = (each.argval for each in steps[end : end + 4] if each.opcode in dis.hasname)
            if not is_of_self and not _REPLACED.isdisjoint(after):
                return True
    return False
