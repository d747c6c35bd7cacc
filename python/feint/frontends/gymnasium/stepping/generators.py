"""Stand-ins for the random generators of NumPy and of Python, which leave each draw to `Ways`.

Each first makes the same draw with a real generator. That checks the arguments, and tells the type
and the shape of the result.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from feint.frontends.gymnasium.stepping import laws
from feint.frontends.gymnasium.stepping.reals import Real, Source, packed
from feint.frontends.gymnasium.stepping.stops import Unlisted, untraced
from feint.frontends.gymnasium.stepping.ways import Ways

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
OWN_SEED = (
    "sets a seed of its own, so its draws are not random",
    "Pass on only the seed that reset is given",
)
_COMPARABLE = frozenset({int, str, bool, bytes, type(None)})

Home = tuple[str, str]
"""Where a generator is kept: the slot and the path of a variable."""


class StandIn:
    kind: Any

    def __init__(self, ways: Ways, home: Home) -> None:
        self._given, self.home = ways, home
        self._real = self.kind(np.random.PCG64(0) if self.kind in GENERATORS[:2] else 0)
        self.sources: set[StandIn] = set()
        """The stand-ins that a run has stored in this one's variable."""
        self._drew = False

    @cached_property
    def _ways(self) -> Ways:
        """Every draw asks for it, so its presence tells of one, at no cost to later draws."""
        return self._given

    @property
    def has_drawn(self) -> bool:
        return self._drew or "_ways" in vars(self)

    def has_drawn_anew(self) -> bool:
        """Since this was last asked."""
        self._drew = self.has_drawn
        return vars(self).pop("_ways", None) is not None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.kind

    def __getattr__(self, name: str) -> NoReturn:
        getattr(self._real, name)
        self._refuse(f"uses `{name}` of a random generator")

    def __reduce_ex__(self, _: object) -> NoReturn:
        what = "copies a random generator, which would repeat its draws"
        self._ways.alarm.ring(Unlisted(what, "Keep the generator out of what is copied"))

    def seed(self, seed: object = None, *_: object, **named: object) -> None:
        if (seed := named.get("a", seed)) is not None:
            if self._given.trial is None:
                self._ways.alarm.ring(Unlisted(*OWN_SEED))
            self._given.trial.add(self, self.kind(seed))

    def _refuse(self, what: str) -> NoReturn:
        way_out = "Draw with integers, choice, shuffle, binomial, poisson, random or normal"
        self._ways.alarm.ring(Unlisted(what, way_out))

    def _among(self, count: int) -> int:
        if count > laws.MOST_WAYS and self._given.trial is not None:
            return self._given.any_seed(count)
        return self._ways.among(count)

    def _number(self, law: laws.Law, offset: Any = 0, scale: Any = 1, *, kind: Any = float) -> Any:
        if not float(scale):
            return kind(offset)
        return Real(Source(self._ways, law), float(offset), float(scale), kind)

    def _index(self, items: Sequence[Any], weights: Sequence[Any] | None = None) -> int:
        """Equal items count as the first of them."""
        if weights is None and (isinstance(items, range) or len(items) > 1000):
            return self._ways.among(len(items))
        shares: list[Any] = [0] * len(items)
        first: dict[Hashable, int] = {}
        for index, item in enumerate(items):
            share = 1 if weights is None else laws.exact(float(weights[index]))
            shares[first.setdefault(_identity(item), index)] += share
        return self._ways.draw(laws.weighted, tuple(shares))  # type: ignore[no-any-return]

    @untraced
    def _ordered(self, items: Sequence[Any], count: int, weights: Any = None) -> list[int]:
        """The indices of `count` items, drawn without replacement."""
        copies = set(map(_identity, items))
        if math.prod(max(len(copies) - k, 1) for k in range(min(count, 20))) > laws.MOST_WAYS:
            self._ways.too_many()
        left, taken = list(range(len(items))), []
        for _ in range(count):
            if weights is None:
                place = self._index([items[index] for index in left])
            else:  # Equal items may leave different weights behind, so they are kept apart.
                place = self._index(left, [weights[index] for index in left])
            taken.append(left.pop(place))
        return taken


