"""What stands where something was left out of the state, and tells when it is needed after all."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from inspect import isroutine
from typing import Any, NoReturn

import numpy as np

from feint.frontends.gymnasium.stepping.reals import Real, is_number
from feint.frontends.gymnasium.stepping.stops import Alarm, Needed, Read, Stop, Unlisted, is_running

BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split()  # noqa: SIM905
COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_OTHERS = (
    "repr str bytes format hash bool len getitem setitem delitem iter next reversed contains "
    "neg pos abs invert complex int float index round trunc floor ceil divmod rdivmod enter exit "
    "copy deepcopy reduce_ex dir sizeof fspath getattr setattr delattr array array_ufunc "
    "array_function"
)


class Tripwire:
    """Rings on any use that a subclass does not define."""

    __slots__ = "_alarm", "_held"
    _alarm: Alarm
    _held: Any

    def __init__(self, alarm: Alarm, held: Any) -> None:
        _SET_ALARM(self, alarm)
        _SET_HELD(self, held)

    def _stop(self) -> Stop:
        raise NotImplementedError

    def _trip(self, *_: object, **__: object) -> NoReturn:
        self._alarm.ring(self._stop())

    __class__ = property(_trip)


_SET_ALARM, _SET_HELD = (vars(Tripwire)[name].__set__ for name in Tripwire.__slots__)
for _name in (*BINARY, *(f"r{each}" for each in BINARY), *COMPARISONS, *_OTHERS.split()):
    setattr(Tripwire, f"__{_name}__", Tripwire._trip)


class Trap:
    """Stands in a class for an attribute that was removed from its objects."""

    def __init__(self, alarm: Alarm, name: str, slot: str) -> None:
        self._alarm, self._name, self._slot = alarm, name, slot

    def __get__(self, instance: object, kind: type) -> NoReturn:
        if is_running():
            self._alarm.ring(Read(self._slot))
        raise AttributeError(f"{kind.__name__!r} object has no attribute {self._name!r}")


class Unknown(Tripwire):
    """A number that may be added to. It holds the slots from which it comes."""

    __slots__ = ()

    def _stop(self) -> Stop:
        return Read(*self._held)

    def __add__(self, other: Any = 0) -> Unknown:
        if type(other) is Unknown:
            return Unknown(self._alarm, tuple({*self._held, *other._held}))
        if not (is_number(other) or type(other) in (Real, Tick)):
            self._trip()
        # A new one, as a container takes an object for equal to itself without asking it.
        return Unknown(self._alarm, self._held)

    def __truediv__(self, other: Any) -> Unknown:
        return self.__add__() if is_number(other) and other else self._trip()

    def __round__(self, digits: int | None = None) -> Unknown:
        return self.__add__()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Unknown:
        if ufunc not in (np.add, np.subtract, np.multiply) or method != "__call__" or options:
            self._trip()
        return self.__add__(inputs[inputs[0] is self])

    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = __add__


class Log(Tripwire):
    """A list, a deque or a set that may be added to. It holds its slot and its type."""

    __slots__ = ()

    def _stop(self) -> Stop:
        return Read(self._held[0])

    def __getattr__(self, name: str) -> Any:
        if name not in _WRITES[self._held[1]]:
            self._trip()
        return _consume if name in ("extend", "update") else _ignore

    def __iadd__(self, items: Iterable[Any]) -> Log:
        self.extend(items)
        return self


_WRITES = {
    list: ("append", "extend", "clear"),
    deque: ("append", "appendleft", "extend", "clear"),
    set: ("add", "update", "discard", "clear"),
}
LOGS = frozenset(_WRITES)


def _ignore(*_: object) -> None:
    pass


def _consume(*iterables: Iterable[Any]) -> None:
    for each in iterables:
        deque(each, 0)  # A generator may draw, or do anything else.


class Sealed(Tripwire):
    """An object whose state can't be seen, or a file. It holds the original and its slot."""

    __slots__ = ()

    def _stop(self) -> Stop:
        original, slot = self._held
        kind = "a compiled function" if isroutine(original) else f"a {type(original).__name__}"
        way_out = "Keep the state in numbers, arrays, containers and objects of Python classes"
        return Unlisted(f"uses `{slot}`, {kind} that feint can't look into", way_out)

    __call__ = Tripwire._trip

    def __getattr__(self, name: str) -> Any:
        is_written = name in ("write", "flush") and hasattr(self._held[0], "writable")
        return _ignore if is_written else self._trip()


