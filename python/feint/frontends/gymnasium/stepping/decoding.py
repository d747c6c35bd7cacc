"""From keys to fresh values, with tripwires for what the keys leave out."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from feint.frontends.gymnasium.stepping.constants import ABSENT
from feint.frontends.gymnasium.stepping.encoding import CELL_STRIDE, Key, Plan
from feint.frontends.gymnasium.stepping.forms import SCALARS
from feint.frontends.gymnasium.stepping.guards import Guard
from feint.frontends.gymnasium.stepping.stops import Alarm
from feint.frontends.gymnasium.stepping.survey import Survey
from feint.frontends.gymnasium.stepping.tripwires import Log, Order, Unknown, restored_set


class Decoder:
    """For one moment. It numbers the objects in the order in which the `Encoder` did."""

    def __init__(self, survey: Survey, alarm: Alarm, order: Order) -> None:
        self._survey, self._alarm, self._order = survey, alarm, order
        self._objects: dict[int, Any] = {}
        self._next = 0

    def cell(self, place: int, key: Key) -> Any:
        self._next = place * CELL_STRIDE
        return self.value(key)

    def value(self, key: Key) -> Any:
        return _FORMS[key[0]](self, key) if type(key) is tuple else key

    def _numbered(self, value: Any) -> Any:
        self._objects[self._next] = value
        self._next += 1
        return value

    def _resident(self, key: Key) -> Any:
        if key[1].take is not None:
            key[1].take()
        return key[1].value

    def _list(self, key: Key) -> Any:
        made = self._numbered([])
        made += [_FORMS[e[0]](self, e) if type(e) is tuple else e for e in key[1:]]
        return made

    def _set(self, key: Key) -> Any:
        made = self._numbered(restored_set((), self._order))
        made.update(self._order.filling(set, map(self.value, key[1:])))
        return made

    def _entries(self, key: Key) -> Any:
        made = self._numbered({})
        made.update(zip(key[1], map(self.value, key[2:]), strict=True))
        return made

    def _array(self, key: Key) -> Any:
        _, content, dtype, shape, order, is_writeable = key
        if type(order) is tuple:
            made = self._numbered(_strided(shape, dtype, order))
        else:
            made = self._numbered(np.empty(shape, dtype, "F" if order else "C"))
        if type(content) is bytes:
            made[...] = np.ndarray(shape, dtype, content)
        else:
            for index, each in zip(np.ndindex(shape), content, strict=True):
                made[index] = self.value(each)
        if not is_writeable:
            made.flags.writeable = False
        return made

    def _view(self, key: Key) -> Any:
        _, owner, dtype, shape, strides, offset, is_writeable = key
        number, self._next = self._next, self._next + 1
        root = owner[1].value if owner[0] == "resident" else self.value(owner)
        root = root._large.value if type(root) is Guard else root
        made = self._objects[number] = np.ndarray(shape, dtype, root, offset, strides)
        made.flags.writeable &= is_writeable
        if large := self._survey.large.get(id(root)) or self._survey.memories.get(id(root)):
            large.take(made)
        elif owner[0] == "resident":
            self._resident(owner)
        return made

    def _record(self, key: Key) -> Any:
        """An object that can't change, apart from its attributes."""
        plan, content = key[1:3]
        if (base := plan.form.base) in SCALARS:
            return base.__new__(plan.kind, self.value(content))
        if base is tuple:
            return tuple.__new__(plan.kind, map(self.value, content[1:]))
        return base.__new__(plan.kind, self._order.filling(plan.kind, map(self.value, content)))

    def _plain(self, key: Key) -> Any:
        made: Any = object.__new__(key[1].kind)
        made.__dict__.update(zip(key[1].names, key[3:]))  # noqa: B905 (for speed)
        return self._numbered(made)

    def _object(self, key: Key) -> Any:
        plan: Plan = key[1]
        if (base := plan.form.base) is object:
            made = self._numbered(object.__new__(plan.kind))
        elif base in (tuple, frozenset, *SCALARS):
            made = self._numbered(self._record(key))
        else:
            made = self._numbered(base.__new__(plan.kind))
            self._fill(made, base, key[2])
        # One by one, as a set among the later ones may hash this very object.
        values = map(self.value, key[3:])
        if not plan.form.members:
            if plan.names:
                vars(made).update(zip(plan.names, values, strict=True))
            return made
        for name, value in zip(plan.names, values, strict=True):
            if name not in plan.form.members:
                vars(made)[name] = value
            elif value is not ABSENT:
                plan.form.members[name].__set__(made, value)
        return made

    def _fill(self, made: Any, base: Any, content: Key) -> None:
        if base is set:
            set.update(made, self._order.filling(type(made), map(self.value, content)))
        elif base in (dict, OrderedDict, defaultdict):
            if base is defaultdict:
                defaultdict.__init__(made, self.value(content[0]))
            items = map(self.value, content[1:])
            for name, value in zip(items, items, strict=True):
                base.__setitem__(made, name, value)
        elif base is deque:
            deque.__init__(made, map(self.value, content[1:]), content[0])
        elif content is not None:
            base.extend(made, map(self.value, content[1:]))

    def _function(self, key: Key) -> Any:
        _, code, home, *parts = key
        number, self._next = self._next, self._next + 1
        # A closure may hold the function itself, so its cells are filled afterwards.
        self._objects[number] = early = _Early()
        closure, defaults, named, variables = map(self.value, parts)
        made = self._objects[number] = FunctionType(code, home[1].value, None, defaults, closure)
        made.__kwdefaults__, made.__dict__ = named, variables
        for cell in early.cells:
            cell.cell_contents = made
        return made

    def _cell(self, key: Key) -> Any:
        made = self._numbered(CellType())
        if type(content := self.value(key[1])) is _Early:
            content.cells.append(made)
        elif content is not ABSENT:
            made.cell_contents = content
        return made


def is_reusable(key: Key) -> bool:
    """Whether one value can serve every run."""
    if type(key) is not tuple or key[0] in ("same", "unset", "float", "number", "log"):
        return True
    return key[0] == "tuple" and all(map(is_reusable, key[1:]))


def _strided(shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...]) -> np.ndarray:
    spans = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
    memory = np.zeros(sum(map(abs, spans)) // dtype.itemsize + 2, dtype)
    return np.ndarray(shape, dtype, memory, -sum(min(span, 0) for span in spans), strides)


class _Early:
    """A function that is still being made."""

    def __init__(self) -> None:
        self.cells: list[CellType] = []


_FORMS: dict[str, Callable[[Decoder, Key], Any]] = {
    "same": lambda _, key: key[2],
    "unset": lambda _, key: ABSENT,
    "float": lambda _, key: key[1](float.fromhex(key[2])),
    "tuple": lambda self, key: tuple(map(self.value, key[1:])),
    "again": lambda self, key: self._objects[key[1]],
    "call": lambda self, key: key[1](*map(self.value, key[2:])),
    "lock": lambda self, key: self._numbered(key[1]()),
    "number": lambda self, key: Unknown(self._alarm, key[1:]),
    "log": lambda self, key: Log(self._alarm, key[1:]),
    "resident": Decoder._resident,
    "list": Decoder._list,
    "set": Decoder._set,
    "entries": Decoder._entries,
    "array": Decoder._array,
    "view": Decoder._view,
    "record": Decoder._record,
    "plain": Decoder._plain,
    "object": Decoder._object,
    "function": Decoder._function,
    "cell": Decoder._cell,
}
