"""Lays a table out in lines. Importing a library for that would add a twelfth to a small run."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from unicodedata import category, east_asian_width

Row = Sequence[str]


def lines_of(header: Row, rows: Sequence[Row], text_columns: int, width: int) -> list[str]:
    """A header that has any name takes the first lines, and a rule follows it.

    The widest columns are folded until the table fits into `width`.
    """
    gap = " " * (3 if any(header) else 2)
    columns = zip_longest(header, *rows, fillvalue="")
    widths = [max(map(_width, column)) for column in columns]
    gaps = len(gap) * (len(widths) - 1)
    while sum(widths) + gaps > width and max(widths) > 2:
        widths[widths.index(max(widths))] -= 1

    def line(cells: Row) -> str:
        padded = []
        for index, cell in enumerate(cells):
            space = " " * (widths[index] - _width(cell))
            padded.append(cell + space if index < text_columns else space + cell)
        return gap.join(padded).rstrip()

    def lines(row: Row) -> list[str]:
        return [line(cells) for cells in zip_longest(*map(_folded, row, widths), fillvalue="")]

    above = [*lines(header), "─" * (sum(widths) + gaps)] if any(header) else []
    return above + [each for row in rows for each in lines(row)]


def _folded(cell: str, width: int) -> list[str]:
    if _width(cell) <= width:
        return [cell]
    characters = width // max(map(_width, cell))
    return textwrap.wrap(cell, characters, break_on_hyphens=False)


def _width(text: str) -> int:
    """In a terminal, an East Asian character takes two places, and an accent takes none."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(c) in "WF") for c in text if category(c)[0] not in "MC")
