"""What the state is made of: the attributes that change, and how much of each is kept.

A slot names an attribute of all objects of a class, as in `Shop.stock`. It begins with the level
that keeps least, and rises each time that the environment proves to need more.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Mapping
from types import CodeType
from typing import Any, Generic

from feint.frontends.gymnasium.stepping.forms import CONTAINERS, by_type, is_librarys
from feint.frontends.gymnasium.stepping.stops import Outdated, Unlisted

UNREAD = "unread"
"""No step reads what an earlier one wrote. The attribute is removed, and a trap takes its place."""
LOG = "log"
"""It is only added to. A number, a list, a deque or a set is replaced by a tripwire."""
CLOCK = "clock"
"""It counts the steps, up or down."""
STATE = "state"
LEVELS = UNREAD, LOG, CLOCK, STATE

SEED = "_np_random_seed"
_DISCREET = object, Generic, ABC, *CONTAINERS
"""The library classes that don't look into the `__dict__` of an object."""
_FRAMEWORK = "gymnasium.core", "gymnasium.utils.", "gymnasium.spaces.space"


class Layout:
    """All that has been learnt of an environment, and that outlasts a restart."""

    def __init__(self, levels: Mapping[str, str]) -> None:
        self.levels = {slot: level for slot, level in levels.items() if level in LEVELS}
        self.is_settling = True
        """Restarts are still free, so it pays to try leaving things out."""
        self.allows_traps = True
        """No code has looked into an object's `__dict__`, where it would miss a trap."""
        self.allows_tripwires = True
        """No code has asked for the exact type of a value, which a tripwire would not notice."""
        self.traps: set[tuple[type, str, str]] = set()
        """A class, the name of an attribute, and its slot."""
        self.falling: set[str] = set()
        """The clocks that count down."""
        self.unguarded: set[str] = set()
        """The slots whose large values are to be watched as a whole."""
        self.codes: dict[int, tuple[CodeType, dict[str, Any]]] = {}
        """By id, the code that has run, with its globals."""
        self.classes: list[Any] = []
        """The classes and modules that the state refers to."""
        self.identified: set[str] = set()
        """The names whose values are compared with `is`, which a tripwire would not notice."""
        self.copied: set[str] = set()
        """The names of which a set is made."""

    def progress(self) -> object:
        """Changes whenever something is learnt."""
        sets: tuple[Any, ...] = self.traps, self.falling, self.unguarded, self.codes, self.classes
        return dict(self.levels), self.is_settling, self.allows_tripwires, *map(len, sets)

    def vary(self, slot: str) -> None:
        self.levels.setdefault(slot, UNREAD)

    def rise(self, slot: str) -> None:
        level = self.levels.get(slot, STATE)
        if slot.endswith(SEED) and level != UNREAD:
            raise Unlisted("reads the seed of its generator", "Draw from self.np_random instead")
        if level == UNREAD:
            self.levels[slot] = LOG
        else:
            self.levels[slot] = CLOCK if level == LOG and self.is_settling else STATE

    def rise_all(self, *levels: str) -> bool:
        """Whether any slot had the first of these levels that one has."""
        for level in levels:
            slots = [s for s, own in self.levels.items() if own == level and not s.endswith(SEED)]
            self.levels |= dict.fromkeys(slots, LOG if level == UNREAD else STATE)
            if slots:
                return True
        return False

    def add_identified(self, names: frozenset[str]) -> bool:
        """Whether any of them was left to a tripwire."""
        self.identified |= names
        slots = [s for s, level in self.levels.items() if level in (LOG, CLOCK) and names]
        risen = dict.fromkeys((slot for slot in slots if _name_of(slot) in names), STATE)
        self.levels |= risen
        return bool(risen)

    def copies_state(self) -> bool:
        return any(_name_of(s) in self.copied for s, level in self.levels.items() if level == STATE)

    def level(self, slot: str, kind: type | None = None, name: str = "") -> str:
        """The level that is possible for an attribute of a `kind`, or for another variable."""
        if self.levels.setdefault(slot, UNREAD if self.is_settling else STATE) == UNREAD:
            if kind is not None and self.allows_traps and self._can_trap(kind, name):
                self.traps.add((owner(kind), name, slot))
            else:
                self.levels[slot] = STATE if _name_of(slot) in self.identified else LOG
                if any(slot == each for _, _, each in self.traps):
                    raise Outdated  # Objects of another class still count on the trap.
        if not (self.allows_tripwires or self.levels[slot] == UNREAD or slot.endswith(SEED)):
            self.levels[slot] = STATE
        return self.levels[slot]

    def _can_trap(self, kind: type, name: str) -> bool:
        trapped = {each for each, own, _ in self.traps if own == name}
        for each in kind.__mro__:
            is_defined = name in vars(each) and each not in trapped
            if is_defined or class_slot(each, name) in self.levels:
                return False
            if is_librarys(each) and each not in _DISCREET:
                return False
        return name.isidentifier() and not is_librarys(owner(kind))


@by_type
def owner(kind: type) -> type:
    """The class that names the attributes of `kind`: its most general one that is no library's."""
    for each in reversed(kind.__mro__):
        if not (is_librarys(each) or each.__module__.startswith(_FRAMEWORK)):
            return each
    return kind


def _name_of(slot: str) -> str:
    """That of the attribute, or the key of the entry."""
    return slot.rpartition(".")[2].removesuffix("']").rpartition("'")[2]


def class_slot(kind: type, name: str) -> str:
    return f"class {kind.__name__}.{name}"


def slot_of(kind: type, name: str) -> str:
    return f"{owner(kind).__name__}.{name}"
