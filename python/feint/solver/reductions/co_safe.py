"""The reward until a co-safe formula is fulfilled, on the product with its finite automaton.

Counting ends with the first informative prefix, as in PRISM: `X true` takes a step.
The automaton comes from formula progression.
"""

from __future__ import annotations

import dataclasses
from functools import reduce

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from feint.ir import formulas
from feint.ir.query import And, CoSafeReward, Direction, Formula, Next, Not, Or, Until
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.ltl.automaton import ACCEPT, REJECT
from feint.solver.unbounded.objectives import RewardUntil, letters_of
from feint.support.errors import LimitError
from feint.support.limits import Watch

MAX_AUTOMATON_ROWS = 1_000_000

_Obligation = tuple[int, bool]
"""The identity of a formula, and whether it must hold or fail."""
_Options = frozenset[frozenset[_Obligation]]
"""A disjunction of conjunctions."""
_TRUE: _Options = frozenset([frozenset()])
_FALSE: _Options = frozenset()


def co_safe(mdp: LabelledMdp, objective: CoSafeReward, direction: Direction) -> RewardUntil:
    nodes = formulas.atoms(objective.path)
    letters, letter = letters_of([mdp.atoms[node] for node in nodes], mdp.graph.states)
    truths = [dict(zip(nodes, row, strict=True)) for row in letters.tolist()]
    moves = _automaton(objective.path, truths, mdp.graph.watch)
    product, mode, node = mdp.unfolded(
        lambda limits: mdp.graph.kernel.unfold_automaton(
            mdp.roots, letter, len(letters), np.arange(moves.size + 1), moves.ravel(), *limits
        )
    )
    # A node reads its own state, so the step from the last state of the prefix earns nothing.
    next_mode = moves[mode, letter[node]]
    is_open = (next_mode != ACCEPT) & (next_mode != REJECT)
    assert product.reward is not None
    reward = np.where(product.graph.spread(is_open), product.reward, 0)
    product = replace(product, mode=mode, frontier=product.frontier & is_open, reward=reward)
    if product.frontier.any():
        # The frontier's self-loops are no real steps, so they must not move the automaton.
        graph, unexplored = product.graph, np.flatnonzero(product.frontier)
        target = graph.target.copy()
        target[graph.first_branch[graph.first_choice[unexplored]]] = unexplored
        product = replace(product, graph=dataclasses.replace(graph, target=target))
    return RewardUntil(product, direction, mode == ACCEPT)


def _automaton(path: Formula, letters: list[dict[int, bool]], watch: Watch) -> NDArray[np.uint32]:
    """The next state by state and letter. The first state is the initial one."""
    parts = {id(part): part for part in formulas.parts(path)}
    states = [_later(path, True), _TRUE, _FALSE]
    assert (states[ACCEPT], states[REJECT]) == (_TRUE, _FALSE)
    numbers = {state: number for number, state in enumerate(states)}
    moves = []
    for state in states:
        for letter in letters:
            options = (
                _all([_progress(parts[part], sign, letter, watch) for part, sign in option], watch)
                for option in state
            )
            after = _any(list(options))
            if numbers.setdefault(after, len(states)) == len(states):
                states.append(after)
            moves.append(numbers[after])
        if len(states) * len(letters) > MAX_AUTOMATON_ROWS:
            raise LimitError(
                f"The property's automaton passes the limit of {MAX_AUTOMATON_ROWS:,} "
                "transitions. Simplify the formula."
            )
    return np.array(moves, np.uint32).reshape(len(states), len(letters))


def _progress(part: formulas.Part, sign: bool, letter: dict[int, bool], watch: Watch) -> _Options:
    """What must hold from the next step on, for `part` to have the truth value `sign` now."""
    match part:
        case Not(operand):
            return _progress(operand, not sign, letter, watch)
        case And(operands) | Or(operands):
            inner = [_progress(operand, sign, letter, watch) for operand in operands]
            return _all(inner, watch) if isinstance(part, And) == sign else _any(inner)
        case Next(operand):
            return _later(operand, sign)
        case Until(left, right):
            waits = _all([_progress(left, True, letter, watch), _later(part, True)], watch)
            return _any([_progress(right, True, letter, watch), waits])
    (node,) = formulas.atoms(part)
    return _TRUE if letter[node] == sign else _FALSE


def _later(formula: Formula, sign: bool) -> _Options:
    return frozenset([frozenset([(id(formula), sign)])])


def _any(operands: list[_Options]) -> _Options:
    options = _FALSE.union(*operands)
    return frozenset(option for option in options if not any(o < option for o in options))


def _all(operands: list[_Options], watch: Watch) -> _Options:
    def both(left: _Options, right: _Options) -> _Options:
        watch.check()
        return _any([frozenset(one | other for one in left for other in right)])

    return reduce(both, operands, _TRUE)
