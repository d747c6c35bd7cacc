"""The import paths of earlier releases, which lead to where those modules are now."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "feint.analysis.attack": "feint.threats.attack",
    "feint.analysis.building": "feint.analysis.build",
    "feint.analysis.cache": "feint.explore.cache",
    "feint.analysis.checking": "feint.analysis.check",
    "feint.analysis.impact_table": "feint.analysis.impact",
    "feint.analysis.inspection": "feint.analysis.inspect",
    "feint.analysis.radius_search": "feint.analysis.radius",
    "feint.analysis.replaying": "feint.analysis.replay",
    "feint.analysis.threats": "feint.threats.threat",
    "feint.analysis.verification": "feint.analysis.verify",
    "feint.errors": "feint.support.errors",
    "feint.language": "feint.languages",
    "feint.language.model": "feint.languages.model",
    "feint.language.program": "feint.model.program",
    "feint.language.query": "feint.model.query",
}
MOVED_NAMES = {
    "feint.training.HardenResult": "feint.defence.results",
    "feint.training.harden": "feint.defence.harden",
}


def moved_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that some of its names have left."""

    def look_up(name: str) -> Any:
        if (home := MOVED_NAMES.get(f"{module}.{name}")) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(home), name)

    return look_up


class _Importer:
    """Makes, for an old path, a module that passes every look-up on to the new one."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_package = any(old.startswith(f"{name}.") for old in MOVED)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=is_package) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = import_module(MOVED[module.__name__])
        vars(module)["__getattr__"] = lambda name: getattr(new, name)


def install() -> None:
    sys.meta_path.append(_Importer())
    import_module("feint.errors")  # `import feint` alone has always made it an attribute.
