"""One command on a model: its clock, its inputs, and the options of its analyses."""

from __future__ import annotations

import contextvars
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import click

import feint
from feint.cli.progress import ProgressLine, discard, print_stderr
from feint.support.errors import FileError, LimitError, Reason, UndecidedError

if TYPE_CHECKING:
    from feint.engine.options import Options
    from feint.ir.query import Query, Refused
    from feint.support.limits import Watch
    from feint.support.progress import Progress

_P = ParamSpec("_P")
_T = TypeVar("_T")

_GRACE_SECONDS = 1.0
"""How long past the time limit an analysis may take to hand in its bounds."""
_OUT_OF_TIME = "The run reached the time limit (--timeout)."


class Job:
    """A command's files and shared flags. The time limit runs from its creation."""

    def __init__(self, flags: dict[str, Any], settings: dict[str, Any], options: Options) -> None:
        """Takes what it keeps out of `flags`. `settings` are the keyword arguments of `Policy`."""
        self.model_path: str = flags.pop("model_path")
        self.policy_path: str | None = flags.pop("policy_path")
        self.specs: Sequence[str] = flags.pop("specs", ())
        self.inputs = self.model_path, self.policy_path, *self.specs
        """What no output may overwrite."""
        self.constants, self.as_json = ",".join(flags.pop("const")), flags.pop("as_json")
        self.timeout: float | None = flags.pop("timeout")
        self.report, self.grid = flags.pop("report", None), flags.pop("grid", None)
        names = (name for entry in flags.pop("only", ()) for name in entry.split(","))
        self._only = [name.strip().strip('"') for name in names] or None
        self._goal_ends_run = flags.pop("goal_ends_run", False)
        self.progress = ProgressLine()
        self.loading_seconds = 0.0
        self.queries_in_progress = 0
        """The network's queries in the last call, as far as it has reported them."""
        self.has_several = False
        """Whether the properties are several or a file's, so that an error in one is a result."""
        self.grace_seconds = _GRACE_SECONDS
        self._settings, self._options = settings, options
        self._start = time.monotonic()
        self._is_abandoned = False
        self._watch: Watch | None = None
        """The limit on memory, while `call` holds it for work that does not."""

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def remaining(self) -> float | None:
        """The seconds left of --timeout. Raises LimitError if there are none."""
        if self.timeout is None:
            return None
        if (left := self.timeout - self.elapsed()) <= 0:
            raise LimitError(_OUT_OF_TIME, reason=Reason.TIME_LIMIT)
        return left

    def options(self) -> Options:
        """The keyword arguments for the next analysis, with the time that is left."""
        return self._options | {"timeout": self.remaining(), "progress": self._report}

    def call(self, work: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """`work(...)`, but Ctrl-C and --timeout end the wait even where it does not poll.

        It runs on a thread that is left behind in that case, so it should write no file.
        """
        self.queries_in_progress = 0
        self.remaining()
        results: list[_T] = []
        errors: list[BaseException] = []
        done = threading.Event()

        def serve() -> None:
            try:
                results.append(work(*args, **kwargs))
            except BaseException as error:
                errors.append(error)
            done.set()

        try:
            # An executor would wait for its thread when the interpreter exits.
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=[serve], name="feint", daemon=True).start()
            while not done.wait(0.05):
                if self.timeout is not None and self.elapsed() > self.timeout + self.grace_seconds:
                    raise LimitError(_OUT_OF_TIME, reason=Reason.TIME_LIMIT)
                if watch := self._watch:
                    watch.check()
                self.progress.show()
        finally:
            self._is_abandoned |= not done.is_set()
            self.progress.wipe()
        if errors:
            raise errors.pop()
        return results[0]

    def load(self, path: str, work: Callable[[], _T]) -> _T:
        """`call`, with the time booked as parsing."""
        start = time.monotonic()
        self.progress.announce(f"reading {path}")
        try:
            return self.call(work)
        finally:
            self.loading_seconds += time.monotonic() - start

    def load_model(self, constants: Mapping[str, str] | None = None) -> feint.Model:
        """With those `constants` in place of --const, if there are any."""
        path, given = self.model_path, constants or self.constants
        if not path.startswith("gym:"):
            return self.load(path, lambda: feint.Model(path, given))

        def read() -> feint.Model:
            model = feint.Model(path, given)
            model.outline()  # This compiles it.
            return model

        # An environment's own code builds its table, and polls nothing.
        return self._load_watched(path, read)

    def _load_watched(self, path: str, read: Callable[[], _T]) -> _T:
        """`load`, within --max-memory."""
        self._watch_memory()
        try:
            return self.load(path, read)
        finally:
            self._watch = None

    def _watch_memory(self) -> None:
        from feint.support.limits import Watch
        from feint.support.resources import memory_limit

        self._watch = Watch(max_memory=memory_limit(self._options.get("max_memory")))

    def load_properties(self, model: feint.Model) -> list[Query | Refused]:
        """The properties of each -p in turn. Also refuses a constant that nothing declares."""
        specs = self.specs

        def read() -> list[Query | Refused]:
            found = model.properties(*specs, only=self._only, goal_ends_run=self._goal_ends_run)
            queries = [each for each in found if isinstance(each, feint.Query)]
            if queries or not found:
                model.check_constants_used(queries)
            return found

        found = self.load(model.name, read)
        self.has_several = len(found) > 1 or any(map(os.path.isfile, specs))
        return found

    def load_policy(self) -> feint.Policy | None:
        from feint.agents.tables.files import SUFFIXES

        if (path := self.policy_path) is None:
            return None
        threads = self._options.get("threads")
        load = self._load_watched if path.lower().endswith(SUFFIXES) else self.load
        policy = load(path, lambda: feint.Policy(path, threads=threads, **self._settings))
        if any(each.startswith("table") for each in policy.settings().get("observe", ())):
            self._watch_memory()  # The analysis reads that file before it first reports.
        return policy

    @contextmanager
    def json_at_a_limit(self, known: Callable[[], dict[str, Any]] | None = None) -> Iterator[None]:
        """Under --json, a limit that ends the block still prints one object with what is known."""
        try:
            yield
        except (UndecidedError, MemoryError) as error:
            if self.as_json:
                fields = known() if known else {"seconds": self.elapsed()}
                print_json(fields | {"complete": False, "error": str(error) or "No memory."})
            raise

    def about(self, policy: feint.Policy | None) -> feint.About:
        """For an analysis that ended without a result."""
        options = self._options
        shield = str(options["shield"]) if "shield" in options else None
        about = feint.About.of(policy, None, options.get("tie_tolerance"))
        return about.behind(shield) if shield and policy else about

    def _report(self, progress: Progress) -> None:
        if self._is_abandoned:
            raise KeyboardInterrupt
        self._watch, self.queries_in_progress = None, progress.queries
        self.progress(progress)


def print_json(content: Mapping[str, Any]) -> None:
    print_text(json.dumps(content, allow_nan=False))


def print_text(text: str) -> None:
    """To stdout. A reader that has gone away, such as `head`, leaves the exit code as it is."""
    try:
        click.echo(text)
    except OSError as error:
        discard(1)
        if not isinstance(error, BrokenPipeError):
            raise FileError(f"Can't write to stdout: {error.strerror}.") from None


def warn(text: str) -> None:
    print_stderr(f"Warning: {text}\n")
