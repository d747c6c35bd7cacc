"""Frozen dataclasses that are quick to define, for the modules that every analysis imports.

The standard decorator compiles six methods for each class, which would add a sixth to a small run.
Here it only collects the fields, and all classes share the code of those methods.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError, field, fields
from inspect import Parameter, Signature
from typing import Any, Literal, NoReturn, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(field_specifiers=(field,))
def dataclass(*, frozen: Literal[True], eq: bool = True) -> Callable[[type[_T]], type[_T]]:
    """As `dataclasses.dataclass`, for a class that defines none of the six methods itself."""

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or one is made from the signature, slowly.
        dataclasses.dataclass(cls, init=False, repr=False, eq=False)
        cls.__dataclass_params__.frozen = frozen  # Or no frozen dataclass could inherit from it.
        cls.__init__, cls.__repr__ = _initialiser(cls), _repr
        cls.__setattr__ = cls.__delattr__ = _refuse
        if eq:
            cls.__eq__, cls.__hash__ = _equality(cls)
        return cls

    return define


def _initialiser(cls: Any) -> Callable[..., None]:
    own = fields(cls)
    assert all(each.init and not each.kw_only and each.hash is None for each in own)
    signature = Signature([Parameter("self", Parameter.POSITIONAL_ONLY), *map(_parameter, own)])
    defaults = {each.name: each.default for each in own}
    factories = {f.name: f.default_factory for f in own if f.default_factory is not MISSING}
    required = {name for name, value in defaults.items() if value is MISSING} - factories.keys()
    has_post_init = hasattr(cls, "__post_init__")

    def initialise(self: Any, /, *by_place: object, **by_name: object) -> None:
        given = dict(zip(defaults, by_place, strict=False), **by_name)
        is_each_once = len(given) == len(by_place) + len(by_name)
        if not (is_each_once and required <= given.keys() <= defaults.keys()):
            signature.bind(self, *by_place, **by_name)  # It raises a TypeError that says why.
        vars(self).update(defaults, **given)
        for name, make in factories.items():
            if name not in given:
                vars(self)[name] = make()
        if has_post_init:
            self.__post_init__()

    initialise.__signature__ = signature  # type: ignore[attr-defined]
    return initialise


def _parameter(of: Field[Any]) -> Parameter:
    default = next(
        (d for d in (of.default, of.default_factory) if d is not MISSING), Parameter.empty
    )
    return Parameter(of.name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=of.type)


def _refuse(self: object, name: str, *_: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change field {name!r}")


def _repr(self: Any) -> str:
    shown = [f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr]
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _equality(cls: Any) -> tuple[Callable[[object, object], Any], Callable[[object], int]]:
    compared = [each.name for each in fields(cls) if each.compare]

    def values(self: object) -> tuple[object, ...]:
        return tuple([getattr(self, name) for name in compared])

    def equals(self: object, other: object) -> Any:
        return values(self) == values(other) if type(other) is type(self) else NotImplemented

    return equals, lambda self: hash(values(self))
