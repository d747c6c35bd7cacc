"""JANI, as `Model` uses it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feint.frontends.jani import compiler, composition, plaja, properties, schema
from feint.frontends.jani.document import Misfit, locating, parse, shaped
from feint.frontends.jani.instances import by_name, elements, location_name
from feint.frontends.jani.scopes import declared_type
from feint.ir.arithmetic import INT_MAX, INT_MIN
from feint.ir.constants import missing_values
from feint.ir.front_end import Compiled, FrontEnd
from feint.ir.outline import Outline
from feint.ir.program import TYPE_NAMES, Program, Type
from feint.ir.query import GOAL_ENDS_RUN, Query, Refused
from feint.ir.source import Source, is_json
from feint.support.errors import ModelError, suggestion

_TYPES = ("mdp", "dtmc", "lts")


class Jani(FrontEnd):
    def __init__(self, source: Source) -> None:
        self._source = source
        written, end = parse(source)
        if source.text[end:].strip():
            raise source.error(end, "The JSON ends here, but the file goes on.")
        with locating(source.name, written):
            _check_kind(written)
            self._model = model = shaped(written, schema.Model)
        with locating(source.name, model):
            self._properties = by_name(model.properties, "a property")
            self.property_names = tuple(self._properties)
            self.defined = {
                each.name: f"constants[{position}]"
                for position, each in enumerate(model.constants)
                if each.value is not None
            }
            self.parameters = {c.name: _parameter(c) for c in model.constants if c.value is None}

    def compile(self, given: Mapping[str, str]) -> Compiled:
        with locating(self._source.name, self._model):
            if missing := [name for name in self.parameters if name not in given]:
                raise Misfit(self._model, missing_values(missing))
            return compiler.compile_model(self._source.name, self._model, given)

    def outline(self, program: Program | None) -> Outline:
        model = self._model
        actions = tuple(composition.action_names(model))
        if program:
            ranges = {v.name: _range(v.type, v.low, v.high) for v in program.variables}
            names = tuple(each.name for each in program.rewards)
            return Outline(
                model.type, ranges, actions, tuple(program.labels), names, self.property_names
            )
        ranges, labels, rewards = {}, list[str](), list[str]()
        with locating(self._source.name, model):
            owners: list[tuple[str, schema.Model | schema.Automaton]] = [("", model)]
            owners += elements(model)
            for prefix, owner in owners:
                if isinstance(owner, schema.Automaton) and len(owner.locations) > 1:
                    ranges[location_name(prefix, owner)] = f"[0..{len(owner.locations) - 1}]"
                    labels += [f"{prefix}.{location.name}" for location in owner.locations]
                for variable in owner.variables:
                    name = f"{prefix}.{variable.name}" if prefix else variable.name
                    base, dimensions, low, high = declared_type(variable.type, variable)
                    if not variable.transient:
                        ranges[name + "[…]" * dimensions] = _range(base, low, high)
                    elif not dimensions:
                        (labels if base == Type.BOOL else rewards).append(name)
        return Outline(
            model.type, ranges, actions, tuple(labels), tuple(rewards), self.property_names
        )

    def queries(
        self, model: Compiled, source: Source, goal_ends_run: bool = False
    ) -> list[Query | Refused] | None:
        """A property's name, or a JANI file, which a name may follow to pick one of its own."""
        if ends := source.text.endswith(GOAL_ENDS_RUN):
            source = Source(source.name, source.text.removesuffix(GOAL_ENDS_RUN))
        text, ends = source.text, ends or goal_ends_run
        if text in self._properties or (text := text.strip()) in self._properties:
            own = self._properties[text]
            return [_compiled(model, own, "", self._source.name, self._model, ends)]
        if not is_json(text):
            if re.fullmatch(r"[\w-]+", text) and text not in (*model.values, "true", "false"):
                hint = suggestion(text, self._properties)
                raise ModelError(f"{self._source.name} has no property '{text}'.{hint}")
            return None
        if Path(source.name).is_file():
            source = plaja.with_references_read(source)
        written, end = parse(source)
        with locating(source.name, written):
            file = shaped(written, schema.PropertiesFile)
            for key in () if "automata" in written else ("constants", "variables", "functions"):
                if written.get(key):
                    raise Misfit(written, f"Only a model can have '{key}'. Move them there.")
        context, name = source.text[:end] + "\n", source.text[end:].strip()
        if context.strip() == self._source.text.strip():
            context = ""
        with locating(source.name, file):
            by_name(file.properties, "a property")
            picked = [each for each in file.properties if not name or each.name.strip() == name]
            if not picked:
                raise Misfit(
                    file, f"The JSON is followed by '{name[:40]}', which it does not name."
                )
        return [_compiled(model, each, context, source.name, file, ends) for each in picked]


def _compiled(
    model: Compiled,
    written: schema.Property,
    context: str,
    name: str,
    root: object,
    goal_ends_run: bool,
) -> Query | Refused:
    try:
        with locating(name, root):
            return properties.compile_property(model, written, context, goal_ends_run)
    except ModelError as error:
        return Refused(written.name, written.name, error)


def _check_kind(written: Any) -> None:
    """Checks the model's type first, as a wrong one would cause misleading errors later."""
    keys = written if isinstance(written, dict) else ()
    if "automata" not in keys:
        what = "only properties" if "properties" in keys else "no 'automata'"
        raise Misfit(written, f"This JSON has {what}, so it is not a JANI model.")
    if isinstance(type := written.get("type"), str) and type not in _TYPES:
        raise Misfit(
            written, f"The model type {type} is not supported, only mdp, dtmc and lts.", "type"
        )
    if written.get("jani-version", 1) != 1:
        raise Misfit(written, "Only version 1 of JANI is supported.", "jani-version")


def _parameter(constant: schema.Constant) -> Type:
    type = declared_type(constant.type, constant)
    if type.dimensions:
        raise Misfit(constant, "A constant that is an array needs its 'value' in the file.")
    return type.base


def _range(type: Type, low: object, high: object) -> str:
    ends = ["" if end in (None, INT_MIN, INT_MAX) else end for end in (low, high)]
    if type != Type.INT or ends == ["", ""]:
        return TYPE_NAMES[type]
    return "[{}..{}]".format(*("…" if isinstance(end, dict) else end for end in ends))
