"""`feint example`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import click

from feint.cli.job import print_text
from feint.examples import EXAMPLES, Example, copy


@click.command("example")
@click.argument("name", required=False)
@click.argument("folder", default=".")
def command(name: str | None, folder: str) -> None:
    """List the bundled examples, or copy one into FOLDER.

    An example is a model, a policy and a properties file. No file is overwritten.
    """
    if name is None:
        width = max(map(len, EXAMPLES))
        lines = [f"{each.name:{width}}  {each.summary}" for each in EXAMPLES.values()]
        print_text("\n".join([*lines, "", "Copy one with: feint example NAME [FOLDER]"]))
        return
    copied = copy(name, folder)
    print_text(
        f"{copied.model}, {copied.policy} and {copied.properties} are ready. Try:\n\n"
        f"  {shlex.join(_first_command(copied))}"
    )


def _first_command(example: Example) -> list[str]:
    words = ["feint", "verify", _argument(example.model), _argument(example.policy)]
    words += ["-p", example.query]
    if example.constants:
        words += ["--const", example.constants]
    threat = ["--features", example.features, "--epsilon", str(example.epsilon)]
    return [*words, *threat, "--alpha", "0.05"]


def _argument(path: Path) -> str:
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)
