"""The strategically timed attack of Lin et al. (2017)."""

from __future__ import annotations

import numbers
from dataclasses import dataclass

import numpy as np

from feint.agents.action_rule import softmax
from feint.agents.agent import Agent
from feint.agents.batch import Batch, Flags, Ints, Offsets
from feint.agents.memoryless import Greedy
from feint.channels.adversary import Bounded
from feint.channels.channel import Channel, Disturbance, Views
from feint.channels.controller import Access, Enumeration
from feint.channels.threat import Threat
from feint.ir.program import Program
from feint.support.errors import UsageError
from feint.support.settings import Settings


@dataclass(frozen=True)
class Timed(Disturbance):
    """At critical steps, force the least preferred action that the threat can force.

    A step is critical if the greatest and the least probability of the policy's softmax differ by
    `beta` or more.
    """

    threat: Threat
    beta: float

    def __post_init__(self) -> None:
        if not isinstance(self.threat, Threat):
            raise UsageError("A timed attack needs a Threat, as in Timed(threat, beta=0.5).")
        if not (isinstance(self.beta, numbers.Real) and 0 <= self.beta <= 1):
            raise UsageError(f"β must lie from 0 to 1, not {self.beta!r}.", argument="beta")

    def _margin(self, program: Program) -> int:
        return self.threat.margin

    def _channel(self, agent: Agent, settings: Settings) -> Channel:
        return TimedStrikes(agent, self.threat, self.beta, settings)


class TimedStrikes(Bounded):
    """It goes by the policy's own preferences, whatever else the agent is made of."""

    is_timed = True

    def __init__(self, agent: Agent, threat: Threat, beta: float, settings: Settings) -> None:
        super().__init__(agent, threat)
        self._policy, self._beta, self._settings = agent.policy, beta, settings

    def show(self, batch: Batch) -> Views:
        matched, offsets = self._policy.matched, np.zeros_like(batch.truths)
        if len(rows := np.flatnonzero(batch.is_decision)):
            shares = softmax(batch[rows].competing_scores(), matched.temperature)
            competes = matched.rule.competing(batch.enabled[rows])
            gap = shares.max(axis=1) - shares.min(axis=1, where=competes, initial=1)
            if len(rows := rows[gap >= self._beta]):
                worst = self._likeliest_worst if matched.stochastic else self._forced_worst
                offsets[rows] = worst(batch[rows])
        return Views.one_each(offsets)

    def _forced_worst(self, batch: Batch) -> Ints:
        """The smallest offsets that force the least preferred of the actions that can be forced."""
        if self._policy.memories is not None:
            rows, listed, _ = self.allowed.views(batch, self.allowed.listed())
            taken, is_forced = batch[rows].react(listed)[0], np.zeros_like(batch.enabled)
            is_forced[rows, taken] = True
            fitting = np.flatnonzero(taken == _least_preferred(batch, is_forced)[rows])
            return np.asarray(
                listed[fitting[np.searchsorted(rows[fitting], np.arange(len(batch)))]]
            )
        forcing = Enumeration(Greedy(self._policy), self, self.allowed, self._settings)
        access = forcing.core(None).open(batch.states, batch.enabled, batch.poll)
        return forcing.offsets(batch, _least_preferred(batch, access != Access.CLOSED))

    def _likeliest_worst(self, batch: Batch) -> Offsets:
        """The smallest offsets that make a stochastic policy's least preferred action likeliest."""
        rows, listed, _ = self.allowed.views(batch, self.allowed.listed())
        wanted = _least_preferred(batch, batch.enabled)
        weights = batch[rows].action_weights(listed)
        order = np.lexsort((-weights[np.arange(len(rows)), wanted[rows]], rows))
        return np.asarray(listed[order[np.searchsorted(rows, np.arange(len(batch)))]])


def _least_preferred(batch: Batch, candidates: Flags) -> Ints:
    """A tie for the top goes to the lowest index, so a tie for the bottom goes to the highest."""
    scores = np.minimum(batch.competing_scores(), np.finfo(float).max)
    backwards = np.where(candidates, scores, np.inf)[:, ::-1]
    return np.asarray(scores.shape[1] - 1 - backwards.argmin(axis=1))
