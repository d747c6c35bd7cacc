"""What goes into the solver, and what comes out."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint.support.errors import UndecidedError

_Indices: TypeAlias = NDArray[np.integer[Any]]

UNCONTROLLED = -1
"""The decision of a choice that no policy controls."""


class NeedsExactError(UndecidedError):
    """The model must come with its exact weights for this to be settled."""


class Fractions(Struct, frozen=True, eq=False):
    """In 64-bit integers or, if any part is larger, in Python's."""

    numerator: NDArray[np.int64 | np.object_]
    denominator: NDArray[np.int64 | np.object_]


class Copies(Struct, frozen=True, eq=False):
    """Maps explored states to those of the user's model.

    Several stand for one if they differ only in the agent's memory, or in whether the policy has
    stopped at a disabled action.
    """

    original: NDArray[np.int64]
    """By state: the first one that stands for the same, and has not stopped."""
    is_stopped: NDArray[np.bool_]


class SparseModel(Struct, frozen=True, eq=False):
    """An MDP in compressed rows.

    Every state has a choice. A choice's targets ascend and are distinct, and its probabilities
    are positive. A state that was not expanded has one uncontrolled self-loop.
    """

    first_choice: NDArray[np.int64]
    """By state, with one more entry at the end."""
    first_branch: NDArray[np.int64]
    """By choice, with one more entry at the end."""
    target: NDArray[np.uint32 | np.int64]
    """If it is int64, as it must be past `_core.MOST_COMPACT` states, it is solved in 64 bits."""
    probability: NDArray[np.float64]
    initial: NDArray[np.uint32 | np.int64]
    frontier: NDArray[np.bool_]
    """By state: its atoms are known, but a limit hid its future, which may be anything."""
    atoms: Mapping[int, NDArray[np.bool_]]
    """For each atom's node, the states where it holds."""
    decision: NDArray[np.int32]
    """By choice: what the attacker must bring about for it to be open, or UNCONTROLLED.

    Choices of one state may share a decision; the environment then picks among those and the
    uncontrolled ones.
    """
    costly: NDArray[np.bool_]
    """By choice: its decision is not the clean one, so taking it spends one of the budget."""
    reward: NDArray[np.float64] | None = None
    """By choice: the state's reward plus the action's, for the objective's structure."""
    other_rewards: Mapping[int, NDArray[np.float64]] | None = None
    """The same by structure, for R operators inside the property."""
    exact_probability: Fractions | None = None
    exact_reward: Fractions | None = None
    other_exact_rewards: Mapping[int, Fractions] | None = None
    """May be left out for structures whose rewards are whole numbers."""
    nonnegative_rewards: bool = False
    """No reward of the objective's structure is negative, beyond the frontier either."""
    cost: NDArray[np.uint32] | None = None
    """By choice, under a budget on size: what it spends in place of one, and 0 unless costly."""
    reward_error: NDArray[np.float64] | None = None
    """By choice: a bound on the error in `reward`, where a softmax averaged terms of both signs."""
    copies: Copies | None = None
    """For a filter, if some states are not the user's model's own."""

    @property
    def states(self) -> int:
        return len(self.first_choice) - 1

    @property
    def all_states(self) -> NDArray[np.uint32 | np.int64]:
        return np.arange(self.states, dtype=self.target.dtype)

    @property
    def owner(self) -> NDArray[np.int64]:
        """By choice: its state."""
        return np.repeat(np.arange(self.states), np.diff(self.first_choice))

    @property
    def has_fractions(self) -> bool:
        """Whether it can be solved exactly."""
        return self.exact_probability is not None and not self.frontier.any()

    def reindexed(
        self, state: _Indices, choice: _Indices, branch: _Indices, **rows: Any
    ) -> SparseModel:
        """A model whose states, choices and branches are copies of those with these numbers.

        The choice and the branch -1 are an uncontrolled loop. `rows` replaces fields, and must
        give `first_choice`, `first_branch` and `target`.
        """
        by_choice = "costly", "cost", "reward", "reward_error", "other_rewards", "exact_reward"
        fields = {
            "frontier": self.frontier[state],
            "copies": None,
            "atoms": {node: holds[state] for node, holds in self.atoms.items()},
            "decision": pick(self.decision, choice, UNCONTROLLED),
            **{n: pick(getattr(self, n), choice, 0) for n in (*by_choice, "other_exact_rewards")},
            **{n: pick(getattr(self, n), branch, 1) for n in ("probability", "exact_probability")},
        }
        return replace(self, **fields | rows)


def pick(values: Any, indices: _Indices, last: int) -> Any:
    """These entries of an array, or of each in a mapping, with `last` for the index -1."""
    if isinstance(values, Mapping):
        return {key: pick(each, indices, last) for key, each in values.items()}
    if isinstance(values, Fractions):
        return Fractions(
            pick(values.numerator, indices, last), pick(values.denominator, indices, 1)
        )
    return None if values is None else np.append(values, np.array(last, values.dtype))[indices]


class Rules(Struct, frozen=True, eq=False):
    """A strategy of the attacker, one row for each situation in which it does something.

    A run starts in mode 0 with nothing spent, at step 0. A row applies when state, mode and spent
    equal its own and the step lies in first_step..last_step. The attacker then forces `decision`
    (CLEAN: nothing) and moves to `next_mode`. Where no row applies, it does nothing and keeps
    its mode. `spent` adds up the costly choices taken, and stays 0 if there is no budget.
    """

    CLEAN = -1
    FOREVER = 2**62

    state: NDArray[np.int64]
    mode: NDArray[np.int64]
    spent: NDArray[np.int64]
    first_step: NDArray[np.int64]
    last_step: NDArray[np.int64]
    decision: NDArray[np.int64]
    next_mode: NDArray[np.int64]


class Solution(Struct, frozen=True, eq=False):
    """Values in one direction. Arrays have a row for each budget 0..K (one row if there is no
    budget) and a column for each initial state."""

    value: NDArray[np.float64]
    """Within 1e-6 (relative above 1) of the true value if `complete`."""
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    """Proved bounds, solver error included. They are equal only where the value is certain.

    With no frontier and `in_core`, a probability whose bounds differ is neither 0 nor 1.
    """
    complete: bool
    """False if the frontier, or lost precision, leaves the bounds further apart than that."""
    exact: list[list[Fraction | float]] | None = None
    """The same as fractions, if asked for and there is no frontier; a float is an infinity."""
    miss: NDArray[np.float64] | None = None
    """For R [ F ], where it is not surely 0: the greatest probability of missing the target."""
