"""An explored closed loop: the arrays that the core has built, as the solver takes them."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint import _core
from feint.agents.batch import Flags, Ints
from feint.channels.controller import Access
from feint.engine.scope import Scope
from feint.engine.world import World
from feint.ir.program import Program
from feint.ir.signs import is_never_negative
from feint.solver.numbers import WEIGHT_ERROR
from feint.solver.problem import UNCONTROLLED, Fractions, SparseModel
from feint.support.errors import UndecidedError

_FRONTIER = 2


class Explored(Struct, frozen=True, eq=False):
    sparse: SparseModel
    world: World
    """With the loop's memory."""
    keys: NDArray[np.uint64]
    """By state: its packed variables."""
    label: NDArray[np.int32]
    """By choice: the program's action, or -1."""
    access: NDArray[np.uint8]
    """By choice; empty without an agent."""
    initial_weights: tuple[Fraction, ...] = ()
    """By initial state, if they have probabilities."""
    budget: int | None = None
    """The adversary's."""
    odds: tuple[NDArray[np.uint32], int] | None = None
    """If chance picks the view: by choice, the views that lead to it, and those of any state."""
    run: Ints | None = None
    """If this is only a violating run and what branches off it: the valuations of that run."""
    tail: Flags | None = None
    """By state, if there is one: whether it stands for outcomes that are not listed."""

    @property
    def has_ties(self) -> bool:
        return bool((self.access == Access.TIED).any())

    @property
    def is_unattacked(self) -> bool:
        """Whether it is finished, and the channel changes nothing that the agent does in it."""
        return self.tail is None and not (self.sparse.costly.any() or self.sparse.frontier.any())

    def valuations(self, states: Ints | slice = slice(None)) -> Ints:
        """A row for each of these states, and a column for each variable, the memory's too."""
        return self.world.dynamics.unpack(self.keys[states])

    def owners(self, choices: Flags) -> Ints:
        """The states that have one of the marked choices."""
        return np.flatnonzero(np.logical_or.reduceat(choices, self.sparse.first_choice[:-1]))

    def without_transitions(self) -> Explored:
        """Once it is solved: only its size, its starts, its frontier and whether it has ties."""
        sparse = replace(
            self.sparse,
            first_choice=np.broadcast_to(np.int64(0), self.sparse.states + 1),
            first_branch=np.zeros(1, np.int64),
            target=np.empty(0, self.sparse.target.dtype),
            probability=np.empty(0),
            atoms={},
            decision=np.broadcast_to(np.int32(0), len(self.label)),
            reward=None,
            other_rewards=None,
        )
        return replace(self, sparse=sparse, keys=self.keys[:0].copy(), label=self.label[:0].copy())


def sparse_model(
    program: Program, scope: Scope, built: _core.BuiltModel, with_fractions: bool
) -> SparseModel:
    count, frontier = len(built.action), built.kind == _FRONTIER
    atoms = np.ascontiguousarray(built.atoms.reshape(len(frontier), len(scope.atoms)).T)
    rewards = np.ascontiguousarray(built.rewards.reshape(count, len(scope.rewards)).T)
    has_agent, (cancelled, sizes) = len(built.access) > 0, built.cancelled
    errors = WEIGHT_ERROR * np.bincount(cancelled, sizes, count) if len(sizes) else None
    model = SparseModel(
        first_choice=built.first_choice,
        first_branch=built.first_branch,
        target=built.target,
        probability=built.probability,
        initial=np.arange(built.initial_states, dtype=built.target.dtype),
        frontier=frontier,
        atoms=dict(zip(scope.atoms, atoms, strict=True)),
        decision=built.decision if has_agent else np.broadcast_to(np.int32(UNCONTROLLED), count),
        costly=built.access >= Access.FORCED if has_agent else np.zeros(count, bool),
        reward=rewards[0] if scope.rewards else None,
        reward_error=None if errors is None else errors.astype(np.float64, copy=False),
        other_rewards=dict(zip(scope.rewards, rewards, strict=True)),
        nonnegative_rewards=bool(scope.rewards and frontier.any())
        and is_never_negative(program, scope.rewards[0]),
    )
    if not with_fractions:
        return model
    by_structure = built.exact_rewards.reshape(count, len(scope.rewards), 4)
    exact_rewards = {
        structure: _fractions(by_structure[:, column], "rewards")
        for column, structure in enumerate(scope.rewards)
    }
    return replace(
        model,
        exact_probability=_fractions(built.exact_probability.reshape(-1, 4), "probabilities"),
        exact_reward=next(iter(exact_rewards.values()), None),
        other_exact_rewards=exact_rewards,
    )


def _fractions(words: Ints, what: str) -> Fractions:
    """A row holds the low and the high word of a numerator, then those of a denominator."""
    low, high = words[:, ::2], words[:, 1::2]
    if not (low[:, 1] | high[:, 1]).all():
        raise UndecidedError(
            f"There is no exact value: some {what} are not fractions of 128-bit integers. "
            "Avoid log, fractional powers, and high powers or long products of fractions."
        )
    if (high != low >> 63).any():
        low = (high.astype(object) << 64) + low.astype(np.uint64).astype(object)
    return Fractions(*np.ascontiguousarray(low.T))
