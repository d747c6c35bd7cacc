"""What a front end can tell of a model without compiling it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Outline:
    """What a model declares, in the order of its file."""

    type: str
    """"mdp", "pomdp", "dtmc" or "lts"."""
    variables: dict[str, str]
    """Each variable's range: "bool", "int", "[0..10]", or "[0..N]" while a constant is open."""
    actions: tuple[str, ...]
    labels: tuple[str, ...]
    rewards: tuple[str, ...]
    """An empty name for a structure without one."""
    properties: tuple[str, ...] = ()
    """The names of the properties in a JANI file."""
