"""Probabilities of reaching a set of states, with no bound on the steps."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from feint.ir.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import LOWER, UPPER, Bools, Floats, States, Values, as_python
from feint.solver.unbounded.equations import solve_equations


class OptimalChoices(Struct, frozen=True, eq=False):
    """The optimal choices, in those states that have a choice of finite regret."""

    regret: Floats
    """By choice: 0 for the best, and infinite for those that must not be taken."""
    towards: Bools | None
    """If optimal choices could circle for ever: the states that a strategy must approach."""


class Optimised(Struct, frozen=True, eq=False):
    values: Values
    """By root."""
    optimal: tuple[OptimalChoices, ...] = ()
    """Each covers other states. Where none applies, all choices are equally good."""


def only(choices: Bools) -> Floats:
    return np.where(choices, 0.0, np.inf)


def reach(
    graph: Graph,
    roots: States,
    goal: Bools,
    blocked: Bools,
    direction: Direction,
    *,
    with_choices: bool = False,
    recurrent: Bools | None = None,
) -> Optimised:
    """The best probability of reaching `goal` before a `blocked` state.

    With `recurrent`, the optimal choices go on in the goal, and return to such states for ever.
    """
    states = graph.all_states if with_choices else roots
    values, regret = solve_equations(
        graph, states, ~(goal | blocked), direction, success=goal, with_choices=with_choices
    )
    if regret is None:
        return Optimised(as_python(values))
    kernel, moving = graph.kernel, graph.spread(~goal & ~blocked)
    possible, sure = values[UPPER] > 0, values[LOWER] == 1
    regret[graph.spread(sure | ~possible)] = np.inf
    values = as_python(values[:, roots])
    if direction == "min":
        regret[moving & graph.spread(~possible) & kernel.stays_in(~possible)] = 0
        return Optimised(values, (OptimalChoices(regret, None),))
    winning = moving if recurrent is None else ~graph.spread(blocked)
    regret[winning & graph.spread(sure) & kernel.stays_in(sure)] = 0
    towards = ~possible | (goal if recurrent is None else recurrent & sure)
    return Optimised(values, (OptimalChoices(regret, towards),))
