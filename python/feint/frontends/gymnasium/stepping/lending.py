"""Prepares the user's environment for runs, and gives it back as it was."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

import gymnasium as gym

from feint.frontends.gymnasium.layers import is_passive, layers_of
from feint.frontends.gymnasium.stepping import holders
from feint.frontends.gymnasium.stepping.constants import ABSENT, Holder
from feint.frontends.gymnasium.stepping.patches import LOCK, patch_modules
from feint.frontends.gymnasium.stepping.stops import Alarm, Stop, Unlisted
from feint.frontends.gymnasium.stepping.tripwires import Tripwire
from feint.frontends.gymnasium.stepping.uses import uses_of
from feint.support.errors import ModelError

_PASSING = gym.Wrapper, gym.ObservationWrapper, gym.RewardWrapper, gym.ActionWrapper
_RECORDERS = "RecordEpisodeStatistics", "Monitor"
_RECORDS = frozenset(
    {
        *("_elapsed_steps", "episode_count", "episode_returns", "episode_lengths", "episode_times"),
        *("episode_start_time", "time_queue", "return_queue", "length_queue", "rewards"),
        *("total_steps", "episode_id", "step_id", "frame_list"),
    }
)
"""The attributes in which the wrappers that only watch keep what they have seen."""
_OPEN: list[Loan] = []


def acting_layers(env: Any) -> list[Any]:
    """Without the wrappers that only watch. A time limit stays if a wrapper round it may react."""
    kept: list[Any] = []
    may_react = False
    for layer in layers_of(env):
        if type(layer).__name__ in _RECORDERS and is_passive(layer):
            _check_unread(layer, kept)
        if not is_passive(layer) or (may_react and type(layer) is gym.wrappers.TimeLimit):
            kept.append(layer)
            step = getattr(layer.step, "__func__", None)
            may_react |= not any(step is kind.step for kind in _PASSING)
            names = {name for code in _methods(layer) for name in uses_of(code).names}
            may_react |= not names.isdisjoint({"_elapsed_steps", "step"})  # `reset` may take steps.
            if "spec" in names:  # A wrapper makes its own on first use, which would pass for state.
                _ = layer.spec
    return kept


def _check_unread(recorder: Any, outer: list[Any]) -> None:
    """Without the recorder, a wrapper that looks for its key of `info` would act otherwise."""
    for code in (code for layer in outer for code in _methods(layer)):
        if "episode" in code.co_consts:
            raise ModelError(
                f'A wrapper uses info["episode"] ({code.co_filename}, line {code.co_firstlineno}), '
                f"which comes from {type(recorder).__name__}. feint leaves that out, as it reads "
                "the clock. Make it the outermost wrapper, or remove it.",
                file=code.co_filename,
                line=code.co_firstlineno,
            )


def _methods(layer: Any) -> list[CodeType]:
    own = (kind for kind in type(layer).__mro__ if not kind.__module__.startswith("gymnasium."))
    members = (each for kind in own for each in vars(kind).values())
    return [each.__code__ for each in members if type(each) is FunctionType]


class _Record(Tripwire):
    """What an inert layer would have counted. It holds its name."""

    __slots__ = ()

    def _stop(self) -> Stop:
        what = f"reads `{self._held}`, a record of a wrapper that the model leaves out"
        return Unlisted(what, "Count in an attribute of your own")


class Loan:
    """The variables that were set since the environment was lent, with their own values."""

    def __init__(self, inert: list[Any], alarm: Alarm) -> None:
        """The `inert` layers stay in place, as wrappers may look through them, but do nothing."""
        self._idling: list[tuple[Holder, str, Any]] = []
        for layer in inert:
            holder, kind = holders.of_object(layer, ""), type(layer).__name__
            for name in ("reset", "step"):
                self._idling.append((holder, name, MethodType(getattr(gym.Wrapper, name), layer)))
            for name in _RECORDS & vars(layer).keys():
                self._idling.append((holder, name, _Record(alarm, f"{kind}.{name}")))
        self._saved: list[tuple[Holder, str, Any]] = []
        self._unpatch: Callable[[], None] | None = None
        self.is_open = False

    def open(self) -> None:
        LOCK.acquire()
        while _OPEN:  # Another environment of this thread may share classes with this one.
            _OPEN[0].close()
        _OPEN.append(self)
        self.is_open = True
        for each in self._idling:
            self.set(*each)

    def patch(self) -> None:
        self._unpatch = patch_modules()

    def save(self, holder: Holder, name: str) -> None:
        self._saved.append((holder, name, holder.get(name, ABSENT)))

    def set(self, holder: Holder, name: str, value: Any) -> None:
        self.save(holder, name)
        holder.put(name, value)

    def close(self) -> None:
        if not self.is_open:
            return
        try:
            if self._unpatch is not None:
                self._unpatch()
            while self._saved:
                holder, name, value = self._saved.pop()
                holder.put(name, value)
        finally:
            self._unpatch, self.is_open = None, False
            _OPEN.clear()
            LOCK.release()
