"""What every kind of policy network offers: raw scores for a batch of observations."""

from __future__ import annotations

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feint.support.choices import Library
from feint.support.errors import PolicyError, UsageError
from feint.support.notes import Note
from feint.support.spelling import setting

if TYPE_CHECKING:
    import torch

    from feint.agents.trained_on import TrainedOn

Array = NDArray[Any]

TABLE_KEY = "feint-table"
"""In the metadata of a table's graph, so that a copy in ONNX is matched as the table is."""

# Larger batches fall out of the processor's caches and run slower.
_MAX_ROWS = 1024
_MAX_VALUES = 1 << 21
SMALL_NETWORK_ROWS = 4096  # With fewer, the call costs about as much as the network.
_MASKED = 1e7  # scores beyond this stand for infinity, and say nothing about the scale of the rest
_NEAR_TIE = 1e-5  # as in cpp/loop/action_rule.hpp


class Input(NamedTuple):
    """One input of a network; its shape has no batch axis, and -1 for an unknown length."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_widened: bool = False
    """Whether the file has an integer type here, which it only casts to floats."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Audits:
    """Which rows of one run are also put to the untouched source, one at a time."""

    def __init__(self) -> None:
        self._batches = itertools.count(1)

    def rows(self, batch: Array) -> list[int]:
        """Two of each of the first 8 batches, and of every 32nd: the largest, and any other."""
        count = next(self._batches)
        if count > 8 and count % 32:
            return []
        largest = int(np.abs(batch, dtype=np.float64).argmax()) // batch[0].size
        return sorted({largest, count * 7919 % len(batch)})


