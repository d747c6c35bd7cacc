"""Reward bounds where the outcomes of one choice earn different rewards.

The solver knows a choice's mean reward, which no run need earn. That is so if the branches of a
command differ, and if a dtmc draws among commands that do. Such a sum becomes a variable.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import defaultdict
from fractions import Fraction

from msgspec.structs import replace

from feint.ir import formulas, paths
from feint.ir.graph import FALSE, TRUE, Graph, TooLarge
from feint.ir.program import Command, Failure, Node, Op, Program, RewardItem, Type, Variable
from feint.ir.query import Atom, Formula, Not, Probability, Query, RewardBounded, Threshold, Until
from feint.ir.quotients import MAX_WHOLE, quotient, times, whole_real

_MAX_PAIRS = 200_000


class Unsummable(TooLarge):
    """A reward bound can't be held to what each run earns. Front ends report it as a limit."""

    def __init__(self, case: str) -> None:
        super().__init__(
            "The outcomes of one step may earn different rewards, and a bound on those is not "
            f"supported {case}. Sum them in a variable of the model instead."
        )


def with_sums(query: Query, graph: Graph) -> Query:
    """The query, with a variable for each such bound. `graph` made the nodes of its program."""
    program, objective = query.program, query.objective
    bounded = [part for part in formulas.parts(objective) if isinstance(part, RewardBounded)]
    structures = {structure for part in bounded for structure, _ in part.bounds}
    if not (uneven := {each for each in structures if _is_uneven(program, each)}):
        return query
    if not isinstance(objective, RewardBounded) or formulas.has_nested_operator(objective):
        raise Unsummable("with a filter, arithmetic or a nested operator")
    graph, left, right, kept = graph.copy(), objective.left, objective.right, []
    for structure, threshold in objective.bounds:
        if structure not in uneven:
            kept.append((structure, threshold))
            continue
        program, is_full = _with_sum(graph, program, structure, threshold)
        is_met = graph.negation(is_full) if threshold.relation[0] == "<" else is_full
        if threshold.relation[0] == "<":
            left = paths.connect(graph, "&", [left, Atom(is_met)])
        is_won: Formula = Atom(is_met)
        if (in_deadlock := _earns_in_deadlock(graph, program, structure, objective)) != FALSE:
            stays = paths.connect(graph, "&", [objective.left, Atom(in_deadlock)])
            is_won = paths.connect(graph, "|", [is_won, stays])
        right = paths.connect(graph, "&", [right, is_won])
    program = replace(program, nodes=(*program.nodes, *graph.nodes[len(program.nodes) :]))
    if kept:
        rest = RewardBounded(left, right, tuple(kept), objective.negated)
        return dataclasses.replace(query, program=program, objective=rest)
    path = Not(Until(left, right)) if objective.negated else Until(left, right)
    return dataclasses.replace(query, program=program, objective=Probability(path))


def _earns_in_deadlock(
    graph: Graph, program: Program, structure: int, objective: RewardBounded
) -> int:
    """Where a deadlock's self-loop, which updates no variable, will meet a lower bound."""
    items = [item for item in program.rewards[structure].items if item.action is None]
    if not items:
        return FALSE
    if any(threshold.relation[0] == ">" for _, threshold in objective.bounds):
        if len(objective.bounds) > 1:
            raise Unsummable("with state rewards and several bounds, of which one is a lower one")
        zero = whole_real(graph, 0)
        terms = [graph.cases(Type.REAL, (item.guard, item.value, zero)) for item in items]
        earns = graph.apply(Op.LT, Type.BOOL, zero, graph.chain(Op.ADD, Type.REAL, terms))
        return graph.connective(Op.AND, (graph.leaf(Node(Op.DEADLOCK, Type.BOOL)), earns))
    return FALSE


