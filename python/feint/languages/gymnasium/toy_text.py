"""Names for the variables, labels and actions of Gymnasium's own tabular environments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv


class Conventions(NamedTuple):
    actions: list[str] | None = None
    variables: Callable[[int], Mapping[str, int]] | None = None
    labels: Mapping[str, Callable[[int], bool]] = {}
    fall_reward: float | None = None


def conventions(env: Any, states: int, actions: int) -> Conventions:
    """Nothing is known of any other environment, nor of a subclass with other spaces."""
    if isinstance(env, FrozenLakeEnv) and (states, actions) == (env.nrow * env.ncol, 4):
        cells = np.ravel(env.desc)
        return Conventions(
            ["left", "down", "right", "up"],
            _named(("row", "col"), lambda s: divmod(s, env.ncol)),
            {"hole": lambda s: cells[s] == b"H", "goal": lambda s: cells[s] == b"G"},
        )
    if isinstance(env, CliffWalkingEnv) and (states, actions) == (env.shape[0] * env.shape[1], 4):
        return Conventions(
            ["up", "right", "down", "left"],
            _named(("row", "col"), lambda s: divmod(s, env.shape[1])),
            {"goal": lambda s: s == states - 1},
            fall_reward=-100,
        )
    if isinstance(env, TaxiEnv) and (states, actions) == (500, 6):
        decode = _named(("row", "col", "passenger", "destination"), env.decode)
        return Conventions(
            ["south", "north", "east", "west", "pickup", "dropoff"],
            decode,
            {"delivered": lambda s: decode(s)["passenger"] == decode(s)["destination"]},
        )
    return Conventions()


def is_stock(env: Any) -> bool:
    """Whether it is one of Gymnasium's own, which keep their state in `s`. A subclass may not."""
    return type(env) in (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)


def numbered_actions(first: int, count: int) -> list[str]:
    return [f"a{action}".replace("-", "_") for action in range(first, first + count)]


def _named(names: Sequence[str], decode: Callable[[int], Any]) -> Callable[[int], dict[str, int]]:
    return lambda state: dict(zip(names, decode(state), strict=True))
