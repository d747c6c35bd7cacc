"""How the result of `verify` finds its attack later, without keeping the explored model alive."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from feint.analysis.evidence.optimal_attack import OptimalAttack
from feint.analysis.results import Result
from feint.explore.cache import Cache
from feint.support.errors import PolicyError, UndecidedError


class Evidence:
    """Asks `found` while a cache holds it, and otherwise verifies again.

    `verify_again` takes a `cache`. A search that ended within bounds might end elsewhere the
    next time, so only its model is kept.
    """

    def __init__(self, found: OptimalAttack, verify_again: Callable[..., Result]) -> None:
        self._found, self._verify_again = weakref.ref(found), verify_again
        self._kept = found if found.is_open and not found.is_cut_short else None
        self._is_cut_short, self._values = found.is_cut_short, found.values
        self._answers: dict[tuple[object, ...], Any] = {}

    def ask(self, question: str, *arguments: object) -> Any:
        """The answer of the method of `OptimalAttack` with this name."""
        if (key := (question, *arguments)) not in self._answers:
            found = self._found() or self._find_again()
            self._answers[key] = getattr(found, question)(*arguments)
        return self._answers[key]

    def _find_again(self) -> OptimalAttack:
        if self._is_cut_short:
            raise UndecidedError(OptimalAttack.CUT_SHORT)
        self._verify_again(cache=(cache := Cache()))
        found = cache._verified
        assert isinstance(found, OptimalAttack)
        if found.values != self._values:
            raise PolicyError("The policy has changed since it was verified. Verify it again.")
        return found
