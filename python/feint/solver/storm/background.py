"""Waiting for Storm, which can't be interrupted."""

from __future__ import annotations

import atexit
import ctypes
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from feint.support.errors import LimitError, UndecidedError
from feint.support.limits import Watch

_T = TypeVar("_T")
_POLL_SECONDS = 0.05
_running: set[object] = set()


def in_background(work: Callable[[], _T], watch: Watch) -> _T:
    """If the caller gives up, the work is left behind in a daemon thread."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except MemoryError:
            outcome.set_exception(LimitError("Storm ran out of memory."))
        except Exception as error:
            outcome.set_exception(UndecidedError(f"Storm could not solve the model: {error}"))

    _running.add(outcome)
    outcome.add_done_callback(_running.discard)
    threading.Thread(target=run, name="feint-storm", daemon=True).start()
    while not wait([outcome], _POLL_SECONDS).done:
        watch.check()
    return outcome.result()


@atexit.register
def _keep_the_exit_code() -> None:
    """After Python has shut down, C++ destroys Storm's globals, and a thread that was left behind
    crashes on them. This ends the process, with its own status, just before that."""
    if _running and sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "on_exit"):
            libc.on_exit(libc._exit, None)
            # Before 3.14, Python unwinds a thread that returns during shutdown, and C++ aborts on
            # that. With std::set_terminate, the thread waits for the end instead.
            ctypes.CDLL("libstdc++.so.6")._ZSt13set_terminatePFvvE(libc.pause)
