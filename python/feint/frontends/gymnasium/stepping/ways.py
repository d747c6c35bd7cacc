"""Runs a call once for each way in which its draws can fall."""

from __future__ import annotations

import heapq
import random
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import Any, NoReturn

from feint.frontends.gymnasium.stepping import laws
from feint.frontends.gymnasium.stepping.laws import MOST_WAYS, NEGLIGIBLE, Lottery
from feint.frontends.gymnasium.stepping.outcomes import Probability
from feint.frontends.gymnasium.stepping.stops import Alarm, Place, Unlisted, caller
from feint.frontends.gymnasium.stepping.twins import Trial

Chances = dict[Hashable, Probability]

TAIL = object()
"""The result of a run that is to count as unlisted."""

_ONE = Fraction(1)
_LONG, _MANY = 20, 500
"""From this many draws in a run, or runs in a call, the loops round the draws are looked for."""
_MOST_DRAWS, _MOST_SAMPLED = 5000, 20_000
_FEWER = "Draw less at once: take a card when it is needed, for example, rather than shuffle"
_LOOP = "Retry in a while loop, and not by recursion"
_ENDLESS = "draws again and again in one call", "See that each loop can end, in every state"


class _Draw:
    """One draw of the current way."""

    __slots__ = "before", "index", "lottery", "options"

    def __init__(self, lottery: Lottery, before: Probability) -> None:
        self.lottery, self.options, self.before, self.index = lottery, lottery.options, before, 0

    def chance(self) -> Probability:
        own = self.options[self.index][1]
        return own if self.before is _ONE else self.before * own


class _Junction:
    """A moment at the head of a loop. Ways that meet there have the same future."""

    def __init__(self, draws: list[_Draw], heads: int) -> None:
        self.way = [(each.lottery, each.options[each.index]) for each in draws]
        self.heads, self.inflow = heads, 0.0
        self.row: Chances | None = None
        """The results and the junctions that come next. None until it is followed."""


