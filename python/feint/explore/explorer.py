"""One run of the core's explorer, and the model that it built."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.analysis.engine.context import Context
from feint.explore.controllers import Access, Batch, Mixtures, Steering
from feint.explore.scope import Focus
from feint.model.program import Program
from feint.model.signs import is_never_negative
from feint.solver.problem import UNCONTROLLED, Fractions, SparseModel
from feint.support.errors import UndecidedError
from feint.threats.perturbations import Ints

_FRONTIER = 2


@dataclass(frozen=True, eq=False)
class Explored:
    sparse: SparseModel
    """A decision is the policy's action or, if it is stochastic, a view's place in its state."""
    keys: NDArray[np.uint64]
    """By state: its packed variables."""
    label: NDArray[np.int32]
    """By choice: the program's action, or -1."""
    access: NDArray[np.uint8]
    """By choice; empty without a policy."""
    first_view: Ints | None = None
    """For a stochastic policy, by state: its first row in `mixtures`."""
    mixtures: Mixtures | None = None

    def valuations(self, context: Context, states: Ints | slice) -> Ints:
        return context.dynamics.unpack(self.keys[states])

    def batch(self, context: Context, states: Ints) -> Batch:
        values = self.valuations(context, states)
        enabled = _core.Simulator(context.dynamics, context.actor.controlled).inspect(values)[0]
        return Batch.of(context, values, enabled)

    def owners(self, choices: NDArray[np.bool_]) -> Ints:
        """The states that have one of the marked choices."""
        return np.flatnonzero(np.logical_or.reduceat(choices, self.sparse.first_choice[:-1]))


def explore(
    context: Context,
    focus: Focus,
    steering: Steering | None,
    *,
    exact: bool = False,
    tolerates_faults: bool = False,
) -> Explored:
    controlled = context.actor.controlled if steering else []
    if exact and steering and context.actor.matched.stochastic:
        raise UndecidedError("There is no exact value: a softmax is not a fraction.")
    with context.phase("explore"):
        arrays = _core.explore(
            context.dynamics,
            steering.controller if steering else None,
            controlled,
            focus.atoms,
            focus.rewards,
            focus.decided_by,
            focus.horizon,
            context.max_states,
            context.threads,
            exact,
            tolerates_faults,
            context.must_stop_exploring,
        )
        context.states = states = len(arrays["kind"])
        if arrays["was_cut_short"] and states > (context.max_states or states):
            context.limit_reached = True
            context.note(
                f"Exploring stopped past the state limit of {context.max_states:,} (--max-states)."
            )
        context.near_ties = max(context.near_ties, steering.near_ties if steering else 0)
        _label_decisions(arrays, controlled, len(context.model.program.actions))
        first_view = None
        if mixtures := steering and steering.mixtures():
            first_view = _mix(context, arrays, mixtures, len(focus.rewards))
        return Explored(
            _sparse_model(context.model.program, arrays, focus, exact),
            arrays["keys"].reshape(states, -1),
            arrays["action"],
            arrays["access"],
            first_view,
            mixtures or None,
        )


def _label_decisions(arrays: dict[str, Any], controlled: list[int], actions: int) -> None:
    by_label = np.full(actions + 1, UNCONTROLLED, np.int32)  # the last entry serves the label -1
    by_label[controlled] = np.arange(len(controlled))
    arrays["decision"] = by_label[arrays["action"]]
    is_costly = arrays["access"] >= Access.FORCED
    arrays["costly"] = is_costly if controlled else np.zeros(len(arrays["action"]), bool)


def _mix(context: Context, arrays: dict[str, Any], mixtures: Mixtures, structures: int) -> Ints:
    """Turn the choices of the policy's actions into one for each view, in place."""
    decision, old_first = arrays["decision"], arrays["first_choice"]
    has_say = np.logical_or.reduceat(decision >= 0, old_first[:-1])
    counts = np.zeros(len(has_say), np.int64)
    # After a limit, the last of the states that were asked about have not been expanded.
    counts[has_say] = mixtures.counts[: has_say.sum()]
    first_view = np.concatenate([[0], counts.cumsum()])
    mixed = _core.mix_actions(
        old_first,
        arrays["first_branch"],
        arrays["target"],
        arrays["probability"],
        decision,
        arrays["rewards"].reshape(len(decision), structures),
        first_view,
        mixtures.weights[: first_view[-1]],
        lambda _: context.exceeded() is not None,
    )
    view = mixed["action"]
    is_mixture = view >= 0
    rows = np.repeat(first_view[:-1], np.diff(mixed["first_choice"])) + view
    costly = np.zeros(len(view), bool)
    costly[is_mixture] = mixtures.offsets[rows[is_mixture]].any(axis=1)
    label = np.full(len(view), -1, np.int32)
    label[~is_mixture] = arrays["action"][decision < 0]
    access = np.where(costly, Access.FORCED, is_mixture * Access.CLEAN).astype(np.uint8)
    for name in ("first_choice", "first_branch", "target", "probability", "rewards"):
        arrays[name] = mixed[name]
    arrays.update(decision=view, costly=costly, action=label, access=access)
    return first_view


def _sparse_model(
    program: Program, arrays: dict[str, Any], focus: Focus, exact: bool
) -> SparseModel:
    states, choices = len(arrays["kind"]), len(arrays["action"])
    frontier = arrays["kind"] == _FRONTIER
    atoms = np.ascontiguousarray(arrays["atoms"].reshape(states, len(focus.atoms)).T)
    rewards = np.ascontiguousarray(arrays["rewards"].reshape(choices, len(focus.rewards)).T)
    exact_probability, exact_rewards = None, {}
    if exact:
        exact_probability = _fractions(
            arrays["exact_probability"].reshape(-1, 2),
            "some probabilities are not fractions of 64-bit integers that sum to exactly 1. "
            "Write 1/3 rather than 0.333333333333, and avoid log, fractional powers, and high "
            "powers or long products of fractions",
        )
    for column, structure in enumerate(focus.rewards if exact else ()):
        exact_rewards[structure] = _fractions(
            arrays["exact_rewards"].reshape(choices, -1, 2)[:, column],
            "some rewards are not fractions of 64-bit integers",
        )
    return SparseModel(
        first_choice=arrays["first_choice"],
        first_branch=arrays["first_branch"],
        target=arrays["target"],
        probability=arrays["probability"],
        initial=np.arange(arrays["initial_states"], dtype=np.uint32),
        frontier=frontier,
        atoms=dict(zip(focus.atoms, atoms, strict=True)),
        decision=arrays["decision"],
        costly=arrays["costly"],
        reward=rewards[0] if focus.rewards else None,
        other_rewards=dict(zip(focus.rewards, rewards, strict=True)),
        exact_probability=exact_probability,
        exact_reward=next(iter(exact_rewards.values()), None),
        other_exact_rewards=exact_rewards,
        nonnegative_rewards=bool(focus.rewards and frontier.any())
        and is_never_negative(program, focus.rewards[0]),
    )


def _fractions(pairs: Ints, obstacle: str) -> Fractions:
    if not pairs[:, 1].all():
        raise UndecidedError(f"There is no exact value: {obstacle}.")
    return Fractions(*np.ascontiguousarray(pairs.T))
