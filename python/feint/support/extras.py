"""Optional dependencies, checked for where they are first needed."""

from importlib.util import find_spec

from feint.support.errors import MissingExtraError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that names the install command unless all `modules` are installed."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}, which is not installed. "
                f"In feint's folder, run: pip install '.[{extra}]' (the extra feint[{extra}])."
            )
