"""An MDP with its labels, rewards and decisions: a model, or its product with some memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from feint import _core
from feint.ir import formulas
from feint.ir.query import Formula, Objective
from feint.solver.graph import DEFAULT, Graph, Method
from feint.solver.numbers import Bools, Indices, Numbers, States, as_fractions, index_type, ranges
from feint.solver.problem import UNCONTROLLED, NeedsExactError, Rules, SparseModel
from feint.support.errors import LimitError, UsageError
from feint.support.limits import MAX_BUDGET, Watch
from feint.support.spelling import setting

if TYPE_CHECKING:
    from feint._core import _Unfolding

_BYTES_TO_SOLVE_A_NODE = 16
"""The least that any method takes."""
_BYTES_A_FRACTION = 40
"""At the peak of copying those of the branches."""


class ProductLimits(NamedTuple):
    """The last arguments of a kernel that makes a product."""

    most_compact: int
    check: Callable[[int, int, int], None]


class LabelledMdp(Struct, frozen=True, eq=False):
    """Its states are called nodes. Fields mean what they do in a SparseModel."""

    graph: Graph
    roots: States
    frontier: Bools
    atoms: Mapping[int, Bools]
    decision: NDArray[np.int32]
    costly: Bools
    reward: Numbers | None
    nonnegative_rewards: bool
    spent: NDArray[np.int64]
    mode: NDArray[np.int64]
    state: States | None = None
    """By node: its state in the model, if this is a product."""
    choice: Indices | None = None
    """By choice: the model's, if this is a product."""
    other_rewards: Mapping[int, Numbers] = field(default_factory=dict)
    """By structure, if the objective reads several."""
    cost: NDArray[np.uint32] | None = None

    @staticmethod
    def of(
        model: SparseModel, watch: Watch | None, exact: bool = False, method: Method = DEFAULT
    ) -> LabelledMdp:
        fractions, reward, others = None, model.reward, model.other_rewards or {}
        if exact:
            if model.exact_probability is None or (reward is not None and not model.exact_reward):
                raise NeedsExactError("An exact value needs the model's weights as fractions.")
            fractions = as_fractions(model.exact_probability)
            reward = as_fractions(model.exact_reward) if model.exact_reward else None
            others = {key: as_fractions(r) for key, r in (model.other_exact_rewards or {}).items()}
        rows = model.first_choice, model.first_branch, model.target, model.probability
        nothing = np.broadcast_to(np.int64(0), model.states)
        return LabelledMdp(
            Graph(*rows, watch or Watch(), fractions, method),
            model.initial,
            model.frontier,
            model.atoms,
            model.decision,
            model.costly,
            reward,
            model.nonnegative_rewards,
            nothing,
            nothing,
            other_rewards=others if len(others) > 1 else {},
            cost=model.cost,
        )

    def state_of(self, nodes: Indices) -> Indices:
        return nodes if self.state is None else self.state[nodes]

    def choice_of(self, choices: Indices) -> Indices:
        return choices if self.choice is None else self.choice[choices]

    def holds(self, formula: Formula) -> Bools:
        """Where a Boolean combination of atoms is true."""
        return formulas.holds(formula, self.atoms.__getitem__)

    def from_everywhere(self) -> LabelledMdp:
        return replace(self, roots=self.graph.all_states)

    def open_under(self, decisions: Indices) -> Bools:
        """The choices that are open if the attacker forces these decisions, one for each node."""
        forced = self.graph.spread(decisions)
        is_forced = (self.decision == forced) | (self.decision == UNCONTROLLED)
        return np.where(forced == Rules.CLEAN, ~self.costly, is_forced)

    def schedule(self, entries: NDArray[np.int64] | None = None) -> _core.Schedule:
        """From sorted rows of node, first step, last step and decision."""
        if entries is None:
            entries = np.empty((0, 4), np.int64)
        kernel = self.graph.kernel
        kind = _core.WideSchedule if isinstance(kernel, _core.WideMdp) else _core.Schedule
        return kind(kernel, self.decision, self.costly, entries)

    def with_budget(self, budget: int, *, all_lower: bool = False) -> LabelledMdp:
        """With `all_lower`, the roots are repeated for each budget 0..`budget` in turn."""
        graph, copies = self.graph, budget + 1 if all_lower else 1
        cost = self.costly if self.cost is None else self.cost
        at_most = copies * graph.states, copies * graph.choices, copies * len(graph.target)
        if all_lower and self._product_bytes(*at_most) > graph.watch.room():
            size = self._product_bytes(*graph.kernel.size_with_budgets(self.roots, cost, budget))
            graph.watch.require_room(size, f"The model's product with {setting('budget', budget)}")
        spent = np.repeat(np.arange(copies)[::-1], len(self.roots))
        roots = np.tile(self.roots, copies)
        product, memory, _ = self.unfolded(
            lambda limits: graph.kernel.unfold_budget(roots, spent, cost, budget, *limits)
        )
        return replace(product, spent=memory)

    def unfolded(
        self, unfold: Callable[[ProductLimits], _Unfolding]
    ) -> tuple[LabelledMdp, NDArray[np.int64], States]:
        """The product that a kernel makes, and each node's memory and node in this MDP.

        Raises LimitError as soon as the part that has been built leaves no room to solve it.
        """
        check = partial(check_product, self.graph.watch, self.graph.watch.room())
        most_compact = _core.MOST_COMPACT if self.graph.index_type is np.uint32 else 0
        limits = ProductLimits(most_compact, lambda *size: check(self._product_bytes(*size)))
        rows, roots, node, memory, origin = unfold(limits)
        limits.check(len(node), len(origin), len(rows[-1]))
        graph, added = Graph(*rows, self.graph.watch, None, self.graph.method), origin < 0
        if self.graph.fractions is not None:
            copied = ranges(self.graph.first_branch, origin[~added])[1]
            fractions = np.full(len(graph.target), Fraction(1), object)
            fractions[np.repeat(~added, np.diff(graph.first_branch))] = self.graph.fractions[copied]
            graph = dataclasses.replace(graph, fractions=fractions)
        product = LabelledMdp(
            graph,
            roots,
            self.frontier[node],
            {atom: states[node] for atom, states in self.atoms.items()},
            np.where(added, np.int32(UNCONTROLLED), self.decision[origin]),
            self.costly[origin] & ~added,
            None if self.reward is None else self.reward[origin],
            self.nonnegative_rewards,
            self.spent[node],
            self.mode[node],
            node if self.state is None else self.state[node],
            self.choice_of(origin),
            {structure: reward[origin] for structure, reward in self.other_rewards.items()},
        )
        return product, memory, node

    def _product_bytes(self, nodes: int, choices: int, branches: int) -> int:
        """The least that a product of this size takes, with the arrays that `unfolded` adds."""
        own = np.dtype(self.graph.index_type).itemsize
        index = np.dtype(index_type(choices, self.graph.target)).itemsize
        rewards = (self.reward is not None) + len(self.other_rewards)
        return (
            nodes * (25 + own + len(self.atoms) + _BYTES_TO_SOLVE_A_NODE)
            + choices * (13 + own + 8 * rewards)
            + branches * (8 + index + _BYTES_A_FRACTION * self.graph.exact)
        )


def check_product(watch: Watch, room: float, size: float) -> None:
    """Raises LimitError if a growing product's bytes have passed the `room` that it began with."""
    if size > room:
        watch.require_room(size, "A part of the model's product with the property or the attack")


def useful_budget(budget: int, objective: Objective, model: SparseModel) -> int:
    """The budget, capped at the most that a run can spend within the step bound."""
    check_budget(budget)
    steps = formulas.horizon(objective)
    dearest = 1 if model.cost is None else int(model.cost.max())
    return budget if steps is None else min(budget, steps * dearest)


def check_budget(budget: int) -> None:
    if budget < 0:
        raise UsageError(f"A budget can't be negative, but it is {budget}.")
    if budget > MAX_BUDGET:
        raise LimitError(
            f"A budget of {budget} passes the limit of {MAX_BUDGET:,}. Lower {setting('budget')}."
        )
