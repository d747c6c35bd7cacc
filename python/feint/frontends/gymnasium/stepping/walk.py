"""Goes through the objects that a root reaches, and sorts their variables for a `Survey`."""

from __future__ import annotations

import enum
import functools
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from feint.frontends.gymnasium.stepping import holders
from feint.frontends.gymnasium.stepping.constants import ABSENT, Constants, Holder
from feint.frontends.gymnasium.stepping.forms import (
    CONTAINERS,
    WRAPPERS,
    form_of,
    is_librarys,
    is_timeless,
    root_of,
)
from feint.frontends.gymnasium.stepping.guards import Large, is_large
from feint.frontends.gymnasium.stepping.layout import SEED, STATE, class_slot
from feint.frontends.gymnasium.stepping.patches import running
from feint.frontends.gymnasium.stepping.stops import is_library

if TYPE_CHECKING:
    from feint.frontends.gymnasium.stepping.survey import Survey

FEW_KEYS = 32
"""A dict with at most so many names for keys has a slot for each."""


class Cell(NamedTuple):
    """A variable that is part of the state."""

    holder: Holder
    name: str
    slot: str
    level: str
    path: str


class Swap(NamedTuple):
    """A variable that holds a stand-in while the environment is lent."""

    holder: Holder
    name: str
    path: str
    original: Any
    stand_in: Any


class Resident:
    """An object that a state may refer to, and how a run is handed it."""

    def __init__(self, value: Any, path: str, take: Callable[[], object] | None = None) -> None:
        self.value, self.path, self.take = value, path, take


