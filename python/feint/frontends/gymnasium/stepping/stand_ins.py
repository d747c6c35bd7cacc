"""Which values must not take part in a run, and what takes their place."""

from __future__ import annotations

import functools
import io
import pickle
import random
import sys
import weakref
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

from feint.frontends.gymnasium.stepping.calls import why_outside
from feint.frontends.gymnasium.stepping.forms import WRAPPERS, form_of, is_timeless
from feint.frontends.gymnasium.stepping.generators import GENERATORS, Home, StandIn
from feint.frontends.gymnasium.stepping.patches import PATCH_FOR, Generators
from feint.frontends.gymnasium.stepping.stops import Alarm, Unlisted, is_library
from feint.frontends.gymnasium.stepping.tripwires import Sealed

_CACHED: Any = type(functools.cache(abs))
_TRANSPARENT = type, ModuleType, FunctionType, CellType, *WRAPPERS


def generator_in(value: Any) -> Any:
    """The generator or the stand-in that a value is, or whose method it is; or None."""
    owner = value.__self__ if type(value) in (MethodType, BuiltinFunctionType) else value
    is_one = issubclass(type(owner), StandIn) or type(owner) in (*GENERATORS, random.SystemRandom)
    return owner if is_one and id(value) not in PATCH_FOR else None


class StandIns:
    def __init__(
        self, alarm: Alarm, generators: Generators, key_of: Callable[[Any], Hashable]
    ) -> None:
        """`key_of` gives equal keys to equal values."""
        self._alarm, self._generators, self._key_of = alarm, generators, key_of
        self._made: dict[Hashable, tuple[Any, Any]] = {}
        self._own: set[int] = set()
        self.run = object()
        """Differs from one run to the next."""
        self.met: list[tuple[Home, Any]] | None = None
        """If it is a list, it collects the generators that are asked about."""

    def of(self, value: Any, slot: str, path: str = "") -> Any:
        """The stand-in for a value, or None if it needs none. It is the same each time."""
        kind = type(value)
        if id(value) in PATCH_FOR:
            return PATCH_FOR[id(value)]
        if (generator := generator_in(value)) is not None:
            own = self._generator(generator, (slot, path))
            if generator is value:
                return own
            return self._once((own, value.__name__), None, lambda: _method(own, value.__name__))
        if id(value) in self._own:
            return value
        if kind is _CACHED and not is_library(value.__module__):
            return self._once(id(value), value, lambda: self._uncached(value))
        if id(value) in self._made or _is_sealed(value):
            return self._once(id(value), value, lambda: Sealed(self._alarm, (value, slot)))
        return None

    def wrapped(self, value: Any) -> Any:
        """What a value's stand-in still uses."""
        return value.__wrapped__ if type(value) is _CACHED else None

    def _generator(self, generator: Any, home: Home) -> StandIn:
        kind = next(each for each in GENERATORS if isinstance(generator, each))
        own = self._generators.of(kind, home)
        if issubclass(type(generator), StandIn):
            own.sources.add(generator)
        if self.met is not None and type(generator) is not random.SystemRandom:
            self.met.append((home, generator))
        return own

    def _once(self, key: Hashable, value: Any, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            self._made[key] = value, make()
            self._own.add(id(self._made[key][1]))
        return self._made[key][1]

    def _uncached(self, cached: Any) -> Callable[..., Any]:
        """A cache is state, unless its function always gives the same for the same arguments."""
        results: dict[Any, tuple[Any, object]] = {}

        def call(*given: Any, **named: Any) -> Any:
            # Objects count by their class alone: the real cache ignores how they change.
            arguments = (*given, *named, *named.values())
            key = tuple(type(e) if type(e).__hash__ is object.__hash__ else e for e in arguments)
            first, run = results.get(key, (None, None))
            if run is self.run and key == arguments:
                return first
            result = cached.__wrapped__(*given, **named)
            if run is not None and self._key_of(first) != self._key_of(result):
                what = (
                    f"caches `{cached.__name__}`, whose result depends on more than plain arguments"
                )
                self._alarm.ring(Unlisted(what, "Remove the cache"))
            results[key] = result if run is None else first, self.run
            return results[key][0]

        def clear() -> None:
            results.update({key: (first, object()) for key, (first, _) in results.items()})

        vars(call).update(cache_clear=clear, __wrapped__=cached.__wrapped__)
        return call


def _method(stand_in: StandIn, name: str) -> Callable[..., Any]:
    """One that feint lacks is refused only if it is called."""

    def draw(own: StandIn, /, *given: Any, **named: Any) -> Any:
        return getattr(own, name)(*given, **named)

    draw.__name__ = name
    return MethodType(draw, stand_in)


def _is_sealed(value: Any) -> bool:
    kind = type(value)
    if kind is BuiltinFunctionType:
        is_free = value.__self__ is None or type(value.__self__) is ModuleType
        is_foreign = is_free and not is_library(value.__module__)
        return is_foreign or (why_outside(value) is not None and value.__name__ != "id")
    if kind in weakref.ProxyTypes:  # A pickle of it would be one of its object.
        return True
    if is_timeless(kind) or issubclass(kind, _TRANSPARENT) or form_of(kind).base is not None:
        return False
    if issubclass(kind, io.IOBase):
        return not any(value is each for each in (sys.stdout, sys.stderr))
    is_trusted = is_library(kind.__module__) or "cython" in kind.__module__
    if not is_trusted or (callable(value) and not is_library(getattr(value, "__module__", "sys"))):
        return True
    try:
        pickle.dumps(value)
    except Exception:  # Its own code can raise anything.
        return True
    return False
