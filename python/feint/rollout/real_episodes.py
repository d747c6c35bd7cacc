"""Plays an attack in a real Gymnasium environment, and estimates its property from that.

Each episode becomes a path that ends in a cycle, and the solver evaluates the property on those
paths. So every kind of property is judged as it is on the model.
"""

from __future__ import annotations

import bisect
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from feint import _core
from feint.channels.attack import Attack
from feint.engine.explorer import Explorer
from feint.frontends.gymnasium import playing
from feint.frontends.model import Model
from feint.ir.query import Query, RewardObjective, SteadyState
from feint.ir.ranges import Range, step_range
from feint.results.result import Estimate
from feint.rollout.episodes import play
from feint.rollout.interval import estimate_from, note_open_ends, run_range
from feint.rollout.live_attack import LiveAttack
from feint.solver.problem import UNCONTROLLED, SparseModel
from feint.solver.solve import solve
from feint.support.checks import whole_number
from feint.support.errors import UsageError
from feint.support.spelling import setting

MAX_STEPS = 2000
"""Where an episode is cut off, if the property has no bound on steps."""
_PRECISION = 1e-6
_FALSE_ALARM = 1e-3
"""The chance at most that episodes refute a value which is right."""


class _Step(NamedTuple):
    atoms: tuple[int, ...]
    rewards: tuple[float, ...]


class _Lasso(NamedTuple):
    stem: list[_Step]
    cycle: tuple[_Step, ...]
    is_cut: bool = False


def observe(
    model: Model,
    explorer: Explorer,
    query: Query,
    attack: Attack,
    replayed: float | None,
    episodes: int,
    seed: int,
) -> tuple[Estimate, bool]:
    """The estimate, and whether it refutes the value that was `replayed` in the model."""
    episodes = whole_number(episodes, "episodes", 1)
    seed = whole_number(seed, "seed", 0, 2**62)
    if query.filter or query.for_each_start:
        raise UsageError(
            "A real environment draws its own initial state, so its episodes can't estimate a "
            "filter."
        )
    live = LiveAttack(model, attack, tuple(each.name for each in explorer.agent.memory))
    if model.env is None:
        raise UsageError(f"This copy of {model.name} has no environment to play in.")
    player = _Player(model.env, live, explorer, query, seed)
    with explorer.log.activity("playing episodes"), _seeded_globals(seed):
        sparse, starts = _chain(player.episodes(episodes), player.scope.atoms, player.scope.rewards)
    solution = solve(
        sparse, query.objective, attack.direction, watch=explorer.watch, method=explorer.method
    )
    value, lower, upper = (
        each[0, starts] for each in (solution.value, solution.lower, solution.upper)
    )
    is_known = np.isclose(lower, upper, _PRECISION, _PRECISION)
    lower, upper = np.where(is_known, value, lower), np.where(is_known, value, upper)
    found = estimate_from(lower, upper, _range_of(query))
    note_open_ends(found.low, found.high, explorer.log)
    if cut := int((~is_known).sum()):
        explorer.log.note(
            f"After {MAX_STEPS:,} steps, {cut:,} of the episodes were still open.", kind="open"
        )
    if player.truncated:
        explorer.log.note(
            f"The environment's time limit ended {len(player.truncated):,} of the episodes, which "
            "count as they stood then. The model has no such limit: to ask about those episodes, "
            f"bound the property by {min(player.truncated):,} steps.",
            kind="assumption",
        )
    if replayed is None:
        return found, False
    # One episode that never reaches its target makes a mean reward infinite.
    is_infinite = np.isposinf(lower).any() and np.isfinite(replayed)
    if _fits(found, replayed, attack) and not is_infinite:
        return found, False
    wide = estimate_from(lower, upper, _range_of(query), risk=_FALSE_ALARM / 2)
    is_refuted = bool(is_infinite) or not _fits(wide, replayed, attack)
    explorer.log.note(
        f"The real episodes refute the value {replayed:.7g} that the attack has in the model."
        if is_refuted
        else "The replayed value lies just outside the interval of the real episodes, as it does "
        f"by chance one time in twenty. Raise {setting('episodes')} to tell."
    )
    return found, is_refuted


