"""What an attacker may do, and the attacks that follow a fixed recipe."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from feint.model.names import unquoted
from feint.support.checks import whole_number
from feint.support.errors import UsageError, suggestion

MAX_EPSILON = 1_000_000
ALL = "all"

Features = str | Iterable[str] | Mapping[str, int]
"""Names, "all", text such as "fuel:2, x", or a mapping from names to their own ε."""


def parse_features(features: Features) -> dict[str, int | None]:
    """Each feature with its own ε, where it has one."""
    pairs: list[tuple[object, object]]
    if isinstance(features, Mapping):
        pairs = list(features.items())
    else:
        entries = features.split(",") if isinstance(features, str) else features
        if not isinstance(entries, Iterable):
            raise UsageError(f"Features must be names or 'all', not {features!r}.")
        parts = [str(entry).partition(":") for entry in entries if str(entry).strip()]
        pairs = [(name, own if colon else None) for name, colon, own in parts]
    parsed: dict[str, int | None] = {}
    for given, own in pairs:
        name = unquoted(str(given).strip())
        radius = None if own is None else whole_number(own, f"The ε of {name}", 0, MAX_EPSILON)
        if parsed.setdefault(name, radius) != radius:
            raise UsageError(f"The feature '{name}' is given twice, with different ε.")
    if not parsed:
        raise UsageError("Name at least one feature to attack, or 'all'.")
    return parsed


@dataclass(frozen=True, init=False)
class Threat:
    """Every way to add integers to the chosen features, within a norm.

    Args:
        features: variables that the policy observes, or "all". "fuel:2" has an ε of its own.
        epsilon: the bound for the features with none of their own.
        norm: under "linf" each offset is at most its ε. Under "l1" they also sum to at most the
            greatest ε.
        clip: keep what the policy sees within each variable's range.
    """

    epsilons: dict[str, int] = field(hash=False)
    """The ε of each feature; the key "all" stands for all that are not named."""
    norm: str
    clip: bool

    def __init__(
        self, features: Features, epsilon: int | None = None, norm: str = "linf", clip: bool = False
    ) -> None:
        shared = None if epsilon is None else whole_number(epsilon, "ε", 0, MAX_EPSILON)
        epsilons = {}
        for name, own in parse_features(features).items():
            if (radius := shared if own is None else own) is None:
                raise UsageError(f"'{name}' has no ε. Give --epsilon N, or write {name}:N.")
            epsilons[name] = radius
        if norm not in ("linf", "l1"):
            raise UsageError(f"There is no norm '{norm}'.{suggestion(str(norm), ['linf', 'l1'])}")
        object.__setattr__(self, "epsilons", epsilons)
        object.__setattr__(self, "norm", norm)
        object.__setattr__(self, "clip", bool(clip))

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.epsilons)

    @property
    def epsilon(self) -> int:
        """The greatest ε of any feature."""
        return max(self.epsilons.values())

    def to_json(self) -> dict[str, Any]:
        return {"features": dict(self.epsilons), "norm": self.norm, "clip": self.clip}


@dataclass(frozen=True, init=False)
class FGSM:
    """In each state, move each feature by its ε in the direction that lowers the top score."""

    threat: Threat

    def __init__(self, features: Features = ALL, epsilon: int = 1, *, clip: bool = False) -> None:
        object.__setattr__(self, "threat", Threat(features, epsilon, clip=clip))


@dataclass(frozen=True)
class Timed:
    """Where the policy cares, force the least preferred action that the threat can force.

    It cares where the greatest and the least probability of its softmax differ by `beta` or more.
    """

    threat: Threat
    beta: float

    def __post_init__(self) -> None:
        if not isinstance(self.threat, Threat):
            raise UsageError("A timed attack needs a Threat, as in Timed(threat, beta=0.5).")
        if not (isinstance(self.beta, numbers.Real) and 0 <= self.beta <= 1):
            raise UsageError(f"β must lie from 0 to 1, not {self.beta!r}.")
