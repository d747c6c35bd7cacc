"""How often an environment gave each outcome, against the probabilities in its table."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any

from feint.languages.gymnasium.table import Table

# A state and an action, or None for `reset`.
Entry = tuple[int, int] | None

REFUTED = 25
"""A true frequency is more surprising than this with a chance of at most 2 exp(−25)."""


class Frequencies:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.seen: dict[Entry, Counter[Any]] = defaultdict(Counter)

    def surprise(self, entry: Entry) -> float:
        """The exponent of Chernoff's bound, for the outcome that is furthest from its chance."""
        counts, chances = self.seen[entry], self._chances(entry)
        total = counts.total()
        return max((_exponent(counts[each], total, p) for each, p in chances.items()), default=0)

    def pooled_surprise(self) -> float:
        """Hoeffding's exponent for all first outcomes together, all second ones, and so on.

        It shows a slight bias that the entries share. It holds only if no entry was played more
        often for what it gave.
        """
        excess: dict[int, float] = defaultdict(float)
        draws: Counter[int] = Counter()
        for entry, counts in self.seen.items():
            if total := counts.total():
                for place, (result, chance) in enumerate(self._chances(entry).items()):
                    excess[place] += counts[result] - chance * total
                    draws[place] += total
        return max((2 * excess[place] ** 2 / draws[place] for place in draws), default=0)

    def _chances(self, entry: Entry) -> dict[Any, float]:
        """Empty if there is only one outcome."""
        chances: dict[Any, float] = defaultdict(float, {} if entry else self._table.initial)
        for outcome in self._table.outcomes[entry[0]][entry[1]] if entry else ():
            chances[outcome[1:]] += outcome.probability
        return chances if len(chances) > 1 else {}


def _exponent(count: int, total: int, chance: float) -> float:
    """`total` times the Kullback–Leibler divergence of the frequency from the chance."""
    sides = (count, chance), (total - count, 1 - chance)
    return sum(n * math.log(n / total / max(p, 1e-300)) for n, p in sides if n)
