"""What `harden` reports."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feint.training.results import plain_fields


@dataclass(frozen=True)
class Verified:
    """The values of one policy, in the direction that the attacker pushes."""

    clean: float
    attacked: float
    """The worst case under the whole threat."""
    by_feature: dict[str, float | None]
    """The worst case through each observed feature alone; None if a limit hid it."""
    fgsm: float | None = None
    """Under the attack that "pia" trains against."""


@dataclass(frozen=True)
class HardenResult:
    path: Path
    property: str
    against: str
    direction: str
    before: Verified
    after: Verified
    improved: bool
    """If not, the file holds the given policy's weights."""
    complete: bool
    """If not, a limit cut the training short or hid a value."""
    history: tuple[dict[str, float], ...]
    """The verified "clean" and "attacked" value after each round, kept or not."""
    notes: tuple[str, ...]
    seconds: float

    def to_json(self) -> dict[str, Any]:
        return plain_fields(self)