def _fits(found: Estimate, replayed: float, attack: Attack) -> bool:
    """An attack that is one run has only a bound, which the real value may go beyond."""
    slack = _PRECISION * max(1, min(abs(replayed), 1e300))
    beyond = attack.direction if attack.run else None
    return (beyond == "max" or found.low - slack <= replayed) and (
        beyond == "min" or replayed <= found.high + slack
    )


def _range_of(query: Query) -> Range | None:
    """What an episode can be worth; None if that is 0 or 1."""
    objective = query.objective
    if not isinstance(objective, RewardObjective):
        return (0.0, 1.0) if isinstance(objective, SteadyState) else None
    return run_range(objective, step_range(query.program, objective.structure))


def _as_it_is(observation: Any) -> Any:
    return observation


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """An environment may draw from these, and not from the generator that `reset` seeds."""
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


class _Player:
    def __init__(
        self, env: Any, live: LiveAttack, explorer: Explorer, query: Query, seed: int
    ) -> None:
        self.env, self.live, self._explorer, self._seed = env, live, explorer, seed
        self._random = np.random.default_rng(seed)
        self.scope, self.actions = explorer.scope(query.objective), explorer.controlled
        self.steady_from = np.inf if explorer.is_stochastic else live.attack.steady_from
        """From this step on, the same situation always leads to the same action."""
        self._lottery, self.atoms = cache(self._new_lottery), cache(self._new_atoms)
        self.rewards, self._entered = cache(self._new_rewards), cache(self._new_entered)
        self.truncated: list[int] = []
        """The lengths of the episodes that a time limit ended while the property was open."""
        self.is_endless = False
        """Whether an episode has lasted as long as any is played, so that no time limit counts."""

    def episodes(self, count: int) -> Iterator[_Lasso]:
        for ended in play([map(self._start, range(count))], self._choose):
            yield from (episode.lasso for episode in ended if episode.lasso)

    def _start(self, number: int) -> _Episode:
        self._explorer.watch.check()
        seed = None if number else self._seed
        self._memory = tuple(variable.initial for variable in self._explorer.agent.memory)
        with playing.quietly():
            first = playing.reset(self.env, self.live.name, seed, _as_it_is)
        self.live.start(first, self.memory_in)
        return _Episode(self)

    def memory_in(self, state: tuple[int, ...]) -> tuple[int, ...]:
        return self._entered(state + self._memory)[len(state) :] if self._memory else ()

    def _choose(self, _: list[_Episode]) -> list[int]:
        """The agent's choice under the attack, in the one episode that is running."""
        sums, outcomes = self._lottery(self.live.valuation, tuple(self.live.offset.items()))
        drawn = bisect.bisect(sums, self._random.random()) if len(sums) > 1 else 0
        action, self._memory = outcomes[drawn]
        return [action]

    def _new_lottery(
        self, state: tuple[int, ...], offset: tuple[tuple[str, int], ...]
    ) -> tuple[list[float], list[tuple[int, tuple[int, ...]]]]:
        """The running sums of the probabilities, and each outcome's action and next memory."""
        batch, bent = self._explorer.batch(np.array([state])), dict(offset)
        controller, is_whole = self._explorer.controller, self.live.attack.threat.is_plain
        assert controller is not None
        row = [bent.get(name, 0) for name in controller.features]
        offsets = np.array([row], np.int64 if is_whole else np.float64)
        found = self._explorer.agent.react(batch, offsets, controller.channel.on_inputs)
        sums = np.ones(1) if found.probability is None else found.probability[0].cumsum()
        memories = map(tuple, found.memory[0].tolist())
        return list(sums / sums[-1]), list(zip(found.action[0].tolist(), memories, strict=True))

    def _new_entered(self, state: tuple[int, ...]) -> tuple[int, ...]:
        assert self._explorer.controller is not None
        return tuple(self._explorer.controller.entered(np.array([state]))[0].tolist())

    def _new_atoms(self, state: tuple[int, ...]) -> tuple[int, ...]:
        states = np.array([state])
        return tuple(int(self._explorer.holds(node, states)[0]) for node in self.scope.atoms)

    def _new_rewards(self, state: tuple[int, ...], choice: int) -> tuple[float, ...]:
        dynamics = self._explorer.dynamics
        simulators = (_core.Simulator(dynamics, self.actions, each) for each in self.scope.rewards)
        return tuple(float(each.step([state], [choice], [0])[1][0]) for each in simulators)