class Clock:
    """The number of steps so far, and the numbers for which the runs would have gone alike."""

    def __init__(self, now: int) -> None:
        self.now, self.low, self.high = now, 0, math.inf


class Tick(Tripwire):
    """`offset + sign * clock.now`, which may be compared. It holds these three and its slot."""

    __slots__ = ()

    def _stop(self) -> Stop:
        return Needed(self._held[3])

    def _linear(self, factor: int, added: Any) -> Tick:
        if type(added) is Unknown:
            return NotImplemented  # type: ignore[no-any-return]
        if type(added) is not int:
            self._trip()
        offset, sign, *rest = self._held
        return Tick(self._alarm, (factor * offset + added, factor * sign, *rest))

    def __add__(self, other: Any) -> Tick:
        return self._linear(1, other)

    def __sub__(self, other: Any) -> Tick:
        return self._linear(1, -other)

    def __rsub__(self, other: Any) -> Tick:
        return self._linear(-1, other)

    __radd__ = __add__

    def _compared(self, holds: Callable[[Any, Any], Any], bound: Any) -> Any:
        if not is_number(bound):
            self._trip()
        offset, sign, clock, _ = self._held
        if math.isfinite(meeting := (float(bound) - offset) * sign):
            for edge in {math.ceil(meeting), math.floor(meeting) + 1}:
                if holds(offset + sign * edge, bound) == holds(offset + sign * (edge - 1), bound):
                    continue
                if edge <= clock.now:
                    clock.low = max(clock.low, edge)
                else:
                    clock.high = min(clock.high, edge - 1)
        return holds(offset + sign * clock.now, bound)


def _comparison(holds: Callable[[Any, Any], Any]) -> Callable[[Tick, Any], Any]:
    return lambda tick, bound: tick._compared(holds, bound)


for _name in COMPARISONS:
    setattr(Tick, f"__{_name}__", _comparison(getattr(operator, _name)))


class Order:
    """A set's order depends on its past, which is no part of the state. So others are tried."""

    def __init__(self) -> None:
        self.is_reversed = self.is_filled_backwards = self.was_used = False
        self.filled: set[type] = set()
        """The types of the restored sets with several items."""

    def filling(self, kind: type, items: Iterable[Any]) -> list[Any]:
        """Of two items that compete for a place in a set, the first gets it."""
        if len(listed := list(items)) > 1:
            self.filled.add(kind)
        return listed[::-1] if self.is_filled_backwards else listed

    def clear(self) -> None:
        self.is_reversed = self.is_filled_backwards = self.was_used = False
        self.filled.clear()

    def others(self, are_sets_copied: bool) -> Iterator[None]:
        """Takes on each further order that the runs so far may depend on."""
        # Only a `RestoredSet` tells when it is gone through, and it does not when it is copied.
        is_unseen = self.filled - {set} or (self.filled and are_sets_copied)
        if self.was_used:
            self.is_reversed = True
            yield
        if is_unseen:
            self.is_reversed, self.is_filled_backwards = False, True
            yield
        self.clear()


class RestoredSet(set[Any]):
    """Gives its items in the present `Order`."""

    __slots__ = ("order",)
    order: Order

    def __iter__(self) -> Iterator[Any]:
        items = list(set.__iter__(self))
        self.order.was_used |= len(items) > 1
        return reversed(items) if self.order.is_reversed else iter(items)

    def pop(self) -> Any:
        for item in self:
            self.remove(item)
            return item
        return super().pop()

    def __reduce_ex__(self, _: object) -> Any:
        return restored_set, (list(set.__iter__(self)), _Shared(self.order))


class _Shared:
    """Passes through `copy.deepcopy` as it is."""

    def __init__(self, order: Order) -> None:
        self.order = order

    def __deepcopy__(self, _: object) -> _Shared:
        return self


def restored_set(items: Iterable[Any], order: Order | _Shared) -> RestoredSet:
    made = RestoredSet(items)
    made.order = order.order if isinstance(order, _Shared) else order
    return made


def _derived(method: Callable[..., Any]) -> Callable[..., Any]:
    def derived(self: RestoredSet, *others: Any) -> Any:
        result = method(self, *others)
        return restored_set(result, self.order) if type(result) is set else result

    return derived


for _name in ("copy", "union", "intersection", "difference", "symmetric_difference"):
    setattr(RestoredSet, _name, _derived(getattr(set, _name)))
for _name in ("or", "and", "sub", "xor", "ror", "rand", "rsub", "rxor"):
    setattr(RestoredSet, f"__{_name}__", _derived(getattr(set, f"__{_name}__")))
