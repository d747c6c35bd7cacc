"""Objectives with no last step, as questions of reaching a set of nodes."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from feint.ir.formulas import plain_until
from feint.ir.query import Direction, Formula, Not, ReachReward
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import LOWER, UPPER, VALUE, Bools, Floats, Values, complemented, opposite
from feint.solver.unbounded.reachability import Optimised, reach

_MAX_LEAVES_WITH_FRONTIER = 10


def between(low: Values, high: Values, direction: Direction) -> Values:
    """Joins the values with the unexplored states at their least and at their greatest.

    The bounds span both. The value is the one that `direction` surely attains.
    """
    return np.stack([low[LOWER], (low if direction == "max" else high)[VALUE], high[UPPER]])


class Reachability(Struct, frozen=True, eq=False):
    """A probability, or its complement, as that of reaching `goal` before a `blocked` node."""

    mdp: LabelledMdp
    direction: Direction
    complement: bool
    goal: Bools
    blocked: Bools
    decided: Bools
    """Where the attacker has nothing left to do."""
    recurrent: Bools | None = None
    """For an automaton: the nodes that a run must return to for ever, once in the goal."""

    @staticmethod
    def of(mdp: LabelledMdp, path: Formula, direction: Direction) -> Reachability:
        until, negated = plain_until(path) or (None, False)
        if until is None or until.first > 0 or until.last is not None:
            return _with_automaton(mdp, path, direction)
        goal = mdp.holds(until.right)
        blocked = ~goal & ~mdp.holds(until.left)
        mdp = replace(mdp, frontier=mdp.frontier & ~goal & ~blocked)
        direction = opposite(direction) if negated else direction
        return Reachability(mdp, direction, negated, goal, blocked, goal | blocked)

    def values(self) -> Values:
        values = self._reach(high=False).values
        if self.mdp.frontier.any():
            values = between(values, self._reach(high=True).values, self.direction)
        return complemented(values) if self.complement else values

    def with_choices(self, is_wary: bool = False) -> Optimised:
        """With the frontier in the attacker's favour, unless it `is_wary`."""
        outcome = self._reach(high=(self.direction == "max") != is_wary, with_choices=True)
        return replace(outcome, values=complemented(outcome.values)) if self.complement else outcome

    def _reach(self, high: bool, with_choices: bool = False) -> Optimised:
        mdp = self.mdp
        nowhere = np.zeros(mdp.graph.states, np.bool_)
        won, lost = (mdp.frontier, nowhere) if high else (nowhere, mdp.frontier)
        return reach(
            mdp.graph,
            mdp.roots,
            self.goal | won,
            self.blocked | lost,
            self.direction,
            with_choices=with_choices,
            recurrent=None if self.recurrent is None else self.recurrent | won,
        )


def _with_automaton(mdp: LabelledMdp, path: Formula, direction: Direction) -> Reachability:
    """Reachability on the product with a limit-deterministic Büchi automaton.

    Its nondeterministic jumps are sound only for a maximum, so a minimum negates the formula.
    """
    from feint.solver.ltl.automaton import ACCEPT, REJECT, leaves, translate

    formula = path if direction == "max" else Not(path)
    parts = leaves(formula)
    letters, letter = letters_of([mdp.holds(part) for part in parts], mdp.graph.states)
    if mdp.frontier.any():
        # The automaton is built only for the letters given, and unexplored states may have any.
        if len(parts) > _MAX_LEAVES_WITH_FRONTIER:
            nowhere = np.zeros_like(mdp.frontier)
            unknown = replace(mdp, frontier=~nowhere)
            return Reachability(unknown, direction, False, nowhere, nowhere, nowhere)
        bits = 1 << np.arange(len(parts))
        letter = (letters @ bits).astype(np.uint32)[letter]
        letters = (np.arange(2 ** len(parts))[:, None] & bits) > 0
    automaton = translate(formula, parts, letters, mdp.graph.watch)
    product, mode, _ = mdp.unfolded(
        lambda limits: mdp.graph.kernel.unfold_automaton(
            mdp.roots, letter, len(letters), automaton.first_option, automaton.option, *limits
        )
    )
    graph, decided = product.graph, (mode == ACCEPT) | (mode == REJECT)
    frontier = product.frontier & graph.has_any(~graph.kernel.stays_in(decided))
    leader, _ = graph.kernel.end_components(graph.spread(~frontier))
    recurrent = (automaton.accepting[mode] | (mode == ACCEPT)) & (leader >= 0)
    goal = np.isin(leader, leader[recurrent])
    product = replace(product, mode=mode, frontier=frontier)
    return Reachability(
        product, "max", direction == "min", goal, mode == REJECT, decided, recurrent
    )


def letters_of(truths: list[Bools], nodes: int) -> tuple[Bools, NDArray[np.uint32]]:
    """The combinations of truth values that occur, and that of each node."""
    letter = np.zeros(nodes, np.uint32)
    for truth in truths:
        split = 2 * letter + truth
        letter = (np.cumsum(np.bincount(split) > 0, dtype=np.uint32) - np.uint32(1))[split]
    example = np.zeros(letter.max() + 1, np.int64)
    example[letter] = np.arange(nodes)
    table = np.array([truth[example] for truth in truths], np.bool_)
    return table.reshape(len(truths), len(example)).T.copy(), letter


class RewardUntil(Struct, frozen=True, eq=False):
    """The expected reward until a `decided` node."""

    mdp: LabelledMdp
    direction: Direction
    decided: Bools

    @staticmethod
    def of(mdp: LabelledMdp, objective: ReachReward, direction: Direction) -> RewardUntil:
        target = mdp.holds(objective.target)
        return RewardUntil(replace(mdp, frontier=mdp.frontier & ~target), direction, target)

    def values(self) -> Values:
        values = self._total(high=False).values
        if self.mdp.frontier.any():
            values = between(values, self._total(high=True).values, self.direction)
        return values

    def with_choices(self, is_wary: bool = False) -> Optimised:
        """With the frontier in the attacker's favour, unless it `is_wary`."""
        return self._total(high=(self.direction == "max") != is_wary, with_choices=True)

    def miss(self) -> Floats | None:
        """By root, the greatest probability of missing the target; None if that is always 0."""
        graph, frontier = self.mdp.graph, self.mdp.frontier
        values = reach(graph, self.mdp.roots, self.decided, frontier, "min").values
        can_miss = values[LOWER] < 1
        if not can_miss.any():
            return None
        miss: Floats = np.maximum((1 - values[VALUE]).astype(np.float64), can_miss * 1e-300)
        return miss

    def _total(self, high: bool, with_choices: bool = False) -> Optimised:
        """With `high`, the frontier keeps its self-loops, and so never reaches the target."""
        from feint.solver.unbounded.rewards import reach_reward

        mdp = self.mdp
        assert mdp.reward is not None
        nowhere = np.zeros(mdp.graph.states, np.bool_)
        ends = nowhere if high else mdp.frontier
        unbounded_below = nowhere if mdp.nonnegative_rewards else ends
        target = self.decided | (ends & ~unbounded_below)
        return reach_reward(
            mdp.graph,
            mdp.roots,
            target,
            unbounded_below,
            mdp.reward,
            self.direction,
            with_choices=with_choices,
        )
