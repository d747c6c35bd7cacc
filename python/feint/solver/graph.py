"""The transitions of an MDP, with the kernels that work on them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint import _core
from feint.solver.numbers import (
    ROUNDOFF,
    WEIGHT_ERROR,
    Bools,
    Floats,
    Indices,
    Numbers,
    States,
    index_type,
    simplest_fractions,
)
from feint.support.limits import Watch
from feint.support.settings import Settings

GRAIN = 4096
"""So many states are worth a task for a thread. No result depends on it."""


class Method(Struct, frozen=True):
    """How values are computed. Only `may_guess` affects what is proved."""

    in_core: bool = True
    """Otherwise Storm proposes the values."""
    threads: int = 1
    may_guess: bool = False
    """Where doubles can't tell whether a cycle's mean reward is 0, take them for the simplest
    fractions near them. That proves nothing, so it serves only to choose a strategy."""
    sparse_lu: bool = True
    """Large components that mix slowly may go to a sparse LU."""
    shares_graphs: bool = True
    """All threads may search for components and analyse the graph."""
    tries_depth_first: bool = True
    """A slow value iteration may change to the order of a depth-first search."""

    @staticmethod
    def of(settings: Settings) -> Method:
        """In the core, since only the value of a whole property is ever asked of Storm."""
        return Method(
            threads=settings.threads,
            sparse_lu=settings.uses("sparse-lu"),
            shares_graphs=settings.uses("parallel-graphs"),
            tries_depth_first=settings.uses("depth-first"),
        )

    def guessing(self) -> Method:
        return replace(self, may_guess=True)


DEFAULT = Method()


@dataclass(frozen=True, eq=False)
class Graph:
    first_choice: NDArray[np.int64]
    first_branch: NDArray[np.int64]
    target: States
    probability: Floats
    watch: Watch
    fractions: Numbers | None = None
    """The probabilities, exactly. Whatever is computed on such a graph is exact."""
    method: Method = DEFAULT

    @property
    def index_type(self) -> type[np.uint32 | np.int64]:
        """Holds the number of any state or choice."""
        return index_type(self.choices, self.target)

    @cached_property
    def kernel(self) -> _core.Mdp:
        return (_core.Mdp if self.index_type is np.uint32 else _core.WideMdp)(
            *(self.first_choice, self.first_branch, self.target, self.probability),
            *(self.watch.check, self.method.threads, self.method.shares_graphs, GRAIN),
        )

    @property
    def states(self) -> int:
        return len(self.first_choice) - 1

    @property
    def choices(self) -> int:
        return len(self.first_branch) - 1

    @property
    def exact(self) -> bool:
        return self.fractions is not None

    @property
    def all_states(self) -> States:
        return np.arange(self.states, dtype=self.index_type)

    @property
    def all_choices(self) -> Bools:
        return np.ones(self.choices, np.bool_)

    def zeros(self, *shape: int) -> Numbers:
        return np.zeros(shape, object if self.exact else np.float64)

    def spread(self, by_state: Numbers) -> Numbers:
        """From an array by state to one by choice, in which each choice has its state's entry."""
        return np.repeat(by_state, np.diff(self.first_choice))

    def has_any(self, by_choice: Bools) -> Bools:
        return np.logical_or.reduceat(by_choice, self.first_choice[:-1])

    def least(self, by_choice: Numbers) -> Numbers:
        return np.minimum.reduceat(by_choice, self.first_choice[:-1])

    def first(self, choices: Bools) -> Indices:
        """By state, the first of its choices that is among these, or -1."""
        first = self.least(np.where(choices, np.arange(self.choices), self.choices))
        return np.where(first < self.choices, first, -1)

    def argmin(self, by_choice: Numbers) -> Indices:
        return self.first(by_choice == self.spread(self.least(by_choice)))

    def weights(self) -> Numbers:
        """The probabilities, scaled so that those of each choice sum to one."""
        return self.scaled(self.probability if self.fractions is None else self.fractions)

    def scaled(self, weights: Numbers) -> Numbers:
        totals = np.add.reduceat(weights, self.first_branch[:-1])
        scaled: Numbers = weights / np.repeat(totals, np.diff(self.first_branch))
        return scaled

    def mean(self, by_branch: Numbers) -> Numbers:
        """The expected value for each choice."""
        return np.add.reduceat(self.weights() * by_branch, self.first_branch[:-1])

    def rise(self, height: Numbers) -> Numbers:
        """By branch: `height` at its target, less `height` at its source."""
        branches = np.diff(self.first_branch[self.first_choice])
        difference: Numbers = height[self.target] - np.repeat(height, branches)
        return difference

    def rounding_of(self, reward: Floats, rise: Floats) -> Floats:
        """By choice: a bound on the error in `reward + mean(rise)`."""
        relative = (4 * np.diff(self.first_branch) + 16) * ROUNDOFF + 2 * WEIGHT_ERROR
        error: Floats = relative * (abs(reward) + self.mean(abs(rise)))
        return error

    def rationalised(self) -> Graph:
        """With each double taken for the simplest fraction near it, which is only a guess."""
        return dataclasses.replace(self, fractions=simplest_fractions(self.probability))
