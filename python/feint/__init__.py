"""How bad can it get if someone bends what a neural policy sees?

    model = feint.Model("taxi.prism", constants={"MAX_JOBS": 2, "MAX_FUEL": 10})
    policy = feint.Policy("taxi.onnx")
    threat = feint.Threat(["fuel"], epsilon=2)
    feint.verify(model, policy, 'Pmax=? [ F "empty" ]', threat, alpha=0.05).robust

Names are imported on first use, so that `import feint` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from feint.support.errors import (
    FeintError,
    FileError,
    LimitError,
    MissingExtraError,
    ModelError,
    PolicyError,
    UndecidedError,
    UsageError,
)

if TYPE_CHECKING:
    from feint.analysis.build import BuiltModel, build
    from feint.analysis.check import check
    from feint.analysis.impact import impact
    from feint.analysis.inspect import inspect
    from feint.analysis.radius import radius
    from feint.analysis.replay import replay
    from feint.analysis.results import Result
    from feint.analysis.verify import verify
    from feint.explore.cache import Cache
    from feint.languages.model import Model
    from feint.policies.policy import Policy
    from feint.threats.attack import Attack
    from feint.threats.threat import FGSM, Threat, Timed

_HOMES = {
    "Attack": "threats.attack",
    "BuiltModel": "analysis.build",
    "Cache": "explore.cache",
    "FGSM": "threats.threat",
    "Model": "languages.model",
    "Policy": "policies.policy",
    "Result": "analysis.results",
    "Threat": "threats.threat",
    "Timed": "threats.threat",
    "build": "analysis.build",
    "check": "analysis.check",
    "impact": "analysis.impact",
    "inspect": "analysis.inspect",
    "radius": "analysis.radius",
    "replay": "analysis.replay",
    "verify": "analysis.verify",
}

__all__ = [
    "FGSM",
    "Attack",
    "BuiltModel",
    "Cache",
    "FeintError",
    "FileError",
    "LimitError",
    "MissingExtraError",
    "Model",
    "ModelError",
    "Policy",
    "PolicyError",
    "Result",
    "Threat",
    "Timed",
    "UndecidedError",
    "UsageError",
    "build",
    "check",
    "impact",
    "inspect",
    "radius",
    "replay",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("feint")
        if name not in _HOMES:
            raise AttributeError(f"module 'feint' has no attribute {name!r}")
        return getattr(import_module(f"feint.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__: str
