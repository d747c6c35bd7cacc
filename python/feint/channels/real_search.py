"""The search of real offsets: the runtime confirms witnesses, and bounds exclude the rest.

A state gets a few samples when it is first met, and a few cells of bounds when the optimistic
attacker first reaches it. All further work goes to the states that the bracket disputes.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.agents.action_rule import ask_for_rule
from feint.agents.agent import Agent
from feint.agents.batch import Batch, Floats, Ints, Poll
from feint.agents.bounds.circuit import ObstacleError
from feint.agents.bounds.policy import PolicyCircuit, circuit_of
from feint.channels.adversary import Adversary
from feint.channels.controller import Access, Controller, OptionTable
from feint.channels.real_perturbations import RealPerturbations
from feint.channels.real_rounding import RoundingProof
from feint.channels.real_sampling import Records, Sampler
from feint.channels.searches import MAX_QUERIES, Search, UnprovedError
from feint.support.errors import PolicyError, UndecidedError
from feint.support.settings import Settings
from feint.support.spelling import setting

FIRST_CELLS = 16
"""What a state may bound before it is disputed. Each round of refining allows four times more."""
MAX_WORK = 3e10
"""Where refining ends unless a timeout is given: cells, times the size of the circuit."""
_CELL_OVERHEAD = 20_000
_MOST_ROUNDS, _MOST_ROUNDS_WITHOUT_BOUNDS, _MOST_CLIMBS = 9, 3, 4
_CACHE_BYTES = 2**27
_AUDITED_VIEWS = 32


class RealSearch(Search):
    """`related` are searches with other ε. It takes over from those that bend the same features.

    It does not keep them alive, and they must outlive its explorations.
    """

    def __init__(
        self,
        agent: Agent,
        channel: Adversary,
        settings: Settings,
        related: Sequence[Controller] = (),
    ) -> None:
        super().__init__(agent, channel)
        allowed = channel.allowed
        assert isinstance(allowed, RealPerturbations)
        policy, radii = allowed.policy, allowed.radii
        # A circuit takes what reads no attacked feature as given, so it fits no other features.
        alike = [o for o in related if isinstance(o, RealSearch) and o.channel.bent == allowed.bent]
        self._allowed: RealPerturbations = allowed
        self._related = [weakref.proxy(other) for other in alike]
        self._bounds: PolicyCircuit | None = None
        try:
            self._bounds = (alike and alike[0]._bounds) or circuit_of(
                policy.matched,
                np.flatnonzero(radii).tolist(),
                on_inputs=allowed.on_inputs,
                needs_values=policy.tie_tolerance > 0,
            )
        except ObstacleError as obstacle:
            self.obstacle = str(obstacle)
        self._fixed = self._bounds.fixed_entries if self._bounds else []
        ball = allowed.padded_ball(len(self._fixed))
        # The balls of two states overlap only if ε exceeds half a step.
        shares = settings.uses("cell-sharing") and radii.max() > 0.5
        circuit = self._bounds.circuit if self._bounds else None
        search = functools.partial(
            _core.RealSearch,
            *(policy.core, ball, circuit, settings.threads),
            cache_bytes=_CACHE_BYTES * bool(shares),
            follows_pieces=settings.uses("linear-pieces"),
            starts_rough=settings.uses("rough-bounds"),
        )
        reduced = self._bounds.sensitivities if self._bounds else None
        self._search = search(sensitivities=reduced)
        self._proof: RoundingProof | None = None
        """None if the search itself has the proved allowance, or no bounds."""
        if self._bounds and reduced is not None:
            self._proof = RoundingProof(self._search, search(), self._bounds.size + _CELL_OVERHEAD)
        self._sampler = Sampler(allowed, self._search, ball)
        self._is_eager = not settings.uses("bracketing") or policy.matched.on_disabled == "error"
        self._rounds = np.zeros(0, np.int64)
        """By record: how often it has been refined, or -1 if it has not been met."""
        self._records: list[Records] = []
        """All that have been met, if there is a proof to make."""
        self._met = self._audited = self._refined_cells = self.revision = 0
        self._queries_before, self._is_spent = policy.log.queries, False

    def opening(
        self, poll: Poll | None, *, is_optimistic: bool, is_proved: bool
    ) -> _core.Controller:
        access = functools.partial(self.access, is_optimistic=is_optimistic, is_proved=is_proved)
        return self._callback(lambda batch: OptionTable.of_actions(access(batch)), poll)

    @property
    def near_ties(self) -> int:
        return self._search.near_ties

    def access(
        self, batch: Batch, *, is_optimistic: bool, is_proved: bool = False
    ) -> NDArray[np.uint8]:
        """By state and action."""
        records, distinct = self._meet(batch)
        if is_optimistic:
            before = self._search.access(distinct.ids) == Access.FORCED
            self._bound(distinct, FIRST_CELLS)
            after = self._search.access(distinct.ids) == Access.FORCED
            self.revision += bool((before != after).any())
        access = self._search.access(records.ids)
        if is_proved and self._proof:
            doubted = self._proof.doubted(distinct, self._sampler.poll)
            access[doubted[distinct.ids.searchsorted(records.ids)]] = Access.POSSIBLE
        if not is_optimistic:
            access[access == Access.POSSIBLE] = Access.CLOSED
        return np.where(batch.enabled, access, Access.CLOSED).astype(np.uint8)

    def refine(self, batch: Batch, *, is_limited: bool) -> bool:
        return self._refine(self._meet(batch)[1], is_limited=is_limited)

    def doubts_rounding(self, poll: Poll) -> bool:
        """May raise UnprovedError."""
        if self._proof is None:
            return False
        doubts = [self._proof.doubted(records, poll).any() for records in self._records]
        if any(doubts) and self._allowed.policy.matched.on_disabled == "error":
            raise UnprovedError  # The action may be a disabled one, which no model shows.
        return any(doubts)

    def why_open(self) -> str:
        if self.obstacle:
            return no_bounds(self.obstacle)
        if self._is_spent:
            return (
                f"The search of real offsets ended after {self._cells:,} boxes, with the "
                "worst case known only within bounds. "
                f"With {setting('timeout')} it goes on for that long."
            )
        return (
            "For some actions it is undecided whether the attacker can force them, as their scores "
            "come within rounding error of the top one, or the search needs too many boxes. So the "
            "worst case is known only within bounds."
        )

    def offsets(self, batch: Batch, decisions: Ints) -> Floats:
        records = self._enter(batch)
        views = self._search.best_views(records.ids, decisions)
        return np.asarray(views - records.truths)[:, : len(self._allowed.features)]

    def _enter(self, batch: Batch) -> Records:
        truths = batch.origins(self._allowed.on_inputs).astype(np.float64)
        if self._fixed:
            truths = np.hstack([truths, batch.origins(True)[:, self._fixed]])
        return Records(self._search.enter(truths, batch.enabled), truths, batch.enabled)

    def _meet(self, batch: Batch) -> tuple[Records, Records]:
        """The record of each row, and each record once. New ones get their first samples."""
        self._sampler.poll = batch.poll or self._sampler.poll
        records = self._enter(batch)
        ids, firsts = np.unique(records.ids, return_index=True)
        if len(ids) and ids[-1] >= len(self._rounds):
            self._rounds = np.append(self._rounds, np.full(int(ids[-1]) + 1, -1))
        if len(new := firsts[self._rounds[ids] < 0]):
            fresh = records.rows(new)
            taken, tied, _ = batch[new].react()
            access = np.where(tied, Access.TIED, Access.POSSIBLE).astype(np.uint8)
            access[np.arange(len(new)), taken] = Access.CLEAN
            self._search.assume(fresh.ids, access)
            self._rounds[fresh.ids] = 0
            if self._proof:
                self._records.append(fresh)
            self._audit(fresh)
            for other in self._related:
                self._take_over(other, fresh)
            self._sampler.glance(fresh)
            if self._is_eager:
                self._bound(fresh, FIRST_CELLS)
                while self._refine(fresh, is_limited=True):
                    pass
        if self._allowed.policy.matched.on_disabled == "error":
            self._refuse_disabled(batch, records)
        return records, records.rows(firsts)

    def _take_over(self, other: RealSearch, records: Records) -> None:
        theirs = other._search.enter(records.truths, records.enabled)
        access = other._search.access(theirs)
        if (other._allowed.radii >= self._allowed.radii).all():
            closed = np.where(access == Access.CLOSED, access, Access.POSSIBLE)
            self._search.assume(records.ids, closed)
        rows, actions = np.nonzero(access == Access.FORCED)
        if len(rows):
            self._sampler.show(records.rows(rows), other._search.best_views(theirs[rows], actions))

    def _refine(self, records: Records, *, is_limited: bool) -> bool:
        records = self._sampler.still_open(records)
        most = _MOST_ROUNDS if self._bounds else _MOST_ROUNDS_WITHOUT_BOUNDS
        has_work = self._search.can_advance(records.ids) if self._bounds else True
        records = records.rows((self._rounds[records.ids] < most) & has_work)
        if not len(records.ids) or self._has_spent(is_limited):
            return False
        self._rounds[records.ids] += 1
        for count in np.unique(self._rounds[records.ids]).tolist():
            group = records.rows(self._rounds[records.ids] == count)
            if count == 1:
                self._sampler.show_whole_offsets(group)
            if not self._bounds:
                self._sampler.climb(group, 2**count)
                continue
            if count <= _MOST_CLIMBS and np.count_nonzero(self._allowed.radii) > 1:
                self._sampler.climb(group, count + 1)
            self._bound(group, FIRST_CELLS * 4**count, is_refining=True, is_limited=is_limited)
        return True

    def _has_spent(self, is_limited: bool) -> bool:
        if self._bounds is None:
            self._is_spent = self._allowed.policy.log.queries - self._queries_before > MAX_QUERIES
        else:
            most = max(MAX_WORK / (self._bounds.size + _CELL_OVERHEAD), 4 * FIRST_CELLS * self._met)
            self._is_spent = self._refined_cells > most
        self._is_spent &= is_limited
        return self._is_spent

    def _bound(
        self, records: Records, cells: int, *, is_refining: bool = False, is_limited: bool = False
    ) -> None:
        """Bound up to so many cells of each record, and show the runtime the views that may win."""
        if self._proof is None:
            steps = self._steps(records, cells)
        else:
            steps = self._proof.steps(records, cells, self._sampler, self._steps)
        before = self._cells
        for _ in itertools.chain(steps, [None]):
            self._refined_cells += (self._cells - before) * is_refining
            before = self._cells
            if is_refining and self._has_spent(is_limited):
                return

    def _steps(self, records: Records, cells: int) -> Iterator[None]:
        ids = records.ids
        while len(ids):
            yield
            ids, proposers, views = self._search.advance(ids, cells, self._sampler.poll)
            if len(proposers):
                shown = records.rows(records.ids.searchsorted(proposers))
                self._sampler.show(shown, views.reshape(len(proposers), -1))

    @property
    def _cells(self) -> int:
        return self._search.cells + (self._proof.leading_cells if self._proof else 0)

    def _audit(self, records: Records) -> None:
        """Hold the circuit against the runtime, each time that the states met have doubled."""
        self._met += len(records.ids)
        if self._bounds is None or self._met < 2 * self._audited:
            return
        rows = np.linspace(
            0, len(records.ids), _AUDITED_VIEWS // (4 if self._audited else 1), False
        )
        self._audited = self._met
        views, theirs = self._sampler.at_random(records.rows(rows.astype(np.int64)))
        audit(self._search.evaluate(views), theirs, self._allowed.policy.matched.network.name)

    def _refuse_disabled(self, batch: Batch, records: Records) -> None:
        access = np.where(batch.enabled, Access.CLOSED, self._search.access(records.ids))
        for row, action in np.argwhere(access == Access.FORCED)[:1]:
            shown = batch[row : row + 1]
            shown.react(self.offsets(shown, np.array([action])), self._allowed.on_inputs)
        if access.any() and self._bounds:
            raise UndecidedError(
                "Some real offset may make the policy pick an action that is not enabled. "
                + ask_for_rule()
            )


def audit(ours: Floats, theirs: Floats, network: str) -> None:
    """Raises unless the runtime's scores rank the actions as the circuit's do."""
    scale = np.abs(np.where(np.abs(ours) < 1e29, ours, 0)).max(axis=1, initial=1)
    is_behind = ours[:, :, None] < ours[:, None] - 1e-3 * scale[:, None, None]
    if (is_behind & (theirs[:, :, None] > theirs[:, None])).any():
        raise PolicyError(
            f"On some observations of this run, the runtime ranks the actions of {network} "
            "differently than real arithmetic does, so nothing can be proved about real offsets."
        )


def no_bounds(obstacle: str) -> str:
    return (
        f"There are no bounds for real offsets, as {obstacle}. The values are those of the worst "
        "attack that was found, and the verdict is never 'robust'."
    )
