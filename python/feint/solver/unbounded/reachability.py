"""Probabilities of reaching a set of states, with no bound on the steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from feint.model.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import Bools, Floats, States, Values
from feint.solver.unbounded.equations import Equations


@dataclass(frozen=True, eq=False)
class Advice:
    """How to play well in the states that have a choice of finite regret."""

    regret: Floats
    """By choice: 0 for the best, and infinite for those that must not be taken."""
    towards: Bools | None
    """The states that a run must keep getting closer to, if ties could hold it back."""


@dataclass(frozen=True, eq=False)
class Outcome:
    values: Values
    """By root."""
    advice: tuple[Advice, ...] = ()
    """For different states each. Where none applies, all choices are equally good."""


def only(choices: Bools) -> Floats:
    return np.where(choices, 0.0, np.inf)


def reach(
    graph: Graph,
    roots: States,
    goal: Bools,
    blocked: Bools,
    direction: Direction,
    *,
    advise: bool = False,
    recurrent: Bools | None = None,
) -> Outcome:
    """The best probability of reaching `goal` before a `blocked` state.

    With `recurrent`, the advice goes on in the goal, and returns to such states for ever.
    """
    kernel = graph.kernel
    moving = graph.spread(~goal & ~blocked)
    possible = kernel.may_reach(goal, moving, unavoidably=direction == "min")
    if direction == "max":
        sure = kernel.surely_reach(goal, moving)
    else:
        sure = ~kernel.may_reach(~possible, moving)
    unknown = possible & ~sure
    if not advise:
        unknown &= kernel.reachable(roots, graph.spread(unknown))
    kept = graph.spread(unknown)
    # In a chain nothing is chosen, and a minimum spares Storm its search for end components.
    maximise = direction == "max" and np.count_nonzero(kept) > np.count_nonzero(unknown)
    found, regret = Equations(
        graph, unknown, kept, kept if maximise else None, "max" if maximise else "min", sure
    ).solve(advise)

    values = graph.zeros(3, graph.states)
    values[:, sure] = 1
    values[:, unknown] = np.clip(found, 0, 1)
    if regret is None:
        return Outcome(values[:, roots])
    if direction == "min":
        regret[moving & graph.spread(~possible) & kernel.stays_in(~possible)] = 0
        return Outcome(values[:, roots], (Advice(regret, None),))
    winning = moving if recurrent is None else ~graph.spread(blocked)
    regret[winning & graph.spread(sure) & kernel.stays_in(sure)] = 0
    towards = ~possible | (goal if recurrent is None else recurrent & sure)
    return Outcome(values[:, roots], (Advice(regret, towards),))
