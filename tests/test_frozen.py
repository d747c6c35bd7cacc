"""The quick frozen dataclasses behave as the standard ones do."""

import copy
import dataclasses
import inspect
import pickle
from dataclasses import FrozenInstanceError, field
from functools import cached_property

import pytest

from feint.ir.query import Atom, Next, Not
from feint.support import frozen

both = pytest.mark.parametrize("dataclass", [dataclasses.dataclass, frozen.dataclass])


def point(dataclass, **options):
    @dataclass(frozen=True, **options)
    class Point:
        x: int
        y: int = 2
        seen: list = field(default_factory=list, repr=False, compare=False)

        def __post_init__(self):
            object.__setattr__(self, "x", abs(self.x))

        @cached_property
        def total(self):
            return self.x + self.y

    return Point


@both
def test_fields_are_filled_in_their_order(dataclass):
    kind = point(dataclass)
    made = kind(seen=[5], x=-1)
    assert [*vars(made).items()] == [("x", 1), ("y", 2), ("seen", [5])]
    assert vars(dataclasses.replace(made, x=-3)) == {"x": 3, "y": 2, "seen": [5]}
    assert kind(1).seen == [] and kind(1).seen is not kind(1).seen
    assert repr(made) == "point.<locals>.Point(x=1, y=2)"
    assert [*inspect.signature(kind).parameters] == [*kind.__match_args__] == ["x", "y", "seen"]


@both
@pytest.mark.parametrize(
    ("by_place", "by_name"),
    [((), {"y": 1}), ((1, 2, 3, 4), {}), ((1,), {"x": 1}), ((1,), {"z": 1})],
)
def test_wrong_arguments_are_refused(dataclass, by_place, by_name):
    with pytest.raises(TypeError, match="argument"):
        point(dataclass)(*by_place, **by_name)


@both
def test_equality_is_by_class_and_compared_fields(dataclass):
    kind, by_identity = point(dataclass), point(dataclass, eq=False)
    assert kind(1, 2, [3]) == kind(1) != kind(1, 3)
    assert kind(1) != point(dataclass)(1) and kind(1) != (1, 2)
    assert hash(kind(1, 2, [3])) == hash((1, 2))
    assert len({by_identity(1), by_identity(1)}) == 2


@both
def test_nothing_can_be_changed(dataclass):
    made = point(dataclass)(1)
    for name in ("x", "other"):
        with pytest.raises(FrozenInstanceError):
            setattr(made, name, 0)
        with pytest.raises(FrozenInstanceError):
            delattr(made, name)
    assert made.total == 3


@both
def test_a_standard_dataclass_may_inherit(dataclass):
    @dataclasses.dataclass(frozen=True)
    class Deep(point(dataclass)):
        z: int = 0

    assert dataclasses.astuple(Deep(-1, z=3)) == (1, 2, [], 3)


def test_copies_are_equal():
    formula = Not(Atom(1))
    assert pickle.loads(pickle.dumps(formula)) == copy.deepcopy(formula) == formula != Next(Atom(1))
