"""The `feint` command: finds the subcommand, and turns errors into exit codes."""

from __future__ import annotations

import atexit
import codecs
import contextlib
import gc
import io
import os
import sys
import threading
import time
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import NoReturn, cast

import click

from feint.cli.flags import as_flag
from feint.cli.progress import discard, print_stderr
from feint.support import ledger
from feint.support.errors import FeintError, UndecidedError
from feint.support.spelling import spelt

NOT_ROBUST, BAD_INPUT, UNDECIDED, INTERRUPTED = 1, 2, 3, 130

COMMANDS = (
    *("verify", "check", "impact", "radius", "replay", "inspect", "build"),
    *("shield", "train", "harden", "attack", "predictor", "sweep", "example"),
)

_NEED_A_SHUTDOWN = frozenset({"gymnasium", "torch", "distributed", "stormpy"})
"""With these, code that is not ours may hold threads or unwritten files."""
_SPELLINGS = {"ε": "eps", "α": "alpha", "β": "beta", "…": "...", "±": "+-", "─": "-"}


class _LazyGroup(click.Group):
    """Imports only the subcommand that runs: `command` in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return cast(click.Command, import_module(f"feint.cli.commands.{cmd_name}").command)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="feint")
@click.pass_context
def feint(context: click.Context) -> None:
    """Verify a policy against an attacker who perturbs its observations.

    Exit codes: 0 done (and robust, if asked), 1 not robust, 2 bad input,
    3 undecided or a limit reached.
    """
    command = feint.get_command(context, context.invoked_subcommand or "")
    assert command
    context.with_resource(spelt(partial(as_flag, command)))


def run(arguments: list[str] | None = None) -> int:
    """Run one command line. A subcommand returns its exit code, or None for 0."""
    try:
        with ledger.one_run():
            return int(feint.main(arguments, prog_name="feint", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show(message := io.StringIO())
        print_stderr(message.getvalue())
        return BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        print_stderr("Interrupted.\n")
        return INTERRUPTED
    except FeintError as error:
        print_stderr(f"Error: {error}\n")
        return UNDECIDED if isinstance(error, UndecidedError) else BAD_INPUT
    except OSError as error:
        discard(1)  # Most likely it is stdout that is full, as with --help.
        print_stderr(f"Error: {error}\n")
        return BAD_INPUT
    except MemoryError:
        print_stderr("Error: out of memory. Set --max-states or --max-memory.\n")
        return UNDECIDED


def main() -> NoReturn:
    _start_quickly()
    codecs.register_error("feint.spell", _spell)
    for name in ("stdin", "stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            # It was closed. This takes its descriptor, before some output file gets it.
            setattr(sys, name, Path(os.devnull).open("r+", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper) and name != "stdin":
            stream.reconfigure(errors="feint.spell")
    try:
        code = run()
    except Exception:
        # Python's own exit code would be 1, which means "not robust".
        print_stderr(traceback.format_exc())
        print_stderr("Error: this is a bug in feint, so there is no answer. Please report it.\n")
        code = UNDECIDED
    is_busy = any(thread.name.startswith("feint") for thread in threading.enumerate())
    if is_busy or code in (UNDECIDED, INTERRUPTED):
        _exit_at_once(code)  # Work that was left behind may crash if Python shuts down under it.
    if _NEED_A_SHUTDOWN.isdisjoint(sys.modules) and _owns_the_process(sys._getframe(1)):
        atexit._run_exitfuncs()
        _exit_at_once(code)  # Freeing each module would add a twentieth to a small run.
    gc.freeze()  # Or the interpreter would look for cycles in all that it is about to drop.
    sys.exit(code)


def _owns_the_process(caller: FrameType) -> bool:
    """False under a profiler or a user's script, which may have work left, as may their threads."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(caller)]
    is_launched = [name for name in modules if name != "runpy"] == ["__main__"]
    return is_launched and sum(not thread.daemon for thread in threading.enumerate()) == 1


def _exit_at_once(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


def _start_quickly() -> None:
    """Most of a small run goes into imports, which leave no garbage and multiply no matrices."""
    usual = gc.get_threshold()

    def collect_again() -> None:
        while time.process_time() < 1:  # On a busy machine, imports take much longer by the clock.
            time.sleep(0.2)
        gc.set_threshold(*usual)

    gc.set_threshold(0)
    threading.Thread(target=collect_again, daemon=True).start()
    # NumPy's idle threads spin for 2^28 cycles by default, on cores that the import needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def _spell(error: UnicodeError) -> tuple[str, int]:
    """Stand in for the characters that the terminal's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(_SPELLINGS.get(c, ascii(c)[1:-1]) for c in missing), error.end
