"""Large tables are not compared after each run. A guard notes the parts that the run takes."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from feint.frontends.gymnasium.stepping.constants import Constants
from feint.frontends.gymnasium.stepping.forms import is_timeless, root_of
from feint.frontends.gymnasium.stepping.stops import untraced
from feint.frontends.gymnasium.stepping.tripwires import BINARY, COMPARISONS

_MANY_PARTS, _MANY_BYTES = 300, 16_384


def is_large(value: Any) -> bool:
    if type(value) is np.ndarray:
        is_whole = value.nbytes == root_of(value).nbytes and not value.dtype.hasobject
        return is_whole and value.nbytes > _MANY_BYTES
    if type(value) not in (list, dict) or len(value) < 4:
        return False
    waiting = [value]
    for each in waiting:
        if type(each) is np.ndarray:
            waiting += [None] * min(each.nbytes * _MANY_PARTS // _MANY_BYTES, _MANY_PARTS)
        elif type(each) in (list, tuple, dict):
            waiting += islice(each.values() if type(each) is dict else each, _MANY_PARTS)
        if len(waiting) > _MANY_PARTS:
            return True
    return False


class Large:
    """A list, a dict or an array that has not changed so far."""

    def __init__(
        self,
        value: Any,
        slot: str,
        path: str,
        watch: Callable[[Large, Any, str], Constants],
        inner: Callable[[Large, Any, str], Any],
        unguard: Callable[[str], None],
        taken: dict[Constants, Large],
    ) -> None:
        """`watch` gives the constants in a part, and `inner` its own guard, if it is to have one.
        `taken` collects the constants of the current run."""
        self.value, self.slot, self.path, self.guard = value, slot, path, Guard(self)
        self.parts: dict[int, tuple[Any, Constants]] = {}
        self.guards: dict[int, Guard] = {}
        self._watch, self._inner, self._taken = watch, inner, taken
        self.unguard = partial(unguard, slot)
        self._first = _fingerprint(value)

    @untraced
    def take(self, part: Any, key: Any = None, may_guard: bool = False) -> Any:
        """What a run is to hold for this part."""
        if type(self.value) is np.ndarray and part is not self.value:
            if isinstance(part, np.ndarray | np.void) and part.base is not None:
                (shown := Constants()).add_array(np.asarray(part), self.slot)
                self._taken[shown] = self
        elif id(part) in self.parts:
            self._taken[self.parts[id(part)][1]] = self
        elif not is_timeless(type(part)):
            name = key.item() if isinstance(key, np.generic) else key
            path = self.path if part is self.value else f"{self.path}[{name!r}]"
            if may_guard and (guard := self._inner(self, part, path)) is not None:
                return self.guards.setdefault(id(part), guard)
            self.parts[id(part)] = part, (constants := self._watch(self, part, path))
            self._taken[constants] = self
        return part

    def holds(self) -> bool:
        """Whether all that was ever taken is as it was."""
        now = _fingerprint(self.value)
        is_same = len(now) == len(self._first) and all(map(_is_same, now, self._first))
        return is_same and all(constants.hold() for _, constants in self.parts.values())


def _fingerprint(value: Any) -> list[Any]:
    if type(value) is np.ndarray:
        return [zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)]
    return [*value, *value.values()] if type(value) is dict else list(value)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) is int and one == other)


class Guard:
    """Behaves as the value. Any use but the look-up of a part takes the whole."""

    __slots__ = ("_large",)
    _large: Large

    def __init__(self, large: Large) -> None:
        object.__setattr__(self, "_large", large)

    def __getitem__(self, key: Any) -> Any:
        large = self._large
        if key.__class__ is slice and type(large.value) is list:
            return _whole(self)[key]
        part = large.value[key]
        return large.guards[at] if (at := id(part)) in large.guards else large.take(part, key, True)

    def __len__(self) -> int:
        return len(self._large.value)

    def __contains__(self, item: Any) -> bool:
        value = self._large.value
        return item in (value if type(value) is dict or _is_plain(item) else _whole(self))

    def __getattr__(self, name: str) -> Any:
        value = self._large.value
        if name.startswith("__array_"):  # Then NumPy asks `__array__`.
            raise AttributeError(name)
        if name == "get" and type(value) is dict:
            return lambda key, default=None: self[key] if key in value else default
        return getattr(value if name in ("shape", "ndim", "size", "dtype") else _whole(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(_whole(self), dtype, copy=copy)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._large.value)

    __hash__ = None  # type: ignore[assignment]


def _is_plain(item: Any) -> bool:
    return all(map(_is_plain, item)) if type(item) is tuple else is_timeless(type(item))


def _whole(value: Any) -> Any:
    return value._large.take(value._large.value) if type(value) is Guard else value


def _added_to(guard: Guard, other: Any) -> Any:
    if isinstance(other, list):  # Python asks the guard before a list's own `+=`.
        guard._large.unguard()
    return other + _whole(guard)


def _forward(name: str, function: Callable[..., Any], *, is_reflected: bool = False) -> None:
    def method(*operands: Any) -> Any:
        return function(*map(_whole, operands[::-1] if is_reflected else operands))

    setattr(Guard, f"__{name}__", method)


for _name in BINARY:
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", getattr(operator, f"__{_name}__"), is_reflected=True)
    _forward(f"i{_name}", getattr(operator, f"__i{_name}__"))
Guard.__radd__ = _added_to  # type: ignore[attr-defined]
for _name in (*COMPARISONS, "setitem", "delitem", "neg", "pos", "abs", "invert"):
    _forward(_name, getattr(operator, f"__{_name}__"))
for _function in (iter, reversed, repr, str, format, bool, setattr):
    _forward(_function.__name__, _function)
_forward("reduce_ex", lambda value, protocol: value.__reduce_ex__(protocol))
