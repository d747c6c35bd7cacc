"""`--on-disabled stop`, as a change to the model: a disabled action leads into a deadlock.

That deadlock is a copy of the state, told apart by one more variable, so an attacker can't use a
disabled action to wait and go on later. Every action of the policy is then enabled wherever it has
a decision, and nothing further on needs to know of the rule.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from msgspec.structs import replace

from feint.ir.program import Branch, Command, Node, Op, Program, Type, Variable

STOPPED = "(stopped)"
"""The variable's name, which no model can have."""


def with_stops(program: Program, actions: Sequence[int]) -> Program:
    """`program` with stops for these actions. Its existing parts keep their indices."""
    # An environment enables every action.
    if program.environment or any(variable.name == STOPPED for variable in program.variables):
        return program
    nodes = list(program.nodes)

    def add(node: Node) -> int:
        nodes.append(node)
        return len(nodes) - 1

    false, true = (add(Node(Op.LITERAL, Type.BOOL, (), value)) for value in (0, 1))

    def combine(op: Op, operands: Iterable[int]) -> int:
        listed = tuple(operands)
        return add(Node(op, Type.BOOL, listed)) if listed else false

    # An action is enabled if, for one way to synchronise on it, each module has a true guard.
    guards: dict[int, dict[int, dict[int, list[int]]]] = defaultdict(lambda: defaultdict(dict))
    for command in program.commands:
        guards[command.action][command.sync].setdefault(command.module, []).append(command.guard)
    is_enabled = {
        action: combine(
            Op.OR,
            (
                combine(Op.AND, (combine(Op.OR, own) for own in modules.values()))
                for modules in guards[action].values()
            ),
        )
        for action in actions
    }
    is_decision = combine(Op.OR, is_enabled.values())
    stopped = len(program.variables)
    is_running = combine(Op.NOT, [add(Node(Op.VARIABLE, Type.BOOL, (), stopped))])

    commands = [c._replace(guard=combine(Op.AND, [c.guard, is_running])) for c in program.commands]
    surely = add(Node(Op.LITERAL, Type.REAL, (), 1.0, Fraction(1)))
    stop = Branch(surely, (*program.idle_assignments, (stopped, true)))
    alone = max(command.sync for command in program.commands) + 1
    for action, enabled in is_enabled.items():
        guard = combine(Op.AND, [is_running, combine(Op.NOT, [enabled]), is_decision])
        commands.append(Command(0, action, guard, (stop,), 0, alone))
    rewards = tuple(
        structure._replace(
            items=tuple(
                item._replace(guard=combine(Op.AND, [is_enabled[item.action], item.guard]))
                if item.action is not None and item.action in is_enabled
                else item
                for item in structure.items
            )
        )
        for structure in program.rewards
    )
    start = program.initial_condition
    start = None if start is None else combine(Op.AND, [start, is_running])
    return replace(
        program,
        nodes=tuple(nodes),
        variables=(*program.variables, Variable(STOPPED, Type.BOOL, 0, 1, 0, 0, is_local=True)),
        commands=tuple(commands),
        rewards=rewards,
        initial_condition=start,
    )
