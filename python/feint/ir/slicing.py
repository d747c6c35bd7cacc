"""Leaves out variables that cannot matter: cone-of-influence reduction, as in Clarke, Grumberg
and Peled, "Model Checking"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from msgspec.structs import replace

from feint.ir.program import Branch, Command, Node, Op, Program, Type


def irrelevant(
    program: Program, atoms: Iterable[int], structures: Iterable[int], observed: Iterable[int]
) -> frozenset[int]:
    """The variables that affect no guard, and none of these nodes, rewards and variables."""
    if program.initial_condition is not None:
        return frozenset()  # Every variable tells the starts apart.
    if program.table:
        return frozenset()  # Any of them may affect any other.
    items = [item for structure in structures for item in program.rewards[structure].items]
    nodes = [*atoms, *(command.guard for command in program.commands)]
    nodes += [node for item in items for node in (item.guard, item.value)]
    return outside_cone(program, nodes, observed)


def outside_cone(program: Program, nodes: Iterable[int], observed: Iterable[int]) -> frozenset[int]:
    """The variables whose values reach none of these nodes and variables through updates."""
    pending = list(nodes)
    writers = defaultdict(list)
    for command in program.commands:
        for variable in {v for branch in command.branches for v, _ in branch.assignments}:
            writers[variable].append(command)
    left, seen = set(range(len(program.variables))), set()

    def keep(variable: int) -> None:
        left.discard(variable)
        for command in writers.pop(variable, ()):
            values = {dict(branch.assignments).get(variable) for branch in command.branches}
            pending.extend(value for value in values if value is not None)
            if len(values) > 1:
                pending.extend(branch.probability for branch in command.branches)

    for variable in observed:
        keep(variable)
    while pending and left:
        if (index := pending.pop()) not in seen:
            seen.add(index)
            pending += (node := program.nodes[index]).operands
            if node.op == Op.VARIABLE:
                keep(int(node.value))
    return frozenset(left)


def sliced(program: Program, left_out: frozenset[int]) -> Program:
    """The program in which these variables, all that are `irrelevant`, keep their first values."""
    one = len(program.nodes)

    def cut(command: Command) -> Command:
        kept = [
            tuple(sorted(pair for pair in branch.assignments if pair[0] not in left_out))
            for branch in command.branches
        ]
        if len(set(kept)) == 1:  # Its probabilities may read a variable that is left out.
            return command._replace(branches=(Branch(one, kept[0]),))
        pairs = zip(command.branches, kept, strict=True)
        return command._replace(branches=tuple(b._replace(assignments=a) for b, a in pairs))

    return replace(
        program,
        nodes=(*program.nodes, Node(Op.LITERAL, Type.REAL, (), 1.0, Fraction(1))),
        commands=tuple(map(cut, program.commands)),
        left_out=left_out,
    )
