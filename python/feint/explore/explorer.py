"""The wrapper of the core's explorer, which every analysis builds its models with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.explore.batch import Batch, Flags, Ints, Poll
from feint.explore.bound_policy import BoundPolicy
from feint.explore.controllers import TRUTH, Access, Mixtures, ViewController, Views
from feint.explore.scope import Scope, scope_of
from feint.model.program import Program
from feint.model.query import Objective
from feint.model.signs import is_never_negative
from feint.solver.problem import UNCONTROLLED, Fractions, SparseModel
from feint.support.errors import Reason, UndecidedError
from feint.support.limits import Watch
from feint.support.log import Log
from feint.support.settings import Settings

Controller = Views | _core.Attacker | _core.WitnessSearch

_FRONTIER = 2
# The rest of the time and memory is kept for solving what has been explored.
_TIME_SHARE, _MEMORY_SHARE = 0.75, 0.35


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

    @property
    def has_ties(self) -> bool:
        return bool((self.access == Access.TIED).any())

    @property
    def is_unattacked(self) -> bool:
        """Whether it is finished, and no attack changes an action in it."""
        return not (self.sparse.costly.any() or self.sparse.frontier.any())

    def owners(self, choices: Flags) -> Ints:
        """The states that have one of the marked choices."""
        return np.flatnonzero(np.logical_or.reduceat(choices, self.sparse.first_choice[:-1]))


@dataclass(frozen=True, eq=False)
class Explorer:
    """Builds sparse models of one program, under one policy or with every choice left open."""

    program: Program
    bound_policy: BoundPolicy | None
    settings: Settings
    watch: Watch
    log: Log

    @property
    def policy(self) -> BoundPolicy:
        assert self.bound_policy is not None
        return self.bound_policy

    @cached_property
    def dynamics(self) -> _core.Dynamics:
        return _core.Dynamics(self.program, self.settings.uses("guard-index"))

    def scope(self, objective: Objective) -> Scope:
        scope = scope_of(objective)
        return scope if self.settings.uses("early-stop") else scope.widened()

    def explore(
        self,
        scope: Scope,
        controller: Controller | None = None,
        *,
        with_fractions: bool = False,
        tolerates_faults: bool = False,
    ) -> Explored:
        """With no `controller`, the policy sees the truth. A limit leaves a frontier."""
        policy, log, max_states = self.bound_policy, self.log, self.watch.max_states
        exact = with_fractions or self.settings.exact
        if exact and policy and policy.matched.stochastic:
            raise UndecidedError("There is no exact value: a softmax is not a fraction.")
        controlled, poll = policy.controlled if policy else [], self.poll()
        chosen = controller or self._unattacked()
        running = ViewController(self.policy, chosen, poll) if isinstance(chosen, Views) else chosen
        with log.phase("explore"):
            arrays = _core.explore(
                self.dynamics,
                _core.Callback(len(self.program.variables), len(controlled), running.decide)
                if isinstance(running, ViewController)
                else running,
                controlled,
                scope.atoms,
                scope.rewards,
                scope.decided_by,
                scope.horizon,
                max_states,
                self.settings.threads,
                exact,
                tolerates_faults,
                poll,
            )
            log.count_states(states := len(arrays["kind"]))
            log.count_near_ties(running.near_ties if running else 0)
            if arrays["was_cut_short"] and states > (max_states or states):
                limit = Reason.STATE_LIMIT
                log.note(f"Exploring stopped past {self.watch.describe(limit)}.", limit)
            _label_decisions(arrays, controlled, len(self.program.actions))
            mixtures = running.mixtures() if isinstance(running, ViewController) else None
            first_view = (
                _mix(arrays, mixtures, len(scope.rewards), self.watch) if mixtures else None
            )
            return Explored(
                _sparse_model(self.program, arrays, scope, exact),
                arrays["keys"].reshape(states, -1),
                arrays["action"],
                arrays["access"],
                first_view,
                mixtures,
            )

    def poll(self) -> Poll:
        """Ends one exploration while there is still time and memory to solve what it has built."""
        watch, log = self.watch.part(_TIME_SHARE, _MEMORY_SHARE), self.log

        def must_stop(states: int) -> bool:
            log.count_states(states)
            if limit := watch.exceeded():
                log.note(f"Exploring stopped early, to stay within {watch.describe(limit)}.")
            return limit is not None

        return must_stop

    def valuations(self, explored: Explored, states: Ints | slice = slice(None)) -> Ints:
        """A row for each of these states, and a column for each variable."""
        return self.dynamics.unpack(explored.keys[states])

    def batch(self, valuations: Ints) -> Batch:
        enabled = _core.Simulator(self.dynamics, self.policy.controlled).inspect(valuations)[0]
        return Batch(self.policy, valuations, enabled, self.poll())

    def _unattacked(self) -> Controller | None:
        if (policy := self.bound_policy) is None:
            return None
        if policy.matched.stochastic:
            return TRUTH
        nothing = _core.Neighbourhood([0] * len(policy.ranges), False, [])
        return _core.Attacker(policy.agent, nothing, self.settings.uses("view-skipping"))


def _label_decisions(arrays: dict[str, Any], controlled: list[int], actions: int) -> None:
    by_label = np.full(actions + 1, UNCONTROLLED, np.int32)  # the last entry serves the label -1
    by_label[controlled] = np.arange(len(controlled))
    arrays["decision"] = by_label[arrays["action"]]
    is_costly = arrays["access"] >= Access.FORCED
    arrays["costly"] = is_costly if controlled else np.zeros(len(arrays["action"]), bool)


def _mix(arrays: dict[str, Any], mixtures: Mixtures, structures: int, watch: Watch) -> Ints:
    """Turn the choices of the policy's actions into one for each view, in place."""
    decision, old_first = arrays["decision"], arrays["first_choice"]
    is_decision = np.logical_or.reduceat(decision >= 0, old_first[:-1])
    counts = np.zeros(len(is_decision), np.int64)
    # After a limit, the last of the states that were asked about have not been expanded.
    counts[is_decision] = mixtures.counts[: is_decision.sum()]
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
        lambda _: watch.exceeded() is not None,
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
    program: Program, arrays: dict[str, Any], scope: Scope, exact: bool
) -> SparseModel:
    states, choices = len(arrays["kind"]), len(arrays["action"])
    frontier = arrays["kind"] == _FRONTIER
    atoms = np.ascontiguousarray(arrays["atoms"].reshape(states, len(scope.atoms)).T)
    rewards = np.ascontiguousarray(arrays["rewards"].reshape(choices, len(scope.rewards)).T)
    exact_probability, exact_rewards = None, {}
    if exact:
        exact_probability = _fractions(
            arrays["exact_probability"].reshape(-1, 2),
            "some probabilities are not fractions of 64-bit integers that sum to exactly 1. "
            "Write 1/3 rather than 0.333333333333, and avoid log, fractional powers, and high "
            "powers or long products of fractions",
        )
    for column, structure in enumerate(scope.rewards if exact else ()):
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
        atoms=dict(zip(scope.atoms, atoms, strict=True)),
        decision=arrays["decision"],
        costly=arrays["costly"],
        reward=rewards[0] if scope.rewards else None,
        other_rewards=dict(zip(scope.rewards, rewards, strict=True)),
        exact_probability=exact_probability,
        exact_reward=next(iter(exact_rewards.values()), None),
        other_exact_rewards=exact_rewards,
        nonnegative_rewards=bool(scope.rewards and frontier.any())
        and is_never_negative(program, scope.rewards[0]),
    )


def _fractions(pairs: Ints, obstacle: str) -> Fractions:
    if not pairs[:, 1].all():
        raise UndecidedError(f"There is no exact value: {obstacle}.")
    return Fractions(*np.ascontiguousarray(pairs.T))
