"""Finds generators that give the same numbers, as those made with one seed do."""

from __future__ import annotations

import copy
import random
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from feint.frontends.gymnasium.stepping.stops import Place, Unlisted, caller, in_gymnasium

if TYPE_CHECKING:
    from feint.frontends.gymnasium.stepping.generators import Home, StandIn

TRIAL_SEED, TOLD_SEED = 1_537_204_981, 1_873_659_127
"""What `reset` is given in a trial, and what a stand-in claims to have been seeded with. An
environment would hardly think of either by itself, so they can be recognised."""

_LEAD = 2000
"""The words by which one may be ahead. Further apart, they hardly meet within an episode."""
_NEAR = 1000
"""As in `seed + 1`."""


def check_independent(generators: Iterable[tuple[str, Any]]) -> None:
    """Each is a real generator that the environment draws from, with the slot that holds it."""
    if slots := _twins(generators):
        names = " and ".join(f"`{each}`" for each in sorted(set(slots)))
        raise Unlisted(
            f"draws from generators in {names} that have the same seed or are copies of each "
            "other, so its draws are not independent",
            "Draw from one generator, or give each a different seed",
            slot=slots[0],
        )


def comes_from(seed: int, given: Any) -> bool:
    """Whether the arguments for a new generator hold that seed."""
    if type(given) in (list, tuple):
        return any(comes_from(seed, each) for each in given)
    if type(given) is np.random.SeedSequence:
        return comes_from(seed, given.entropy)
    return issubclass(type(given), int | np.integer) and abs(int(given) - seed) < _NEAR


@dataclass
class _Seeding:
    stand_in: StandIn
    real: Any
    """A real generator with that seed."""
    place: Place | None
    has_drawn: bool = False


class Trial:
    """Notes each seeding in an episode whose `reset` is given a seed. The model gives it none."""

    def __init__(self, held: list[tuple[Home, Any]], used: set[Home]) -> None:
        """`held` are the environment's real generators, and `used` those that the model needs."""
        self._used = used
        self._needed = {id(_source(each)) for home, each in held if home in used}
        # One stand-in serves all the generators of a list, and two may serve one generator.
        self._sources: dict[Home, deque[int]] = defaultdict(deque)
        for home, each in held:
            self._sources[home].append(id(_source(each)))
        self._latest: dict[int, _Seeding] = {}
        self._earlier: list[_Seeding] = []
        self.held: list[tuple[Home, Any]] = []
        """The generators and the stand-ins that the environment holds after `reset`."""

    def add(self, stand_in: StandIn, real: Any) -> None:
        self._note_draws(stand_in)
        (sources := self._sources[stand_in.home]).rotate()
        source = sources[0] if sources else id(stand_in)
        self._earlier += [self._latest[source]] if source in self._latest else []
        self._latest[source] = _Seeding(stand_in, real, caller())

    def check(self) -> None:
        for each in self._latest.values():
            self._note_draws(each.stand_in)
        held = [(home[0], each) for home, each in self.held if home in self._used]
        needed = self._needed | {id(each) for _, each in held}
        seedings = [each for each in self._earlier if each.has_drawn]
        seedings += (each for at, each in self._latest.items() if each.has_drawn or at in needed)
        found: list[tuple[Any, Any]] = [(each.place, each.real) for each in seedings]
        # The real ones count too. A stand-in has another `__class__` than its type.
        found += (each for each in held if each[1].__class__ is type(each[1]))
        if twins := _twins(found):
            places = [each for each in twins if type(each) is tuple and not in_gymnasium(each[0])]
            raise Unlisted(
                "seeds two generators alike from the seed of reset, or one of them twice, so its "
                "draws repeat each other",
                "Draw from self.np_random alone, or from generators that its spawn() gives",
                max(places, default=None),
                slot=next((each for each in twins if type(each) is str), ""),
            )

    def _note_draws(self, stand_in: StandIn) -> None:
        if stand_in.has_drawn_anew():
            for each in self._latest.values():
                each.has_drawn |= each.stand_in is stand_in


def _twins(generators: Iterable[tuple[Any, Any]]) -> tuple[Any, Any] | None:
    """Each real generator comes after its name. Gives the names of two that repeat each other."""
    sources = {id(source := _source(each)): (name, source) for name, each in generators}
    streams = [(name, _coming(source)) for name, source in sources.values() if len(sources) > 1]
    firsts = {stream[0]: place for place, (_, stream) in enumerate(streams)}
    for place, (name, stream) in enumerate(streams):
        for other in {firsts[each] for each in firsts.keys() & stream} - {place}:
            return name, streams[other][0]
    return None


def _source(generator: Any) -> Any:
    """NumPy's generators may share one source of bits."""
    if isinstance(generator, random.Random):
        return generator
    return getattr(generator, "bit_generator", None) or generator._bit_generator


def _coming(source: Any) -> list[int]:
    """A number for each two words in a row. Python's Mersenne Twister gives those of NumPy's."""
    ahead = copy.deepcopy(source)
    if isinstance(ahead, random.Random):
        words = np.frombuffer(ahead.randbytes(4 * _LEAD), "<u4").astype(np.uint64)
    else:
        words = ahead.random_raw(_LEAD)
    return list(((words[:-1] << np.uint64(32)) ^ words[1:]).tolist())
