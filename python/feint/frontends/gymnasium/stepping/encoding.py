"""From the values of a state to their keys. Equal keys have the same future.

A key is a plain value, or a tuple that begins with its form. Types, the order of a dict, and which
references share an object are all part of it. `decoding` makes the values again.
"""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from feint.frontends.gymnasium.stepping.constants import ABSENT
from feint.frontends.gymnasium.stepping.describing import text_of
from feint.frontends.gymnasium.stepping.forms import (
    LOCKS,
    SCALARS,
    by_type,
    form_of,
    is_librarys,
    is_timeless,
    root_of,
)
from feint.frontends.gymnasium.stepping.generators import GENERATORS, OWN_SEED, StandIn
from feint.frontends.gymnasium.stepping.holders import attribute, entry_of
from feint.frontends.gymnasium.stepping.layout import LOG, STATE, UNREAD, slot_of
from feint.frontends.gymnasium.stepping.patches import Maker
from feint.frontends.gymnasium.stepping.reals import WAY_OUT, Real, Reals
from feint.frontends.gymnasium.stepping.stand_ins import generator_in
from feint.frontends.gymnasium.stepping.stops import Outdated, Read, Unlisted, is_library
from feint.frontends.gymnasium.stepping.survey import Survey
from feint.frontends.gymnasium.stepping.tripwires import (
    LOGS,
    Log,
    RestoredSet,
    Sealed,
    Tick,
    Unknown,
)
from feint.frontends.gymnasium.stepping.walk import FEW_KEYS, Resident

Key = Any
UNSET = ("unset",)
CELL_STRIDE = 1 << 24
"""Objects are numbered within their cell, so that its key does not depend on the others."""

_PLAIN = frozenset({int, str, bytes, type(None)})
_WORDS = _PLAIN - {int}
"""What is its own key at every level."""
_FLOATS = frozenset({float, np.float64, np.float32, np.float16})
_SAME = frozenset({bool, np.bool_, *(np.dtype(c).type for c in np.typecodes["AllInteger"])})
_NUMBERS = (_FLOATS | _SAME | {int, Unknown, Real, Tick}) - {bool, np.bool_}


class Plan:
    """The attributes that are kept of the objects of one class, each with its slot and level."""

    def __init__(self, kind: type, parts: tuple[tuple[str, str, str], ...]) -> None:
        self.kind, self.parts, self.form = kind, parts, form_of(kind)
        self.names = tuple(name for name, _, _ in parts)
        self.is_simple = self.form == (object, {}, True)


class Plans:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._by_parts: dict[Hashable, Plan] = {}
        self.by_names: dict[Any, Plan] = {}
        self.simple: set[type] = set()

    def of(self, kind: type, names: tuple[str, ...], is_whole: bool) -> Plan:
        layout, traps = self._survey.layout, len(self._survey.layout.traps)
        self.require(kind)
        if hasattr(kind, "__del__"):
            what = f"keeps a {kind.__name__}, whose __del__ would run for each of feint's copies"
            raise Unlisted(what, "Remove __del__, or make the object in __init__")
        slots = [(name, slot_of(kind, name)) for name in names]
        parts = tuple((n, s, STATE if is_whole else layout.level(s, kind, n)) for n, s in slots)
        if len(layout.traps) > traps:
            raise Outdated
        kept = tuple(part for part in parts if part[2] != UNREAD)
        plan = self._by_parts.setdefault((kind, kept), Plan(kind, kept))
        self.simple |= {kind} if plan.is_simple else set()
        return self.by_names.setdefault((kind, names, is_whole), plan)

    def require(self, root: Any) -> None:
        """A class or a module may hold state too, so it must have been surveyed."""
        is_known = is_library(root.__name__) if isinstance(root, ModuleType) else is_librarys(root)
        if not is_known and id(root) not in self._survey.seen:
            known = self._survey.layout.classes
            if sum(each.__name__ == root.__name__ for each in known) > 3:
                what = f"makes the class {root.__name__} anew as it runs"
                raise Unlisted(what, "Define it at the top of its module")
            known.append(root)
            raise Outdated


