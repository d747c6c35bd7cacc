"""Tables and results for a person to read. Only a run without --json imports this."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable

import click

from feint.cli.job import print_text
from feint.cli.layout import lines_of
from feint.report.explanation import explanation_tables
from feint.report.runs import short_table
from feint.report.tables import Table, tables
from feint.report.verdicts import caveats, conclusions, heading_lines
from feint.results.result import Result

_COLOURS = {"good": "green", "bad": "red", "open": "yellow"}
_WIDTH_OF_A_FILE = 140


def print_result(result: Result) -> None:
    name = f"{result.name}: " if result.name not in (None, "", result.property) else ""
    parts: list[str | Table] = [bold(name + " ".join(result.property.split()))]
    parts += map(literal, heading_lines(result))
    for table in (*tables(result), *explanation_tables(result)):
        parts += ["", table]
    if result.counterexample and result.analysis == "check":  # `verify` prints its own run.
        parts += ["", short_table(result.counterexample)]
    closing = [
        *note_lines(caveats(result)),
        *(
            bold(word.upper(), _COLOURS.get(tone)) + literal(f": {reason}.")
            for word, reason, tone in conclusions(result)
        ),
    ]
    print_parts(parts + (["", *closing] if closing else []))


def note_lines(notes: Iterable[str]) -> list[str]:
    return [literal(f"Note: {note}") for note in notes]


def literal(text: str) -> str:
    """Text that the terminal does not read as commands."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def bold(text: str, colour: str | None = None) -> str:
    """The same, stressed if it goes to a terminal that can show that."""
    if not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return literal(text)
    return click.style(literal(text), None if os.environ.get("NO_COLOR") else colour, bold=True)


def print_parts(parts: Iterable[str | Table]) -> None:
    """Each text must come from `literal` or `bold`."""
    text = "".join(f"{part if isinstance(part, str) else _drawn(part)}\n" for part in parts)
    print_text("\n".join(line.rstrip() for line in text.splitlines()))


def _drawn(table: Table) -> str:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_OF_A_FILE
    header, *rows = ([*map(literal, row)] for row in (table.header, *table.rows))
    lines = lines_of(header, rows, table.text_columns, width)
    rule = next((at for at, line in enumerate(lines) if line and not line.strip("─")), 0)
    lines[:rule] = map(bold, lines[:rule]) if any(header) else lines[:rule]
    return "\n".join([literal(table.title)] * bool(table.title) + lines)
