"""Finds all that the environment's code can reach, and parts what varies from what does not.

The roots are the layers, the caller's functions, and the globals of all code that has run. The walk
stops at the variables that are known to vary. What it finds is resident: one object serves all
states, and each run is followed by the proof that it has not changed.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable
from types import (
    CodeType,
    ModuleType,
)
from typing import Any

import numpy as np

from feint.frontends.gymnasium.stepping import holders
from feint.frontends.gymnasium.stepping.constants import Constants
from feint.frontends.gymnasium.stepping.forms import (
    root_of,
)
from feint.frontends.gymnasium.stepping.guards import Large, is_large
from feint.frontends.gymnasium.stepping.layout import UNREAD, Layout
from feint.frontends.gymnasium.stepping.stand_ins import StandIns
from feint.frontends.gymnasium.stepping.stops import is_library, untraced
from feint.frontends.gymnasium.stepping.uses import uses_of
from feint.frontends.gymnasium.stepping.walk import Cell, Resident, Swap, Walk

_BY_NAME = frozenset({"getattr", "setattr", "vars", "__dict__", "attrgetter"})
_NAMED = [(n, getattr(m, n), f"{m.__name__}.{n}") for m in (math, np) for n in ("inf", "nan")]


class Survey:
    def __init__(
        self,
        roots: Iterable[tuple[Any, str]],
        inert: Iterable[Any],
        layout: Layout,
        stand_ins: StandIns,
    ) -> None:
        self.layout, self.stand_ins = layout, stand_ins
        self.cells: list[Cell] = []
        self.swaps: list[Swap] = []
        self.constants = Constants()
        self.residents: dict[int, Any] = {}
        """By id, the key of each resident and of each stand-in for one."""
        self.large: dict[int, Large] = {}
        self.memories: dict[int, Large] = {}
        """The large arrays, by the id of the array that owns their memory."""
        self.taken: dict[Constants, Large] = {}
        self.copied: dict[int, Any] = {}
        """The objects of which the first state holds copies. No resident may refer to one."""
        self.named: list[tuple[str, Any, str]] = list(_NAMED)
        """The constant tuples and floats, each with its name and its path."""
        self.is_stale = False
        """The layout has changed, or something was found too late to be treated rightly."""
        self.is_closed = False
        self.seen: dict[int, Any] = {}
        self._modules: dict[int, ModuleType] = {}
        self._globals: set[tuple[int, str]] = set()
        self._names: set[str] = set()
        self._stored: set[str] = set()
        for each in inert:
            self.seen[id(each)] = each
            self.residents[id(each)] = "resident", Resident(each, type(each).__name__)
        self.walk = Walk(self, self.constants, self.seen)
        for value, path in (*roots, *((each, "") for each in layout.classes)):
            self.walk.run(value, path, path)
        for code, variables in sorted(layout.codes.values(), key=lambda each: each[0].co_qualname):
            self.add_code(code, variables)
        self.cells.sort(key=lambda cell: cell.path)
        self.is_closed = True

    def add(self, value: Any, path: str = "") -> None:
        """A module, or another root that appears in the middle of a run."""
        self.walk.run(value, path, path)
        self.constants.seal()

    def add_code(self, code: CodeType, variables: dict[str, Any]) -> None:
        self.layout.codes[id(code)] = code, variables
        uses = uses_of(code)
        if self.layout.allows_traps and uses.misses_traps:
            self.layout.allows_traps = False
            self.is_stale |= self.layout.rise_all(UNREAD)
        if self.layout.allows_tripwires and uses.misses_tripwires:
            self.layout.allows_tripwires, self.is_stale = False, True
        self.is_stale |= self.layout.add_identified(uses.identified)
        self.layout.copied |= uses.copied
        self._names |= uses.names
        self._stored |= uses.stored
        for name in uses.globals:
            if name in variables or name in uses.stored or name in self.layout.levels:
                self._add_global(variables, name)
        package = str(variables.get("__package__") or "").split(".")
        for name in uses.imports:  # It may be relative.
            for depth in range(len(package) + 1):
                for each in (name, name.partition(".")[0]):
                    module = sys.modules.get(".".join(filter(None, [*package[:depth], each])))
                    self.walk.waiting.append((module, "", ""))
        for module in list(self._modules.values()):
            self._add_attributes(module)
        self.walk.run(None, "", "")
        for name, value, path in self.named:  # Otherwise a state would hold an equal one.
            if name in self.layout.identified and id(value) not in self.residents:
                self.residents[id(value)] = "resident", Resident(value, path)
                self.is_stale |= self.is_closed
        if self.is_closed:
            self.constants.seal()

    def add_module(self, module: ModuleType) -> None:
        self._modules[id(module)] = module
        self.constants.add_names(holders.of_globals(vars(module)), vars(module).keys(), ())
        self._add_attributes(module)

    def _add_attributes(self, module: ModuleType) -> None:
        names: Iterable[str] = self._names
        if _is_framework(module.__name__):
            names = self._stored
        elif self._names & _BY_NAME:
            names = [name for name in vars(module) if not name.startswith("__")]
        for name in sorted(names):
            if name in vars(module) or (name in self._stored and name in self.layout.levels):
                self._add_global(vars(module), name)

    def _add_global(self, variables: dict[str, Any], name: str) -> None:
        if (id(variables), name) not in self._globals and name != "__dict__":
            self._globals.add((id(variables), name))
            self.walk.variable(holders.of_globals(variables), name)

    def guarded(self, value: Any, slot: str, path: str) -> Any:
        if id(value) not in self.large:
            large = self.large[id(value)] = Large(
                value, slot, path, self._watch, self._inner, self.unguard, self.taken
            )
            key = "resident", Resident(large.guard, path)
            self.residents[id(value)] = self.residents[id(large.guard)] = key
            if type(value) is np.ndarray:
                self.memories[id(root := root_of(value))] = large
                whole = Resident(root, path, functools.partial(large.take, value))
                self.residents.setdefault(id(root), ("resident", whole))
        return self.large[id(value)].guard

    def unguard(self, slot: str) -> None:
        self.layout.unguarded.add(slot)
        self.is_stale = True

    @untraced
    def _watch(self, large: Large, part: Any, path: str) -> Constants:
        Walk(self, constants := Constants(), {}, large, part).run(part, large.slot, path)
        self.add(None)
        constants.seal()
        return constants

    @untraced
    def _inner(self, large: Large, part: Any, path: str) -> Any:
        """A guard for a large part of a large value, unless it is known under another name."""
        is_known = id(part) in self.residents or id(part) in self.copied
        if id(part) in self.large or (not is_known and is_large(part)):
            return self.guarded(part, large.slot, path)
        return None


def _is_framework(module: str) -> bool:
    return is_library(module) or module.partition(".")[0] == "gymnasium"
