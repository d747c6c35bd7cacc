"""What every kind of policy network offers: raw scores for a batch of observations."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feint.support.errors import PolicyError

if TYPE_CHECKING:
    import torch

Array = NDArray[Any]

# Larger batches fall out of the processor's caches and run slower.
_MAX_ROWS = 1024
_MAX_VALUES = 1 << 21


class Input(NamedTuple):
    """One input of a network; its shape has no batch axis, and -1 for an unknown length."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Network(ABC):
    """Maps observations to one score per action. It may be used from several threads."""

    def __init__(self) -> None:
        self.name = "the policy"
        """What messages call it."""
        self.input_shape: tuple[int, ...] | None = None
        """Without the batch axis. Several inputs are flattened and joined, in their order."""
        self.inputs: tuple[Input, ...] = ()
        self.takes_float32 = True
        self.action_count: int | None = None
        self.classes: tuple[int, ...] | tuple[str, ...] | None = None
        """For a classifier, the action that each score stands for, by index or by label."""
        self.samples = False
        """Whether the file draws its action at random from the softmax of the scores."""
        self.bounded_columns: frozenset[int] = frozenset()
        """Positions in a flat observation that the network misreads outside their range."""
        self.stepped_columns: frozenset[int] = frozenset()
        """Positions that are rounded or used as an index, and so have no gradient."""
        self.library: str | None = None
        """Is "sb3" for an agent of Stable-Baselines3, whose conventions a simulator must follow."""
        self.trained_normalised = False
        self.metadata: dict[str, str] = {}
        self.digest: str | None = None
        self.notes: list[str] = []

    def scores(self, observations: ArrayLike) -> Array:
        """Scores `[n, actions]`, before any softmax or argmax, of observations `[n, *shape]`."""
        batch = self._shaped(np.asarray(observations))
        if not len(batch):
            return np.empty((0, self.action_count or 0), np.float32)
        step = max(1, min(_MAX_ROWS, _MAX_VALUES // max(1, batch[0].size)))
        if len(batch) <= step:
            return self._checked_scores(batch)
        parts = np.array_split(batch, math.ceil(len(batch) / step))
        return np.concatenate([self._checked_scores(part) for part in parts])

    @abstractmethod
    def to_torch(self) -> torch.nn.Module:
        """A fresh, trainable module that gives the same scores for a float batch."""

    def with_threads(self, threads: int) -> Network:
        """The same network, run on that many threads where feint controls them."""
        return self

    @abstractmethod
    def _run(self, batch: Array) -> Array:
        """The scores of one batch."""

    def _shaped(self, batch: Array) -> Array:
        expected = self.input_shape
        if batch.ndim and (expected is None or batch.shape[1:] == expected):
            return batch
        if batch.ndim and expected is not None and batch.shape[1:] == (math.prod(expected),):
            return batch.reshape(len(batch), *expected)
        raise PolicyError(
            f"Observations for {self.name} must be a batch of shape "
            f"[n, {', '.join(map(str, expected or ('…',)))}], not {list(batch.shape)}."
        )

    def _checked_scores(self, batch: Array) -> Array:
        try:
            scores = self._run(batch)
        except (PolicyError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise PolicyError(f"Running {self.name} failed: {first_line(error)}") from error
        if scores.ndim != 2 or len(scores) != len(batch) or not scores.shape[1]:
            raise PolicyError(
                f"For {len(batch)} observations, {self.name} gave a result of shape "
                f"{list(scores.shape)}. It must give one row of scores for each, with one score "
                "per action, and not the chosen action."
            )
        if self.action_count is None:
            self.action_count = scores.shape[1]
        elif scores.shape[1] != self.action_count:
            raise PolicyError(
                f"Expected {self.action_count} scores from {self.name}, but got {scores.shape[1]}."
            )
        if scores.dtype != np.float32:
            scores = scores.astype(np.float64, copy=False)
        if math.isnan(scores.max()):
            culprit = batch[np.isnan(scores).any(axis=1).argmax()]
            raise PolicyError(
                f"A score of {self.name} is NaN for the observation {describe(culprit)}. "
                "Check its weights, and that it can take such values."
            )
        return np.ascontiguousarray(scores)


def agree(first: Array, second: Array) -> bool:
    """Whether two results differ by no more than float32 rounding explains."""
    if first.shape != second.shape:
        return False
    scale = np.abs(first[np.isfinite(first)]).max(initial=0.0)
    return bool(np.allclose(first, second, rtol=0, atol=1e-4 * scale + 1e-7, equal_nan=True))


def describe(observation: Array) -> str:
    values = [f"{value:.9g}" for value in observation.ravel()[:64].tolist()]
    return f"[{', '.join(values)}{', …' if observation.size > 64 else ''}]"


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:500]
