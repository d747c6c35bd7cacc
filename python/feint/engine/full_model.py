"""Every reachable state of a model, with the policy's actions left open."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from feint.agents.batch import Flags, Floats, Ints
from feint.engine.explorer import Explorer
from feint.engine.scope import Scope
from feint.solver.problem import UNCONTROLLED
from feint.support.errors import LimitError, Reason

MAX_STATES = 1_000_000
"""For planning a policy or a shield."""


class FullModel:
    """Matrices have a row for each state and a column for each of the policy's actions."""

    def __init__(self, explorer: Explorer, scope: Scope) -> None:
        """A limit leaves a frontier."""
        policy, matched = explorer.policy, explorer.policy.matched
        self.rule, actions = matched.rule, len(matched.actions)
        self.explored = replace(explorer, controller=None).explore(scope)
        self.states = self.explored.valuations()
        self.views: Ints = self.states[:, list(matched.variables)]
        # The extra last entry serves the choices without a label, whose action is -1.
        position = np.full(len(explorer.program.actions) + 1, UNCONTROLLED, np.int32)
        position[policy.controlled] = np.arange(actions)
        decision = position[self.explored.label]
        self.sparse = replace(self.explored.sparse, decision=decision, costly=decision >= 0)
        has_choice = np.zeros((len(self.states), actions + 1), bool)
        has_choice[self.sparse.owner, decision] = True
        self.enabled: Flags = has_choice[:, :actions]
        self.among: Flags = self.rule.competing(self.enabled)
        fallback = self.rule.first_enabled(self.enabled)
        self.effect: Ints = np.where(self.enabled, np.arange(actions), fallback[:, None])
        """The action that is taken if this one wins; -1 where none is enabled."""

    @staticmethod
    def for_planning(explorer: Explorer, scope: Scope) -> FullModel:
        """All of it, past the states where the property is decided. Raises LimitError."""
        watch = copy.copy(explorer.watch)
        watch.max_states = min(watch.max_states or MAX_STATES, MAX_STATES)
        full = FullModel(replace(explorer, watch=watch), scope.widened())
        if full.sparse.frontier.any():
            limit = explorer.log.limit or Reason.STATE_LIMIT
            is_own = limit == Reason.STATE_LIMIT and watch.max_states == MAX_STATES
            raise LimitError(
                f"Planning needs every state of {explorer.program.source}, and they are "
                + (f"more than {MAX_STATES:,}." if is_own else f"beyond {watch.describe(limit)}."),
                reason=limit,
            )
        return full

    @cached_property
    def commanded(self) -> Ints:
        """The same as `effect` for a shield, whose one action comes with no order of the rest."""
        first = self.rule.first_without_scores(self.enabled)
        return np.where(self.enabled, self.effect, first[:, None])

    @cached_property
    def transitions(self) -> csr_array:
        """From choices to states."""
        sparse = self.sparse
        shape = len(sparse.decision), sparse.states
        return csr_array((sparse.probability, sparse.target, sparse.first_branch), shape)

    @cached_property
    def chances(self) -> Floats:
        """By initial state. If the model gives none, all are alike."""
        weights = np.array(self.explored.initial_weights or [1] * len(self.sparse.initial), float)
        return np.asarray(weights / weights.sum())

    def overall(self, values: Floats, pick: Callable[[Floats], Any]) -> float:
        """One value from those of the initial states: their mean if they have chances."""
        return float(self.chances @ values if self.explored.initial_weights else pick(values)) + 0.0

    def open_choices(self, states: Ints, actions: Ints) -> csr_array:
        """A row for each state and enabled action, or -1: its choices and the uncontrolled ones."""
        first = self._by_decision[states * (self.enabled.shape[1] + 1) + actions + 1]
        return first + self._by_decision[states * (self.enabled.shape[1] + 1)]

    def reachable(self, states: Ints, winners: Ints, is_decided: Flags) -> Flags:
        """Where a run can get to, if in each of `states` its entry of `winners` may win."""
        states, winners = states[~is_decided[states]], winners[~is_decided[states]]
        choices = self.open_choices(states, self.effect[states, winners])
        row, target = (choices @ self._graph).nonzero()
        initial = self.sparse.initial.astype(np.int64)
        return reachable(states[row], target, initial, len(self.states))

    @cached_property
    def _graph(self) -> csr_array:
        return self.transitions.astype(bool)

    @cached_property
    def _by_decision(self) -> csr_array:
        width, choices = self.enabled.shape[1] + 1, len(self.sparse.decision)
        slots = self.sparse.owner * width + self.sparse.decision + 1
        entries = np.ones(choices, bool), (slots, np.arange(choices))
        return csr_array(entries, (len(self.states) * width, choices))


def reachable(source: Ints, target: Ints, initial: Ints, count: int) -> Flags:
    """Which of `count` nodes these edges lead to from the initial ones."""
    # One more node, `count`, leads to all the initial ones.
    source, target = np.append(source, np.full(len(initial), count)), np.append(target, initial)
    graph = csr_array((np.ones(len(source), bool), (source, target)), (count + 1, count + 1))
    reached = np.zeros(count + 1, bool)
    reached[breadth_first_order(graph, count, return_predecessors=False)] = True
    return reached[:count]
