"""Saves and restores the environment's state, under one layout. A saved state is called a core."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from feint.frontends.gymnasium.stepping import holders
from feint.frontends.gymnasium.stepping.adapters import adapters
from feint.frontends.gymnasium.stepping.constants import ABSENT, Change
from feint.frontends.gymnasium.stepping.decoding import Decoder, is_reusable
from feint.frontends.gymnasium.stepping.describing import text_of
from feint.frontends.gymnasium.stepping.encoding import CELL_STRIDE, Encoder, Key, Plans
from feint.frontends.gymnasium.stepping.generators import Home
from feint.frontends.gymnasium.stepping.layout import CLOCK, LOG, STATE, UNREAD, Layout
from feint.frontends.gymnasium.stepping.lending import Loan
from feint.frontends.gymnasium.stepping.patches import Generators
from feint.frontends.gymnasium.stepping.stand_ins import StandIns
from feint.frontends.gymnasium.stepping.stops import Outdated, Stop
from feint.frontends.gymnasium.stepping.survey import Survey
from feint.frontends.gymnasium.stepping.tripwires import Clock, Order, Tick, Trap, Unknown
from feint.frontends.gymnasium.stepping.ways import Ways

_FRESH = object()


class Moments:
    def __init__(
        self,
        roots: Iterable[tuple[Any, str]],
        inert: Iterable[Any],
        layout: Layout,
        ways: Ways,
        generators: Generators,
    ) -> None:
        self._layout, self._alarm, self.order = layout, ways.alarm, Order()
        stand_ins = StandIns(ways.alarm, generators, self._key_of)
        self.survey = survey = Survey(roots, inert, layout, stand_ins)
        if survey.is_stale:
            raise Outdated
        self._plans = Plans(survey)
        self._kept = [cell for cell in survey.cells if cell.level in (LOG, STATE)]
        self._unread = [cell for cell in survey.cells if cell.level == UNREAD]
        self._clocks = [cell for cell in survey.cells if cell.level == CLOCK]
        self._offsets: list[int] | None = None
        self._keys: list[list[Key]] = [[] for _ in self._kept]
        self._values: list[list[Any]] = [[] for _ in self._kept]
        self._key_numbers: list[dict[Key, int]] = [{} for _ in self._kept]
        self._cores: list[tuple[int, ...]] = []
        self._core_numbers: dict[tuple[int, ...], int] = {}
        self.origin = self.take_origin()
        """The core from which `reset` is called."""
        traps = (each for each in layout.traps if layout.levels[each[2]] == UNREAD)
        placed = [(kind, name, Trap(ways.alarm, name, slot)) for kind, name, slot in traps]
        self._placed = [(holders.of_class(k), n, v) for k, n, v in [*placed, *adapters(ways)]]
        self._is_sealed = False

    def __len__(self) -> int:
        return len(self._cores)

    def take_origin(self) -> int:
        """The core of the environment as its owner has it."""
        encoder = Encoder(self.survey, self._plans, is_live=True)
        core = self._numbered(encoder.all(self._parts()))
        self.survey.copied |= {id(each): each for each in encoder.objects}
        return core

    def install(self, loan: Loan) -> None:
        """Puts in the stand-ins. What the owner has changed meanwhile varies from now on."""
        survey, altered = self.survey, []
        for cell in survey.cells:
            loan.save(cell.holder, cell.name)
        for holder, name, path, original, stand_in in survey.swaps:
            own, slot = holder.get(name, ABSENT), holder.slot(name)
            if own is not original and survey.stand_ins.of(own, slot, path) is not stand_in:
                altered.append(Change(slot, lambda: None))
            loan.set(holder, name, stand_in)
        for holder, name, value in self._placed:
            loan.set(holder, name, value)
        loan.patch()
        if not self._is_sealed:
            survey.constants.seal()
            self._is_sealed = True
        elif altered or not survey.constants.hold():
            self._learn([*altered, *survey.constants.changes()])

    def restore(self, core: int, clock: Clock | None, is_concrete: bool = False) -> None:
        """With no clock, the counters of steps must not be read."""
        self.survey.taken.clear()
        self.survey.stand_ins.run = object()
        decoder = Decoder(self.survey, self._alarm, self.order)
        for place, number in enumerate(self._cores[core]):
            cell, value = self._kept[place], self._values[place][number]
            if value is _FRESH:
                value = decoder.cell(place, self._keys[place][number])
            cell.holder.put(cell.name, value)
        for cell in self._unread:
            cell.holder.put(cell.name, ABSENT)
        for place, cell in enumerate(self._clocks):
            value = Unknown(self._alarm, (cell.slot,))
            if clock is not None and self._offsets is not None:
                offset, sign = self._offsets[place], self._sign(cell.slot)
                value = offset + sign * clock.now
                value = (
                    value if is_concrete else Tick(self._alarm, (offset, sign, clock, cell.slot))
                )
            cell.holder.put(cell.name, value)

    def core(self, *, is_live: bool = False) -> int:
        return self._numbered(Encoder(self.survey, self._plans, is_live=is_live).all(self._parts()))

    def find_generators(self, found: list[tuple[Home, Any]]) -> None:
        """Adds those that the environment holds now, or their stand-ins."""
        stand_ins = self.survey.stand_ins
        stand_ins.met = found
        try:
            for holder, name, path, *_ in self.survey.swaps:
                stand_ins.of(holder.get(name, ABSENT), holder.slot(name), path)
            Encoder(self.survey, self._plans, is_live=True).all(self._parts())
        finally:
            stand_ins.met = None

    def check_clocks(self, now: int, *, is_reset: bool) -> None:
        """Each counter must have counted this step, whatever the time."""
        if not self._clocks:
            return
        values = [cell.holder.get(cell.name, ABSENT) for cell in self._clocks]
        if self._offsets is None:
            self._offsets = values
        wrong = set()
        for cell, value, offset in zip(self._clocks, values, self._offsets, strict=True):
            sign = self._sign(cell.slot)
            if type(value) is Tick and type(offset) is int:
                is_right = value._held[:2] == (offset + sign, sign)
            else:
                is_right = now >= 0 and type(value) is type(offset) is int
                is_right = is_right and value == offset + sign * now
            wrong |= set() if is_right else {cell.slot}
        for slot in wrong:
            if is_reset or slot in self._layout.falling:
                self._layout.levels[slot] = STATE
            self._layout.falling.add(slot)
        if wrong:
            raise Outdated

    def check_constants(self) -> None:
        """Undoes what the last run has changed outside the state, and learns from it."""
        survey = self.survey
        for constants, large in survey.taken.items():
            if not constants.hold():
                survey.unguard(large.slot)
        is_intact = survey.constants.hold()
        if is_intact and not survey.is_stale:
            return
        changes = [] if is_intact else survey.constants.changes()
        self.undo()
        groups = survey.constants, *survey.taken
        if refusal := next(filter(None, (each.beyond_repair() for each in groups)), None):
            raise refusal
        self._learn(changes)

    def undo(self) -> None:
        """What the last run has changed outside the state."""
        # A later group may have been taken after the change.
        for constants in (*reversed(self.survey.taken), self.survey.constants):
            for change in constants.changes():
                change.is_harmless or change.undo()

    def check_large(self) -> None:
        if not all(large.holds() for large in self.survey.large.values()):
            raise Outdated

    def snapshot(self, values: list[Any]) -> tuple[Hashable, list[Any]] | None:
        """For the head of a loop."""
        survey, first = self.survey, self._alarm.first
        if not (survey.constants.hold() and all(each.hold() for each in survey.taken)):
            return None
        encoder = Encoder(survey, self._plans, is_whole=True)
        held = [cell.holder.get(cell.name, ABSENT) for cell in survey.cells]
        try:
            return encoder.all([((*held, *values), "", STATE, "")])[0], encoder.objects
        except (Stop, RecursionError):
            self._alarm.first = first
            return None

    def text(self, core: int, levels: Mapping[str, str]) -> str:
        def reference(number: int) -> str:
            return f"{self._kept[number // CELL_STRIDE].path} {number % CELL_STRIDE}"

        lines = []
        for cell, keys, number in zip(self._kept, self._keys, self._cores[core], strict=True):
            if (level := levels.get(cell.slot)) in (LOG, STATE):
                text = text_of(keys[number], level, levels, reference)
                lines += [] if text == "left out" else [f"{cell.path} = {text}"]
        return "\n".join(lines)

    def differences(self, one: int, other: int) -> list[str]:
        pairs = zip(self._kept, self._cores[one], self._cores[other], strict=True)
        return [cell.slot for cell, first, second in pairs if first != second]

    def novel(self) -> list[int]:
        """The cores in which a variable first took one of its values. Those with few come first."""
        firsts: dict[tuple[int, int], int] = {}
        for core, numbers in enumerate(self._cores):
            for each in enumerate(numbers):
                firsts.setdefault(each, core)
        order = sorted(firsts, key=lambda each: (len(self._keys[each[0]]), -each[1]))
        return list(dict.fromkeys(map(firsts.__getitem__, order)))

    def most_varied(self) -> tuple[int, str] | None:
        counts = zip(map(len, self._keys), (cell.slot for cell in self._kept), strict=True)
        return max(counts, default=None)

    def clock_slot(self) -> str | None:
        return next((cell.slot for cell in self._clocks), None)

    def _sign(self, slot: str) -> int:
        return -1 if slot in self._layout.falling else 1

    def _parts(self) -> list[tuple[Any, str, str, str]]:
        return [(c.holder.get(c.name, ABSENT), c.slot, c.level, c.path) for c in self._kept]

    def _numbered(self, keys: list[Key]) -> int:
        numbers: list[Any] = list(map(dict.get, self._key_numbers, keys))
        for place, key in enumerate(keys) if None in numbers else ():
            if numbers[place] is None:
                numbers[place] = self._key_numbers[place][key] = len(self._keys[place])
                self._keys[place].append(key)
                decoder = Decoder(self.survey, self._alarm, self.order)
                self._values[place].append(decoder.value(key) if is_reusable(key) else _FRESH)
        core = self._core_numbers.setdefault(found := tuple(numbers), len(self._cores))
        if core == len(self._cores):
            self._cores.append(found)
        return core

    def _key_of(self, value: Any) -> Hashable:
        encoder = Encoder(self.survey, self._plans, is_whole=True)
        return encoder.all([(value, "", STATE, "")])[0]  # type: ignore[no-any-return]

    def _learn(self, changes: list[Change]) -> None:
        if changes and all(each.is_harmless for each in changes) and not self.survey.is_stale:
            return self.survey.constants.accept()
        for change in changes:
            if not change.is_harmless:
                self._layout.vary(change.slot)
        raise Outdated
