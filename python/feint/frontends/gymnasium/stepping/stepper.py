"""The states and the transitions of an environment, from its own code, as they are asked for."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from feint.frontends.gymnasium.stepping import episodes
from feint.frontends.gymnasium.stepping.describing import text_of
from feint.frontends.gymnasium.stepping.layout import STATE, Layout
from feint.frontends.gymnasium.stepping.outcomes import (
    Facts,
    Outcomes,
    Probability,
    Restart,
    Transition,
)
from feint.frontends.gymnasium.stepping.runner import Arrival, Listing, Runner
from feint.frontends.gymnasium.stepping.stops import Outdated, Read, Unlisted
from feint.frontends.gymnasium.stepping.uses import place_of
from feint.support.errors import ModelError

_T = TypeVar("_T")
Learnt = Mapping[str, str]

_STEPS = "the number of steps"
_MOST_IDLE, _MOST_PIECES = 20, 4
_OVER = -1


class _State(NamedTuple):
    core: int
    shown: int
    truncated: bool
    now: int


class _Counts(Exception):
    """The number of steps does more than end the episode at a fixed time."""


class Stepper:
    """Numbers the distinct states from 0 as it meets them. Actions count from 0 too.

    Every method that runs the environment may raise `Restart`, or a `ModelError` that refuses it.
    Between calls the environment is the caller's, who may play episodes in it.
    """

    def __init__(
        self,
        env: Any,
        name: str,
        functions: Mapping[str, Callable[[Any], Any]] | None = None,
        *,
        learnt: Learnt | None = None,
    ) -> None:
        """Each of `functions` is given `env.unwrapped`. `learnt` is that of an earlier stepper."""
        self.poll: Callable[[], None] = lambda: None
        """Is called often during long work, and may raise to end it. The stepper stays usable."""
        self._env, self._name, self._actions = env, name, int(env.action_space.n)
        levels = dict(learnt or {})
        self._counts = self._counted_before = levels.pop(_STEPS, None) is not None
        self._runner = Runner(env, name, dict(functions or {}), Layout(levels))
        self._runner.poll = lambda: self.poll()
        self._depth = self._idle = 0
        self._progress: object = None
        """What had been learnt at the last restart. `_idle` counts those that added nothing."""
        self._listings: dict[tuple[int, int | None], list[Listing]] = {}
        self._renumber()

    def __len__(self) -> int:
        return len(self._states)

    def starts(self) -> Outcomes:
        """The outcomes of `reset`, each with the reward 0."""
        return self._known.get(None) or self._attempt(lambda: self._outcomes(None))

    def step(self, state: int, action: int) -> Outcomes:
        """The outcomes of an action in a state that is not over. They are kept for later calls."""
        move = state, action
        return self._known.get(move) or self._attempt(lambda: self._outcomes(move))

    def facts(self, state: int) -> Facts:
        _, shown, truncated, _ = self._states[state]
        facts = self._runner.showings.facts[shown]
        return facts._replace(truncated=True) if truncated else facts

    @property
    def other_keys(self) -> set[Any]:
        """The keys of `info` that are not always truth values, so that no flag stands for them."""
        return self._runner.showings.other_keys

    @property
    def time_limit(self) -> int | None:
        """The steps after which the environment's own counter truncates, if that stays out."""
        return int(self._limit) if self._limit and self._limit < math.inf else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes many calls of `step` quicker. Nothing else may use the environment meanwhile."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._runner.give_back()

    @property
    def learnt(self) -> Learnt:
        """What the state is made of so far, as JSON. Save it beside the descriptions of states."""
        levels = dict(sorted(self._runner.layout.levels.items()))
        return levels | ({_STEPS: STATE} if self._counts else {})

    def describe(self, state: int, learnt: Learnt | None = None) -> str:
        """A short text that names the state in any process, whatever was met before it.

        With the `learnt` of an earlier stepper, it is the text which that one gave.
        """
        core, shown, truncated, now = self._states[state]
        levels = self._runner.layout.levels if learnt is None else learnt
        counts = self._counts if learnt is None else _STEPS in learnt
        inner = "" if core == _OVER else self._runner.moments.text(core, levels)
        outer = text_of((self._runner.showings.keys[shown][0], truncated, counts and now))
        return hashlib.sha256(f"{inner}\n{outer}".encode(errors="replace")).hexdigest()[:24]

    def recognise(self, result: tuple[Any, ...], after: tuple[int, int] | None = None) -> int:
        """The state that the environment is in, having just returned `result` to the caller.

        `after` is the state and the action of that step, or None for a reset. An outcome that the
        model lacks is an error.
        """
        whole = result if after else (result[0], 0.0, False, False, result[1])
        return self._attempt(lambda: self._recognise(whole, after))

    def test(self) -> None:
        """Holds the model to real episodes, with the real generators. Call it after exploring."""
        self.starts()
        taken: dict[int, list[int]] = {}
        for state, action in filter(None, self._known):
            taken.setdefault(state, []).append(action)
        self._attempt(lambda: episodes.check_resets(self._runner, self._listing(None)))
        self._attempt(lambda: episodes.try_seed(self._runner, self._actions))
        episodes.play(self, self._env, self._name, taken)
        self._attempt(self._runner.lend)  # The episodes may have changed what passed for constant.

    def check_generators(self) -> None:
        """Refuses real generators that repeat each other's draws. Call it after a real `reset`."""
        self._attempt(self._runner.check_generators)

    def refresh(self) -> None:
        """Raises `Restart` if the environment was altered. Call it before reusing a stepper."""
        if self._states:
            self._idle = 0
            self._attempt(self._refresh)

    def most_varied(self) -> str | None:
        """The attribute that takes the most values, as in "`Shop.sales`"."""
        if not self._states:
            return None
        moments, steps = self._runner.moments, len({each.now for each in self._states})
        count, slot = max(moments.most_varied() or (0, ""), (steps, moments.clock_slot() or ""))
        return f"`{slot}`" if slot and count > 1 else None

    def _renumber(self) -> None:
        self._states: list[_State] = []
        self._numbers: dict[_State, int] = {}
        self._known: dict[tuple[int, int] | None, Outcomes] = {}
        self._limit: float | None = None

    def _attempt(self, work: Callable[[], _T]) -> _T:
        """Repeats the work while the stepper learns, unless states have been handed out."""
        runner, is_fresh = self._runner, not self._known
        try:
            while True:
                try:
                    if runner.layout.is_settling:
                        episodes.settle(runner, self._actions)
                    return work()
                except _Counts:
                    self._counts = True
                except (Read, Outdated) as stop:
                    runner.forget()
                    for slot in stop.slots if isinstance(stop, Read) else ():
                        runner.layout.rise(slot)
                    self._listings, self._counts = {}, self._counted_before
                self._renumber()
                before, self._progress = self._progress, runner.layout.progress()
                self._idle = self._idle + 1 if self._progress == before else 0
                if self._idle > _MOST_IDLE:
                    raise Unlisted("changes in a way that feint can't trace to a variable")
                if not is_fresh:
                    raise Restart
        except Unlisted as refusal:
            codes = (code for code, _ in runner.layout.codes.values())
            refusal.place = refusal.place or place_of(refusal.slot, codes)
            raise _refusal(self._name, refusal) from None
        finally:
            if not self._depth:
                runner.give_back()

    def _listing(self, move: tuple[int, int] | None, now: int = 0) -> Listing:
        """`move` is a core and an action."""
        if move is None and not self._listings:
            self._runner.lend()
        key = move or (self._runner.moments.origin, None)
        for listing in (pieces := self._listings.setdefault(key, [])):
            if listing.low <= now <= listing.high:
                return listing
        pieces.append(listing := self._runner.listing(key[0], key[1], now))
        return listing

    def _timeless(self, move: tuple[int, int]) -> Listing:
        """The step, if the number of steps does no more than truncate at one fixed time."""
        first = listing = self._listing(move)
        if self._runner.moments.clock_slot() is None:
            return first
        facts = self._runner.showings.facts
        goes_on = any(
            not (each.truncated or facts[each.shown].terminated) for each in first.chances
        )
        for _ in range(_MOST_PIECES):
            if listing.is_concrete:
                break
            ended = all(each.truncated or facts[each.shown].terminated for each in listing.chances)
            is_limit = goes_on and ended
            if is_limit and not listing.is_like(first, lambda each: each[1:3]):
                break
            if not is_limit and listing is not first and not listing.is_like(first):
                break
            if is_limit or listing.high == math.inf:
                limit = listing.low + 1 if is_limit else math.inf
                if goes_on and limit != (self._limit or limit):
                    break
                self._limit = limit if goes_on else self._limit
                return first
            listing = self._listing(move, int(listing.high) + 1)
        raise _Counts

    def _arrivals(self, move: tuple[int, int] | None) -> tuple[Listing, int]:
        """And the number of steps afterwards, where it counts."""
        if move is None:
            return self._listing(None), 0
        core, _, _, now = self._states[move[0]]
        if core == _OVER:
            raise ValueError("The episode is over in this state.")
        if self._counts:
            return self._listing((core, move[1]), now), now + 1
        return self._timeless((core, move[1])), 0

    def _number(self, arrival: Arrival, now: int) -> int:
        core, shown, _, truncated = arrival
        if truncated or self._runner.showings.facts[shown].terminated:
            core, now = _OVER, 0
        state = _State(core, shown, truncated, now)
        if (number := self._numbers.setdefault(state, len(self._states))) == len(self._states):
            self._states.append(state)
        return number

    def _outcomes(self, move: tuple[int, int] | None) -> Outcomes:
        listing, now = self._arrivals(move)
        chances: dict[tuple[int, float, bool], Probability] = {}
        facts = self._runner.showings.facts
        for arrival, chance in listing.chances.items():
            key = self._number(arrival, now), arrival.reward, facts[arrival.shown].terminated
            chances[key] = chances[key] + chance if key in chances else chance
        listed = tuple([Transition(chance, *key) for key, chance in chances.items()])
        outcomes = self._known[move] = Outcomes(listed, listing.tail)
        return outcomes

    def _recognise(self, result: tuple[Any, ...], after: tuple[int, int] | None) -> int:
        if after not in self._known:
            self._outcomes(after)
        (listing, now), real = self._arrivals(after), self._runner.live(result)
        # A time limit that the model leaves out may have truncated the real episode.
        for arrival in (real, real._replace(truncated=False)):
            if arrival in listing.chances:
                return self._number(arrival, now)
        is_over = real.truncated or self._runner.showings.facts[real.shown].terminated
        for arrival in listing.chances if is_over else ():
            if arrival[1:3] == real[1:3]:
                return self._number(arrival, now)
        self._runner.lend()  # The real episode may have changed what passed for constant.
        raise episodes.mismatch(self._runner, listing, real, None if after is None else after[1])

    def _refresh(self) -> None:
        runner = self._runner
        runner.give_back()
        origin, usual = runner.moments.take_origin(), self._listing(None)
        runner.lend()
        runner.moments.check_large()
        if origin != runner.moments.origin and not episodes.starts_alike(runner, origin, usual):
            raise Outdated


def _refusal(name: str, refusal: Unlisted) -> ModelError:
    file, line = refusal.place or (None, None)
    where = f" ({file}, line {line})" if file else ""
    way_out = f" {refusal.way_out}." if refusal.way_out else ""
    return ModelError(
        f"The environment {name} {refusal.what}{where}, so feint can prove nothing about it."
        f"{way_out} To attack an agent in it without a proof, use: feint attack ENV_ID AGENT.",
        file=file,
        line=line,
    )
