"""A result's numbers as tables of plain text, for the terminal, the notebook and the page."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from feint.report.numbers import (
    against_the_property,
    amount,
    directions,
    number,
    shown_epsilon,
    value_in,
)
from feint.results.result import Effect, FeatureImpact, Result, Values


class Table(Struct, frozen=True):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many of the first columns hold words rather than numbers."""


def tables(result: Result) -> list[Table]:
    found = (values_table(result), impact_table(result), radius_table(result), budget_table(result))
    return [table for table in found if table]


def optimum_label(result: Result) -> str:
    """Unless the direction of harm is known, the optimal attacker may be helping."""
    return "worst case" if result.harm else "under attack"


def attacked_label(result: Result) -> str:
    if result.analysis == "replay":
        return "replayed attack"
    if result.analysis == "check":
        if result.faults:
            return "with faults"
        return "timed attack" if result.expected_attacks else "under FGSM"
    budget = "size" if result.cost == "size" else "budget"
    label = optimum_label(result)
    return label if result.budget is None else f"{label}, {budget} {result.budget}"


def both_ways(result: Result) -> tuple[str, str]:
    """The direction of a result's impact, and that of its `opposite`."""
    return ("up", "down") if result.direction == "max" else ("down", "up")


def values_table(result: Result) -> Table | None:
    named = {"clean": result.clean, attacked_label(result): result.attacked}
    opposite = result.opposite
    sides = directions(
        *named.values(), result.expected_attacks, opposite.values if opposite else None
    )
    rows = [
        [name, *_cells(values, sides), f"{values.states:,}", ""]
        for name, values in named.items()
        if values
    ]
    if not rows:
        return None
    if result.attacked:
        rows[-1][-1] = impact_text(result, result.attacked)
    if opposite and opposite.clean:
        clean = zip(rows[0][1:], _cells(opposite.clean, sides), strict=False)
        rows[0][1 : len(sides) + 1] = [own or other for own, other in clean]
        impact = amount(opposite.impact, opposite.impact_bounds)
        rows.append(
            [rows[-1][0], *_cells(opposite.values, sides), f"{opposite.values.states:,}", impact]
        )
        for row, way in zip(rows[1:], both_ways(result), strict=True):
            row[0] += f", {way}"
    if result.expected_attacks:
        rows.append(["expected attacks", *_cells(result.expected_attacks, sides), "", ""])
    if result.miss_probability:
        chance = [number(result.miss_probability) if d == sides[-1] else "" for d in sides]
        rows.append(["greatest probability of missing the target", *chance, "", ""])
    return _without_empty_columns(Table("", ["", *sides, "states", "impact"], rows))


def impact_table(result: Result) -> Table | None:
    if not result.features:
        return None
    rows = [
        [
            row.feature,
            shown_epsilon(row.epsilon),
            *_effect(row.fgsm),
            *_effect(row.verified),
            *_effect(row.noise),
            _drop(row),
        ]
        for row in result.features
    ]
    rows += (
        ["(all at once)", str(epsilon), *_effect(effect), *[""] * 5]
        for epsilon, effect in result.fgsm_all.items()
    )
    header = ["feature", "ε", "FGSM value", "FGSM impact", "verified value", "verified impact"]
    title = "Impact through each feature"
    return _without_empty_columns(
        Table(title, [*header, "noise value", "noise impact", "SRI (95% interval)"], rows)
    )


def radius_table(result: Result) -> Table | None:
    if not result.by_epsilon:
        return None
    sides = directions(*(effect.values for effect in result.by_epsilon.values()))
    rows = [
        [
            str(epsilon),
            *_cells(effect.values, sides),
            amount(effect.impact, effect.impact_bounds),
            amount(other.impact, other.impact_bounds) if (other := effect.opposite) else "",
        ]
        for epsilon, effect in sorted(result.by_epsilon.items())
    ]
    title = f"{optimum_label(result).capitalize()}, for each ε that was tried"
    return _without_empty_columns(
        Table(title, ["ε", *sides, "impact", "impact the other way"], rows, 0)
    )


def budget_table(result: Result) -> Table | None:
    columns = {d: [amount(None, b) for b in each] for d, each in result.by_budget_bounds.items()}
    columns |= {d: [number(value) for value in each] for d, each in result.by_budget.items()}
    if not columns:
        return None
    sides = [d for d in ("min", "max") if d in columns]
    rows: list[list[str]] = []
    first = 0
    for budget, cells in enumerate(zip(*(columns[d] for d in sides), strict=False)):
        if rows and rows[-1][1:] == list(cells):
            rows[-1][0] = f"{first} to {budget}"
        else:
            first = budget
            rows.append([str(budget), *cells])
    title = f"{optimum_label(result).capitalize()}, for each budget"
    return Table(title, [budget_name(result), *sides], rows, 0)


def budget_name(result: Result) -> str:
    return "sum of offsets" if result.cost == "size" else "attacked steps"


def impact_text(effect: Effect | Result, values: Values) -> str:
    return amount(effect.impact, effect.impact_bounds) + against_the_property(effect.moves, values)


def _cells(values: Values, sides: Sequence[str]) -> list[str]:
    return [value_in(values, direction) for direction in sides]


def _effect(effect: Effect | None) -> list[str]:
    if effect is None:
        return ["", ""]
    ends = list(dict.fromkeys(_cells(effect.values, directions(effect.values))))
    value = "".join(ends) if len(ends) < 2 else f"min {ends[0]}, max {ends[1]}"
    return [value, impact_text(effect, effect.values)]


def _drop(row: FeatureImpact) -> str:
    if row.sri is None:
        return ""
    return f"{number(row.sri.drop, 4)} ({number(row.sri.low, 4)} to {number(row.sri.high, 4)})"


def _without_empty_columns(table: Table) -> Table:
    kept = [i for i in range(len(table.header)) if any(row[i] for row in table.rows)]
    header, *rows = ([row[i] for i in kept] for row in (table.header, *table.rows))
    return Table(table.title, header, rows, table.text_columns)
