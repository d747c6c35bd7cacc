"""The memory of an agent or a channel, as more variables of a state."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from feint.ir.program import Node, Op, Program, Type, Variable

POLICY_MEMORY = "(memory)"
"""The variable that numbers a policy's own memories. No model can have that name."""


def in_order_met(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The same memories, numbered from 0 in the order in which they come here."""
    _, first, same = np.unique(numbers, return_index=True, return_inverse=True)
    return np.asarray(first.argsort().argsort()[same], np.int64)


def with_memory(program: Program, memory: tuple[Variable, ...]) -> Program:
    """These variables come last. No command writes them, and each start has their first values."""
    nodes, start = list(program.nodes), program.initial_condition

    def add(node: Node) -> int:
        nodes.append(node)
        return len(nodes) - 1

    if start is not None:
        conditions = [start]
        for index, variable in enumerate(memory, len(program.variables)):
            value = add(Node(Op.VARIABLE, variable.type, (), index))
            first = add(Node(Op.LITERAL, variable.type, (), variable.initial))
            conditions.append(add(Node(Op.EQ, Type.BOOL, (value, first))))
        start = add(Node(Op.AND, Type.BOOL, tuple(conditions)))
    variables = program.variables + memory
    return replace(program, nodes=tuple(nodes), variables=variables, initial_condition=start)
