"""Real numbers that were drawn, and that are narrowed down only as they are compared or rounded."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from feint.frontends.gymnasium.stepping import laws
from feint.frontends.gymnasium.stepping.stops import Place, Unlisted, caller, untraced
from feint.frontends.gymnasium.stepping.ways import Ways

WAY_OUT = (
    "feint follows a real draw that is shifted, scaled or clipped, and then compared or rounded, "
    "with no float() round it"
)
_NUMBERS = int, float, Fraction, np.integer, np.floating, np.bool_
_PYTHON = frozenset({int, float, bool})


class Source:
    """One real draw, and the interval in which it is known to lie."""

    __slots__ = "high", "law", "low", "place", "ways"

    def __init__(self, ways: Ways, law: laws.Law) -> None:
        self.ways, self.law, self.place = ways, law, caller()
        self.low, self.high = law.support

    def narrow(self, ends: tuple[float, ...]) -> None:
        self.low, self.high = self.ways.draw(laws.pieces, self.law, self.low, self.high, ends)

    def refuse(self) -> NoReturn:
        self.ways.alarm.ring(refusal(caller() or self.place))


def refusal(place: Place | None) -> Unlisted:
    what = "computes with a real number that it drew, which has infinitely many values"
    return Unlisted(what, WAY_OUT, place)


class _ForNumPy:
    """What NumPy's functions do with real draws, alone or in arrays."""

    __slots__ = ()
    source: Source

    @untraced
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", (None,))[0]
        if method != "__call__" or options or not (out is None or type(out) is Reals):
            self.source.refuse()
        if ufunc in _COMPARISONS and {type(each) for each in inputs} == {Real, np.ndarray}:
            real, array = inputs if type(inputs[0]) is Real else inputs[::-1]
            return real.among(array, lambda x: ufunc(*(x if e is real else e for e in inputs)))
        result = _mapped(partial(_applied, ufunc), *inputs)
        if out is not None:
            out.items[...] = _boxed(result)
        return result if out is None else out

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("round", "around", "clip", "reshape") and given[0] is self:
            return getattr(self, name.removeprefix("a"))(*given[1:], **options)
        if name in ("shape", "ndim", "size"):
            return function(_boxed(self))
        if name == "searchsorted" and len(given) > 1 and given[1] is self:
            return _mapped(lambda x: x.among(given[0], partial(function, given[0])), self)
        if name == "digitize" and len(given) > 1 and given[0] is self:
            return _mapped(lambda x: x.among(given[1], partial(function, bins=given[1])), self)
        self.source.refuse()

    def round(self, decimals: int = 0) -> Any:
        rounded = partial(np.round, decimals=decimals)
        return _mapped(lambda x: _stepwise(x, rounded, 10.0**-decimals, 0.5), self)

    def clip(self, a_min: Any = None, a_max: Any = None, **ends: Any) -> Any:
        low, high = ends.pop("min", a_min), ends.pop("max", a_max)
        if ends:
            self.source.refuse()
        raised = self if low is None else np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        kind = np.dtype(dtype).type
        if issubclass(kind, np.floating):
            return _mapped(lambda x: x.typed(kind) if type(x) is Real else kind(x), self)
        return _mapped(lambda x: _stepwise(x, lambda y: np.float64(y).astype(kind)), self)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self.source.refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(np.ndarray, name) or hasattr(float, name):
            self.source.refuse()
        raise AttributeError(name)

    __array__ = __float__ = __complex__ = __hash__ = __repr__ = __str__ = __format__ = _refuse
    __reduce_ex__ = _refuse