class _NumPy(StandIn):
    """What `Generator` and `RandomState` share."""

    @untraced
    def _counts(self, name: str, size: Any, *parameters: Any) -> Any:
        like = getattr(self._real, name)(*parameters, size=size)
        return _filled(like, lambda *own: self._ways.draw(getattr(laws, name), *own), *parameters)

    def _whole(self, like: Any, low: Any, high: Any, endpoint: bool = False) -> Any:
        def one(low: float, high: float) -> int:
            return int(low) + self._among(int(high) - int(low) + endpoint)

        return _filled(like, one, *((0, low) if high is None else (low, high)))

    @untraced
    def _reals(self, like: Any, form: Callable[..., tuple[Any, ...]], *parameters: Any) -> Any:
        """`form` gives the law, the offset and the scale of one number."""
        kind = like.dtype.type if isinstance(like, np.ndarray) else type(like)
        rows = _spread(np.shape(like), parameters)
        return packed([self._number(*form(*row), kind=kind) for row in rows], np.shape(like))

    @untraced
    def random(self, size: Any = None, dtype: Any = None) -> Any:
        if size is None:
            return Real(Source(self._ways, laws.UNIFORM))
        return self._reals(np.empty(size, dtype), lambda: (laws.UNIFORM,))

    @untraced
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        like = self._real.uniform(low, high, size)
        return self._reals(like, lambda a, b: (laws.UNIFORM, a, b - a), low, high)

    @untraced
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        like = self._real.normal(loc, scale, size)
        return self._reals(like, lambda a, b: (laws.NORMAL, a, b), loc, scale)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return self._reals(0.0 if size is None else np.empty(size, dtype), lambda: (laws.NORMAL,))

    @untraced
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        like = self._real.exponential(scale, size)
        return self._reals(like, lambda b: (laws.EXPONENTIAL, 0, b), scale)

    @untraced
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        like = self._real.lognormal(mean, sigma, size)
        return self._reals(like, _lognormal, mean, sigma)

    @untraced
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self._reals(self._real.gamma(shape, scale, size), _gamma, shape, scale)

    @untraced
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return self._reals(self._real.beta(a, b, size), lambda *s: (laws.named("beta", *s),), a, b)

    @untraced
    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        like = self._real.triangular(left, mode, right, size)
        return self._reals(like, _triangular, left, mode, right)

    @untraced
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        like = self._real.binomial(n, p, size)
        return _filled(like, lambda n, p: self._ways.draw(laws.binomial, int(n), float(p)), n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._counts("poisson", size, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._counts("geometric", size, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._counts("negative_binomial", size, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return self._counts("hypergeometric", size, ngood, nbad, nsample)

    @untraced
    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        like = self._real.multinomial(n, pvals, size)
        if np.ndim(n) or np.ndim(pvals) != 1:
            self._refuse("draws from several multinomial distributions at once")
        for index in np.ndindex(like.shape[:-1]):
            left, rest = int(n), Fraction(1)
            for place, p in enumerate(map(laws.exact, np.asarray(pvals, float)[:-1].tolist())):
                share = min(p / rest, Fraction(1)) if rest > 0 else Fraction(0)
                like[(*index, place)] = count = self._ways.draw(laws.binomial, left, share)
                left, rest = left - count, rest - p
            like[(*index, -1)] = left  # NumPy ignores the last probability.
        return like

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        if axis or not shuffle:
            self._refuse("draws with `choice` along an axis, or with shuffle=False")
        return self._chosen(np.asarray(a), size, replace, p if p is None else np.asarray(p))

    @untraced
    def _chosen(self, pool: np.ndarray, size: Any, replace: bool, p: Any) -> Any:
        like = self._real.choice(pool, size, replace, p)
        items = _entries(pool) if pool.ndim else range(int(pool))
        count = 1 if size is None else int(np.prod(size))
        if replace or count == 1:
            picked = [self._index(items, p) for _ in range(count)]
        else:
            picked = self._ordered(items, count, p)
        if size is None:
            return pool.take(picked[0], 0) if pool.ndim else type(like)(picked[0])
        like[...] = (pool[picked] if pool.ndim else np.array(picked)).reshape(like.shape)
        return like

    def permutation(self, x: Any, axis: int = 0) -> Any:
        pool = (np.arange(x) if np.ndim(x) == 0 else np.asarray(x)).swapaxes(0, axis)
        return pool[self._ordered(_entries(pool), len(pool))].swapaxes(0, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
        else:
            items = list(x)
            for place, index in enumerate(self._ordered(items, len(items))):
                x[place] = items[index]


class Generator(_NumPy):
    kind = np.random.Generator

    @untraced
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        like = self._real.integers(low, high, size, dtype, endpoint)
        return self._whole(like, low, high, endpoint)

    def spawn(self, n_children: int) -> list[Generator]:
        return [self] * n_children


class RandomState(_NumPy):
    kind = np.random.RandomState
    random_sample = _NumPy.random

    @untraced
    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._whole(self._real.randint(low, high, size, dtype), low, high)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)


class Random(StandIn):
    kind = random.Random

    @untraced
    def random(self) -> Real:
        return Real(Source(self._ways, laws.UNIFORM))

    def uniform(self, a: float, b: float) -> Any:
        return a + (b - a) * self.random()

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> Any:
        return mu + self._number(laws.NORMAL) * sigma

    normalvariate = gauss

    def expovariate(self, lambd: float = 1.0) -> Any:
        return self._number(laws.EXPONENTIAL) / lambd

    def betavariate(self, alpha: float, beta: float) -> Any:
        self._real.betavariate(alpha, beta)
        return self._number(laws.named("beta", alpha, beta))

    def getrandbits(self, k: int) -> int:
        return self.randrange(2**k)

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        self._real.randrange(start, stop, step)
        low, high = (0, int(start)) if stop is None else (int(start), int(stop))
        return low + int(step) * self._among(-((low - high) // int(step)))

    def randint(self, a: int, b: int) -> int:
        return self.randrange(a, b + 1)

    def choice(self, seq: Sequence[Any]) -> Any:
        self._real.choice(seq)
        return seq[self._index(_indexed(seq))]

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1
    ) -> list[Any]:
        weights = None if weights is None else list(weights)
        self._real.choices(population, weights, cum_weights=cum_weights, k=k)
        if cum_weights is not None:
            sums = [laws.exact(float(each)) for each in (0, *cum_weights)]
            weights = [b - a for a, b in pairwise(sums)]
        if weights is not None and min(weights) < 0:
            self._refuse("draws with a negative weight")
        return [population[self._index(_indexed(population), weights)] for _ in range(k)]

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        self._real.sample(population, k, counts=counts)
        if counts is not None:
            population = [x for x, n in zip(population, counts, strict=True) for _ in range(n)]
        items = list(population)
        return [items[index] for index in self._ordered(items, k)]

    def shuffle(self, x: Any) -> None:
        if type(x) is list:
            x[:] = self.sample(x, len(x))
            return
        for i in reversed(range(1, len(x))):  # As Python does, which repeats an array's rows.
            j = self._ways.among(i + 1)
            x[i], x[j] = x[j], x[i]


STAND_INS: dict[type, type[StandIn]] = {
    each.kind: each for each in (Generator, RandomState, Random)
}


def _identity(item: Any) -> Any:
    return (type(item), item) if type(item) in _COMPARABLE else id(item)


def _indexed(items: Any) -> Sequence[Any]:
    return items if isinstance(items, range) else [items[index] for index in range(len(items))]


def _entries(pool: np.ndarray) -> Sequence[Any]:
    return pool.tolist() if pool.ndim == 1 else range(len(pool))


def _spread(shape: tuple[int, ...], parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The parameters of each number of an array."""
    if not shape:
        return [tuple(np.asarray(each).item() for each in parameters)]
    columns = [np.full(shape, each).ravel().tolist() for each in parameters]
    return list(zip(*columns, strict=True)) if columns else [()] * math.prod(shape)


def _filled(like: Any, one: Callable[..., Any], *parameters: Any) -> Any:
    if not isinstance(like, np.ndarray):
        return type(like)(one(*(np.asarray(each).item() for each in parameters)))
    like.flat[:] = [one(*row) for row in _spread(like.shape, parameters)]
    return like


def _lognormal(mean: float, sigma: float) -> tuple[Any, ...]:
    if not sigma:
        return laws.UNIFORM, math.exp(mean), 0
    return laws.named("lognorm", sigma), 0, math.exp(mean)


def _gamma(shape: float, scale: float) -> tuple[Any, ...]:
    return (laws.named("gamma", shape), 0, scale) if shape else (laws.UNIFORM, 0, 0)


def _triangular(left: float, mode: float, right: float) -> tuple[Any, ...]:
    return laws.named("triang", (mode - left) / (right - left)), left, right - left