class Network(ABC):
    """Maps observations to one score per action. It may be used from several threads."""

    is_table = False
    """Whether it is a `TableNetwork`, which other runs need not import."""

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
        self.score_names: tuple[str, ...] | None = None
        """The header of a Q-table, which may name the actions."""
        self.state_count: int | None = None
        """How many states it knows, if its one input is the number of a state."""
        self.returns_scores = False
        """Whether the source is known to return these very scores, and not their softmax."""
        self.samples = False
        """Whether the file draws its action at random from the softmax of the scores."""
        self.is_drawn_from = False
        """Whether the policy is stochastic. If not, the file's own decision gets the top score."""
        self.follows_scores = True
        """False if that decision may be another than the top one of the file's scores."""
        self.mask_values: tuple[float, float] | None = None
        """What an action mask holds for an enabled and a disabled action, if the file takes one."""
        self.whole_columns: frozenset[int] = frozenset()
        """Positions in a flat observation for which the file has an integer type."""
        self.bounded_columns: frozenset[int] = frozenset()
        """Positions that the network misreads outside their range."""
        self.stepped_columns: frozenset[int] = frozenset()
        """Positions that are rounded or used as an index, and so have no gradient."""
        self.library: Library | None = None
        """"sb3" for an agent of Stable-Baselines3, whose conventions a simulator must follow."""
        self.action_start = 0
        """Where the action space started in which such an agent trained."""
        self.trained_normalised: bool | None = False
        """Whether it trained under VecNormalize; None if it may have."""
        self.vecnormalize: object | None = None
        """The VecNormalize of the live agent that it belongs to."""
        self.trained_on: TrainedOn | None = None
        self.recorded_activation: str | None = None
        """The activation that its file names, where a custom policy class might use another."""
        self.is_negated = False
        """Whether its scores are those of the source negated, so that the lowest one wins."""
        self.trained_masked = False
        """Whether it trained as MaskablePPO, whose mask is applied outside the network."""
        self.batched_bytes: int | None = None
        """The size of a network that ONNX Runtime runs in batches, as a measure of its cost."""
        self.memory: str | None = None
        """What it keeps from step to step, in words, if it is a `StatefulNetwork`."""
        self.state_size = 0
        self.stateless_layer: str | None = None
        """A recurrent layer whose state it does not take and return, such as "LSTM"."""
        self.trained_shape: tuple[int, ...] | None = None
        """The shape of the observations of a live agent, which has no `input_shape`."""
        self.is_small = False
        """Whether a batch is too little work to share, so that threads run a batch each."""
        self.metadata: dict[str, str] = {}
        self.digest: str | None = None
        self.notes: list[Note] = []
        self.matching_notes: list[Note] = []
        """Notes that are added to `notes` once the network is matched to a model."""

    @property
    def mask_size(self) -> int:
        """The number of columns that follow a flat observation, one for each action, or 0."""
        return (self.action_count or 0) if self.mask_values else 0

    def scores(self, observations: ArrayLike, audits: Audits | None = None) -> Array:
        """Scores `[n, actions]`, before any softmax or argmax, of observations `[n, *shape]`."""
        batch = self._shaped(np.asarray(observations))
        if not len(batch):
            return np.empty((0, self.action_count or 0), np.float32)
        rows = SMALL_NETWORK_ROWS if self.is_small else _MAX_ROWS
        step = max(1, min(rows, _MAX_VALUES // max(1, batch[0].size)))
        if len(batch) <= step:
            return self._checked_scores(batch, audits)
        parts = np.array_split(batch, math.ceil(len(batch) / step))
        return np.concatenate([self._checked_scores(part, audits) for part in parts])

    def taking(self, size: int) -> Network:
        """The network with a mask or a state as ordinary inputs, if `size` values include them."""
        return self

    def input_keys(self, keys: Collection[str | None]) -> list[str]:
        """These keys of a dict in the order of the inputs that are named after them, or none.

        torch names the entries of a dict argument `obs` like obs_x and obs_y.
        """
        names = [entry.name for entry in self.inputs]
        first = names[0] if names else ""
        for prefix in ("", *(first[: mark.end()] for mark in re.finditer("_", first))):
            if set(found := [name.removeprefix(prefix) for name in names]) == set(keys):
                return found
        return []

    def pick_lowest(self) -> None:
        """From now on the source's lowest score is the top one, in `scores` and in `to_torch`."""
        if self.library or self.classes is not None:
            raise self._decides_itself()
        if self.mask_values:
            raise UsageError(
                f"{self.name} takes an action mask, which feint reads only for scores of which the "
                "highest wins. Export it with its scores negated, and leave out "
                f"{setting('pick')}.",
                argument="pick",
            )
        self.is_negated = True

    def _decides_itself(self) -> UsageError:
        return UsageError(
            f"{self.name} chooses its action itself, and not by the lowest score. Leave out "
            f"{setting('pick')}, or give a policy that returns only scores.",
            argument="pick",
        )

    def _signed(self, module: torch.nn.Module) -> torch.nn.Module:
        """A module with the source's scores, as one with those of this network."""
        from feint.agents.torch.network import Negated

        return Negated(module).eval() if self.is_negated else module

    @abstractmethod
    def to_torch(self) -> torch.nn.Module:
        """A fresh, trainable module that gives the same scores for a float batch."""

    def with_threads(self, threads: int) -> Network:
        """The same network, run on that many threads where feint controls them."""
        return self

    @abstractmethod
    def _run(self, batch: Array) -> Array:
        """The scores of one batch."""

    @abstractmethod
    def _audit(self, batch: Array, scores: Array) -> None:
        """Raise an error unless the source, given each row alone, agrees with the scores."""

    def _shaped(self, batch: Array) -> Array:
        expected = self.input_shape
        if self.mask_values and expected and batch.ndim:
            flat = batch.reshape(len(batch), math.prod(batch.shape[1:]))
            if flat.shape[1] == math.prod(expected):  # without a mask, every action is enabled
                return np.hstack([flat, np.full((len(flat), self.mask_size), self.mask_values[0])])
            if flat.shape[1] == math.prod(expected) + self.mask_size:
                return flat
        if batch.ndim and (expected is None or batch.shape[1:] == expected):
            return batch
        if batch.ndim and expected is not None and batch.shape[1:] == (math.prod(expected),):
            return batch.reshape(len(batch), *expected)
        raise PolicyError(
            f"Observations for {self.name} must be a batch of shape "
            f"[n, {', '.join(map(str, expected or ('…',)))}], not {list(batch.shape)}."
        )

    def _checked_scores(self, batch: Array, audits: Audits | None) -> Array:
        try:
            scores = self._valid(batch, self._run(batch))
            if audits and (rows := audits.rows(batch)):
                self._audit(batch[rows], scores[rows])
        except (PolicyError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise PolicyError(f"Running {self.name} failed: {first_line(error)}") from error
        return -scores if self.is_negated else scores

    def _valid(self, batch: Array, scores: Array) -> Array:
        if scores.ndim != 2 or len(scores) != len(batch) or not scores.shape[1]:
            raise PolicyError(
                f"For {len(batch)} observations, {self.name} gave a result of shape "
                f"{list(scores.shape)}. It must give one row of scores for each, with one score "
                "per action, and not the chosen action."
            )
        self.action_count = scores.shape[1]
        if scores.dtype != np.float32:
            scores = scores.astype(np.float64, copy=False)
        if math.isnan(scores.max()):
            culprit = batch[np.isnan(scores).any(axis=1).argmax()]
            raise PolicyError(
                f"A score of {self.name} is NaN for the observation {describe(culprit)}. "
                "Check its weights, and that it can take such values."
            )
        return np.ascontiguousarray(scores)


def agree(first: Array, second: Array, inputs: Array | None = None) -> bool:
    """Whether two results differ by no more than float32 rounding explains.

    Give the `inputs` where the two add up in different orders, as large ones then leave more.
    """
    if first.shape != second.shape:
        return False
    sizes = np.abs(first)
    scale = float(sizes[sizes < _MASKED].max(initial=0.0))
    floor = (
        1e-7
        if inputs is None
        else _NEAR_TIE + 1e-6 * float(np.abs(inputs).max(initial=0, where=np.isfinite(inputs)))
    )
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-4 * scale + floor, equal_nan=True))


def is_near_top(scores: Array, picked: Array) -> Array:
    """By row: whether the picked column has the top score, or one that only rounding sets apart."""
    is_top = scores.argmax(axis=1) == picked
    if (rows := np.flatnonzero(~is_top)).size:
        top = scores[rows].max(axis=1)
        noise = np.where(np.isfinite(top), _NEAR_TIE * np.maximum(1, np.abs(top)), 0)
        is_top[rows] = scores[rows, picked[rows]] >= top - noise
    return np.asarray(is_top)


def prefer(scores: Array, picked: Array) -> Array:
    """The scores with each row's picked column on top: it leads by as much as it trailed."""
    if not (rows := np.flatnonzero(scores.argmax(axis=1) != picked)).size:
        return scores
    largest = float(np.finfo(np.float32).max)
    scores = scores.astype(np.float64)
    scores[rows] = scores[rows].clip(-largest, largest)
    top = scores[rows].max(axis=1)
    lifted = np.maximum(2 * top - scores[rows, picked[rows]], np.nextafter(top, np.inf))
    scores[rows, picked[rows]] = lifted
    return scores


def describe(observation: Array) -> str:
    shown = observation.ravel()[:64].tolist()
    values = [f"{value:.9g}" if isinstance(value, float) else str(value) for value in shown]
    return f"[{', '.join(values)}{', …' if observation.size > 64 else ''}]"


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:500]
