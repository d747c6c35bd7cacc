"""Gymnasium spaces as a Stable-Baselines3 `.zip` describes them in text."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

# A Dict prints as {'x': Box(0.0, 3.0, (1,), float32), …}, or as an OrderedDict of pairs.
_ENTRY = re.compile(r"'([^']+)'[:,] (\w+)\(((?:[^()]|\([^()]*\))*)\)")


class Space(NamedTuple):
    shape: tuple[int, ...]
    categories: tuple[int, ...] = ()
    """Of each value of a Discrete or MultiDiscrete space."""
    is_image: bool = False

    def preprocess(self, values: Tensor, *, scales_images: bool) -> Tensor:
        """What Stable-Baselines3 does to an observation before the network sees it."""
        if not self.categories:
            return values / 255.0 if self.is_image and scales_images else values
        pairs = zip(values.long().split(1, 1), self.categories, strict=True)  # type: ignore[no-untyped-call]
        return torch.cat(
            [torch.nn.functional.one_hot(v, n).flatten(1) for v, n in pairs], 1
        ).float()


def read_spaces(description: dict[str, Any]) -> dict[str, Space]:
    """The network's inputs by name. Raises ValueError for a space that it does not know."""
    kind = description[":type:"].removesuffix("'>").rpartition(".")[2]
    if kind == "Dict":
        entries = _ENTRY.findall(description["spaces"])
        if not entries or "..." in "".join(text for _, kind, text in entries if kind != "Box"):
            raise ValueError("a Dict observation that its description does not spell out")
        return {name: _from_text(kind, text) for name, kind, text in entries}
    shape = tuple(description.get("_shape") or description.get("shape") or ())
    if kind == "Box":
        low, high = (_bound(description[side]) for side in ("low", "high"))
        return {"observation": _box(low, high, shape, description["dtype"])}
    if kind == "MultiBinary":
        return {"observation": Space(shape)}
    text = f"{description.get('n', description.get('nvec'))}, start={description.get('start', 0)}"
    return {"observation": _from_text(kind, text)}


def _from_text(kind: str, text: str) -> Space:
    """A space from the arguments that it prints, such as `3, start=1` for Discrete."""
    if kind == "Box" and (match := re.fullmatch(r"(.*), (.*), \((.*)\), (\w+)", text, re.DOTALL)):
        return _box(_bound(match[1]), _bound(match[2]), _integers(match[3]), match[4])
    if kind == "MultiBinary":
        return Space(_integers(text))
    if kind not in ("Discrete", "MultiDiscrete") or "..." in text:
        raise ValueError(f"a {kind} observation that can't be read")
    sizes, _, start = text.partition(", dtype=")[0].partition("start=")
    if any(_integers(start)):
        raise ValueError(f"a {kind} observation that does not start at 0")
    return Space((len(_integers(sizes)),), _integers(sizes))


def _box(low: set[str], high: set[str], shape: tuple[int, ...], dtype: str) -> Space:
    is_image = len(shape) == 3 and dtype == "uint8" and (low, high) == ({"0"}, {"255"})
    return Space(shape or (1,), is_image=is_image)


def _bound(text: str) -> set[str]:
    return set(re.findall(r"-?\d+", text))


def _integers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"(?<![\w.])\d+", text))
