"""Reading and writing users' files, with errors that name them."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from feint.support.errors import FileError

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike, what: str) -> bytes:
    """The content of a file; `what` says what it should hold, such as "model"."""
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"Can't read the {what} {path}: {_cause(error)}.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has ended well."""
    final = Path(path)
    scratch = final.parent / f".{uuid.uuid4().hex}{final.suffix}"
    try:
        scratch.touch()
        try:
            yield scratch
            scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Can't write {path}: {_cause(error)}.") from None


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any work is done, an output that can't be written or is one of `inputs`."""
    output = Path(path)
    if output.is_dir():
        raise FileError(f"Can't write {path}: it is a folder. Give a file name.")
    if not output.parent.is_dir():
        raise FileError(f"Can't write {path}: the folder {output.parent} does not exist.")
    if any(given and Path(given).resolve() == output.resolve() for given in inputs):
        raise FileError(f"{path} is also an input of this run. Choose another name.")


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
