"""A Q-table, or a table of actions, as a policy whose observation names a row."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from feint.agents.network import TABLE_KEY, Array, Input, Network, describe
from feint.agents.rows import Index
from feint.agents.tables.columns import Known, arrange, is_blank
from feint.agents.tables.table import MAX_ENTRIES, Table
from feint.support.errors import PolicyError
from feint.support.spelling import setting

if TYPE_CHECKING:
    import torch


class TableNetwork(Network):
    """The last axis of `table.values` has the scores or, at length 1, the action itself.

    What its columns mean can depend on the model, so each match makes its own from `source`.
    """

    is_table = True
    table: Table

    def __init__(self, source: Table, name: str) -> None:
        super().__init__()
        self.source, self.name, self.digest = source, name, source.digest
        self.metadata, self.takes_float32 = {TABLE_KEY: "true"}, False
        self.samples = source.is_scheduler and not source.is_text
        self.batched_bytes = 0  # A look-up costs no more than the cache of scores does.
        self._entries: Sequence[str] = ()
        self._question: PolicyError | None = None
        """The error to raise if it is run before it is matched to a model."""
        try:
            source.refuse_doubtful_header(name)
            self._hold(arrange(source, Known(), name))
        except PolicyError as question:
            is_list = source.values.shape[1:] == (1,) and not source.doubtful_line
            if is_list and source.names is None and source.keys is None:
                raise  # A bare list of actions means the same in every model.
            self._question = question

    def holding(self, table: Table, entries: Sequence[str]) -> TableNetwork:
        """A copy that looks up these entries of the observation in an arranged table."""
        twin = copy.copy(self)
        twin._question, twin._entries = None, entries
        twin._hold(table)
        if table.names_states:  # Its states have been checked against the model's.
            twin.state_count = None
        if twin.is_negated and twin.classes is not None:
            raise twin._decides_itself()
        return twin

    def _hold(self, table: Table) -> None:
        self.table, values = table, table.values
        self.input_shape = (table.inputs,)
        self.inputs = (Input("observation", self.input_shape, np.dtype(np.int64)),)
        self.whole_columns = frozenset(range(table.inputs))
        self.bounded_columns = self.stepped_columns = self.whole_columns
        self._rows = values.reshape(-1, values.shape[-1])
        self.classes, self.score_names, self.action_count = None, table.names, values.shape[-1]
        if table.is_text or values.shape[-1] == 1:
            self._hold_actions()
        size = len(values)
        if table.keys is not None:
            self._index = Index(table.keys, are_distinct=True)
            size = int(table.keys.max()) + 1
        self.state_count = size if table.inputs == 1 else None

    def _hold_actions(self) -> None:
        if self._rows.shape[1] > 1:
            raise PolicyError(
                f"{self.name} has text in several columns. Give one action for each state."
            )
        entries = self._rows[:, 0]
        given = entries[~(blank := is_blank(entries))]
        if not len(given):
            raise PolicyError(f"{self.name} has no action for any state.")
        if self.table.is_text:
            classes = np.unique(given)
        else:
            with np.errstate(invalid="ignore"):
                is_number = (
                    (entries >= 0) & (entries % 1 == 0) & (entries < MAX_ENTRIES / len(entries))
                )
            if len(wrong := np.flatnonzero(~is_number & ~blank)):
                state = describe(self.table.states(wrong[:1])).strip("[]")
                raise PolicyError(
                    f"{self.name} has one entry for each state, which must be an action's label or "
                    f"its number from 0, but that of state {state} is {entries[wrong[0]]}."
                )
            classes = np.arange(int(given.max()) + 1)
        self._rows = np.where(blank, -1, classes.searchsorted(entries))
        self.classes, self.score_names = tuple(classes.tolist()), None
        self.action_count = len(classes)

    def to_torch(self) -> torch.nn.Module:
        raise PolicyError(
            f"There is no gradient through {self.name}, a table. `verify` needs none."
        )

    def rows_of(self, batch: Array) -> Array:
        """The number of each observation's row, or -1."""
        table, states = self.table, np.nan_to_num(batch).clip(-(2**62), 2**62).astype(np.int64)
        exists = (states == batch).all(axis=1)
        if table.keys is None:
            shape = table.values.shape[:-1]
            exists &= ((states >= 0) & (states < shape)).all(axis=1)
            rows = np.ravel_multi_index(tuple(states.T), shape, mode="clip")
        else:
            rows = self._index.find(states)
        return np.where(exists, rows, -1)

    def _scores_of(self, batch: Array) -> Array:
        """NaN where the table has none."""
        rows = self.rows_of(batch)
        found, is_zero = self._rows[rows], self.table.missing_is_zero
        if self.classes is None:
            scores = np.where(rows[:, None] < 0, np.nan, found.astype(np.float64))
            return np.where(np.isnan(scores) & is_zero, 0, scores)
        found = np.where(rows < 0, 0 if is_zero and not self.table.is_text else -1, found)[:, None]
        return np.where(found < 0, np.nan, found == np.arange(len(self.classes)))

    def _run(self, batch: Array) -> Array:
        if self._question:
            raise self._question
        scores = self._scores_of(batch)
        if (is_missing := np.isnan(scores).any(axis=1)).any():
            raise self._no_entry(batch[is_missing.argmax()], scores[is_missing.argmax()])
        return scores

    def _audit(self, batch: Array, scores: Array) -> None:
        """There is nothing to audit: the scores come from the table itself."""

    def _no_entry(self, state: Array, scores: Array) -> PolicyError:
        if self.table.keys is None and self.rows_of(state[None])[0] < 0:
            last = describe(np.subtract(self.table.values.shape[:-1], 1))
            return PolicyError(
                f"{self.name} has no row for {describe(state)}: they go from 0 to {last}. Correct "
                f"{setting('observe')}, and keep observations in range with "
                f"{setting('clip', True)}."
            )
        pairs = zip(self._entries, state.tolist(), strict=False)
        where = ", ".join(f"{entry}={value:.15g}" for entry, value in pairs) or describe(state)
        what = "action" if self.classes else "row"
        if not np.isnan(scores).all():
            column = int(np.isnan(scores).argmax())
            what = f"score of the action {self.score_names[column] if self.score_names else column}"
        return PolicyError(
            f"{self.name} has no {what} for {where}, but the policy is asked there: a run reaches "
            "that state, or an attack makes the policy observe it. Fill in what the agent does "
            "there."
        )

    def to_onnx(self) -> bytes:
        """A graph that gives the same scores, and NaN where the table has none."""
        from feint.agents.formats.graphs import lookup_graph

        keys = self.table.keys
        lows = np.zeros(self.table.inputs, int) if keys is None else keys.min(axis=0).clip(max=0)
        shape = self.table.values.shape[:-1] if keys is None else keys.max(axis=0) - lows + 1
        if math.prod(map(int, shape)) * (self.action_count or 1) > MAX_ENTRIES // 8:
            raise PolicyError(f"{self.name} is too large to be copied into ONNX. Use it as it is.")
        scores = self._scores_of(np.indices(tuple(shape)).reshape(len(lows), -1).T + lows)
        return lookup_graph(scores.reshape(*shape, -1), lows, self.classes)
