"""Watches the calls of a run: which code runs, and whether it reaches outside the environment."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

from feint.frontends.gymnasium.stepping.generators import OWN_SEED
from feint.frontends.gymnasium.stepping.patches import Generators, running
from feint.frontends.gymnasium.stepping.stops import (
    Alarm,
    Unlisted,
    caller,
    enter,
    is_library,
    is_own,
)

_T = TypeVar("_T")

_TIME = "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time thread_time"
_OUTSIDE = {
    ("reads the clock", "Count steps instead"): {
        "time": f"{_TIME} process_time_ns clock_gettime localtime gmtime ctime strftime",
        "datetime": "now today utcnow",
    },
    ("draws from a random generator that feint can't control", "Draw from self.np_random"): {
        "posix": "urandom getrandom",
        "_random": "random getrandbits",
        "_uuid": "generate_time_safe",
        "torch": "seed",
    },
    OWN_SEED: {"_random": "seed"},
    (
        "uses files, the network or the operating system",
        "Read files in __init__, and write them in a wrapper",
    ): {
        "posix": "open read write stat listdir scandir mkdir remove unlink putenv system getpid",
        "_io": "open",
        "io": "open",
        "builtins": "input",
        "_socket": "connect recv recv_into send sendall sendto",
        "_posixsubprocess": "fork_exec",
        "_sqlite3": "connect",
        "numpy": "fromfile",
    },
    ("starts a thread", "Do the work in step itself"): {
        "_thread": "start_new_thread start_joinable_thread"
    },
    ("depends on more than the values that it holds", "Keep what it needs in attributes"): {
        "builtins": "id globals"
    },
}
_WHY = {
    (module, name): why
    for why, functions in _OUTSIDE.items()
    for module, names in functions.items()
    for name in names.split()
}
_NAMES = frozenset(name for _, name in _WHY)
_HARMLESS = frozenset({"logging", "warnings", "importlib", "_frozen_importlib", "linecache"})
"""What these modules take from outside does not come back to the environment."""


def why_outside(function: Any) -> tuple[str, str] | None:
    """What a compiled function does that can't be followed, with a way out."""
    if (name := function.__name__) not in _NAMES:
        return None
    bound = function.__self__
    kinds = (bound if isinstance(bound, type) else type(bound)).__mro__
    modules = [function.__module__] if function.__module__ else [k.__module__ for k in kinds]
    return next(filter(None, (_WHY.get((each.partition(".")[0], name)) for each in modules)), None)


class Calls:
    """`on_code` hears of each function of the environment before its first line runs."""

    def __init__(
        self,
        alarm: Alarm,
        generators: Generators,
        on_code: Callable[[CodeType, dict[str, Any]], None],
        on_module: Callable[[Any], None],
    ) -> None:
        self._alarm, self._generators = alarm, generators
        self._on_code, self._on_module = on_code, on_module
        self._known: dict[int, CodeType] = {}
        self._import: FrameType | None = None
        self.may_have_rejected = False
        """`heapq` has raised, as it does for a tripwire, without touching it."""
        known, meet, check = self._known, self._meet, self._check

        def on_event(frame: FrameType, event: str, function: Any) -> None:
            if event == "call":
                if id(frame.f_code) not in known:
                    meet(frame)
            elif event == "c_call":
                if function.__name__ in _NAMES:
                    check(frame, function)
            elif event == "c_exception" and function.__module__ == "_heapq":
                self.may_have_rejected = True

        self._on_event = on_event

    def watched(self, function: Callable[..., _T], given: tuple[Any, ...], trace: Any = None) -> _T:
        """`function(*given)`. `trace` is for `sys.settrace`."""
        profiler, tracer, collects = sys.getprofile(), sys.gettrace(), gc.isenabled()
        gc.disable()  # A collection would run others' callbacks, which would pass for the call's.
        running.generators = self._generators
        try:
            if trace is not None:
                sys.settrace(trace)
            sys.setprofile(self._on_event)
            result = enter(function, given)
            if sys.getprofile() is not self._on_event or (trace and sys.gettrace() is not trace):
                self._alarm.note(Unlisted("catches an interruption, or stops feint's tracing"))
            return result
        finally:
            sys.setprofile(None)
            if trace is not None:
                sys.settrace(tracer)
            if hasattr(profiler, "enable"):  # That of cProfile is no function.
                profiler.enable()  # type: ignore[union-attr]
            elif profiler is not None:
                sys.setprofile(profiler)
            running.generators = None
            if collects:
                gc.enable()

    def _meet(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name == "<module>" and frame.f_back and _package(frame.f_back) in _HARMLESS:
            # An import happens once, and so is no part of the step.
            self._import, running.generators = frame, None
            sys.setprofile(self._in_import)
            return
        if not is_library(frame.f_globals.get("__name__")):
            self._on_code(code, frame.f_globals)
        self._known[id(code)] = code

    def _in_import(self, frame: FrameType, event: str, _: object) -> None:
        if frame is self._import and event == "return":
            self._import, running.generators = None, self._generators
            sys.setprofile(self._on_event)
            self._on_module(sys.modules.get(frame.f_globals.get("__name__", "")))

    def _check(self, frame: FrameType, function: Any) -> None:
        if function.__name__ in ("id", "globals") and is_library(frame.f_globals.get("__name__")):
            return
        if (why := why_outside(function)) is None:
            return
        inner: FrameType | None = frame
        while inner and is_library(module := str(inner.f_globals.get("__name__"))):
            is_stand_in = is_own(module) and ".stepping." in module and "patches" not in module
            if is_stand_in or _package(inner) in _HARMLESS:
                return
            inner = inner.f_back
        self._alarm.note(Unlisted(f"{why[0]}, with `{function.__name__}`", why[1], caller(frame)))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
