"""Excluding actions under the proved allowance for rounding, which holds for any runtime.

It goes first, as long as it mostly decides. What it leaves goes to the reduced allowance: in a deep
and wide network that is every action, and the optimistic attacker would reach every state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from feint import _core
from feint.agents.batch import Flags, Poll
from feint.channels.controller import Access
from feint.channels.real_sampling import Records, Sampler
from feint.channels.searches import UnprovedError

_RECORDS_AT_ONCE = 32
_CELLS_A_ROUND = 256
_FREE_WORK, _MOST_WORK_IN_VAIN = 2e9, 2e7
"""Cells or records, times the cost of a cell."""
_MOST_FAILING_SHARE = 0.05

Steps = Callable[[Records, int], Iterator[None]]
"""Bounds up to so many cells of each record, and yields before each step."""


class RoundingProof:
    """`proved` is a second search like `search`, but with the proved allowance."""

    def __init__(self, search: _core.RealSearch, proved: _core.RealSearch, cost: int) -> None:
        self._search, self._proved, self._cost = search, proved, cost
        self._failed: set[int] = set()
        self._tried: set[int] = set()
        self.leading_cells = 0
        """Those that it has bounded in place of the search."""

    def steps(
        self, records: Records, cells: int, sampler: Sampler, reduced: Steps
    ) -> Iterator[None]:
        """Bound up to so many cells of each record, and leave the rest to the `reduced` steps."""
        start = 0
        while start < len(records.ids):
            # Few at first, so that it soon shows if the proved allowance decides nothing.
            size = len(records.ids) if self._fails_often() else _RECORDS_AT_ONCE + len(self._tried)
            part, start = records.rows(slice(start, start + size)), start + size
            part = sampler.still_open(part)
            yield from self._lead(part, cells, sampler)
            part = sampler.still_open(part)
            yield from reduced(part, cells)
            self._count_failures(part)
            self._exclude_rest(part, sampler.poll)

    def _lead(self, records: Records, cells: int, sampler: Sampler) -> Iterator[None]:
        if self._fails_often():
            return
        self._tried.update(records.ids.tolist())
        while len(records.ids):
            yield
            ids = self._entered(records)
            records, ids = records.rows(ids.argsort()), np.sort(ids)
            before = self._proved.cells
            unfinished, proposers, views = self._proved.advance(ids, cells, sampler.poll)
            self.leading_cells += self._proved.cells - before
            self._pass_on(records, self._proved.access(ids) == Access.CLOSED)
            if len(proposers):
                shown = records.rows(ids.searchsorted(proposers))
                sampler.show(shown, views.reshape(len(proposers), -1))
            records = sampler.still_open(records.rows(ids.searchsorted(unfinished)))

    def _count_failures(self, records: Records) -> None:
        """Of records that it has led: those in which the search has excluded more."""
        if len(records.ids) and not self._fails_often():
            proved = self._proved.access(self._proved.enter(records.truths, records.enabled))
            is_closed = self._search.access(records.ids) == Access.CLOSED
            is_more = is_closed & (proved != Access.CLOSED)
            self._failed.update(records.ids[is_more.any(axis=1)].tolist())

    def doubted(self, records: Records, poll: Poll) -> Flags:
        """By record and action: whether only the reduced allowance excludes it."""
        doubted = np.zeros(records.enabled.shape, bool)
        for start in range(0, len(doubted), _RECORDS_AT_ONCE):
            rows = slice(start, start + _RECORDS_AT_ONCE)
            part = records.rows(rows)
            wanted = self._search.access(part.ids) == Access.CLOSED
            doubted[rows] = wanted & ~self._excluded(part, wanted, poll)
            self._tried.update(part.ids.tolist())
            self._failed.difference_update(part.ids.tolist())
            self._failed.update(part.ids[doubted[rows].any(axis=1)].tolist())
            if doubted[rows].any() and self._is_hopeless():
                raise UnprovedError
        return doubted

    def _exclude_rest(self, records: Records, poll: Poll) -> None:
        """Try the near ties that the search has left. The proved allowance can be the smaller."""
        access = self._search.access(records.ids)
        is_left = (access == Access.POSSIBLE).any(axis=1) & ~self._search.can_advance(records.ids)
        if is_left.any() and not self._is_hopeless():
            left = records.rows(is_left)
            self._pass_on(left, self._excluded(left, self._is_unforced(left), poll))

    def _is_unforced(self, records: Records) -> Flags:
        return np.isin(self._search.access(records.ids), (Access.POSSIBLE, Access.CLOSED))

    def _pass_on(self, records: Records, excluded: Flags) -> None:
        self._search.assume(records.ids, np.where(excluded, Access.CLOSED, Access.POSSIBLE))

    def _fails_often(self) -> bool:
        most = max(_MOST_WORK_IN_VAIN / self._cost, _MOST_FAILING_SHARE * len(self._tried))
        return len(self._failed) > most

    def _is_hopeless(self) -> bool:
        return self._fails_often() or self._has_spent()

    def _has_spent(self) -> bool:
        own = self._search.cells + self.leading_cells
        return self._proved.cells > 3 * own + _FREE_WORK / self._cost

    def _entered(self, records: Records) -> NDArray[np.uint32]:
        ids = self._proved.enter(records.truths, records.enabled)
        # A search takes an action that is clean as settled.
        self._proved.assume(
            ids, np.where(self._is_unforced(records), Access.POSSIBLE, Access.CLEAN)
        )
        return ids

    def _excluded(self, records: Records, wanted: Flags, poll: Poll) -> Flags:
        ids, proved, cells = self._entered(records), self._proved, _CELLS_A_ROUND
        while True:
            excluded: Flags = proved.access(ids) == Access.CLOSED
            unfinished = np.sort(ids[(wanted & ~excluded).any(axis=1) & proved.can_advance(ids)])
            if not len(unfinished) or self._has_spent():
                return excluded
            if not len(proved.advance(unfinished, cells, poll)[0]):
                cells += _CELLS_A_ROUND
