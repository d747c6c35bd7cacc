"""Gymnasium spaces, and observations in them, as a Stable-Baselines3 file records them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from feint.policies.formats.inert import Record, to_array, to_dtype
from feint.policies.network import Array

SOLE = "observation"
"""The name of the input, unless the space is a Dict."""


class Space(NamedTuple):
    shape: tuple[int, ...]
    categories: tuple[int, ...] = ()
    """Of each value of a Discrete or MultiDiscrete space."""
    is_image: bool = False
    bounds: tuple[Array, Array] | None = None

    def preprocess(self, values: Tensor, *, scales_images: bool) -> Tensor:
        """What Stable-Baselines3 does to an observation before the network sees it."""
        if not self.categories:
            return values / 255.0 if self.is_image and scales_images else values
        pairs = zip(values.long().split(1, 1), self.categories, strict=True)  # type: ignore[no-untyped-call]
        return torch.cat(
            [torch.nn.functional.one_hot(v, n).flatten(1) for v, n in pairs], 1
        ).float()


def kind_of(space: Any) -> str:
    """Such as "Box", for a space of Gymnasium or Gym."""
    name = str(getattr(space, "name", ""))
    return name.rpartition(".")[2] if name.startswith("gym") else "custom"


def read_spaces(space: Record) -> dict[str, Space]:
    """The network's inputs by name. Raises ValueError for a space that it does not know."""
    parts = space.state["spaces"] if kind_of(space) == "Dict" else {SOLE: space}
    return {name: _read_space(part) for name, part in parts.items()}


def _read_space(space: Record) -> Space:
    kind, fields = kind_of(space), space.state
    if kind not in ("Box", "MultiBinary", "Discrete", "MultiDiscrete"):
        raise ValueError(f"a {kind} observation that can't be read")
    shape = tuple(int(to_array(length)) for length in fields.get("_shape", fields.get("shape")))
    if kind == "MultiBinary":
        return Space(shape)
    if kind == "Box":
        low, high = to_array(fields["low"]), to_array(fields["high"])
        is_bytes = to_dtype(fields["dtype"]) == np.uint8 and not low.any() and (high == 255).all()
        return Space(shape or (1,), (), bool(is_bytes and len(shape) == 3), (low, high))
    if to_array(fields.get("start", 0)).any():
        raise ValueError(f"a {kind} observation that does not start at 0")
    sizes = tuple(to_array(fields.get("n", fields.get("nvec"))).ravel().tolist())
    return Space((len(sizes),), sizes)


def was_normalised(spaces: dict[str, Space], shown: Any, original: Any) -> bool | None:
    """Whether an off-policy agent trained under VecNormalize; None if its file does not show it.

    It keeps the observation that it was last `shown`, and an `original` one: the same before
    normalisation or, without any, the one before.
    """
    if not isinstance(shown, dict):
        shown, original = {SOLE: shown}, {SOLE: original}
    found: bool | None = False
    for name, space in spaces.items():
        if space.bounds is None:
            continue  # only a Box is normalised
        last, raw = to_array(shown[name]), to_array(original[name])
        is_inside = [((space.bounds[0] <= x) & (x <= space.bounds[1])).all() for x in (raw, last)]
        is_round = _are_fractions(raw, 100) and not _are_fractions(last, 1000)
        if last.dtype != raw.dtype or is_inside == [True, False] or is_round:
            return True
        if not (np.array_equal(last, raw) or _are_fractions(last, 100)):
            found = None
    return found


def _are_fractions(values: Array, denominator: int) -> bool:
    """Whether each value is, up to rounding, a fraction with at most that denominator."""
    multiples = np.unique(values)[:256, None].astype(float) * np.arange(1, denominator + 1)
    return bool(np.isclose(multiples, multiples.round(), 1.2e-7, 0).any(axis=1).all())