def _with_sum(
    graph: Graph, program: Program, structure: int, threshold: Threshold
) -> tuple[Program, int]:
    """The program with the variable, and the node that holds once the sum has passed an upper
    bound or met a lower one. It counts in whole units, and no further than that."""
    items, zero = program.rewards[structure].items, whole_real(graph, 0)
    parts = {}
    for value in {value for item in items for value in item.by_branch or (item.value,)}:
        if (part := quotient(graph, value)) is None or part.factors:
            raise Unsummable("unless all are multiples of one fraction")
        parts[value] = part
    scale = math.lcm(*(part.scale for part in parts.values()))
    cap = threshold.cap(Fraction(1, scale))
    if max(cap, scale) >= MAX_WHOLE:
        raise Unsummable("for numbers with so many digits")
    index = len(program.variables)
    total = graph.leaf(Node(Op.VARIABLE, Type.INT, (), index))
    failure = graph.leaf(Node(Op.FAIL, Type.REAL, (), int(Failure.NEGATIVE)))
    graph.undefined[failure] = "a negative reward"

    def after(earned: list[RewardItem], branch: int) -> int:
        terms = []
        for item in earned:
            part = parts[item.by_branch[branch] if item.by_branch else item.value]
            units = times(graph, scale // part.scale, [part.dividend])
            terms.append(graph.cases(Type.REAL, (item.guard, units, zero)))
        gain = graph.chain(Op.ADD, Type.REAL, terms)
        gain = graph.cases(Type.REAL, (graph.apply(Op.LT, Type.BOOL, gain, zero), failure, gain))
        new = graph.apply(Op.ADD, Type.REAL, graph.to_real(total), gain)
        return graph.apply(Op.MIN, Type.REAL, new, whole_real(graph, cap))

    commands = list(program.commands)
    for number, earned in _earners(program, structure).items():
        branches = tuple(
            each._replace(assignments=(*each.assignments, (index, after(earned, position))))
            for position, each in enumerate(commands[number].branches if earned else ())
        )
        commands[number] = commands[number]._replace(branches=branches or commands[number].branches)
    if (start := program.initial_condition) is not None:
        start = graph.connective(Op.AND, (start, graph.equality(total, graph.integer(0))))
    variable = Variable(f"(reward sum {index})", Type.INT, 0, cap, 0, 0, is_local=True)
    idle = [(index, after(own, 0))] if (own := [i for i in items if i.action is None]) else []
    program = replace(
        program,
        idle_assignments=(*program.idle_assignments, *idle),
        variables=(*program.variables, variable),
        commands=tuple(commands),
        initial_condition=start,
    )
    return program, graph.equality(total, graph.integer(cap))


def _earners(program: Program, structure: int) -> dict[int, list[RewardItem]]:
    """Commands of which each step takes exactly one, with all the items that such a step earns."""
    by_action = defaultdict[int | None, list[RewardItem]](list)
    by_command = defaultdict[int, list[RewardItem]](list)
    for item in program.rewards[structure].items:
        (by_command[item.command] if item.command >= 0 else by_action[item.action]).append(item)
    earning = [*program.commands, *(program.commands[number] for number in by_command)]
    modules = {(each.action, each.sync): each.module for each in earning}
    return {
        number: [*by_action[None], *by_action[each.action], *by_command[number]]
        for number, each in enumerate(program.commands)
        if (each.action < 0 and not each.sync) or each.module == modules[each.action, each.sync]
    }


def _is_uneven(program: Program, structure: int) -> bool:
    """Whether outcomes of one choice may earn different rewards. It errs towards True."""
    items = program.rewards[structure].items
    if any(item.by_branch for item in items):
        return True
    if not program.is_dtmc or all(item.action is None for item in items):
        return False
    alike = defaultdict(list)
    for number, earned in _earners(program, structure).items():
        reward = tuple((item.guard, item.value) for item in earned)
        alike[reward].append(_ranges(program, program.commands[number]))
    pairs = (
        p for two in itertools.combinations(alike.values(), 2) for p in itertools.product(*two)
    )
    return any(count == _MAX_PAIRS or _overlap(*pair) for count, pair in enumerate(pairs))


_Ranges = dict[int, tuple[float, float]]


def _ranges(program: Program, command: Command) -> _Ranges:
    """By node: the least and the greatest value that the conjuncts of the guard leave to it."""
    nodes, guard = program.nodes, program.nodes[command.guard]
    found: _Ranges = {}
    for index in guard.operands if guard.op == Op.AND else (command.guard,):
        op, _, operands, *_ = nodes[index]
        part, low, high = index, float(TRUE), float(TRUE)
        if op == Op.NOT:
            part, low, high = operands[0], FALSE, FALSE
        elif op in (Op.EQ, Op.LT, Op.LE) and nodes[operands[0]].type == Type.INT:
            (left, right), gap = (nodes[each] for each in operands), int(op == Op.LT)
            if right.op == Op.LITERAL:
                part, low, high = operands[0], -math.inf, right.value - gap
                low = high if op == Op.EQ else low
            elif left.op == Op.LITERAL and op != Op.EQ:
                part, low, high = operands[1], left.value + gap, math.inf
        old = found.get(part, (low, high))
        found[part] = max(low, old[0]), min(high, old[1])
    return found


def _overlap(first: _Ranges, second: _Ranges) -> bool:
    shared = first.keys() & second.keys()
    return all(max(first[k][0], second[k][0]) <= min(first[k][1], second[k][1]) for k in shared)