class Encoder:
    """For one moment. `is_live` is for the real environment, with its real generators."""

    def __init__(
        self, survey: Survey, plans: Plans, *, is_live: bool = False, is_whole: bool = False
    ) -> None:
        """`is_whole` leaves nothing out, for a moment within a run."""
        self._survey, self._plans, self._residents = survey, plans, survey.residents
        self._is_live, self._is_whole = is_live, is_whole
        self._numbers: dict[int, Key] = {}
        self._shared: set[int] = set()
        self._memories: set[int] = set()
        self._next, self._slot, self._path = 0, "", ""
        self.objects: list[Any] = []
        """All that can change in what was encoded."""

    def all(self, parts: list[tuple[Any, str, str, str]]) -> list[Key]:
        """The keys of values, each given with its slot, its level and its path."""
        while True:
            keys, shared = [], len(self._shared)
            for place, (value, self._slot, level, self._path) in enumerate(parts):
                self._next = place * CELL_STRIDE
                is_word = type(value) in _WORDS
                keys.append(value if is_word else self._part(value, self._slot, level))
            if len(self._shared) == shared:
                return keys
            self._numbers, self._memories, self.objects = {}, set(), []

    def key(self, value: Any) -> Key:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind in _SAME:
            return "same", kind, value
        if known := self._residents.get(id(value)):
            return known
        if kind is tuple:
            return "tuple", *map(self.key, value)
        if kind in _FLOATS:
            return "float", kind, float(value).hex()
        if known := self._numbers.get(id(value)):
            if known[0] == "log":
                raise Read(known[1])
            return known
        if kind is list:
            self._number(value)
            key = self.key
            return "list", *[each if each is None else key(each) for each in value]
        if kind is np.ndarray:
            return self._array(value)
        if kind in self._plans.simple:  # A grid of such objects is the usual large state.
            names, values = tuple(variables := value.__dict__), variables.values()
            plan = self._plans.by_names.get((kind, names, self._is_whole))
            if plan is not None and plan.names == names and _WORDS.issuperset(map(type, values)):
                self._number(value)
                return "plain", plan, None, *values
        return _form(kind)(self, value)

    def _part(self, value: Any, slot: str, level: str) -> Key:
        kind = type(value)
        if level == LOG and not self._is_whole:
            if kind in _NUMBERS:
                return "number", slot
            if kind is Log:
                return "log", slot, value._held[1]
            if (kind := set if kind is RestoredSet else kind) in LOGS:
                if id(value) in self._numbers or id(value) in self._residents:
                    raise Read(slot)  # It could be read under its other name.
                self.objects.append(value)
                return self._numbers.setdefault(id(value), ("log", slot, kind))
        if kind is dict and 0 < len(value) <= FEW_KEYS and not self._is_whole:
            is_new = id(value) not in self._numbers and id(value) not in self._residents
            if is_new and set(map(type, value)) == {str}:
                self._number(value)
                level_of, slots = self._survey.layout.level, [entry_of(slot, k) for k in value]
                parts = map(self._part, value.values(), slots, map(level_of, slots))
                return "entries", tuple(value), *parts
        return self.key(value)

    def _number(self, value: Any) -> None:
        self._numbers[id(value)] = "again", self._next
        self._next += 1
        self.objects.append(value)

    def _array(self, value: np.ndarray) -> Key:
        root, flags = value if value.base is None else root_of(value), value.flags
        if not isinstance(root.base, bytes | None):
            self._refuse(root.base)
        if root is not value and (id(root) in self._shared or id(root) in self._residents):
            if not root.flags.forc:
                self._refuse(value)
            self._number(value)
            offset = value.ctypes.data - root.ctypes.data
            form = value.dtype, value.shape, value.strides, offset, flags.writeable
            return "view", self.key(root), *form
        if id(root) in self._memories:
            self._shared.add(id(root))  # Then all is encoded again.
        self._memories.add(id(root))
        self._number(value)
        self.objects += [root] * (root is not value)
        content = tuple(map(self.key, value.flat)) if value.dtype.hasobject else value.tobytes()
        order: Any = not flags.c_contiguous  # Whether it is Fortran's, or else the strides.
        if not flags.forc:  # They decide whether `reshape` gives a view or a copy.
            order = tuple(s * (n > 1) for s, n in zip(value.strides, value.shape, strict=True))
        return "array", content, value.dtype, value.shape, order, flags.writeable

    def _object(self, value: Any) -> Key:
        if value is ABSENT:
            return UNSET
        kind, form = type(value), form_of(type(value))
        variables = vars(value) if form.has_dict else {}
        if variables is value or id(variables) in self._numbers:  # A copy would not share it.
            self._refuse(value)
        if form.members:
            variables = {name: attribute(value, name) for name in form.members} | variables
        names = kind, tuple(variables), self._is_whole
        plan = self._plans.by_names.get(names) or self._plans.of(*names)
        is_built = form.base in (tuple, frozenset, *SCALARS)
        content = self._content(value, form.base) if is_built else None
        if is_built and not variables:
            return "record", plan, content
        self._number(value)
        if not is_built and form.base is not object:
            content = self._content(value, form.base)
        key = ["object", plan, content]
        for name, slot, level in plan.parts:
            each = variables[name]
            is_plain = level != LOG and type(each) in _PLAIN
            key.append(each if is_plain else self._part(each, slot, level))
        if plan.is_simple and _WORDS.issuperset(map(type, key[3:])):
            key[0] = "plain"
        return tuple(key)

    def _content(self, value: Any, base: Any) -> Key:
        """What the compiled class beneath an object holds."""
        if base in SCALARS:
            return self.key(base.__getnewargs__(value)[0])
        if base in (set, frozenset, dict, OrderedDict, defaultdict):
            self._check_hashes(value, base)
        if base in (set, frozenset):
            return tuple(map(self.key, self._sorted(base.__iter__(value))))
        if base in (dict, OrderedDict, defaultdict):
            extra = self.key(value.default_factory) if base is defaultdict else None
            return extra, *(self.key(each) for item in base.items(value) for each in item)
        if base in (list, tuple, bytearray, deque):
            extra = value.maxlen if base is deque else None
            return extra, *map(self.key, base.__iter__(value))
        return self._refuse(value) if base is np.ndarray else None

    def _check_hashes(self, value: Any, base: Any) -> None:
        """A restored set or dict would find an item that the real one has lost."""
        for each in base.__iter__(value):
            if type(type(each).__hash__) is FunctionType and not base.__contains__(value, each):
                name = type(each).__name__
                what = (
                    f"changes the hash of a {name} while a set or a dict in `{self._slot}` has it"
                )
                raise Unlisted(what, "Take it out before it changes", slot=self._slot)

    def _sorted(self, items: Iterable[Any]) -> list[Any]:
        def order(item: Any) -> str:
            if type(item) in _PLAIN:
                return repr(item)
            other = Encoder(
                self._survey, self._plans, is_live=self._is_live, is_whole=self._is_whole
            )
            other._numbers = {**self._numbers}
            return text_of(other.key(item))

        return sorted(items, key=order)

    def _set(self, value: Any) -> Key:
        self._number(value)
        return "set", *self._content(value, set)

    def _same(self, value: Any) -> Key:
        return "same", type(value), value

    def _root(self, value: Any) -> Key:
        if (stand_in := self._stand_in(value)) is not None:
            return stand_in
        self._plans.require(value)
        return self._same(value)

    def _stand_in(self, value: Any) -> Key | None:
        generator = generator_in(value)
        if type(generator) in GENERATORS and not self._is_live:
            raise Unlisted(*OWN_SEED, slot=self._slot)
        if (stand_in := self._survey.stand_ins.of(value, self._slot, self._path)) is None:
            return None
        key = "resident", Resident(stand_in, "a stand-in")
        # That of a generator depends on the slot, so `key` must not find it by its id.
        return self._residents.setdefault(id(stand_in) * (1 if generator is None else -1), key)

    def _function(self, value: Any) -> Key:
        if (stand_in := self._stand_in(value)) is not None:
            return stand_in
        kind = type(value)
        if kind is MethodType:
            return "call", MethodType, self.key(value.__func__), self.key(value.__self__)
        if kind is BuiltinFunctionType:
            if value.__self__ is None or type(value.__self__) is ModuleType:
                return self._same(value)
            return "call", getattr, self.key(value.__self__), value.__name__
        if is_library(value.__globals__.get("__name__")) and not value.__closure__:
            return self._same(value)
        home = self._residents.setdefault(
            -id(value.__globals__), ("resident", Resident(value.__globals__, "globals"))
        )
        self._number(value)
        parts = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)
        return "function", value.__code__, home, *map(self.key, parts)

    def _cell(self, value: CellType) -> Key:
        self._number(value)
        return "cell", self.key(attribute(value, "cell_contents"))

    def _partial(self, value: Any) -> Key:
        return "call", _partial, *map(self.key, (value.func, value.args, value.keywords))

    def _lock(self, value: Any) -> Key:
        """As in a `queue.Queue`. With one thread, a new lock is as good as any."""
        self._number(value)
        return "lock", LOCKS[type(value)]

    def _slice(self, value: slice) -> Key:
        return "call", slice, *map(self.key, (value.start, value.stop, value.step))

    def _tripwire(self, value: Any) -> Key:
        if not self._is_whole:
            raise value._stop()
        return "tripwire", type(value), value._held[:2]

    def _drawn(self, value: Any) -> Key:
        what = f"keeps a real number that it drew in `{self._slot}`, so its states are continuous"
        raise Unlisted(what, WAY_OUT, value.source.place)

    def _opaque(self, value: Any) -> Key:
        if (stand_in := self._stand_in(value)) is not None:
            return stand_in
        is_function = callable(value) and is_library(type(value).__module__)
        return self._same(value) if is_function else self._refuse(value)

    def _refuse(self, value: Any) -> Key:
        raise Unlisted(
            f"keeps a {type(value).__name__} in `{self._slot}`, whose state feint can't save",
            "Keep the state in numbers, arrays, containers and objects of Python classes",
            slot=self._slot,
        )


def _partial(function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return functools.partial(function, *given, **named)


@by_type
def _form(kind: type) -> Callable[[Encoder, Any], Key]:
    exact: dict[Any, Callable[[Encoder, Any], Key]] = {
        **dict.fromkeys((set, RestoredSet), Encoder._set),
        **dict.fromkeys((FunctionType, MethodType, BuiltinFunctionType), Encoder._function),
        **dict.fromkeys((Unknown, Log, Tick), Encoder._tripwire),
        **dict.fromkeys((Real, Reals), Encoder._drawn),
        **dict.fromkeys((Sealed, Maker), Encoder._opaque),
        **dict.fromkeys(LOCKS, Encoder._lock),
        CellType: Encoder._cell,
        functools.partial: Encoder._partial,
        slice: Encoder._slice,
    }
    if kind in exact:
        return exact[kind]
    if issubclass(kind, type | ModuleType):
        return Encoder._root
    if is_timeless(kind) and not issubclass(kind, StandIn):
        return Encoder._same
    is_open = form_of(kind).base is not None and not issubclass(kind, StandIn)
    return Encoder._object if is_open else Encoder._opaque