class Ways:
    """Decides the draws. A run repeats the one before up to its last draw with an option left."""

    def __init__(self, alarm: Alarm) -> None:
        self.alarm = alarm
        self.on_long: Callable[[], None] = lambda: None
        """Is called inside draws, once the ways seem too many."""
        self.runs = 0
        """Of the last listing."""
        self.trial: Trial | None = None
        """While an episode is sampled with a seed, this notes what becomes of the seed."""
        self._rng = random.Random(0)
        self._draws: list[_Draw] = []
        self._junctions: dict[Hashable, _Junction] = {}
        self._from = _Junction([], 0)
        self._to: Hashable = None
        self._at = self._heads = 0
        self._tail, self._samples, self._has_recursed = 0.0, False, False
        self._place: Place | None = None

    @property
    def is_spent(self) -> bool:
        """The run has reached a junction or the tail, so its result will not be used."""
        return self._to is not None

    @property
    def is_sampling(self) -> bool:
        return self._samples

    def chance(self) -> float:
        """Of the current way, roughly. It is 1 while sampling."""
        if self._samples:
            return 1.0
        has_own = len(self._draws) > len(self._from.way)
        return self._from.inflow * float(self._draws[-1].chance() if has_own else 1)

    def listing(self, run: Callable[[], Hashable]) -> tuple[Chances, float]:
        """The probability of each result, and the tail. `run` must begin alike each time."""
        root, self._junctions, self.runs, self._place = _Junction([], 0), {}, 0, None
        root.inflow, waiting, count = 1.0, [(-1.0, 0, root)], 0
        while waiting:
            junction = heapq.heappop(waiting)[2]
            if junction.row is not None or junction.inflow < NEGLIGIBLE:
                continue
            junction.row = self._follow(junction, run)
            for after, chance in junction.row.items() if self._junctions else ():
                if isinstance(after, _Junction):
                    after.inflow += junction.inflow * chance
                    heapq.heappush(waiting, (-after.inflow, count := count + 1, after))
        row = _closed([root, *self._junctions.values()]) if self._junctions else root.row or {}
        tail = row.pop(TAIL, None)
        return row, 0.0 if tail is None else max(float(tail), 1e-300)

    def sample(self, run: Callable[[], Hashable]) -> Hashable:
        """The result of one way, taken at random."""
        self._at, self._to, self._samples = 0, None, True
        return run()

    def reseed(self) -> None:
        self._rng.seed(0)

    def draw(self, law: Callable[..., Lottery], *parameters: Any) -> Any:
        try:
            lottery = law(*parameters)
        except laws.TooWide:
            self.too_many()
        if len(lottery.options) == 1 and not lottery.tail:
            return lottery.options[0][0]
        at = self._at
        self._at += 1
        if self._samples:
            if at > _MOST_SAMPLED:
                self.alarm.ring(Unlisted(*_ENDLESS))
            left = self._rng.random()
            for value, chance in lottery.options if law is not laws.even else ():
                if (left := left - float(chance)) < 0:
                    return value
            return lottery.options[int(left % 1 * len(lottery.options))][0]
        if at >= _LONG or self.runs >= _MANY:
            self._place = self._place or caller()
            if at in (_LONG, _LONG + 1, 4 * _LONG) or not self.runs % _MANY:
                self.on_long()
        if at == len(self._draws):
            if at >= _LONG and self.chance() < NEGLIGIBLE and _is_recursing():
                self._to, self._samples, self._has_recursed = TAIL, True, True
                return self.draw(law, *parameters)
            self._draws.append(self._new(lottery))
        draw = self._draws[at]
        if draw.lottery is not lottery and draw.lottery != lottery:
            self._unrepeatable()
        return draw.options[draw.index][0]

    def among(self, count: int) -> int:
        return self.draw(laws.even, count)  # type: ignore[no-any-return]

    def any_seed(self, count: int) -> int:
        """In a trial, a draw that is too wide for the model makes the seed of another generator."""
        return self._rng.randrange(count)

    def so_far(self) -> Hashable:
        """Tells this moment of this way from all others."""
        return tuple(each.options[each.index][0] for each in self._draws[: self._at]), self._heads

    def at_head(self, key: Callable[[], Hashable | None], is_first: bool) -> None:
        """A loop begins a round. `key` gives all that the future depends on, if it can."""
        self._heads += 1
        if self._samples or self._at < len(self._draws) or self._heads <= self._from.heads:
            return
        if (is_first or self._at > len(self._from.way)) and (found := key()) is not None:
            if found not in self._junctions:
                self._junctions[found] = _Junction(self._draws, self._heads)
            # The run goes on at random. An exception could be caught, and the loop never end.
            self._to, self._samples = self._junctions[found], True

    def too_many(self) -> NoReturn:
        what = f"makes random draws with more than {MOST_WAYS:,} outcomes in one call"
        self.alarm.ring(Unlisted(what, _LOOP if self._has_recursed else _FEWER, self._place))

    def _new(self, lottery: Lottery) -> _Draw:
        if len(self._draws) == _MOST_DRAWS:
            self.alarm.ring(Unlisted(*_ENDLESS))
        before = self._draws[-1].chance() if len(self._draws) > len(self._from.way) else _ONE
        draw, lost = _Draw(lottery, before), lottery.tail
        if type(before) is float or type(lottery.options[0][1]) is float:
            least = min(NEGLIGIBLE / before, max(p for _, p in lottery.options))
            draw.options = tuple(each for each in lottery.options if each[1] >= least)
            lost += sum(p for _, p in lottery.options if p < least)
        if lost:
            self._tail += max(before * lost, 1e-300)
        return draw

    def _follow(self, junction: _Junction, run: Callable[[], Hashable]) -> Chances:
        row: Chances = {}
        self._from, self._tail = junction, 0.0
        draws = self._draws = [_Draw(lottery, _ONE) for lottery, _ in junction.way]
        for draw, (_, option) in zip(draws, junction.way, strict=True):
            draw.options = (option,)
        fixed, first = len(draws), self.runs
        while True:
            self._at, self._heads, self._to, self._samples = 0, 0, None, False
            result = run()
            if self._at < len(draws):
                self._unrepeatable()
            result = self._to or result
            chance = draws[-1].chance() if len(draws) > fixed else _ONE
            row[result] = row[result] + chance if result in row else chance
            self.runs += 1
            while len(draws) > fixed and draws[-1].index + 1 == len(draws[-1].options):
                draws.pop()
            if len(draws) == fixed:
                return {**row, TAIL: row.get(TAIL, 0) + self._tail} if self._tail else row
            draws[-1].index += 1
            is_hopeless = self.runs - first == 4 * _MANY and self._share() * MOST_WAYS < _MANY / 5
            if self.runs > MOST_WAYS or is_hopeless:
                self.too_many()

    def _share(self) -> float:
        """Of the ways, those that are done, if all options have equally many."""
        share, unit = 0.0, 1.0
        for draw in self._draws:
            unit /= len(draw.options)
            share += draw.index * unit
        return share

    def _unrepeatable(self) -> NoReturn:
        way_out = "Take all randomness from self.np_random, and keep all state in attributes"
        self.alarm.ring(
            Unlisted("does not behave the same way twice, given the same random draws", way_out)
        )


def _is_recursing() -> bool:
    """Whether a function retries by calling itself. That has no head at which ways could meet."""
    codes = Counter(id(frame.f_code) for frame, _ in traceback.walk_stack(None))
    return max(codes.values()) >= _LONG


def _closed(junctions: list[_Junction]) -> Chances:
    """Where the ways from the first junction end, however often they go round."""
    rows: dict[Hashable, Chances] = {}
    like: dict[Hashable, Hashable] = {}
    for junction in junctions:  # Those that differ only in what was rejected have equal rows.
        row = junction.row or {TAIL: _ONE}
        first = like.setdefault(frozenset(row.items()), junction)
        rows[junction] = row if first is junction else {first: _ONE}
    sources: dict[Hashable, dict[Hashable, None]] = defaultdict(dict)
    for source, row in rows.items():
        for target in row.keys() & rows.keys():
            sources[target][source] = None
    for junction in reversed(junctions):
        row = rows.pop(junction)
        if row.pop(junction, 0):
            if not (leaving := sum(row.values())):
                raise Unlisted("draws in a loop that never ends", _ENDLESS[1])
            row = {target: chance / leaving for target, chance in row.items()}
        for source in filter(rows.__contains__, sources[junction]):
            share = rows[source].pop(junction)
            for target, chance in row.items():
                rows[source][target] = rows[source].get(target, 0) + share * chance
                sources[target][source] = None
    return row
