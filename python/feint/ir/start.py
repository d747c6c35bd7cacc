"""A program that starts in another state."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from feint.ir.program import Program
from feint.support.checks import one_of, whole_number
from feint.support.errors import UsageError


def starting_in(program: Program, state: Mapping[str, int | bool]) -> Program:
    """`program` with another initial state. Sliced and internal variables need no value."""
    state = program.table.state_with(state) if program.table else state
    for name in state:
        one_of(name, "variable", [variable.name for variable in program.variables])
    variables = list(program.variables)
    for index, each in enumerate(variables):
        if each.name in state:
            value = int(value) if isinstance(value := state[each.name], bool) else value
            variables[index] = each._replace(
                initial=whole_number(value, f"The variable {each.name}", each.low, each.high)
            )
        elif index not in program.left_out and not each.is_internal:
            raise UsageError(f"The state needs a value for {each.name}.")
    return replace(
        program, variables=tuple(variables), initial_condition=None, initial_weights=None
    )
