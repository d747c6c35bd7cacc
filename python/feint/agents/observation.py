"""The entries of `--observe`: spelt out to one for each input, and compiled."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from feint.agents.expressions import LOOKUP, Expressions
from feint.agents.network import Array
from feint.agents.settings import split_entries
from feint.ir.names import quoted, unquoted
from feint.ir.program import Node, Op, Program, Type
from feint.support.errors import FeintError, PolicyError, suggestion
from feint.support.spelling import setting

if TYPE_CHECKING:
    from feint.agents.policy import Policy
    from feint.agents.tables.table import Table
    from feint.frontends.model import Model

MAX_ONE_HOT = 10_000


class Tables:
    """The files of `table(…)` entries, read anew for each match."""

    def __init__(self, policy: Policy) -> None:
        self._beside, self._find_first = policy.path, policy._find_table
        self._expected = policy.settings().get("tables", {})
        self.read: dict[str, Table] = {}
        self._as_saved: dict[str, str] = {}

    def find(self, file: str) -> Path:
        """In the working folder, or else beside the policy."""
        if self._find_first and (path := self._find_first(file)):
            return path
        places = [Path(file)]
        if self._beside:
            places.append(self._beside.parent / file)
            if file in self._expected:  # the digest will tell if it is the same
                places.append(self._beside.with_name(places[0].name))
        return next(filter(Path.exists, places), places[0])

    def have_changed(self) -> bool:
        """Whether a file that was read now holds another table, or none."""
        try:
            return any(
                _read_table(self.find(file)).digest != digest
                for file, digest in self._as_saved.items()
            )
        except FeintError:
            return True

    def __getitem__(self, file: str) -> Table:
        return self.with_rows(file, None)

    def with_rows(self, file: str, span: tuple[int, int] | None) -> Table:
        """`span` has the first and the last row that may be looked up, if they are known."""
        if file not in self.read:
            path = self.find(file)
            table = _read_table(path)
            self._as_saved[file] = table.digest
            table = self.read[file] = _by_row(table.settled(span, str(path)), path)
            if self._expected.get(file, table.digest) != table.digest:
                raise PolicyError(
                    f"The table {path} has changed since the policy was matched to it. "
                    f"Restore it, or give {setting('observe')} anew.",
                    argument="observe",
                )
        return self.read[file]


def _by_row(table: Table, path: Path) -> Table:
    """The table of a `table(…)` entry, with the row of each state in its place."""
    from feint.agents.tables.table import are_whole, counts_from, means_counter, means_state

    if table.is_header_a_comment:
        table = table._replace(names=None)
    if table.keys is not None and table.inputs == 1 and counts_from(0, table.keys[:, 0]):
        table = table._replace(values=table.values[table.keys[:, 0].argsort()], keys=None)
    is_numbered_otherwise = table.keys is not None or any(
        (means_state(name) or means_counter(name)) and are_whole(table.values[:, column])
        for column, name in enumerate(table.names or ())
    )
    if is_numbered_otherwise:
        raise PolicyError(f"The rows of {path} must be numbered from 0, each number once.")
    if table.values.ndim != 2 or table.is_text:
        raise PolicyError(f"The table {path} must have one row of numbers for each state.")
    return table


def span_of(entry: str, program: Program) -> tuple[int, int] | None:
    """The range of an entry that is a bounded variable, or an environment's state."""
    if program.environment and program.environment.states and entry == "s":
        return program.environment.states[0], program.environment.states[-1]
    bounded = (v for v in program.variables if v.name == unquoted(entry) and v.high < 2**53)
    return next(((variable.low, variable.high) for variable in bounded), None)


def expand(entry: str, program: Program, tables: Tables) -> list[str]:
    """`onehot(x)` for x in 1..3 is x=1, x=2, x=3, and `table(f, x)` is table(f, x, 0), …"""
    variables = {variable.name: variable for variable in program.variables}
    if unquoted(entry) in variables:
        return [unquoted(entry)]
    if program.environment and entry in program.environment.groups:
        return list(program.environment.groups[entry])
    if (lookup := _table_entry(entry)) and lookup[2] is not None:
        tables.with_rows(lookup[0], span_of(lookup[1], program))
    elif lookup:
        file, row = tables.find(lookup[0]).as_posix(), lookup[1]
        columns = range(tables.with_rows(file, span_of(row, program)).values.shape[1])
        return [f'table("{file}", {row}, {column})' for column in columns]
    if not (match := re.fullmatch(r"onehot\s*\((.*)\)", entry)):
        return [entry]
    if (variable := variables.get(name := unquoted(match[1].strip()))) is None:
        raise PolicyError(f"{entry} must name one variable.{suggestion(name, variables)}")
    name = match[1].strip()
    if variable.type == Type.BOOL:
        return [f"{name}=false", f"{name}=true"]
    if variable.high - variable.low >= MAX_ONE_HOT:
        raise PolicyError(
            f"{entry} would have more than {MAX_ONE_HOT:,} entries. Give {name} a smaller range, "
            f"or list the entries: {name}=0,{name}=1,…"
        )
    return [f"{name}={value}" for value in range(variable.low, variable.high + 1)]


