"""Runs `reset` and `step` from saved states, once for each way in which their draws can fall."""

from __future__ import annotations

import math
import re
import traceback
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

from feint.frontends.gymnasium import playing
from feint.frontends.gymnasium.layers import layers_of
from feint.frontends.gymnasium.masks import Offer
from feint.frontends.gymnasium.stepping.calls import Calls
from feint.frontends.gymnasium.stepping.generators import Home
from feint.frontends.gymnasium.stepping.layout import LOG, STATE, Layout
from feint.frontends.gymnasium.stepping.lending import Loan, acting_layers
from feint.frontends.gymnasium.stepping.loops import Loops
from feint.frontends.gymnasium.stepping.moments import Moments
from feint.frontends.gymnasium.stepping.outcomes import Probability
from feint.frontends.gymnasium.stepping.patches import (
    REPEATING,
    Generators,
    global_draws,
    global_generators,
)
from feint.frontends.gymnasium.stepping.reals import refusal
from feint.frontends.gymnasium.stepping.showing import Showings, seen
from feint.frontends.gymnasium.stepping.stops import (
    Alarm,
    Needed,
    Outdated,
    Place,
    Stop,
    Unlisted,
    caller,
    enter,
    is_library,
)
from feint.frontends.gymnasium.stepping.tripwires import Clock
from feint.frontends.gymnasium.stepping.twins import TRIAL_SEED, Trial, check_independent
from feint.frontends.gymnasium.stepping.ways import TAIL, Ways
from feint.support.errors import FeintError

_RARE = 1e-12
"""An exception in a way that is less likely, as when all of many tries fail, goes to the tail."""
_SEEDED_STEPS = 12


class Arrival(NamedTuple):
    core: int
    shown: int
    reward: float
    truncated: bool


class Listing(NamedTuple):
    chances: dict[Arrival, Probability]
    tail: float
    low: int
    high: float
    """It holds after any number of steps from `low` to `high`."""
    is_concrete: bool
    """The number of steps was used for more than comparisons."""

    def is_like(self, other: Listing, key: Callable[[Arrival], Any] = lambda each: each) -> bool:
        mine, theirs = self._merged(key), other._merged(key)
        return mine.keys() == theirs.keys() and all(
            p == theirs[each] or (type(p) is float and math.isclose(p, theirs[each], rel_tol=1e-12))
            for each, p in mine.items()
        )

    def _merged(self, key: Callable[[Arrival], Any]) -> dict[Any, Probability]:
        merged: dict[Any, Probability] = {}
        for arrival, chance in self.chances.items():
            each = key(arrival)
            merged[each] = merged[each] + chance if each in merged else chance
        return merged


class _Watched:
    """The environment, with its calls watched and none of feint's round them."""

    def __init__(self, env: Any, calls: Calls) -> None:
        self._env, self._calls = env, calls
        # For messages. A Box changes when it is first printed, which must not happen in a run.
        self.observation_space = str(env.observation_space)
        self.trace: Any = None

    def reset(self, seed: int | None) -> Any:
        return self._calls.watched(partial(self._env.reset, seed=seed), (), self.trace)

    def step(self, action: int) -> Any:
        return self._calls.watched(self._env.step, (action,), self.trace)


class _GlobalDraw:
    """For `sys.settrace`. It finds the first line during which a global generator draws."""

    def __init__(self) -> None:
        self.place: Place | None = None
        self._before = global_draws()
        self._last: Place | None = None

    def __call__(self, frame: FrameType, event: str, _: object) -> _GlobalDraw | None:
        if self.place or is_library(frame.f_globals.get("__name__")):
            return None
        if global_draws() != self._before:
            self.place = self._last
        self._last = caller(frame.f_back if event == "return" else frame)
        return self


