"""What one run is worth under a reward, and the search for a run that is bad enough.

Values are negated for a minimum, so that more is always worse.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from feint.ir.query import (
    Direction,
    DiscountedReward,
    Graded,
    InstantReward,
    LongRunReward,
    RewardToTarget,
    SteadyState,
)
from feint.solver.bounded.induction import Horizon
from feint.solver.labelled_mdp import LabelledMdp
from feint.solver.numbers import VALUE, Bools, Floats, Indices
from feint.solver.problem import Rules
from feint.solver.reductions.dispatch import bounded, reward_until
from feint.solver.solve import evaluate
from feint.solver.strategy.induced import Induced
from feint.solver.strategy.paths import Path

_MAX_TRIES, _MAX_WORK, _MAX_KEPT = 10_000, 1_000_000_000, 20_000_000


class Harm(NamedTuple):
    objective: Graded
    direction: Direction
    bar: float
    """A run does harm if its value is this, or lies beyond it in the direction."""

    @property
    def sign(self) -> int:
        return 1 if self.direction == "max" else -1

    @property
    def discount(self) -> float:
        return float(self.objective.discount) if isinstance(self.objective, DiscountedReward) else 1

    @property
    def is_long_run(self) -> bool:
        return isinstance(self.objective, LongRunReward | SteadyState)

    def rewards(self, mdp: LabelledMdp) -> Floats:
        if isinstance(self.objective, SteadyState):
            return np.asarray(
                mdp.graph.spread(mdp.holds(self.objective.condition)) * 1.0 * self.sign
            )
        assert mdp.reward is not None
        return np.asarray(mdp.reward * self.sign)

    def is_done_by(self, mdp: LabelledMdp, choices: Indices, end: int, loop: int | None) -> bool:
        """For a run that is complete: it ends in `end`, or repeats its steps from `loop` on."""
        rewards = self.rewards(mdp)
        if isinstance(self.objective, InstantReward):
            return self.is_reached(rewards[mdp.graph.first_choice[end]])
        return self.is_reached(self.worth(rewards[choices], loop))

    def is_reached(self, worth: float) -> bool:
        return bool(worth >= self.sign * self.bar)

    def worth(self, rewards: Floats, loop: int | None) -> float:
        earned = rewards * self.discount ** np.arange(len(rewards))
        if loop is None:
            return float(earned.sum())
        stem, cycle = float(earned[:loop].sum()), math.fsum(earned[loop:])
        if isinstance(self.objective, RewardToTarget):
            return self.sign * math.inf
        if self.is_long_run:
            return cycle / (len(rewards) - loop)
        if self.discount < 1:
            return stem + cycle / (1 - self.discount ** (len(rewards) - loop))
        return math.copysign(math.inf, cycle) if cycle else stem


def harmful_path(
    induced: Induced, rules: Rules, harm: Harm, limit: int, costly: Bools
) -> Path | None:
    """At each step it takes the likeliest branch after which harm is still to be expected.

    Runs with one of the model's `costly` choices come before all others.
    """
    mdp = replace(induced.mdp, state=None, choice=None)
    if horizon := bounded(mdp, harm.objective, harm.direction):
        kept = min(horizon.steps, limit) * mdp.graph.states
        if kept > _MAX_KEPT or horizon.steps * (len(mdp.graph.target) + 5000) > _MAX_WORK:
            return None
        search: _Search = _Timed(horizon, induced, rules, harm, limit)
    else:
        search = _Endless(mdp, harm, limit)
    choices = induced.mdp.choice_of(search.mdp.choice_of(np.arange(search.mdp.graph.choices)))
    return search.path(costly[choices]) or search.path(None)


class _Search(ABC):
    """Depth first, since a cycle may turn out to be harmless once it closes."""

    ends: Bools
    """By node: a run that comes there is complete."""
    last_step: int | None = None

    def __init__(self, mdp: LabelledMdp, harm: Harm, limit: int) -> None:
        self.mdp, self.harm, self.limit, self.rewards = mdp, harm, limit, harm.rewards(mdp)

    @abstractmethod
    def expected(self, step: int) -> Floats:
        """By node: the value of what is still to come."""

    def is_open(self, step: int, choice: int) -> bool:
        return True

    def ordered(self, nodes: list[int], choices: list[int], moves: list[_Move]) -> list[_Move]:
        return moves

    def path(self, needed: Bools | None) -> Path | None:
        """A harmful path that takes at least one `needed` choice, if those are given."""
        graph = self.mdp.graph
        if needed is not None:
            leads_there = graph.kernel.may_reach(graph.has_any(needed), graph.spread(~self.ends))
        pending: list[Iterator[_Move]] = [iter([_Move(1, -1, int(self.mdp.roots[0]))])]
        run: list[_Move] = []
        for _ in range(_MAX_TRIES):
            graph.watch.check()
            while pending and (move := next(pending[-1], None)) is None:
                pending.pop()
            if not pending or move is None:
                break
            run[len(pending) - 1 :] = [move]
            nodes, choices = [each.node for each in run], [each.choice for each in run[1:]]
            is_over = (
                move.loop is not None or self.ends[move.node] or len(choices) == self.last_step
            )
            is_last = is_over or len(choices) == self.limit
            lacks_one = needed is not None and not needed[choices].any()
            if lacks_one and (is_last or not leads_there[move.node]):
                continue
            if is_last:
                taken = self.mdp.choice_of(np.array(choices, np.int64))
                return Path(self.mdp.state_of(np.array(nodes)), taken, move.loop, not is_over)
            pending.append(iter(self.ordered(nodes, choices, self._moves(move.node, choices))))
        return None

    def _moves(self, node: int, choices: list[int]) -> list[_Move]:
        graph, harm, step = self.mdp.graph, self.harm, len(choices)
        ahead, moves = self.expected(step + 1), []
        for choice in range(*graph.first_choice[node : node + 2]):
            earned = 0 if harm.is_long_run else harm.worth(self.rewards[[*choices, choice]], None)
            branches = range(*graph.first_branch[choice : choice + 2])
            moves += [
                _Move(graph.probability[branch], choice, int(graph.target[branch]))
                for branch in (branches if self.is_open(step, choice) else ())
                if harm.is_reached(
                    earned + harm.discount ** (step + 1) * ahead[graph.target[branch]]
                )
            ]
        return sorted(moves, key=lambda move: (-move.probability, -ahead[move.node]))


class _Move(NamedTuple):
    probability: float
    choice: int
    node: int
    loop: int | None = None


class _Timed(_Search):
    """For a step bound. It needs each step's values, which the core does not keep."""

    def __init__(
        self, horizon: Horizon, induced: Induced, rules: Rules, harm: Harm, limit: int
    ) -> None:
        super().__init__(horizon.mdp, harm, limit)
        graph, self.last_step = self.mdp.graph, horizon.steps
        pays = graph.has_any(self.rewards != 0) | (horizon.final != 0)
        self.ends = ~graph.kernel.may_reach(pays, graph.all_choices)
        values = harm.sign * horizon.final.astype(np.float64)
        self._values, self._open = {horizon.steps: values}, {}
        for step in reversed(range(horizon.steps)):
            graph.watch.check()
            is_open = induced.open_at(step, rules)
            ahead = np.add.reduceat(
                graph.probability * values[graph.target], graph.first_branch[:-1]
            )
            by_choice = np.where(is_open, self.rewards + ahead, -np.inf)
            values = np.maximum.reduceat(by_choice, graph.first_choice[:-1])
            if step <= limit:
                self._values[step], self._open[step] = values, is_open

    def expected(self, step: int) -> Floats:
        return self._values[step]

    def is_open(self, step: int, choice: int) -> bool:
        return bool(self._open[step][choice])


