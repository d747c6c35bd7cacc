"""A PRISM model, as the rest of feint sees it."""

from __future__ import annotations

import gc
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feint.languages.prism import compiler, modules, parser, properties
from feint.languages.prism.constants import Constants, literal, normalise, parse_constants
from feint.languages.prism.operators import TYPE_NAMES
from feint.languages.prism.source import Source
from feint.languages.prism.tokens import NAME
from feint.model.program import Program
from feint.model.query import Query
from feint.support.errors import UsageError, suggestion
from feint.support.files import PathLike

__all__ = ["Model", "Outline", "parse_constants"]


@dataclass(frozen=True)
class Outline:
    """What a model declares, in the order of its file."""

    type: str
    """"mdp" or "dtmc"."""
    variables: dict[str, str]
    """Each one's range: "bool", "int", "[0..10]", or "[0..N]" while any constant is open."""
    actions: tuple[str, ...]
    labels: tuple[str, ...]
    rewards: tuple[str, ...]
    """An empty name for a structure without one."""


class Model:
    """A PRISM model of the type mdp or dtmc.

    `constants` gives values to those that the model or a properties file leaves open, as a mapping
    or as text such as "N=3, p=1/3". A float stands for the decimal that it prints as.
    Syntax errors are raised here, and all other errors on the first use.
    """

    path: Path | None
    name: str
    """The path as it was given, or the name of a text, for messages."""
    text: str
    """Without a byte-order mark, and with every line ending in a line feed alone."""
    constants: dict[str, str]
    digest: str
    """The SHA-256 of `text`, in hexadecimal."""

    def __init__(self, path: PathLike, constants: Constants = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"A model needs the path of a file, not a {type(path).__name__}.")
        self._load(Source.read(path, "model"), Path(path), constants)

    @classmethod
    def from_text(cls, text: str, constants: Constants = None, *, name: str = "<model>") -> Model:
        """A model from its source text; `name` stands for the file in messages."""
        model = cls.__new__(cls)
        model._load(Source(name, text), None, constants)
        return model

    @property
    def program(self) -> Program:
        return self._compile().program

    @property
    def open_constants(self) -> dict[str, str]:
        """The constants that still need a value, with their types: "int", "double" or "bool"."""
        missing = compiler.open_constants(self._syntax, self.constants)
        return {each.name.text: TYPE_NAMES[each.type] for each in missing if each.type is not None}

    def outline(self) -> Outline:
        """What the model declares. This works while constants are open."""
        variables = {}
        numbers = {} if self.open_constants else {v.name: v for v in self.program.variables}
        for instance in self._instances:
            for variable in instance.variables:
                name = instance.renamed(variable.name).text
                if variable.range is None:
                    variables[name] = TYPE_NAMES[variable.type]
                elif numbers:
                    variables[name] = f"[{numbers[name].low}..{numbers[name].high}]"
                else:
                    written = self._source.excerpt(variable.range.start, variable.range.end)
                    variables[name] = _renamed(written, instance)
        return Outline(
            "dtmc" if self._syntax.is_dtmc else "mdp",
            variables,
            modules.actions(self._instances),
            tuple(d.name.text[1:-1] for d in self._syntax.definitions if d.kind == "label"),
            tuple(name.text[1:-1] if name else "" for name, _ in self._syntax.rewards),
        )

    def queries(self, spec: PathLike) -> list[Query]:
        """Compile the properties in a text, or in the file that it names."""
        if not isinstance(spec, str | os.PathLike):
            raise UsageError(f"A property is text or a path, not a {type(spec).__name__}.")
        if isinstance(spec, str) and not _names_a_file(spec):
            source = Source("<property>", spec)
        else:
            source = Source.read(spec, "properties file")
        return properties.compile_queries(self._compile(), source, self.constants)

    def expressions(self, texts: Sequence[str]) -> tuple[Program, list[int]]:
        """The program with further nodes, and the node of each expression, formula or "label"."""
        return properties.compile_expressions(self._compile(), texts)

    def check_constants_used(self, queries: Iterable[Query] = ()) -> None:
        """Refuse a given constant that neither the model nor a query's file declares."""
        known = self._constant_names()
        for context in {query.context for query in queries if query.context}:
            file = parser.parse_properties(Source("<property>", context), self._compile().kinds)
            known += (each.name.text for each in file.definitions if each.body is None)
        for name in self.constants:
            if name not in known:
                raise UsageError(
                    f"{self.name} has no open constant {name!r}.{suggestion(name, known)}"
                )

    def __repr__(self) -> str:
        return f"Model({self.name!r}, constants={self.constants!r})"

    # Syntax trees can be deeper than pickle goes, so the text travels and is parsed again.
    def __getstate__(self) -> tuple[Source, Path | None, dict[str, str]]:
        return self._source, self.path, self.constants

    def __setstate__(self, state: Any) -> None:
        self._load(*state)

    def _load(self, source: Source, path: Path | None, constants: Constants) -> None:
        self.path, self.name, self.text = path, source.name, source.text
        self.constants = normalise(constants)
        self.digest = hashlib.sha256(source.text.encode(errors="replace")).hexdigest()
        self._source = source
        with _collector_paused():
            self._syntax = parser.parse_model(source)
        with source.locating():
            self._instances = modules.instantiate(self._syntax)
        self._compiled: compiler.Compiled | None = None
        for each in self._syntax.definitions:
            if (name := each.name.text) in self.constants:
                if each.body or each.type is None:
                    raise UsageError(
                        f"{self.name} defines {name} in line {source.line(each.name.at)}, so it "
                        "can't be given a value. To give one, leave it open in the model."
                    )
                literal(name, self.constants[name], each.type)

    def _constant_names(self) -> list[str]:
        return [each.name.text for each in self._syntax.definitions if each.body is None]

    def _compile(self) -> compiler.Compiled:
        # Threads that race here each get an equal result, so no lock is needed.
        if self._compiled is None:
            self._refuse_misspelt_constant()
            with _collector_paused():
                self._compiled = compiler.compile_model(
                    self._source, self._syntax, self._instances, self.constants
                )
        return self._compiled

    def _refuse_misspelt_constant(self) -> None:
        missing = self.open_constants
        for name in sorted(self.constants.keys() - self._constant_names()):
            if (hint := suggestion(name, missing)).endswith("?"):
                raise UsageError(f"{self.name} has no open constant {name!r}.{hint}")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Syntax trees have no cycles, and looking for some doubles the time on a large model."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _names_a_file(spec: str) -> bool:
    # Every property has a bracket. Unlike Path.exists, os.path.exists takes text of any length.
    looks_like_path = re.search(r"[/\\]|\.[A-Za-z]\w*$", spec) and not re.search(r"[\[=<>\n]", spec)
    return bool(looks_like_path) or os.path.exists(spec)  # noqa: PTH110


def _renamed(text: str, instance: modules.Instance) -> str:
    names = {old: new.text for old, new in instance.renaming.items()}
    return re.sub(rf"\b{NAME}", lambda match: names.get(match[0], match[0]), text)
