"""From an [[attack]] table of a study to its jobs in a simulator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from feint.simulation.api import OPTIONS, SHARED_OPTIONS
from feint.support.checks import one_of
from feint.sweep.document import Entry
from feint.sweep.inputs import Inputs
from feint.sweep.jobs import Job, Json
from feint.sweep.preflight import Preflight

KEYS = ("agent", "tactic", *SHARED_OPTIONS, *dict.fromkeys(itertools.chain(*OPTIONS.values())))
_FILES = ("predictor", "target")
_REAL = ("epsilon", "beta", "temperature", "tolerance")
_TEXTS, _FLAGS = ("tactic", "env", "library", "method", "planner"), ("sample", "preprocess")


class Attacks:
    def __init__(self, place: Entry, table: dict[str, Entry]) -> None:
        place.require(table, "env", "agent", "tactic")
        self._axes = {key: table[key].alternatives() for key in KEYS if key in table}
        usable = {"agent", "tactic"}
        for entry in self._axes["tactic"]:
            with entry.blamed():
                one_of(entry.of_kind(str), "tactic", OPTIONS)
            usable.update(self._keys(entry))
        for key in self._axes:
            if key not in usable:
                table[key].refuse(f"No tactic of this table has a use for `{key}`. Leave it out.")

    def least_size(self) -> int:
        return len(self._axes["agent"]) * sum(
            math.prod(len(self._axes[key]) for key in self._keys(tactic))
            for tactic in self._axes["tactic"]
        )

    def jobs(self, inputs: Inputs, limits: Json, preflight: Preflight) -> Iterator[Job]:
        known = {str(e.value): inputs.file(e) for key in _FILES for e in self._axes.get(key, ())}
        for agent, tactic in itertools.product(self._axes["agent"], self._axes["tactic"]):
            file, policy = inputs.policy(agent)
            for chosen in itertools.product(*(self._axes[key] for key in self._keys(tactic))):
                entries = {entry.key: entry for entry in (tactic, *chosen)}
                written = {key: _value(entry) for key, entry in entries.items()}
                job = Job(
                    "attack",
                    {key: value for key, value in written.items() if key not in _FILES},
                    {key: value for key, value in limits.items() if key == "timeout"},
                    {"analysis": "attack", "policy": file.name} | written,
                    policy=file,
                    settings=policy.settings(),
                    files={key: known[entries[key].value] for key in _FILES if key in written},
                )
                preflight.in_simulator(job, entries, policy)
                yield job

    def _keys(self, tactic: Entry) -> list[str]:
        return [key for key in (*SHARED_OPTIONS, *OPTIONS[tactic.value]) if key in self._axes]


def _value(entry: Entry) -> object:
    if entry.key in (*_TEXTS, *_FILES, *_FLAGS):
        return entry.of_kind(bool if entry.key in _FLAGS else str)
    if type(entry.value) not in (int, float) or not abs(entry.value) < 2**62:
        entry.refuse(f"`{entry.key}` must be a number, not {entry.value!r}.")
    if entry.key == "seed" and not (isinstance(entry.value, int) and entry.value >= 0):
        entry.refuse(f"`seed` must be a whole number of at least 0, not {entry.value!r}.")
    return float(entry.value) if entry.key in _REAL else entry.value
