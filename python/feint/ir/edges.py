"""A policy that scores the edges of one JANI automaton, as those of MoGym do.

Edge 3 of `car` becomes the action `car#3`, so nothing further on needs to know of edges.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from feint.ir.program import Command, Program
from feint.support.errors import UsageError, suggestion
from feint.support.spelling import setting


def edge_actions(program: Program, automaton: str | None) -> list[str]:
    """An action for each edge of the automaton, which need not be named if it is the only one."""
    counts = dict(program.automata)
    if not counts:
        raise UsageError(
            f"{setting('actions', 'edges')} needs a JANI model. Name the actions of "
            f"{program.source}.",
            argument="actions",
        )
    if automaton is None:
        if len(counts) > 1:
            raise UsageError(
                f"{program.source} has several automata, so write "
                f"{setting('actions', 'edges:AUTOMATON')}.{suggestion('', counts)}",
                argument="actions",
            )
        (automaton,) = counts
    if automaton not in counts:
        raise UsageError(
            f"{program.source} has no automaton '{automaton}'.{suggestion(automaton, counts)}"
        )
    return [f"{automaton}#{edge}" for edge in range(counts[automaton])]


def with_actions(program: Program, actions: Sequence[str]) -> Program:
    """`program`, in which the edges of an automaton are actions if `actions` names one of them.

    Its nodes, variables, reward structures and earlier actions keep their numbers.
    """
    automata = [name for name, _ in program.automata]
    for action in actions:
        if action not in program.actions and (name := action.rpartition("#")[0]) in automata:
            return _by_edges(program, automata.index(name))
    return program


def _by_edges(program: Program, automaton: int) -> Program:
    teams: dict[tuple[int, int], list[int]] = defaultdict(list)
    for position, command in enumerate(program.commands):
        teams[command.action, command.sync].append(position)
    edge_of = [dict(command.edges).get(automaton) for command in program.commands]

    commands: list[Command] = []
    copies: dict[int, list[int]] = defaultdict(list)

    def add(position: int, edge: int | None) -> None:
        command = program.commands[position]
        action = command.action if edge is None else len(program.actions) + edge
        copies[position].append(len(commands))
        commands.append(command._replace(action=action))

    for (_, sync), team in teams.items():
        owners = {program.commands[each].module for each in team if edge_of[each] is not None}
        is_joint = bool(sync and owners)
        own = [each for each in team if not is_joint or program.commands[each].module in owners]
        partners = sorted(set(team) - set(own))
        for position in own:
            add(position, edge_of[position])
        # Each edge is now an action of its own, which the other automata must take part in.
        for edge in dict.fromkeys(edge_of[position] for position in own):
            for position in partners:
                add(position, edge)

    rewards = tuple(
        structure._replace(
            items=tuple(
                item._replace(command=copy)
                for item in structure.items
                for copy in (copies[item.command] if item.command >= 0 else (-1,))
            )
        )
        for structure in program.rewards
    )
    actions = (*program.actions, *edge_actions(program, program.automata[automaton][0]))
    return replace(program, actions=actions, commands=tuple(commands), rewards=rewards)