class _Endless(_Search):
    def __init__(self, mdp: LabelledMdp, harm: Harm, limit: int) -> None:
        if isinstance(harm.objective, RewardToTarget):
            task = reward_until(mdp, harm.objective, harm.direction)
            mdp, self.ends = task.mdp, task.decided
            if mdp.choice is not None:  # The automaton's sinks are no part of a run.
                sinks = mdp.graph.has_any(mdp.choice < 0)
                self.ends = self.ends | mdp.graph.has_any(mdp.graph.kernel.stays_in(sinks))
            values = replace(task, mdp=mdp.from_everywhere()).values()
        else:
            self.ends = np.zeros(mdp.graph.states, np.bool_)
            values = evaluate(mdp.from_everywhere(), harm.objective, harm.direction)
        super().__init__(mdp, harm, limit)
        self._values: Floats = harm.sign * values[VALUE].astype(np.float64)
        self._may_repeat = mdp.graph.kernel.end_components(mdp.graph.spread(~self.ends))[1]

    def expected(self, step: int) -> Floats:
        return self._values

    def ordered(self, nodes: list[int], choices: list[int], moves: list[_Move]) -> list[_Move]:
        """A move back to an earlier node closes a harmful cycle, or else is the last resort."""
        harm, onward, back = self.harm, [], []
        latest = {node: step for step, node in enumerate(nodes)}
        for move in moves:
            if (loop := latest.get(move.node)) is None:
                onward.append(move)
                continue
            taken = [*choices, move.choice]
            rewards = self.rewards[taken]
            if self._may_repeat[taken[loop:]].all() and harm.is_reached(harm.worth(rewards, loop)):
                onward.append(move._replace(loop=loop))
            elif harm.discount < 1 or (rewards[loop:].sum() > 0 and not harm.is_long_run):
                back.append(move)
        return onward + back
