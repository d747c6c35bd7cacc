"""The controllers of a threat that is too wide to enumerate, and the search of whole offsets."""

from __future__ import annotations

from abc import abstractmethod

from feint import _core
from feint.agents.agent import Agent
from feint.agents.batch import Batch, Ints, Offsets, Poll
from feint.channels.adversary import Adversary
from feint.channels.controller import Controller
from feint.support.spelling import setting

MAX_QUERIES = 20_000_000
"""Where refining ends, unless a timeout is given."""


class UnprovedError(Exception):
    """The proved allowance for rounding fails too often, or takes too long, to decide the run."""


class Search(Controller):
    """For a greedy agent: opens the actions for which it has found a view, their witness.

    It also excludes actions, unless there is an `obstacle`. What it has learnt about a state stays.
    """

    revision = 0
    """Changes when an optimistic exploration finds a witness in a state that was met before."""

    def core(self, poll: Poll | None) -> _core.Controller:
        return self.opening(poll, is_optimistic=False, is_proved=False)

    @abstractmethod
    def opening(
        self, poll: Poll | None, *, is_optimistic: bool, is_proved: bool
    ) -> _core.Controller:
        """`core`, or that of `Optimistic`."""

    @abstractmethod
    def refine(self, batch: Batch, *, is_limited: bool) -> bool:
        """Search these states harder than last time. False if nothing more can be done in them."""

    @abstractmethod
    def why_open(self) -> str:
        """Why refining has ended with the worst case known only within bounds."""

    def doubts_rounding(self, poll: Poll) -> bool:
        """Whether some action is excluded only under a reduced allowance for rounding."""
        return False


class Optimistic(Controller):
    """Opens all that a search has not excluded: if it `is_proved`, whatever the rounding."""

    is_optimistic = True

    def __init__(self, search: Search, is_proved: bool = False) -> None:
        super().__init__(search.agent, search.channel)
        self._search, self._is_proved = search, is_proved

    def core(self, poll: Poll | None) -> _core.Controller:
        return self._search.opening(poll, is_optimistic=True, is_proved=self._is_proved)

    @property
    def near_ties(self) -> int:
        return self._search.near_ties

    def offsets(self, batch: Batch, decisions: Ints) -> Offsets:
        return self._search.offsets(batch, decisions)


class WholeSearch(Search):
    """For whole offsets: it climbs to witnesses, and excludes by enumerating."""

    def __init__(self, agent: Agent, channel: Adversary) -> None:
        super().__init__(agent, channel)
        self._box, self._queries_before = channel.allowed.neighbourhood, agent.policy.log.queries
        self._search = _core.WitnessSearch(agent.policy.core, self._box)
        self._is_spent = False

    def opening(
        self, poll: Poll | None, *, is_optimistic: bool, is_proved: bool
    ) -> _core.Controller:
        self._search.set_optimistic(is_optimistic)
        return self._search

    @property
    def near_ties(self) -> int:
        return self._search.near_ties

    def offsets(self, batch: Batch, decisions: Ints) -> Ints:
        policy = self.agent.policy.core
        return _core.smallest_offsets(
            policy, self._box, batch.states, batch.enabled, decisions, self._search
        )

    def refine(self, batch: Batch, *, is_limited: bool) -> bool:
        queries = self.agent.policy.log.queries - self._queries_before
        self._is_spent = is_limited and queries > MAX_QUERIES
        return (
            not self._is_spent and self._search.refine(batch.states, batch.enabled, batch.poll) > 0
        )

    def why_open(self) -> str:
        if self._is_spent:
            return (
                "This threat allows too many perturbations to try them all. The search ended after "
                f"{MAX_QUERIES:,} queries. With {setting('timeout')} it goes on for that long."
            )
        return (
            f"Each state has {self._box.size:.3g} perturbed observations, and for some actions it "
            "is undecided whether the attacker can force them. So the worst case is known only "
            "within bounds."
        )
