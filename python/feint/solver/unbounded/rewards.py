"""Expected rewards until a target is reached, as a stochastic shortest path problem.

Graph analysis settles the infinite values (Forejt et al., "Automated verification techniques for
probabilistic systems", 2011), and a potential makes rewards non-negative (Ng et al., 1999).
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from feint.ir.query import Direction
from feint.solver.graph import Graph
from feint.solver.numbers import (
    ROUNDOFF,
    UPPER,
    VALUE,
    Bools,
    Floats,
    Numbers,
    States,
    Values,
    as_python,
    negated,
    opposite,
    widened,
)
from feint.solver.unbounded.cycles import classify_cycles
from feint.solver.unbounded.equations import PRECISION, greatest_totals, solve_equations
from feint.solver.unbounded.reachability import OptimalChoices, Optimised, only
from feint.support.errors import UndecidedError
from feint.support.spelling import setting

_SLACK = 0.01


def reach_reward(
    graph: Graph,
    roots: States,
    target: Bools,
    unbounded_below: Bools,
    reward: Numbers,
    direction: Direction,
    *,
    with_choices: bool = False,
) -> Optimised:
    """The best total reward until `target`: +∞ if runs may go on for ever, and otherwise −∞ if
    they may end in a state that is `unbounded_below`."""
    needs_analysis = with_choices or graph.exact or not graph.method.in_core
    if direction == "max" and not (needs_analysis or unbounded_below.any() or reward.min() < 0):
        return Optimised(greatest_totals(graph, roots, target, reward))
    kernel, ends = graph.kernel, target | unbounded_below
    moving = graph.spread(~ends)
    optimal = []
    if direction == "max":
        avoiding = ~kernel.may_reach(ends, moving, unavoidably=True)
        finite = ~kernel.may_reach(avoiding, moving)
        allowed = moving & graph.spread(finite)
        minus_infinite = kernel.may_reach(unbounded_below, allowed, unavoidably=True)
        allowed &= kernel.stays_in(~minus_infinite)
        if with_choices:
            missing = np.where(
                graph.spread(avoiding), kernel.stays_in(avoiding), graph.spread(~finite)
            )
            optimal.append(OptimalChoices(only(missing), avoiding))
    else:
        finite = kernel.surely_reach(ends, moving)
        allowed = moving & graph.spread(finite) & kernel.stays_in(finite)
        minus_infinite = kernel.may_reach(unbounded_below, allowed)
        if with_choices:
            optimal.append(
                OptimalChoices(only(allowed & graph.spread(minus_infinite)), unbounded_below)
            )

    unknown = finite & ~ends & ~minus_infinite
    if not with_choices:
        unknown &= kernel.reachable(roots, allowed & graph.spread(unknown))
    elif (reward < 0).any():
        # A cycle that no value depends on must not cause a refusal.
        unknown &= kernel.reachable(roots, allowed)
    allowed &= graph.spread(unknown)
    bias = None
    if direction == "min" and (reward[allowed] < 0).any():
        negative_cycles, bias = classify_cycles(graph, allowed, reward)
        endless = kernel.may_reach(negative_cycles, allowed)
        if with_choices and endless[roots].any():
            raise UndecidedError(
                "A cycle of negative reward can be repeated at will, so the least reward is −∞, "
                "and no single attack attains it. Bound the steps with C<=k."
            )
        minus_infinite, unknown = minus_infinite | endless, unknown & ~endless
        allowed &= graph.spread(unknown)

    totals = _Totals(graph, unknown, allowed, with_choices)
    if bias is None:
        values, regret = totals.of(reward, direction)
    else:
        values, regret = totals.shaped(bias.reward, direction, bias.height, bias.noise)
    values[:, minus_infinite] = -np.inf
    values[:, ~finite] = np.inf
    if regret is not None:
        optimal.append(OptimalChoices(regret, target if direction == "min" else None))
    return Optimised(as_python(values[:, roots]), tuple(optimal))


class _Totals(Struct, frozen=True, eq=False):
    """Best totals over the strategies that take `allowed` choices and surely leave `unknown`.

    No choice of an end component has a negative reward, and a maximiser has no such component.
    """

    graph: Graph
    unknown: Bools
    allowed: Bools
    with_choices: bool

    def of(self, reward: Numbers, direction: Direction) -> tuple[Values, Floats | None]:
        if not (reward[self.allowed] < 0).any():
            return self._nonnegative(reward, direction)
        if not (reward[self.allowed] > 0).any():
            values, regret = self._nonnegative(-reward, opposite(direction))
            return negated(values), regret
        graph = self.graph
        return self.shaped(reward, direction, graph.zeros(graph.states), np.zeros(graph.choices))

    def shaped(
        self, reward: Numbers, direction: Direction, offset: Numbers, noise: Floats
    ) -> tuple[Values, Floats | None]:
        """For rewards of both signs, which are off by at most `noise`.

        Let the potential of s be the most that negative rewards can sum to from s. Adding its fall
        to each step's reward makes none negative, and adds that of s to every total from s. For
        s -(-3)-> t -(+1)-> end, the potentials are 3 and 0; the rewards become 0 and 1, and their
        total, less 3, is -2. Some slack in the potential outweighs its own rounding.
        """
        graph = self.graph
        leaving = self.allowed & ~graph.kernel.end_components(self.allowed)[1]
        loss = np.maximum(-reward, 0)
        if not graph.exact:
            loss += _SLACK * (
                loss[leaving].max(initial=0) or abs(reward[self.allowed]).max(initial=1)
            )
        plain = _Totals(graph, self.unknown, self.allowed, with_choices=False)
        potential = plain._nonnegative(np.where(leaving, loss, 0), "max")[0][VALUE]
        rise = graph.rise(potential)
        shaped = reward - graph.mean(rise)
        if not graph.exact:
            noise = noise + leaving * graph.rounding_of(reward, rise)
        if (shaped < 2 * noise)[self.allowed].any():
            raise UndecidedError(
                "Runs are too long for rewards of both signs to be summed soundly in floating "
                f"point. Try {setting('exact', True)}, or bound the steps with C<=k."
            )
        if graph.exact:
            values, regret = self._nonnegative(shaped, direction)
            return values - potential + offset, regret

        precision = PRECISION / max(1.0, potential.max() / 10)
        values, regret = self._nonnegative(shaped, direction, precision)
        noisy = self.allowed & (noise > 0)
        relative = 2 * (noise[noisy] / shaped[noisy]).max(initial=0) + 4 * ROUNDOFF
        error = relative * values[UPPER] + 4 * ROUNDOFF * (potential + abs(offset))
        return widened(values - potential + offset, np.where(self.unknown, error, 0)), regret

    def _nonnegative(
        self, reward: Numbers, direction: Direction, precision: float = PRECISION
    ) -> tuple[Values, Floats | None]:
        graph, kernel = self.graph, self.graph.kernel
        free = self.allowed & (reward == 0)
        if direction == "min":
            zero = kernel.surely_reach(~self.unknown, free)
        else:
            zero = ~kernel.may_reach(graph.has_any(self.allowed & ~free), self.allowed)
        unknown = self.unknown & ~zero
        kept = self.allowed & graph.spread(unknown)
        values, regret = solve_equations(
            graph,
            graph.all_states,
            unknown,
            direction,
            kept=kept,
            reward=reward,
            with_choices=self.with_choices,
            precision=precision,
        )
        if regret is not None:
            regret[free & graph.spread(zero) & kernel.stays_in(zero)] = 0
        return values, regret
