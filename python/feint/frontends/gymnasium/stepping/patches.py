"""Puts the stand-ins for generators in the place of the functions of `random` and `np.random`."""

from __future__ import annotations

import builtins
import copy
import ctypes
import random
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from feint.frontends.gymnasium.stepping.generators import STAND_INS, Home, StandIn
from feint.frontends.gymnasium.stepping.twins import TOLD_SEED, TRIAL_SEED, comes_from
from feint.frontends.gymnasium.stepping.ways import Ways

LOCK = threading.RLock()
"""Modules and classes are shared, so one environment is lent at a time."""
GLOBALS: dict[type, Home] = {
    np.random.RandomState: ("np.random", ""),
    random.Random: ("random", ""),
}
"""The homes of the generators behind the functions of these two modules."""
_NEW = "a new generator", ""
REPEATING = "a generator with the seed of another", ""


class Generators:
    """The stand-ins. They all draw alike, but each home has its own, to tell which are used."""

    def __init__(self, ways: Ways) -> None:
        self._ways = ways
        self._made: dict[tuple[type, Home], StandIn] = {}

    def of(self, kind: type, home: Home) -> StandIn:
        if (kind, home) not in self._made:
            self._made[kind, home] = STAND_INS[kind](self._ways, home)
        return self._made[kind, home]

    def new(self, kind: type, seeds: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        """What a run gets for a new generator. `make` gives the real one."""
        given, trial = [each for each in seeds if each is not None], self._ways.trial
        if given and all(issubclass(type(each), StandIn) for each in given):
            return given[0] if given[0].kind is kind else self.of(kind, given[0].home)
        if comes_from(TOLD_SEED, given):
            return self.of(kind, REPEATING)
        if given and (trial is None or not comes_from(TRIAL_SEED, given)):
            return make()
        if trial is None:
            return self.of(kind, _NEW)
        made = STAND_INS[kind](self._ways, _NEW)
        if given:
            trial.add(made, make())
        return made

    def used(self) -> set[Home]:
        """The homes of the generators that may have drawn."""
        found = [each for each in self._made.values() if each.has_drawn]
        for each in found:
            found += each.sources.difference(found)
        return {each.home for each in found}


class _Running(threading.local):
    generators: Generators | None = None


running = _Running()
"""Holds the stand-ins while this thread runs an environment. Elsewhere, patches change nothing."""


class _Global:
    """The owner of the patched functions of a module. They are methods, as the real ones are, so
    a class does not bind them again, and `copy.deepcopy` asks for a copy of their generator."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def stand_in(self) -> StandIn | None:
        own = running.generators
        return None if own is None else own.of(self._kind, GLOBALS[self._kind])

    def __deepcopy__(self, _: object) -> _Global:
        copy.deepcopy(self.stand_in())
        return self


def _drawing(kind: type, name: str, usual: Any) -> Callable[..., Any]:
    def draw(owner: _Global, /, *given: Any, **named: Any) -> Any:
        own = owner.stand_in()
        return (usual if own is None else getattr(own, name))(*given, **named)

    return MethodType(draw, _Global(kind))


class Maker:
    """A class or a function that makes generators. With no seed, it gives the stand-in."""

    def __init__(self, usual: Any, kind: type, *, tells_seed: bool = False) -> None:
        self._usual, self._kind, self._tells_seed = usual, kind, tells_seed

    def __call__(self, *given: Any, **named: Any) -> Any:
        make, seeds = partial(self._usual, *given, **named), (*given, *named.values())
        if running.generators is None:
            return make()
        if not self._tells_seed:
            return running.generators.new(self._kind, seeds, make)
        seed = next((each for each in seeds if each is not None), TOLD_SEED)
        return running.generators.new(self._kind, seeds, lambda: make()[0]), seed

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._usual)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._usual)

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (self._usual,)

    def __or__(self, other: Any) -> Any:
        return self._usual | other

    __ror__ = __or__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)


def _quiet(*values: object, file: Any = None, **options: Any) -> None:
    """Each step runs many times, and what it prints would bury the result."""
    is_terminal = any(file is each for each in (None, sys.stdout, sys.stderr))
    if running.generators is None or not is_terminal:
        _PRINT(*values, file=file, **options)


def _methods(module: Any, kind: type) -> dict[str, Any]:
    names = (name for name in dir(kind) if name in vars(module) and not name.startswith("_"))
    return {name: _drawing(kind, name, getattr(module, name)) for name in names}


_PRINT = print
_Legacy, _Generator = np.random.RandomState, np.random.Generator
_PATCHES: list[tuple[dict[str, Any], dict[str, Any]]] = [
    (
        vars(np.random),
        _methods(np.random, _Legacy)
        | {name: _drawing(_Legacy, "random", np.random.random) for name in ("ranf", "sample")}
        | {
            "default_rng": Maker(np.random.default_rng, _Generator),
            "RandomState": Maker(_Legacy, _Legacy),
        },
    ),
    (
        vars(random),
        _methods(random, random.Random) | {"Random": Maker(random.Random, random.Random)},
    ),
    (vars(seeding), {"np_random": Maker(seeding.np_random, _Generator, tells_seed=True)}),
    (vars(builtins), {"print": _quiet}),
]
_USUAL = [{name: variables[name] for name in patches} for variables, patches in _PATCHES]
PATCH_FOR = {
    id(each): patch
    for (_, patches), usual in zip(_PATCHES, _USUAL, strict=True)
    for name, patch in patches.items()
    for each in (usual[name], patch)
}
"""By id, for a function that was imported by name, or kept in a variable."""


def patch_modules() -> Callable[[], None]:
    """Gives the function that undoes it."""
    before = [dict(zip(own, map(there.get, own), strict=True)) for there, own in _PATCHES]
    for variables, patches in _PATCHES:
        variables.update(patches)

    def undo() -> None:
        for (variables, _), usual in zip(_PATCHES, before, strict=True):
            variables.update(usual)

    return undo


def global_generators() -> list[tuple[Home, Any]]:
    numpy = _Generator(np.random.get_bit_generator())  # type: ignore[attr-defined]
    return [(GLOBALS[_Legacy], numpy), (GLOBALS[random.Random], vars(random)["_inst"])]


def global_draws() -> object:
    """Changes when the real global generator of NumPy or of PyTorch draws."""
    source, torch = np.random.get_bit_generator(), sys.modules.get("torch")  # type: ignore[attr-defined]
    if type(source) is np.random.MT19937:  # Its `state` takes longer than many a step.
        state = ctypes.string_at(source.ctypes.state_address, 4 * 625)
    else:
        state = repr(source.state).encode()
    return state, torch and hasattr(torch, "get_rng_state") and bytes(torch.get_rng_state().numpy())