class _Episode:
    """Ends once the property is decided, the environment stops, or the episode repeats itself."""

    def __init__(self, player: _Player) -> None:
        self._player = player
        self._steps: list[_Step] = []
        self._seen_at: dict[object, int] = {}
        """The step at which each situation first arose, since chance last had a part."""
        self._cycle: _Lasso | None = None
        self.lasso = self._ending(is_truncated=False)

    @property
    def is_over(self) -> bool:
        return self.lasso is not None

    def step(self, action: int) -> None:
        player, steps, live = self._player, self._steps, self._player.live
        here, taken = live.valuation, player.actions[action]
        # If a situation recurs with no random step in between, it will recur for ever.
        situation = here, live.episode.mode, live.episode.spent, tuple(live.offset.items())
        first = self._seen_at.setdefault(situation, len(steps))
        if first < len(steps) and not self._cycle:
            self._cycle = _Lasso(steps[:first], tuple(steps[first:]))
        if len(steps) < player.steady_from or not live.rows.is_certain(live.state, taken):
            self._seen_at.clear()
        with playing.quietly():
            result = playing.step(player.env, live.name, taken + live.first_action, _as_it_is)
        live.advance(taken, result, player.memory_in)
        # The environment's own structure is the first. Others, such as time, are derived.
        rewards = zip(player.scope.rewards, player.rewards(here, action), strict=True)
        steps.append(_Step(player.atoms(here), tuple(r if s else result[1] for s, r in rewards)))
        self.lasso = self._ending(is_truncated=result[3])

    def _ending(self, is_truncated: bool) -> _Lasso | None:
        player, steps, scope = self._player, self._steps, self._player.scope
        here, is_terminated = player.live.valuation, player.live.is_over
        is_over = is_terminated or player.atoms(here) in scope.decided_by
        is_last = len(steps) == (MAX_STEPS if scope.horizon is None else scope.horizon)
        player.is_endless |= is_last and not is_truncated
        if is_truncated and not (is_over or len(steps) == scope.horizon):
            player.truncated.append(len(steps))
            is_over = True
        if not is_over and self._cycle and player.is_endless:
            return self._cycle
        if not (is_over or is_last):
            return None
        rewards = player.rewards(here, -1) if is_terminated else (0.0,) * len(scope.rewards)
        last = _Step(player.atoms(here), rewards)
        return _Lasso(steps, (last,), not is_over and scope.horizon is None)


def _chain(
    lassos: Iterator[_Lasso], atoms: tuple[int, ...], structures: tuple[int, ...]
) -> tuple[SparseModel, Any]:
    """The paths as one chain in which equal endings are shared, and each one's initial state."""
    numbers: dict[object, int] = {}
    rows: list[tuple[_Step, int, bool]] = []
    firsts = []
    for stem, cycle, is_cut in lassos:
        if (state := numbers.setdefault((cycle, is_cut), len(rows))) == len(rows):
            rows += [(step, state + (at + 1) % len(cycle), is_cut) for at, step in enumerate(cycle)]
        for step in reversed(stem):
            following, state = state, numbers.setdefault((step, state), len(rows))
            if state == len(rows):
                rows.append((step, following, False))
        firsts.append(state)
    steps, targets, frontier = zip(*rows, strict=True)
    initial, starts = np.unique(firsts, return_inverse=True)
    holds = np.array([step.atoms for step in steps], bool).T.copy()
    rewards = np.array([step.rewards for step in steps], np.float64).T.copy()
    one_each = np.arange(len(rows) + 1, dtype=np.int64)
    sparse = SparseModel(
        *(one_each, one_each, np.array(targets, np.uint32), np.ones(len(rows))),
        initial=initial.astype(np.uint32),
        frontier=np.array(frontier),
        atoms=dict(zip(atoms, holds, strict=True)),
        decision=np.full(len(rows), UNCONTROLLED, np.int32),
        costly=np.zeros(len(rows), bool),
        reward=rewards[0] if structures else None,
        other_rewards=dict(zip(structures, rewards, strict=True)),
    )
    return sparse, starts
