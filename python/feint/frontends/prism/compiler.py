"""Compiling a parsed model to a Program."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from feint.frontends.prism import operators, syntax
from feint.frontends.prism.composition import Composition
from feint.frontends.prism.expressions import (
    BUILT_IN_LABELS,
    Compiler,
    Namespace,
    missing_constants,
)
from feint.frontends.prism.modules import Instance
from feint.frontends.prism.syntax import Term
from feint.ir.arithmetic import INT_MAX, INT_MIN
from feint.ir.front_end import Compiled
from feint.ir.graph import Graph
from feint.ir.program import Branch, Command, Node, Op, Program, RewardItem, Rewards, Type, Variable
from feint.ir.source import Flaw, Source
from feint.support.errors import suggestion

_Steps = list[tuple[str, int]]


class _Declared(Struct, frozen=True):
    number: int
    type: Type
    owner: Term | None


class ModelCompiler(Compiler):
    def __init__(
        self,
        source: Source,
        model: syntax.ModelFile,
        instances: list[Instance],
        composition: Composition,
        given: Mapping[str, str],
    ) -> None:
        super().__init__(Graph(), given)
        self._source = source
        self._model = model
        self._instances = instances
        self._actions = {name: index for index, name in enumerate(composition.actions)}
        self._steps = composition.steps
        self._has_globals = any(instance.name is None for instance in instances)
        self._known: dict[tuple[int, str], dict[int, Any]] = {}
        """By module and action: the compiled parts of branches, by the identity of their syntax."""
        self._variables: dict[str, _Declared] = {}
        self._global_writers: dict[tuple[str, int, str], Term | None] = {}

    def run(self) -> Compiled:
        model = self._model
        missing = [
            d for d in model.definitions if d.body is None and d.name.text not in self._given
        ]
        if missing:
            raise missing_constants(missing, missing[0].name.at)
        self._declare_variables()
        self.define(d for d in model.definitions if d.kind != "label")
        for definition in model.definitions:
            if definition.kind != "label":
                self.value(definition.name)

        variables: list[Variable] = []
        commands: list[Command] = []
        module = 0
        for instance in self._instances:
            namespace = self._namespace(instance)
            variables += (self._variable(each, instance, namespace) for each in instance.variables)
            for each in instance.commands:
                commands += self._commands(each, module, instance, namespace)
            module += instance.name is not None

        rewards = self._rewards()
        initial = self.condition(model.initial.condition) if model.initial else None
        labels = {}
        for definition in model.definitions:
            if definition.kind == "label" and definition.body:
                self.declare(definition.name, "label")
                labels[definition.name.text] = self.condition(definition.body)
        observables = self._observables() if model.is_pomdp else None
        program = Program(
            source=self._source.name,
            is_dtmc=model.is_dtmc,
            nodes=tuple(self.graph.nodes),
            variables=tuple(variables),
            actions=tuple(self._actions),
            commands=tuple(commands),
            labels={name[1:-1]: node for name, node in labels.items()},
            rewards=rewards,
            initial_condition=initial,
            initial_line=self._source.line(model.initial.at) if model.initial else 0,
            observables=observables,
        )
        names = {name: node for name, node in self.top.values.items() if isinstance(name, str)}
        for definition in model.observed:  # As in PRISM, a property may use one as a label.
            name = definition.name.text
            if observables and name not in self.kinds and name not in BUILT_IN_LABELS:
                self.kinds[name], labels[name] = "label", observables[name[1:-1]]
        return Compiled(program, self.graph, names | labels, self.kinds, observed=observables or {})

    def _observables(self) -> dict[str, int]:
        """The variables among them come first, in the order of their list."""
        found: dict[str, int] = {}
        for name in self._model.observables:
            if name.text not in self._variables:
                hint = suggestion(name.text, self._variables)
                raise Flaw(name.at, f"The observable '{name.text}' is not a variable.{hint}")
            found[name.text] = self.value(name)
        for observed in self._model.observed:
            name, body = observed.name, observed.body
            assert body
            if name.text[1:-1] in found:
                raise Flaw(name.at, f"There is already an observable {name.text}.")
            found[name.text[1:-1]] = self.value(body)
        return found

    def _declare_variables(self) -> None:
        for instance in self._instances:
            for variable in instance.variables:
                name, index = instance.renamed(variable.name), len(self._variables)
                self.declare(name, "variable")
                self._variables[name.text] = _Declared(index, variable.type, instance.name)
                node = Node(Op.VARIABLE, variable.type, (), index)
                self.top.values[name.text] = self.graph.leaf(node)

    def _namespace(self, instance: Instance) -> Namespace:
        if not instance.renaming:
            return self.top
        namespace = Namespace({old: new.text for old, new in instance.renaming.items()})
        for old, new in instance.renaming.items():
            is_formula = self.kinds.get(old) == "formula"
            if is_formula and self.value(Term("NAME", old, new.at), namespace) != self.value(new):
                raise Flaw(
                    new.at,
                    f"The formula {old} is expanded before renaming, so it can't become "
                    f"{new.text}. Rename the variables and constants in it instead.",
                )
        return namespace

    def _variable(
        self, variable: syntax.Variable, instance: Instance, namespace: Namespace
    ) -> Variable:
        name = instance.renamed(variable.name)

        def whole(term: Term, what: str) -> int:
            value = self.value(term, namespace)
            return int(self.constant(term, value, variable.type, f"{what} of {name.text}").value)

        low, high = (0, 1) if variable.type == Type.BOOL else (INT_MIN, INT_MAX)
        initial = 0
        if bounds := variable.range:
            low, high = whole(bounds.low, "The lower bound"), whole(bounds.high, "The upper bound")
            if low > high:
                raise Flaw(bounds.start, f"The range of {name.text}, [{low}..{high}], is empty.")
            initial = low
        if variable.initial:
            if self._model.initial:
                raise Flaw(
                    variable.initial.at,
                    f"{name.text} can't have an initial value, as the model has init … endinit.",
                )
            initial = whole(variable.initial, "The initial value")
            if not low <= initial <= high:
                raise Flaw(
                    variable.initial.at,
                    f"The initial value of {name.text}, {initial}, lies outside [{low}..{high}].",
                )
        return Variable(name.text, variable.type, low, high, initial, self._source.line(name.at))

    def _commands(
        self, command: syntax.Command, module: int, instance: Instance, namespace: Namespace
    ) -> list[Command]:
        """A copy for each way in which the command can synchronise."""
        assert instance.name
        action = instance.renamed(command.action).text
        steps = self._steps[instance.name.text, action] if action else [("", 0)]
        guard = self.condition(command.guard, namespace)
        # Whether a global variable may be updated depends on the action.
        known = self._known.setdefault((module, action if self._has_globals else ""), {})
        branches = []
        for probability, update in command.branches:
            if (weight := known.get(id(probability))) is None:
                weight = known[id(probability)] = self.real(probability, namespace)
            if (assignments := known.get(id(update))) is None:
                values: dict[int, int] = {}
                for each in update:
                    if (pair := known.get(id(each))) is None:
                        pair = known[id(each)] = self._assignment(*each, steps, instance, namespace)
                    if pair[0] in values:
                        raise Flaw(each[0].at, f"This update assigns {each[0].text} twice.")
                    values[pair[0]] = pair[1]
                assignments = known[id(update)] = tuple(values.items())
            branches.append(Branch(weight, assignments))
        line = self._source.line(command.action.at)
        return [
            Command(module, self._actions.get(label, -1), guard, tuple(branches), line, sync)
            for label, sync in steps
        ]

    def _assignment(
        self, target: Term, term: Term, steps: _Steps, instance: Instance, namespace: Namespace
    ) -> tuple[int, int]:
        declared = self._target(target, steps, instance)
        value, boolean = self.value(term, namespace), declared.type == Type.BOOL
        return declared.number, operators.require(self.graph, term, value, boolean=boolean)

    def _target(self, target: Term, steps: _Steps, instance: Instance) -> _Declared:
        name = instance.renamed(target).text
        declared = self._variables.get(name)
        if declared is None:
            if name in self.kinds:
                raise Flaw(target.at, f"{name} is a {self.kinds[name]}, and can't be updated.")
            raise Flaw(target.at, f"Unknown variable '{name}'.{suggestion(name, self._variables)}")
        if declared.owner is None:
            for action, sync in steps:
                writer = self._global_writers.setdefault((action, sync, name), instance.name)
                if (action or sync) and writer and writer is not instance.name:
                    raise Flaw(
                        target.at,
                        f"The module {writer.text} also updates the global variable {name} on "
                        f"[{action}]. Only one of the modules that synchronise may do so.",
                    )
        elif declared.owner is not instance.name:
            raise Flaw(
                target.at,
                f"Only the module {declared.owner.text} may update its variable {name}. "
                "To share it, declare it global.",
            )
        return declared

    def _rewards(self) -> tuple[Rewards, ...]:
        structures, names = [], set()
        for rewards in self._model.rewards:
            if name := rewards.name:
                if name.text in names:
                    raise Flaw(name.at, f"There is already a reward structure {name.text}.")
                names.add(name.text)
            compiled = tuple(self._reward(item) for item in rewards.items)
            structures.append(Rewards(name.text[1:-1] if name else "", compiled))
        return tuple(structures)

    def _reward(self, item: syntax.Reward) -> RewardItem:
        action = None
        if item.action:
            name = item.action.text
            if name and name not in self._actions:
                hint = suggestion(name, self._actions)
                raise Flaw(item.action.at, f"No command has the action '{name}'.{hint}")
            action = self._actions.get(name, -1)
        line = self._source.line(item.at)
        return RewardItem(action, self.condition(item.guard), self.real(item.value), line)
