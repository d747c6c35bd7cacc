"""Turns a result that is a dataclass into what JSON can hold."""

from __future__ import annotations

import math
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any


def plain_fields(result: Any, *without: str) -> dict[str, Any]:
    """The fields that are not None, nor named in `without`."""
    fields = vars(result).items()
    return {name: to_plain(v) for name, v in fields if v is not None and name not in without}


def to_plain(value: Any) -> Any:
    if hasattr(value, "to_json"):
        return value.to_json()
    if is_dataclass(value):
        return plain_fields(value)
    if isinstance(value, dict):
        return {key: to_plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(entry) for entry in value]
    is_text = isinstance(value, Path) or (isinstance(value, float) and math.isinf(value))
    return str(value) if is_text else value
