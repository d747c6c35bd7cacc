"""Tables with a row for each state: an array, a .npy file, or a .csv as spreadsheets save it."""

from __future__ import annotations

import csv
import hashlib
import io
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feint.policies.network import Array
from feint.support.errors import PolicyError

NPY = b"\x93NUMPY"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?(inf|infinity)|nan", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_COMMENT = re.compile(r"sep=|```|#(?![A-Z/0]+[!?]?$)")  # but not #N/A or #DIV/0!
_STATE_NUMBERS = ("", "state", "index", "unnamed: 0")
_OTHER_HEADERS = ("action", "actions", "policy")

_Row = tuple[int, list[str]]
"""The number of a line, and its cells."""


class Table(NamedTuple):
    values: Array
    """Numbers, or one column of text."""
    names: tuple[str, ...] | None = None
    """Of the columns, if there is a header."""

    @property
    def digest(self) -> str:
        """Of the content, however it was saved."""
        is_text = self.values.dtype.kind == "U"
        values = self.values.astype(self.values.dtype.newbyteorder("<") if is_text else "<f8")
        return hashlib.sha256(
            repr((values.shape, self.names)).encode() + values.tobytes()
        ).hexdigest()


def from_array(values: Array, name: str) -> Table:
    if values.dtype.kind not in "biufU" or not values.size or not values.ndim:
        raise PolicyError(
            f"{name} must be an array of numbers or labels, with a row for each state."
        )
    return Table(np.array(values[:, None] if values.ndim == 1 else values))


def read_table(content: bytes, path: Path) -> Table:
    try:
        if content.startswith(NPY):
            return from_array(np.load(io.BytesIO(content), allow_pickle=False), str(path))
        return _from_rows(_rows(content.decode("utf-8-sig")), path)
    except UnicodeDecodeError:
        raise PolicyError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as .npy.'
        ) from None
    except (ValueError, EOFError, csv.Error) as error:
        raise PolicyError(
            f"Can't read the table {path}: {error}. Save a plain array with np.save, or a .csv."
        ) from None


def _rows(text: str) -> list[_Row]:
    """The rows of the table itself, without titles, comments, and empty rows and columns."""
    lines = io.StringIO(text, newline="").readlines()
    body = "".join(re.sub(r'"[^"]*"', "", line) for line in lines[len(lines) // 2 :])
    separator = next((mark for mark in ";\t,|" if mark in body), ",")
    if separator not in body and re.search(r"\d +[-+.\d]", body):  # as np.savetxt writes it
        lines = [",".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    rows = [(n, cells) for n, cells in rows if any(cells) and not _COMMENT.match(cells[0])]
    if not rows:
        raise ValueError("it is empty")
    width = sum(map(bool, rows[len(rows) // 2][1]))
    while len(rows) > 1 and _is_title(rows[0][1], rows[1][1], width):
        rows.pop(0)
    columns = sorted({place for _, cells in rows for place, cell in enumerate(cells) if cell})
    return [(n, [cells[i] if i < len(cells) else "" for i in columns]) for n, cells in rows]


def _is_title(cells: list[str], following: list[str], width: int) -> bool:
    """Whether a row above the table is text that is too short for its header."""
    filled = [cell for cell in cells if cell]
    if _is_number(filled[0]):
        return False
    if width == 1:  # a column of labels can't be told from text above it, but for its header
        return "".join(following).lower() in _OTHER_HEADERS
    return len(filled) + (not cells[0]) < width


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))


def _from_rows(rows: list[_Row], path: Path) -> Table:
    (line, first), last = rows[0], rows[-1][1]
    # Numbers stand in a header only after the name of the states' column, as pandas writes it.
    is_named = first[0].lower() in _STATE_NUMBERS and first[1:2] == ["0"]
    # A lone cell such as #N/A or 1x is a damaged entry. As a header it would shift every state.
    are_words = not any(map(_is_number, first)) and (len(first) > 1 or first[0][0].isalpha())
    is_header = (
        len(rows) > 1
        and (is_named or are_words)
        and (any(map(_is_number, last)) or any(cell.lower() in _OTHER_HEADERS for cell in first))
    )
    names, rows = (list(first), rows[1:]) if is_header else (None, rows)
    if first == [str(i) for i in range(max(2, len(first)))] and "." in "".join(last):
        raise PolicyError(
            f"{path}, line {line}: this may be a header or the row of state 0. Remove the header "
            "or give the columns names; for a row, write 0.0 in place of 0."
        )
    has_labels = not _is_number(last[-1]) and bool(last[-1])
    numbering = [i for i, name in enumerate(names or ()) if name.lower() in _STATE_NUMBERS]
    if (
        not numbering
        and len(first) == 2
        and (
            first[0].lower() == "s"
            or (has_labels and (not names or first[1].lower() in _OTHER_HEADERS))
        )
    ):
        numbering = [0]
    for column in reversed(numbering if len(first) > 1 else ()):
        rows = _by_state(rows, column, path)
        names = names and names[:column] + names[column + 1 :]
    if names and len(kept := _without_remarks(names, rows)) < len(names):
        names, rows = [names[i] for i in kept], [(n, [cells[i] for i in kept]) for n, cells in rows]
    if len(first) == 1 and rows[-1][0] - rows[0][0] >= len(rows):
        gap = next(n + 1 for (n, _), (m, _) in itertools.pairwise(rows) if m > n + 1)
        raise PolicyError(f"{path}, line {gap}: a state has no entry. Fill or remove the line.")
    cells = [cells for _, cells in rows]
    is_text = len(cells[0]) == 1 and all(c and not _is_number(c) for (c,) in cells)
    return Table(
        np.array(cells) if is_text else _numbers(rows, path), (names and tuple(names)) or None
    )


def _without_remarks(names: list[str], rows: list[_Row]) -> list[int]:
    """The column of the actions' labels, if there is one; else those that have a number."""
    numeric = [i for i in range(len(names)) if any(_is_number(cells[i]) for _, cells in rows)]
    labels = [i for i, name in enumerate(names) if name.lower() in _OTHER_HEADERS]
    return [i for i in labels if i not in numeric] or numeric or list(range(len(names)))


def _by_state(rows: list[_Row], column: int, path: Path) -> list[_Row]:
    """The rows in the order of the column that numbers the states, and without it."""
    found: dict[int, _Row] = {}
    numbers = _numbers([(line, [cells[column]]) for line, cells in rows], path)[:, 0]
    for number, (line, cells) in zip(numbers.tolist(), rows, strict=True):
        if number in found or not (number.is_integer() and 0 <= number < len(rows)):
            raise PolicyError(
                f"{path}, line {line}: the state {cells[column]} does not fit. The rows "
                f"must be numbered from 0 to {len(rows) - 1}, each number once."
            )
        found[int(number)] = line, cells[:column] + cells[column + 1 :]
    return [found[number] for number in range(len(rows))]


def _numbers(rows: list[_Row], path: Path) -> Array:
    """A comma inside a cell is a decimal mark, unless it or a point may set thousands apart."""
    marked = [(line, cell) for line, cells in rows for cell in cells if "," in cell or "." in cell]
    if commas := [(line, cell) for line, cell in marked if "," in cell]:
        grouped = [(line, cell) for line, cell in marked if _GROUPED.fullmatch(cell)]
        if grouped and (len(commas) < len(marked) or len(grouped) == len(marked)):
            line, cell = grouped[0]
            raise PolicyError(
                f"{path}, line {line}: {cell} may have a decimal mark or a separator of thousands. "
                "Save the numbers with a decimal point, and without separators."
            )
    for line, cells in rows:
        for cell in cells:
            if not _is_number(cell):
                cause = f"{cell[:40]!r} is no plain number" if cell else "a cell is empty"
                raise PolicyError(
                    f"{path}, line {line}: {cause}. Below its header, each cell needs a number."
                )
    plain = str.maketrans(",\N{MINUS SIGN}", ".-")
    return np.array([[float(cell.translate(plain)) for cell in cells] for _, cells in rows])
