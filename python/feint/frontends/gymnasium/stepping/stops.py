"""What ends a run of the environment's code early, and where in that code it happened."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable
from functools import cache, wraps
from sys import getprofile, setprofile
from types import FrameType, FunctionType, MethodType
from typing import Any, NoReturn, ParamSpec, TypeVar

import gymnasium

_T = TypeVar("_T")
_P = ParamSpec("_P")

Place = tuple[str, int]
"""A file and a line."""

_LIBRARIES = frozenset({"numpy", "scipy", "torch", "pandas", "typing_extensions"})
_OWN = "feint.frontends.", "feint.support."


class Stop(BaseException):
    """`except Exception` lets it pass. A bare `except` does not, so an `Alarm` keeps it too."""


class Unlisted(Stop):
    """The environment does something that can't be followed."""

    def __init__(
        self, what: str, way_out: str = "", place: Place | None = None, slot: str = ""
    ) -> None:
        """`slot` is the variable at fault, for what comes to light only after a run."""
        super().__init__(what)
        self.what, self.way_out, self.place, self.slot = what, way_out, place or caller(), slot


class Read(Stop):
    """Attributes that were left out of the state have been read."""

    def __init__(self, *slots: str) -> None:
        super().__init__(*slots)
        self.slots = slots


class Needed(Stop):
    """A stand-in can't do what is asked of it. The call is to be repeated with the real thing."""

    def __init__(self, stand_in: object) -> None:
        super().__init__()
        self.stand_in = stand_in


class Outdated(Stop):
    """What the state is made of has changed, so all states are void."""


class Alarm:
    """The first stop of a run, which the environment may have swallowed."""

    def __init__(self) -> None:
        self.first: Stop | None = None

    def note(self, stop: Stop) -> None:
        self.first = self.first or stop

    def ring(self, stop: Stop) -> NoReturn:
        self.note(stop)
        raise stop


def is_own(module: str | None) -> bool:
    return (module or "").startswith(_OWN)


@cache
def is_library(module: str | None) -> bool:
    """Whether a module is trusted to keep no state on behalf of an environment."""
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's file may have such a name too.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith(sysconfig.get_path("stdlib"))
    return package in _LIBRARIES or is_own(module)


def in_gymnasium(file: str) -> bool:
    return file.startswith(gymnasium.__file__.removesuffix("__init__.py"))


def caller(frame: FrameType | None = None) -> Place | None:
    """The line of the environment that is running, or that led to this frame."""
    frame = frame or sys._getframe(1)
    while frame and frame.f_code is not enter.__code__:
        module = str(frame.f_globals.get("__name__"))
        if not (is_library(module) or module.startswith("gymnasium.spaces.")):
            return (frame.f_code.co_filename, frame.f_lineno) if is_inside(frame) else None
        frame = frame.f_back
    return None


def is_inside(frame: FrameType | None) -> bool:
    while frame and frame.f_code is not enter.__code__:
        frame = frame.f_back
    return frame is not None


def enter(function: Callable[..., _T], given: tuple[Any, ...]) -> _T:
    """Marks on the stack where the environment's code begins."""
    return function(*given)


def untraced(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For work of feint's own in the middle of a run, which calls none of the user's code."""
    if sys.version_info >= (3, 12):  # There, to switch tracing off costs more than it saves.
        return function

    @wraps(function)
    def quickly(*given: _P.args, **named: _P.kwargs) -> _T:
        if (profiler := getprofile()).__class__ is not FunctionType:
            return function(*given, **named)
        setprofile(None)
        is_paused = type(tracer := sys.gettrace()) is MethodType and is_own(tracer.__module__)
        try:
            if is_paused:
                sys.settrace(None)
            return function(*given, **named)
        finally:
            if is_paused:
                sys.settrace(tracer)
            setprofile(profiler)

    return quickly


def is_running() -> bool:
    """Whether this thread is in a run of the environment."""
    return is_inside(sys._getframe())