def input_name(entry: str, tables: Tables) -> str:
    """The header of a table's column, or else the entry itself."""
    if (lookup := _table_entry(entry)) and (names := tables[lookup[0]].names):
        return names[_column(lookup, tables)]
    return entry


def compile_entries(entries: Sequence[str], model: Model, tables: Tables) -> Expressions:
    variables = model.program.variables
    indices = {variable.name: index for index, variable in enumerate(variables)}
    observables = model.program.observables  # One may have the name of a variable.
    if observables is None and all(entry in indices for entry in entries):
        nodes = [Node(Op.VARIABLE, variables[indices[e]].type, (), indices[e]) for e in entries]
        return Expressions(nodes, range(len(nodes)))
    lookups = [_table_entry(entry) for entry in entries]
    texts = [lookup[1] if lookup else e for e, lookup in zip(entries, lookups, strict=True)]
    # JANI's names, those of observables and the keys of a Dict need not be identifiers.
    odd: Collection[str] = indices if model.program.automata else observables or ()
    own: Mapping[str, Array] = {}
    if environment := model.program.environment:
        odd, own = {*indices, *environment.reals}, environment.columns
        texts = ["s" if text in own else text for text in texts]
    program, roots = model.expressions([quoted(text) if text in odd else text for text in texts])
    nodes, columns = list(program.nodes), list[Array]()
    if observables is not None:
        _refuse_hidden(entries, roots, program)
    if variables and all(re.fullmatch(r"`.*@\d+`", text) for text in texts):
        _read_a_variable(nodes, roots, variables[0].type)
    for position, (root, lookup) in enumerate(zip(roots, lookups, strict=True)):
        if lookup:
            nodes.append(Node(LOOKUP, Type.REAL, (root,), len(columns)))
            columns.append(tables[lookup[0]].values[:, _column(lookup, tables)])
        elif entries[position] in own:
            nodes.append(Node(LOOKUP, Type.REAL, (root,), len(columns)))
            columns.append(own[entries[position]])
        elif nodes[root].type == Type.BOOL and entries[position] not in indices:
            # `b=true` compiles to plain b, but only the bare name passes on a view of -1 or 2.
            nodes.append(Node(Op.AND, Type.BOOL, (root,)))
        else:
            continue
        roots[position] = len(nodes) - 1
    return Expressions(nodes, roots, columns)


def _refuse_hidden(entries: Sequence[str], roots: Sequence[int], program: Program) -> None:
    """In a POMDP, an entry may reach a variable only through an observable."""
    observables = program.observables or {}
    seen = set(observables.values())
    for entry, root in zip(entries, roots, strict=True):
        pending = {root} - seen
        while pending:
            seen.add(index := pending.pop())
            if (node := program.nodes[index]).op == Op.VARIABLE:
                name, shown = program.variables[int(node.value)].name, ", ".join(observables)
                raise PolicyError(
                    f"The policy's input '{entry}' reads {name}, which {program.source} hides. Its "
                    f"observables are: {shown or 'none'}. Give "
                    f"{setting('observe', 'observables')}.",
                    argument="observe",
                )
            pending |= set(node.operands) - seen


def _read_a_variable(nodes: list[Node], roots: list[int], type: Type) -> None:
    """PlaJA's input for the location of an automaton that has only one is 0. The core needs a
    feature, so a network with no other input reads the first variable, to no effect."""
    if all(nodes[root].op == Op.LITERAL for root in roots):
        at = len(nodes)
        nodes += (Node(Op.VARIABLE, type, (), 0), Node(Op.EQ, Type.BOOL, (at, at)))
        nodes.append(Node(Op.CASES, Type.INT, (at + 1, roots[0], roots[0])))
        roots[0] = at + 2


def _read_table(path: Path) -> Table:
    from feint.agents.formats.table import read_table_file

    return read_table_file(path, "table")


def _table_entry(entry: str) -> tuple[str, str, str | None] | None:
    """The file, the row and any column of `table(FILE, row)` or `table(FILE, row, column)`."""
    if not (match := re.fullmatch(r"table\s*\((.*)\)", entry, re.DOTALL)):
        return None
    parts = [part.strip() for part in split_entries(match[1])]
    if len(parts) not in (2, 3) or not all(parts):
        raise PolicyError(f"{entry} must name a file and a row, as in table(features.csv, s).")
    return parts[0].strip("\"'"), parts[1], parts[2].strip("\"'") if parts[2:] else None


def _column(lookup: tuple[str, str, str | None], tables: Tables) -> int:
    file, _, column = lookup
    table = tables[file]
    for known in ([str(place) for place in range(table.values.shape[1])], table.names or ()):
        if column is not None and column in known:
            return known.index(column)
    raise PolicyError(
        f"The table {file} has no column '{column}'.{suggestion(column or '', table.names or ())}"
    )
