"""How often an environment gave each outcome, against the probabilities in its table."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from feint.languages.gymnasium.table import Outcome, Table

# A state and an action, or None for `reset`.
Entry = tuple[int, int] | None

REFUTED = 25
"""A true frequency is more surprising than this with a chance of at most 2 exp(−25)."""
REWARD_TOLERANCE = 1e-6
"""Relative. `step` may give a reward of the table as a float32."""


class Frequencies:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.seen: dict[Entry, Counter[Any]] = defaultdict(Counter)
        """By entry, how often it gave each `Outcome`, or each first state."""

    def surprise(self, entry: Entry) -> float:
        """The exponent of Chernoff's bound, for the outcome that is furthest from its chance."""
        total = self.seen[entry].total()
        return max((_exponent(count, total, p) for count, p in self._tally(entry)), default=0)

    def pooled_surprise(self) -> float:
        """Hoeffding's exponent for all first outcomes together, all second ones, and so on.

        It shows a slight bias that the entries share. It holds only until entries are picked for
        more plays by their outcomes.
        """
        excess: dict[int, float] = defaultdict(float)
        draws: Counter[int] = Counter()
        for entry, counts in self.seen.items():
            if total := counts.total():
                for place, (count, chance) in enumerate(self._tally(entry)):
                    excess[place] += count - chance * total
                    draws[place] += total
        return max((2 * excess[place] ** 2 / draws[place] for place in draws), default=0)

    def _tally(self, entry: Entry) -> list[tuple[int, float]]:
        """The count and the chance of each result that can be told apart; empty if there is one."""
        seen = self.seen[entry]
        if entry is None:
            tally = [(seen[state], chance) for state, chance in self._table.initial.items()]
        else:
            tally = [
                (sum(seen[each] for each in set(alike)), sum(each.probability for each in alike))
                for alike in _indistinguishable(self._table.outcomes[entry[0]][entry[1]])
            ]
        whole = sum(chance for _, chance in tally)
        return [(count, chance / whole) for count, chance in tally] if len(tally) > 1 else []


def _indistinguishable(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """The outcomes in groups that one result of `step` could match, in the table's order."""
    groups: list[list[tuple[int, Outcome]]] = []
    last = None
    for place, each in sorted(enumerate(outcomes), key=lambda pair: _by_reward(pair[1])):
        is_alike = (
            last is not None
            and (last.state, last.terminated) == (each.state, each.terminated)
            and math.isclose(last.reward, each.reward, rel_tol=3 * REWARD_TOLERANCE)
        )
        if not is_alike:
            groups.append([])
        groups[-1].append((place, each))
        last = each
    return [[each for _, each in group] for group in sorted(groups, key=min)]


def _by_reward(outcome: Outcome) -> tuple[int, bool, float]:
    return outcome.state, outcome.terminated, outcome.reward


def _exponent(count: int, total: int, chance: float) -> float:
    """`total` times the Kullback–Leibler divergence of the frequency from the chance."""
    sides = (count, chance), (total - count, 1 - chance)
    return sum(n * math.log(n / total / max(p, 1e-300)) for n, p in sides if n)
