"""The PRISM language, as `Model` uses it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from feint.frontends.prism import compiler, modules, parser
from feint.frontends.prism.composition import compose
from feint.ir.constants import NAME
from feint.ir.front_end import Compiled, FrontEnd
from feint.ir.program import TYPE_NAMES, Program
from feint.ir.source import Source
from feint.support.errors import ModelError

if TYPE_CHECKING:
    from feint.ir.outline import Outline

SHARE_TERMS_FROM = 20_000
"""The length of a model from which each distinct piece of it is parsed only once."""


class Prism(FrontEnd):
    def __init__(self, source: Source, may_share_terms: bool = True) -> None:
        self._shares_terms = may_share_terms and len(source.text) > SHARE_TERMS_FROM
        self._source, self._syntax = source, parser.parse_model(source, self._shares_terms)
        with source.locating():
            self._instances = modules.instantiate(self._syntax)
            self._composition = compose(self._syntax.systems, self._instances)
        names = [(each.name.text, each) for each in self._syntax.definitions]
        self.parameters = {n: d.type for n, d in names if not d.body and d.type is not None}
        self.defined = {n: f"line {source.line(d.name.at)}" for n, d in names if d.body}

    def compile(self, given: Mapping[str, str]) -> Compiled:
        try:
            with self._source.locating():
                return compiler.ModelCompiler(
                    self._source, self._syntax, self._instances, self._composition, given
                ).run()
        except ModelError:
            if not self._shares_terms or self.parameters.keys() - given.keys():
                raise
        # The same error again, with its place.
        return Prism(self._source, may_share_terms=False).compile(given)

    def outline(self, program: Program | None) -> Outline:
        from feint.ir.outline import Outline

        variables = {}
        numbers = {variable.name: variable for variable in program.variables} if program else {}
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
            "dtmc" if self._syntax.is_dtmc else "pomdp" if self._syntax.is_pomdp else "mdp",
            variables,
            self._composition.actions,
            tuple(d.name.text[1:-1] for d in self._syntax.definitions if d.kind == "label"),
            tuple(r.name.text[1:-1] if r.name else "" for r in self._syntax.rewards),
        )


def _renamed(text: str, instance: modules.Instance) -> str:
    names = {old: new.text for old, new in instance.renaming.items()}
    return re.sub(rf"\b{NAME}", lambda match: names.get(match[0], match[0]), text)
