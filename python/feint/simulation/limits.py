"""Checks of numeric and named options, with messages that name the option."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import TypeVar, cast

from feint.support.errors import UsageError, suggestion

T = TypeVar("T")


def whole(name: str, value: object, least: int, most: int = 10**9) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise UsageError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        raise UsageError(f"{name} must be from {least} to {most:,}, not {value}.")
    return int(value)


def share(name: str, value: object, meaning: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise UsageError(f"{name} must be from 0 to 1, not {value!r}.{meaning}")
    return float(value)


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise UsageError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def one_of(name: str, value: str, known: Sequence[str]) -> str:
    if value not in known:
        raise UsageError(f"There is no {name} '{value}'.{suggestion(str(value), known)}")
    return value


def listed(name: str, values: T | Iterable[T]) -> list[T]:
    """One value or several, as a list without repeats."""
    one = isinstance(values, str) or not isinstance(values, Iterable)
    several = [cast(T, values)] if one else list(cast(Iterable[T], values))
    if not several:
        raise UsageError(f"Give at least one value for {name}.")
    return list(dict.fromkeys(several))