class Real(_ForNumPy):
    """`offset + scale * x` for a draw x. `kind` is the type that the real result would have."""

    __slots__ = "kind", "offset", "scale", "source"

    def __init__(self, source: Source, offset: float = 0, scale: float = 1, kind: Any = float):
        self.source, self.offset, self.scale, self.kind = source, offset, scale, kind

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.kind

    def typed(self, kind: Any) -> Real:
        return Real(self.source, self.offset, self.scale, kind)

    def item(self) -> Real:
        return self.typed(float)

    @untraced
    def among(self, bounds: Any, function: Callable[[Any], Any]) -> Any:
        """The value of a function that changes only at `bounds`."""
        source = self.source
        cuts = np.unique((np.asarray(bounds, float) - self.offset) / self.scale).tolist()
        cuts = [laws.snapped(cut, len(cuts) + 4) for cut in cuts]  # They are often running sums.
        inside = {cut for cut in cuts if source.low < cut < source.high}
        source.narrow((source.low, *sorted(inside), source.high))
        return function(self._sample())

    @untraced
    def stepwise(self, function: Callable[[Any], Any], unit: float = 1, shift: float = 0) -> Any:
        """The value of a function that changes only at 0 and at `(k + shift) * unit`."""
        source = self.source
        low, high = max(source.low, source.law.reach[0]), min(source.high, source.law.reach[1])
        least, most = sorted((self.offset + self.scale * end) / unit for end in (low, high))
        if not most - least < laws.MOST_WAYS or low >= high:
            source.refuse()
        bounds = [(k + shift) * unit for k in range(math.floor(least) - 1, math.ceil(most) + 1)]
        cuts = (laws.snapped((bound - self.offset) / self.scale) for bound in (0, *bounds))
        source.narrow((low, *sorted({cut for cut in cuts if low < cut < high}), high))
        return function(self._sample())

    def _sample(self) -> Any:
        low, high = self.source.low, self.source.high
        if math.isinf(low) or math.isinf(high):
            inner = 0.0 if low == -high else high - 1 if math.isinf(low) else low + 1
        else:
            inner = (low + high) / 2
        return self.kind(self.offset + self.scale * inner)

    def _linear(self, other: Any, operation: Any, offset: float, scale: float) -> Any:
        kind = self.kind
        if type(other) not in _PYTHON:
            kind = type(operation(kind(1), other.kind(1) if type(other) is Real else other))
        return Real(self.source, offset, scale, kind) if scale else kind(offset)

    def __add__(self, other: Any) -> Any:
        if type(other) is Real:
            if other.source is not self.source:
                self.source.refuse()
            offset, scale = other.offset, other.scale
        elif is_number(other):
            offset, scale = float(other), 0
        else:
            return np.add(self, other) if type(other) is np.ndarray else self._other(other)
        return self._linear(other, operator.add, self.offset + offset, self.scale + scale)

    def __mul__(self, other: Any) -> Any:
        if not is_number(other):
            return np.multiply(self, other) if type(other) is np.ndarray else self._other(other)
        factor = float(other)
        return self._linear(other, operator.mul, self.offset * factor, self.scale * factor)

    def __truediv__(self, other: Any) -> Any:
        if not is_number(other) or not other:
            self.source.refuse()
        by = float(other)
        return self._linear(other, operator.truediv, self.offset / by, self.scale / by)

    def __floordiv__(self, other: Any) -> Any:
        if not is_number(other) or not other:
            self.source.refuse()
        return self.stepwise(lambda x: x // other, abs(float(other)))

    def _other(self, other: Any) -> Any:
        """Leaves the operation to one of feint's other stand-ins."""
        if type(other) is Real or not type(other).__module__.startswith(__package__):
            self.source.refuse()
        return NotImplemented

    def __sub__(self, other: Any) -> Any:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Real:
        return Real(self.source, -self.offset, -self.scale, self.kind)

    def __pos__(self) -> Real:
        return self

    def __abs__(self) -> Real:
        return self if self > 0 else -self

    @untraced
    def __gt__(self, other: Any) -> Any:
        if not is_number(other):
            if type(other) is Real:
                return self - other > 0
            return np.greater(self, other)
        source, cut = self.source, laws.snapped((float(other) - self.offset) / self.scale)
        if source.low < cut < source.high:
            source.narrow((source.low, cut, source.high))
        is_above = cut <= source.low if self.scale > 0 else cut >= source.high
        is_python = self.kind is float and not isinstance(other, np.generic)
        return is_above if is_python else np.bool_(is_above)

    def __ge__(self, other: Any) -> Any:
        return self - other >= 0 if type(other) is Real else self > other

    @untraced
    def __lt__(self, other: Any) -> Any:
        if type(other) is Real or not is_number(other):
            return self - other < 0 if type(other) is Real else np.less(self, other)
        is_above = self > other
        return type(is_above)(not is_above and other == other)

    def __le__(self, other: Any) -> Any:
        return self - other <= 0 if type(other) is Real else self < other

    def __eq__(self, other: Any) -> Any:
        if type(other) is Real:
            return self - other == 0
        return self.kind(math.nan) == other

    def __ne__(self, other: Any) -> Any:
        return self - other != 0 if type(other) is Real else self.kind(math.nan) != other

    def __bool__(self) -> bool:
        return True

    def __round__(self, digits: int | None = None) -> Any:
        return self.stepwise(lambda x: round(x, digits), 10.0 ** -(digits or 0), 0.5)

    def __int__(self) -> Any:
        return self.stepwise(int)

    def __floor__(self) -> Any:
        return self.stepwise(math.floor)

    def __ceil__(self) -> Any:
        return self.stepwise(math.ceil)

    def __deepcopy__(self, _: object = None) -> Real:
        return self

    __radd__, __rmul__, __trunc__, __copy__ = __add__, __mul__, __int__, __deepcopy__
    __pow__ = __rpow__ = __mod__ = __rmod__ = __divmod__ = _ForNumPy._refuse
    __rtruediv__ = __rfloordiv__ = __hash__ = _ForNumPy._refuse


class Reals(_ForNumPy, NDArrayOperatorsMixin):
    """An array in which some numbers are real draws."""

    def __init__(self, items: np.ndarray, source: Source) -> None:
        self.items, self.source, self.shape, self.ndim = items, source, items.shape, items.ndim

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        part = self.items[index]
        return Reals(part, self.source) if type(part) is np.ndarray else part

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def reshape(self, *shape: Any) -> Reals:
        return Reals(self.items.reshape(*shape), self.source)

    __setitem__ = __bool__ = __int__ = __contains__ = _ForNumPy._refuse


def packed(items: list[Any], shape: tuple[int, ...]) -> Any:
    """An array of these numbers, or the only one if there is no shape."""
    if not shape:
        return items[0]
    if not (sources := [each.source for each in items if type(each) is Real]):
        return np.array(items).reshape(shape)
    return Reals(np.fromiter(items, object).reshape(shape), sources[0])


def is_number(value: Any) -> bool:
    return issubclass(type(value), _NUMBERS)  # A stand-in would mislead `isinstance`.


def _boxed(value: Any) -> np.ndarray:
    if type(value) is Reals:
        return value.items
    if type(value) is Real or type(value) in _PYTHON:
        return np.fromiter([value], object).reshape(())
    return np.asarray(value)


def _mapped(function: Callable[..., Any], *inputs: Any) -> Any:
    arrays = np.broadcast_arrays(*map(_boxed, inputs))
    rows = zip(*(each.flat for each in arrays), strict=True)
    return packed([function(*row) for row in rows], arrays[0].shape)


def _stepwise(x: Any, function: Callable[[Any], Any], unit: float = 1, shift: float = 0) -> Any:
    return x.stepwise(function, unit, shift) if type(x) is Real else function(x)


def _applied(ufunc: Any, *numbers: Any) -> Any:
    """A ufunc on single numbers."""
    if not (reals := [each for each in numbers if type(each) is Real]):
        return ufunc(*numbers)
    if ufunc in (np.floor, np.ceil, np.trunc, np.rint):
        return reals[0].stepwise(ufunc, 1, 0.5 * (ufunc is np.rint))
    if ufunc is np.sign:
        return reals[0].among(0, ufunc)
    if (method := _METHODS.get(ufunc)) is None:
        reals[0].source.refuse()
    with np.errstate(all="ignore"):
        kind = type(ufunc(*(each.kind(1) if type(each) is Real else each for each in numbers)))
    if ufunc in (np.maximum, np.minimum):
        other = numbers[numbers[0] is reals[0]]
        result = reals[0] if getattr(reals[0], method[0])(other) else other
    elif numbers[0] is reals[0]:
        result = getattr(numbers[0], method[0])(*numbers[1:])
    else:
        result = getattr(numbers[1], method[1])(numbers[0])
    return result.typed(kind) if type(result) is Real else kind(result)


def _both(own: str, reflected: str = "") -> tuple[str, str]:
    return f"__{own}__", f"__{reflected or 'r' + own}__"


_COMPARISONS = {
    np.greater: _both("gt", "lt"),
    np.greater_equal: _both("ge", "le"),
    np.less: _both("lt", "gt"),
    np.less_equal: _both("le", "ge"),
}
_METHODS: dict[Any, tuple[str, str]] = _COMPARISONS | {
    np.equal: _both("eq", "eq"),
    np.not_equal: _both("ne", "ne"),
    np.maximum: _both("gt"),
    np.minimum: _both("lt"),
    np.add: _both("add"),
    np.subtract: _both("sub"),
    np.multiply: _both("mul"),
    np.true_divide: _both("truediv"),
    np.floor_divide: _both("floordiv"),
    np.negative: _both("neg"),
    np.absolute: _both("abs"),
}