class Runner:
    """Any method may raise `Outdated`. Then `forget` must be called, and all numbers are void."""

    def __init__(
        self, env: Any, name: str, functions: Mapping[str, Callable[[Any], Any]], layout: Layout
    ) -> None:
        self.poll: Callable[[], None] = lambda: None
        self.layout, self.showings = layout, Showings(env, functions)
        self.reset_runs = 1
        """The runs that it takes to list the outcomes of `reset`."""
        self._alarm, self._global = Alarm(), global_draws()
        self.ways = Ways(self._alarm)
        self._generators = Generators(self.ways)
        self._name, self._first_action = name, int(env.action_space.start)
        layers = acting_layers(env)
        self._inert = [each for each in layers_of(env) if not any(each is own for own in layers)]
        self._roots = [(layers[-1], "env"), *((each, "wrapper") for each in layers)]
        self._roots += [
            (each, "function") for each in (self.showings.masks.method, *functions.values())
        ]
        self._loan = Loan(self._inert, self._alarm)
        self._moments: Moments | None = None
        self._loops = [Loops(self.ways, lambda values: self.moments.snapshot(values)) for _ in "rs"]
        self._calls = Calls(
            self._alarm,
            self._generators,
            lambda code, variables: self.moments.survey.add_code(code, variables),
            lambda module: self.moments.survey.add(module),
        )
        self._finder: _GlobalDraw | None = None
        self._watched = _Watched(layers[0], self._calls)

    @property
    def moments(self) -> Moments:
        assert self._moments is not None
        return self._moments

    def lend(self) -> None:
        if self._loan.is_open:
            return
        self._loan.open()
        self._global = global_draws()
        try:
            if self._moments is None:
                parts = self._roots, self._inert, self.layout, self.ways, self._generators
                self._moments = Moments(*parts)
            self._moments.install(self._loan)
        except BaseException:
            self.give_back()
            raise

    def give_back(self) -> None:
        self._loan.close()

    def forget(self) -> None:
        self.give_back()
        self._moments = None

    def listing(self, core: int, action: int | None, now: int) -> Listing:
        """Of a step after `now` others, or of `reset` if there is no action."""
        self.lend()
        (order := self.moments.order).clear()
        listing = self._listing(core, action, now)
        self.reset_runs = self.ways.runs if action is None else self.reset_runs
        for _ in order.others(bool(order.filled) and self.layout.copies_state()):
            if not listing.is_like(self._listing(core, action, now)):
                raise Unlisted("depends on the order of a set", "Use sorted() on it, or a list")
        before, self._global = self._global, global_draws()
        if self._global != before:  # Someone else may have drawn since the last listing.
            self._finder = finder = _GlobalDraw()
            try:
                self._listing(core, action, now)
            finally:
                self._finder = None
            if global_draws() != self._global:
                raise Unlisted(
                    "draws from the global generator of NumPy or PyTorch by way of other code",
                    "Draw from self.np_random, or pass it on as random_state",
                    finder.place,
                )
        return listing

    def sample(self, core: int, action: int | None, now: int) -> Arrival:
        self.lend()
        arrival: Any
        try:
            arrival = self.ways.sample(lambda: self._run(core, action, Clock(now), False))
        except Needed as needed:
            arrival = self.ways.sample(lambda: self._run(core, action, Clock(now), True))
            if self.layout.is_settling and not self.showings.facts[arrival.shown].terminated:
                self.layout.levels[str(needed.stand_in)] = STATE  # It would double each step.
                raise Outdated from None
        return arrival  # type: ignore[no-any-return]

    def live(self, result: tuple[Any, ...]) -> Arrival:
        """Where the real environment is, having returned this result of a step."""
        self.give_back()
        observation, reward, terminated, truncated, info = result
        shown = seen(observation, float(reward), bool(terminated), bool(truncated), info)
        core = self.moments.core(is_live=True)
        number = self.showings.number(shown, *self.showings.asked(shown))
        return Arrival(core, number, shown.reward, shown.truncated)

    def check_generators(self) -> None:
        """The model takes all draws to be independent. Call it just after a real `reset`."""
        used = self._generators.used()
        if REPEATING in used:
            raise Unlisted(
                "draws from a generator that has the seed of another, which seeding.np_random gave",
                "Draw from the generator that comes with that seed",
            )
        check_independent((home[0], each) for home, each in self._held() if home in used)

    def check_seeded(self, choose: Callable[[Offer | None], int]) -> None:
        """Nor may the draws repeat each other if `reset` is given a seed. It learns no state."""
        self.lend()
        trial = Trial(self._held(), self._generators.used())
        self.lend()
        self.ways.trial = trial
        try:
            self.ways.sample(lambda: self._seeded(trial, choose))
        except Outdated:
            raise
        except (Stop, FeintError):  # What only a seed brings about is no part of the model.
            pass
        finally:
            self.ways.trial, self._calls.may_have_rejected = None, False
            try:
                self.moments.undo()
            finally:
                self.give_back()
        if self.moments.survey.is_stale:
            raise Outdated
        trial.check()

    def _held(self) -> list[tuple[Home, Any]]:
        """The real generators, as the owner has them."""
        self.give_back()
        self.moments.find_generators(held := global_generators())
        return held

    def _seeded(self, trial: Trial, choose: Callable[[Offer | None], int]) -> None:
        self._watched.trace = None
        enter(self.moments.restore, (self.moments.origin, None))
        _, info = playing.reset(self._watched, self._name, TRIAL_SEED, _as_is)
        self.moments.find_generators(trial.held)
        for _ in range(_SEEDED_STEPS):
            action = choose(self._calls.watched(self.showings.masks, (info,))) + self._first_action
            *_, terminated, truncated, info = playing.step(
                self._watched, self._name, action, _as_is
            )
            if terminated or truncated:
                break

    def _listing(self, core: int, action: int | None, now: int) -> Listing:
        loops, is_concrete = self._loops[action is not None], False
        self.ways.on_long = loops.find
        while True:
            clock = Clock(now)
            try:
                found: Any = self.ways.listing(lambda: self._run(core, action, clock, is_concrete))  # noqa: B023
            except Needed as needed:
                is_concrete |= needed.stand_in is not loops
            else:
                low, high = (now, now) if is_concrete else (clock.low, clock.high)
                return Listing(found[0], found[1], low, high, is_concrete)

    def _run(self, core: int, action: int | None, clock: Clock, is_concrete: bool) -> Hashable:
        self.poll()
        alarm, moments, failure = self._alarm, self.moments, None
        alarm.first = arrival = None
        try:  # The environment's own `__hash__` may run, and read what was left out.
            enter(moments.restore, (core, None if action is None else clock, is_concrete))
        except AttributeError as error:
            what = f"keeps objects that feint can't rebuild, as they hash one another ({error})"
            raise Unlisted(what, "Set what __hash__ reads first, in __init__") from None
        try:
            arrival = self._arrival(action, clock, is_concrete)
        except Stop as stop:
            alarm.note(stop)
        except FeintError as error:
            failure = error
        except RecursionError:
            alarm.note(Unlisted("holds objects that are nested too deeply to follow"))
        finally:
            moments.check_constants()
        if alarm.first is not None:
            raise alarm.first
        if failure is not None and (self.ways.is_spent or self.ways.chance() < _RARE):
            return TAIL
        if self._calls.may_have_rejected or isinstance(failure and failure.__cause__, TypeError):
            self._calls.may_have_rejected = False
            self._without_stand_ins(is_concrete)
        if failure is not None:
            raise _located(failure)
        return arrival

    def _arrival(self, action: int | None, clock: Clock, is_concrete: bool) -> Arrival | None:
        moments, showings, loops = self.moments, self.showings, self._loops[action is not None]
        self._watched.trace = loops.on_call if loops else self._finder
        if action is None:
            first = playing.reset(self._watched, self._name, None, _as_is)
            result = first[0], 0.0, False, False, first[1]
        else:
            result = playing.step(self._watched, self._name, action + self._first_action, _as_is)
        if self.ways.is_spent or self._alarm.first:
            return None
        shown, core = seen(*result), moments.core()
        if not shown.terminated:
            # A counter that was set to a plain number has not counted, unless all were plain.
            now = 0 if action is None else clock.now + 1 if is_concrete else -1
            moments.check_clocks(now, is_reset=action is None)
        if not showings.runs_code:
            asked = showings.asked(shown)
        else:
            asked = self._calls.watched(showings.asked, (shown,))
            if changed := moments.differences(core, moments.core()):
                raise Unlisted(
                    f"has `{changed[0]}` changed by its action mask, or by a label or a variable",
                    "Let them only read",
                )
        return Arrival(core, showings.number(shown, *asked), shown.reward, shown.truncated)

    def _without_stand_ins(self, is_concrete: bool) -> None:
        """Compiled code may reject a stand-in without touching it, so first try without them."""
        if (slot := self.moments.clock_slot()) and not is_concrete:
            raise Needed(slot)
        guarded = {large.slot for large in self.moments.survey.large.values()}
        self.layout.unguarded |= guarded
        if guarded or self.layout.rise_all(LOG):
            raise Outdated


def _located(error: FeintError) -> BaseException:
    """Adds the environment's line that raised. A real draw that was rejected is a refusal."""
    cause = error.__cause__
    for frame, line in traceback.walk_tb(cause.__traceback__ if cause else None):
        if not is_library(frame.f_globals.get("__name__")):
            error.file, error.line = frame.f_code.co_filename, line
    if isinstance(cause, TypeError) and re.search("'Reals?'", str(cause)):  # Not the code's fault.
        return refusal((error.file, error.line or 0) if error.file else None)
    if error.file is not None:
        error.args = (f"{error.args[0]} It was raised in {error.file}, line {error.line}.",)
    return error


def _as_is(observation: Any) -> Any:
    return observation
