"""The modules of a model once renaming is resolved. This needs no value of any constant."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from feint.frontends.prism import syntax
from feint.frontends.prism.syntax import Term
from feint.ir.limits import MAX_CHARACTERS
from feint.ir.source import Flaw
from feint.support.errors import suggestion


class Instance(Struct, frozen=True):
    """A module, or a global variable as a module without a name and without commands."""

    name: Term | None
    variables: list[syntax.Variable]
    commands: list[syntax.Command]
    renaming: dict[str, Term]

    def renamed(self, name: Term) -> Term:
        return self.renaming.get(name.text, name)

    def actions(self) -> Iterator[str]:
        return (self.renamed(c.action).text for c in self.commands if c.action.text)


def instantiate(model: syntax.ModelFile) -> list[Instance]:
    """Global variables and modules, in the order of the file."""
    modules: dict[str, syntax.Module | syntax.RenamedModule] = {}
    for part in model.parts:
        if not isinstance(part, syntax.Variable):
            if part.name.text in modules:
                raise Flaw(part.name.at, f"There is already a module {part.name.text}.")
            modules[part.name.text] = part
    if not modules:
        raise Flaw(0, "The model has no module. Is this the right file?")

    instances, length = [], 0
    resolved: dict[str, tuple[syntax.Module, dict[str, Term]]] = {}
    for part in model.parts:
        if isinstance(part, syntax.Variable):
            instances.append(Instance(None, [part], [], {}))
            continue
        base, renaming = _resolve(part, modules, resolved)
        length += base.length + len(renaming)
        if length > MAX_CHARACTERS:
            raise Flaw(
                part.name.at,
                "With its renamed modules written out, the model is longer than the limit of "
                f"{MAX_CHARACTERS:,} characters.",
            )
        instances.append(Instance(part.name, base.variables, base.commands, renaming))
    return instances


def _resolve(
    module: syntax.Module | syntax.RenamedModule,
    modules: dict[str, syntax.Module | syntax.RenamedModule],
    resolved: dict[str, tuple[syntax.Module, dict[str, Term]]],
) -> tuple[syntax.Module, dict[str, Term]]:
    """The written module behind a copy, or behind a copy of a copy, and all its renamings."""
    copies: dict[str, syntax.RenamedModule] = {}
    while isinstance(module, syntax.RenamedModule) and module.name.text not in resolved:
        name = module.base
        if module.name.text in copies:
            raise Flaw(name.at, f"The module {module.name.text} is a copy of itself.")
        if name.text not in modules:
            raise Flaw(name.at, f"Unknown module '{name.text}'.{suggestion(name.text, modules)}")
        copies[module.name.text] = module
        module = modules[name.text]
    base, renaming = (
        (module, {}) if isinstance(module, syntax.Module) else resolved[module.name.text]
    )
    for copy in reversed(copies.values()):
        step: dict[str, Term] = {}
        for old, new in copy.pairs:
            if step.setdefault(old.text, new) is not new:
                raise Flaw(old.at, f"{old.text} is renamed twice.")
        for variable in base.variables:
            name = renaming.get(variable.name.text, variable.name)
            if name.text not in step:
                raise Flaw(copy.name.at, f"This copy must rename the variable {name.text}.")
        renaming = step | {old: step.get(new.text, new) for old, new in renaming.items()}
        resolved[copy.name.text] = base, renaming
    return base, renaming