class Walk:
    """Breadth first, so that each object gets its shortest path as its name."""

    def __init__(
        self,
        survey: Survey,
        constants: Constants,
        seen: dict[int, Any],
        within: Large | None = None,
        part: Any = None,
    ) -> None:
        self._survey, self._constants, self._seen = survey, constants, seen
        self._within, self._part = within, part
        self.waiting: deque[tuple[Any, str, str]] = deque()

    def run(self, value: Any, slot: str, path: str) -> None:
        self.waiting.append((value, slot, path))
        while self.waiting:
            value, slot, path = self.waiting.popleft()
            is_known = id(value) in self._seen or id(value) in self._survey.seen
            if not (is_known or is_timeless(type(value))):
                self._visit(value, slot, path)
            elif not is_known and issubclass(type(value), enum.Enum):
                self._enum(value, slot, path)

    def variable(self, holder: Holder, name: str) -> bool:
        """Whether it varies."""
        survey, layout = self._survey, self._survey.layout
        value, slot, path = holder.get(name, ABSENT), holder.slot(name), f"{holder.path}.{name}"
        if name == SEED:
            layout.vary(slot)
        if self._within is None and slot in layout.levels:
            if not survey.is_closed:
                level = layout.level(slot, holder.kind, name)
                survey.cells.append(Cell(holder, name, slot, level, path))
                return True
            survey.is_stale = True
        self._constants.add_variable(holder, name)
        if value is ABSENT:
            return False
        if self._within is None and issubclass(type(value), tuple | float):
            survey.named.append((name, value, path))
        stand_in = survey.stand_ins.of(value, slot, path)
        if stand_in is None and self._may_guard(value, slot):
            if survey.is_closed and id(value) not in survey.large:
                survey.is_stale = True
            else:
                stand_in = survey.guarded(value, slot, path)
        if stand_in is None:
            self.waiting.append((value, slot, path))
            return False
        self.waiting.append((survey.stand_ins.wrapped(value), slot, path))
        if not survey.is_closed:
            survey.swaps.append(Swap(holder, name, path, value, stand_in))
            return False
        if id(value) in survey.large:
            survey.large[id(value)].take(value)
        self._outdate()
        return False

    def _may_guard(self, value: Any, slot: str) -> bool:
        is_free = self._within is None and id(value) not in self._survey.seen
        layout = self._survey.layout
        is_free &= layout.allows_tripwires and slot not in layout.unguarded
        return is_free and is_large(value)

    def _outdate(self) -> None:
        self._survey.is_stale = True
        if self._within is not None:
            self._survey.unguard(self._within.slot)

    def _visit(self, value: Any, slot: str, path: str) -> None:
        survey, kind = self._survey, type(value)
        if self._within is not None and issubclass(kind, type | ModuleType):
            return survey.walk.waiting.append((value, slot, path))
        if survey.stand_ins.of(value, slot) is not None:
            # Its container is part of the state from now on, and so is made with the stand-in.
            if self._within is None and survey.layout.levels.get(slot) != STATE:
                survey.layout.levels[slot] = STATE
                self._outdate()
            elif self._within is not None:
                self._outdate()
            return None
        is_inner = self._within is not None and self._part is self._within.value
        if id(value) in survey.large and not (is_inner and survey.large[id(value)].slot == slot):
            survey.unguard(survey.large[id(value)].slot)
        if id(value) in survey.copied:
            self._outdate()
        self._seen[id(value)] = value
        if issubclass(kind, type):
            self._class(value)
        elif issubclass(kind, ModuleType):
            survey.add_module(value)
        elif kind is BuiltinFunctionType:
            self._items([value.__self__] * (type(value.__self__) is not ModuleType), slot, path)
        elif kind in (tuple, frozenset):
            self._items(value, slot, path)
        elif issubclass(kind, WRAPPERS):
            self._items(gc.get_referents(value), slot, path)
        else:
            self._mutable(value, slot, path)
        return None

    def _mutable(self, value: Any, slot: str, path: str) -> None:
        kind, within, part = type(value), self._within, self._part
        take = None if within is None else functools.partial(within.take, part)
        if not issubclass(kind, tuple | int | float | str):
            self._survey.residents.setdefault(id(value), ("resident", Resident(value, path, take)))
        if kind is FunctionType:
            return self._function(value)
        if kind is CellType:
            self.variable(holders.of_closure(value, slot, path), "cell_contents")
            return None
        if (form := form_of(kind)).base is None:
            if value is not sys.stdout and value is not sys.stderr and not callable(value):
                self._constants.add_opaque(value, slot)
            return None
        if form.base is np.ndarray:
            self._constants.add_array(value, slot)
            self._items(value.ravel().tolist() if value.dtype.hasobject else (), slot, path)
            if value.base is not None and value is not (within and within.value):
                self.waiting.append((root_of(value), slot, f"{path}.base"))
        elif kind is dict and 0 < len(value) <= FEW_KEYS and set(map(type, value)) == {str}:
            self._constants.add_container(value, slot, keys_only=True)
            for name in value:
                self.variable(holders.of_dict(value, slot, path), name)
        elif form.base in CONTAINERS:
            self._constants.add_container(value, slot)
            self._items(value.values() if isinstance(value, dict) else value, slot, path)
            self._items(value if isinstance(value, dict) else (), slot, f"{path}.keys")
            self._items([getattr(value, "default_factory", None)], slot, f"{path}.default")
        elif form.base in (tuple, frozenset):
            self._items(value, slot, path)
        for name in form.members:
            self.variable(holders.of_members(value, path), name)
        if form.has_dict:
            if isinstance(value, gym.Env | gym.Space) and not isinstance(value, gym.Wrapper):
                _make_generator(value)
            self._constants.add_object(value)
            self._holder(holders.of_object(value, path), vars(value))
        self.waiting.append((kind, "", ""))
        return None

    def _holder(self, holder: Holder, variables: Any, skipped: Iterable[str] = ()) -> None:
        prefix, levels = holder.slot(""), self._survey.layout.levels
        known = [slot.removeprefix(prefix) for slot in levels if slot.startswith(prefix)]
        names = dict.fromkeys([*variables, *filter(str.isidentifier, known)])
        varying = [n for n in names if n not in skipped and self.variable(holder, n)]
        self._constants.add_names(holder, variables.keys(), varying)

    def _items(self, items: Iterable[Any], slot: str, path: str) -> None:
        for index, each in enumerate(items):
            if type(each) not in (int, float, str, bool, type(None)):
                self.waiting.append((each, slot, f"{path}[{index}]"))

    def _enum(self, value: Any, slot: str, path: str) -> None:
        self._seen[id(value)] = value
        self._holder(holders.of_object(value, path), vars(value), ["__objclass__"])
        self.waiting.append((type(value), "", ""))

    def _class(self, kind: type) -> None:
        variables = vars(kind)
        if is_librarys(kind):
            return
        if kind.__module__.startswith("gymnasium."):
            self._items([variables.get("metadata")], class_slot(kind, "metadata"), kind.__name__)
        else:
            # Python's and the enums' own records are left alone.
            mark, watched = (
                "_" if issubclass(kind, enum.Enum) else "__",
                (FunctionType, int, *WRAPPERS),
            )
            marked = (name for name in variables if name.startswith(mark) and name.endswith(mark))
            records = {name for name in marked if not isinstance(variables[name], watched)}
            self._holder(holders.of_class(kind), variables, records)
        self._items([*kind.__bases__, type(kind)], "", "")

    def _function(self, function: FunctionType) -> None:
        path = function.__qualname__
        if is_library(function.__globals__.get("__name__")):
            inner = gc.get_referents(*function.__closure__ or (), vars(function))
            return self._items(filter(_is_users, inner), path, path)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name != "__class__":
                self.waiting.append((cell, f"{name} in {function.__name__}", f"{path}.{name}"))
        for name in ("__defaults__", "__kwdefaults__"):
            defaults = getattr(function, name) or ()
            values = defaults.values() if isinstance(defaults, dict) else defaults
            if not all(is_timeless(type(each)) for each in values):
                self.variable(holders.of_defaults(function), name)
        return self._holder(holders.of_function(function), vars(function))


def _is_users(value: Any) -> bool:
    """Whether a library's function may pass a call on to the user's code through this."""
    if type(value) is MethodType:
        return not is_library(type(value.__self__).__module__)
    return type(value) in (FunctionType, functools.partial)


def _make_generator(value: Any) -> None:
    """Creates `np_random` now. Gymnasium would on first use, which would pass for state."""
    own, running.generators = running.generators, None  # It stays, so it must be a real one.
    try:
        if isinstance(value, gym.Env):
            _ = value.np_random
        elif vars(value).get("_np_random", ABSENT) is None:
            vars(value)["_np_random"] = np.random.default_rng()
    finally:
        running.generators = own
