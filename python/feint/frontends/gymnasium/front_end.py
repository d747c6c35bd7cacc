"""What the models of all environments share, whether a table or the code gives their outcomes."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from feint.frontends.gymnasium.arguments import split
from feint.ir.constants import Constants, normalise
from feint.ir.front_end import FrontEnd
from feint.ir.program import Program, Type
from feint.support.errors import ModelError, UsageError

if TYPE_CHECKING:
    from feint.frontends.gymnasium.rows import Rows
    from feint.ir.outline import Outline

PREFIX = "gym:"
"""Before the id of an environment, in place of a model's path."""
TABLE_HEADER, CODE_HEADER = "gymnasium-table 1\n", "gymnasium-code 1\n"
"""The first line of such a model's text."""
STATE = "s"
"""The name of the state's number, where that is what the environment shows."""


class Outdated(ModelError):
    """The model has learnt something that changes its variables or its states."""

    def __init__(self) -> None:
        super().__init__(
            "The environment has done something that its model did not allow for so far. The model "
            "has been extended, so run the analysis again."
        )


class EnvironmentFrontEnd(FrontEnd):
    name: str
    rows: Rows
    replacement: EnvironmentFrontEnd | None = None
    """The model that has taken its place, having learnt more of the environment."""

    def latest(self) -> EnvironmentFrontEnd:
        return self.replacement.latest() if self.replacement else self

    @abstractmethod
    def text(self) -> str:
        """What stands for it in a sweep. It may raise `Outdated`."""

    @abstractmethod
    def columns(self) -> Mapping[str, Iterable[int]]:
        """If the observation is a state's number: the value that each variable has for each."""

    def digest(self) -> str:
        return digest_of(self.text())

    def has_digest(self, digest: object) -> bool:
        return digest == self.digest()

    def travels(self) -> bool:
        """Whether a pickle of it needs no environment. It may raise `Outdated`."""
        return False

    def refresh(self) -> None:
        """Before a verb: it is replaced if the environment was altered since the last one."""

    def test(self) -> None:
        """After a verb: holds what was learnt of the environment to real episodes."""

    def find_labels(self, names: Collection[str] | None) -> None:
        """It is replaced if the environment has further labels of these names, or of any."""

    def without_table(self) -> EnvironmentFrontEnd:
        """The model of the same environment from its code alone, if it has any."""
        return self

    def for_attack(self, layout: Mapping[str, Any] | None, env: Any) -> EnvironmentFrontEnd:
        """The model of `env`, with the variables and the names of states that an attack has."""
        return self

    def constants(self, given: Constants) -> dict[str, str]:
        texts = split(given)
        for name, value in self.arguments.items():
            if texts.pop(name, value) != value:
                raise UsageError(f"{self.name} was read with {name}={value}. Read it anew.")
        return {**self.arguments, **normalise(texts)}

    def outline(self, program: Program | None) -> Outline:
        from feint.ir.outline import Outline

        assert program is not None and program.environment is not None
        ranges = {
            each.name: "bool" if each.type == Type.BOOL else _range(each.low, each.high)
            for each in program.variables
            if not each.is_internal
        }
        ranges |= dict.fromkeys(program.environment.reals, "double")
        return Outline("mdp", ranges, program.actions, tuple(program.labels), ("reward",))


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _range(low: int, high: int) -> str:
    return "int" if high - low >= 2**53 else f"[{low}..{high}]"
