"""Reading and writing users' files, with errors that name them."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from feint.support import ledger
from feint.support.errors import FileError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, what: str) -> bytes:
    """The content of a file; `what` says what it should hold, such as "model"."""
    try:
        ledger.will_read(path)
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"Can't read the {what} {path}: {_cause(error)}.") from None


@contextmanager
def reading(path: Path, what: str) -> Iterator[IO[bytes]]:
    """The open file, where its content is too large for `read_bytes`."""
    try:
        ledger.will_read(path)
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise FileError(f"Can't read the {what} {path}: {_cause(error)}.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, whose content goes to `path` once the block has ended well.

    A file is replaced at once, also behind a symbolic link. A pipe or a device is written to.
    """
    try:
        ledger.will_write(path)
        with (_copied_to if _is_stream(Path(path)) else _moved_to)(Path(path)) as scratch:
            yield scratch
        ledger.wrote(path)
    except OSError as error:
        raise FileError(f"Can't write {path}: {_cause(error)}.") from None


def copy_file(source: Path, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(source.read_bytes())


def _is_stream(path: Path) -> bool:
    # Behind /dev/stdout there may be a plain file, which the shell holds open.
    is_descriptor = path.absolute().parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def _moved_to(path: Path) -> Iterator[Path]:
    final = Path(os.path.realpath(path))
    scratch = final.parent / f".{uuid.uuid4().hex}{path.suffix}"
    scratch.touch()
    try:
        yield scratch
        if final.exists():
            shutil.copymode(final, scratch)
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _copied_to(stream: Path) -> Iterator[Path]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        (scratch := Path(folder, stream.name)).touch()
        yield scratch
        with scratch.open("rb") as source, stream.open("ab") as sink:
            shutil.copyfileobj(source, sink)


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any work is done, an output that can't be written or is one of `inputs`.

    Within `ledger.one_run`, every file that the run reads, before or after, counts as an input.
    """
    output = Path(os.path.realpath(path))
    if output.is_dir():
        raise FileError(f"Can't write {path}: it is a folder. Give a file name.")
    if not (output.parent.is_dir() or _is_stream(Path(path))):
        raise FileError(f"Can't write {path}: the folder {output.parent} does not exist.")
    ledger.will_write(path, filter(None, inputs))


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
