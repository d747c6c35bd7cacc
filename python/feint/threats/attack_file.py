"""The JSON file of an attack, as docs/attack-files.md describes it."""

from __future__ import annotations

import itertools
import json
import math
from typing import Any, TypeVar

from feint.analysis.results import to_plain
from feint.support.errors import FileError, UsageError
from feint.support.files import PathLike, read_bytes, replacing
from feint.threats.attack import Attack, Rule, Source
from feint.threats.threat import MAX_EPSILON, Threat

FORMAT = "feint-attack"
VERSION = 1

_LARGEST = 2**63 - 1
_LAST_STEP = 2**62
_MOST_MEMORY = 2**31 - 1
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}

T = TypeVar("T")


class _DamageError(Exception):
    pass


def write(attack: Attack, path: PathLike) -> None:
    model, policy = attack.model, attack.policy
    head = {
        "format": FORMAT,
        "version": VERSION,
        "model": {"name": model.name, "sha256": model.digest, "constants": model.settings},
        "policy": {"name": policy.name, "sha256": policy.digest, "settings": policy.settings},
        "property": attack.property,
        "declarations": attack.declarations,
        "direction": attack.direction,
        "value": attack.value,
        "threat": attack.threat,
        "budget": attack.budget,
        "variables": attack.variables,
    }
    # One line for each field and each rule, so that the file can be read and compared.
    fields = "".join(f' "{key}": {json.dumps(to_plain(value))},\n' for key, value in head.items())
    rules = ",\n".join(f"  {json.dumps(_rule_fields(rule))}" for rule in attack.rules)
    with replacing(path) as scratch:
        scratch.write_text(f'{{\n{fields} "rules": [\n{rules}\n ]\n}}\n', encoding="utf-8")


def _rule_fields(rule: Rule) -> dict[str, Any]:
    defaults = Rule._field_defaults | {"next_mode": rule.mode}
    return {k: v for k, v in rule._asdict().items() if k not in defaults or v != defaults[k]}


def read(path: PathLike) -> Attack:
    advice = "Save it again with `feint verify --save-attack`."
    try:
        document = json.loads(read_bytes(path, "attack"))
    except json.JSONDecodeError as error:
        raise FileError(
            f"{path}, line {error.lineno}: this attack file is damaged or cut short: it is not "
            f"valid JSON ({error.msg}). {advice}"
        ) from None
    except (ValueError, RecursionError):
        raise FileError(f"{path} is not an attack file: it is not JSON text. {advice}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FileError(f'{path} is not an attack file: it lacks "format": "{FORMAT}". {advice}')
    try:
        if (version := _integer(document.get("version"), '"version"', 1)) > VERSION:
            raise FileError(
                f"{path} has the format version {version}, and this feint reads up to {VERSION}. "
                "Upgrade feint."
            )
        return _attack(document)
    except (_DamageError, UsageError) as error:
        raise FileError(f"The attack file {path} is damaged: {error} {advice}") from None


def _field(record: dict[str, Any], key: str, kind: type[T]) -> T:
    if not isinstance(value := record.get(key), kind):
        raise _DamageError(f'"{key}" must be {_KINDS[kind]}.')
    return value


def _integer(value: object, what: str, least: int, most: int = _LARGEST) -> int:
    if type(value) is not int or not least <= value <= most:
        raise _DamageError(f"{what} must be a whole number from {least} to {most}.")
    return value


def _source(document: dict[str, Any], key: str, settings: str) -> Source:
    record = _field(document, key, dict)
    digest = None if record.get("sha256", "") is None else _field(record, "sha256", str)
    return Source(_field(record, "name", str), digest, _field(record, settings, dict))


def _attack(document: dict[str, Any]) -> Attack:
    threat = _field(document, "threat", dict)
    variables = tuple(_field(document, "variables", list))
    if not all(isinstance(name, str) for name in variables):
        raise _DamageError('"variables" must list names.')
    direction, value, budget = (document.get(key) for key in ("direction", "value", "budget"))
    if direction != "min" and direction != "max":
        raise _DamageError('"direction" must be "min" or "max".')
    is_number = isinstance(value, int | float) and (abs(value) < 1e308 or math.inf == abs(value))
    if not is_number and value not in ("inf", "-inf"):
        raise _DamageError('"value" must be a number.')
    rules = []
    for number, record in enumerate(_field(document, "rules", list), 1):
        try:
            rules.append(_rule(record, len(variables)))
        except _DamageError as error:
            raise _DamageError(f"in rule {number}, {error}") from None
    attack = Attack(
        _source(document, "model", "constants"),
        _source(document, "policy", "settings"),
        _field(document, "property", str),
        _field(document, "declarations", str),
        direction,
        float(document["value"]),
        Threat(
            _field(threat, "features", dict),
            norm=_field(threat, "norm", str),
            clip=_field(threat, "clip", bool),
        ),
        None if budget is None else _integer(budget, '"budget"', 0, _MOST_MEMORY),
        variables,
        tuple(rules),
    )
    _refuse_overlaps(attack)
    return attack


def _rule(record: object, variables: int) -> Rule:
    if not isinstance(record, dict) or not record.keys() <= set(Rule._fields):
        raise _DamageError(f"the fields must be among {', '.join(Rule._fields)}.")
    state = _field(record, "state", list)
    if len(state) != variables:
        raise _DamageError(f'"state" must have {variables} values.')
    steps = None
    if "steps" in record:
        if len(pair := _field(record, "steps", list)) != 2:
            raise _DamageError('"steps" must hold a first and a last step.')
        first = _integer(pair[0], "a step", 0, _LAST_STEP)
        steps = first, _integer(pair[1], "the last step", first, _LAST_STEP)
    mode = _integer(record.get("mode", 0), '"mode"', 0, _MOST_MEMORY)
    offset = _field(record, "offset", dict)
    return Rule(
        tuple(_integer(value, "a value", -_LARGEST - 1) for value in state),
        {k: v for k, v in offset.items() if _integer(v, "an offset", -MAX_EPSILON, MAX_EPSILON)},
        _field(record, "action", str) if "action" in record else None,
        steps,
        _integer(record.get("spent", 0), '"spent"', 0, _MOST_MEMORY),
        mode,
        _integer(record.get("next_mode", mode), '"next_mode"', 0, _MOST_MEMORY),
    )


def _refuse_overlaps(attack: Attack) -> None:
    for rules in attack._by_situation.values():
        spans = sorted(rule.steps or (0, _LAST_STEP) for rule in rules)
        if any(later[0] <= earlier[1] for earlier, later in itertools.pairwise(spans)):
            raise _DamageError(f"two rules apply at once in the state {list(rules[0].state)}.")
