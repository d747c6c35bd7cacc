"""Plays an environment, to see whether `reset` and `step` do what its table says.

This is a test and no proof: it plays each entry that it can reach, but some only a few times.
"""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from typing import Any

from feint.languages.gymnasium.playing import refuse, reset, step
from feint.languages.gymnasium.routes import Routes
from feint.languages.gymnasium.table import Outcome, Table
from feint.languages.gymnasium.toy_text import is_stock

_LEAST_STEPS, _MOST_STEPS, _STEPS_PER_ENTRY, _EPISODE_STEPS = 8000, 40_000, 5, 200
_STEERED_STEPS, _MOST_SEARCHED, _MOST_PASSES = 20_000, 500_000, 40
# By Hoeffding's inequality, a true frequency strays this far with a chance of 2 exp(−25).
_SURPRISE = 25

# A state and an action, or None for `reset`.
Entry = tuple[int, int] | None


def check_steps(env: Any, name: str, table: Table) -> list[str]:
    """Refuse an environment that leaves its table. A note tells of entries that were not played."""
    player = _Player(env, name, table)
    player.roam()
    if is_stock(env.unwrapped):
        player.jump()
    else:
        player.steer()
    untried = player.played_less(1)
    _check_frequencies(name, table, player.seen)
    if not untried:
        return []
    state, action = min((state, min(actions)) for state, actions in untried.items())
    return [
        f"feint could not play {sum(map(len, untried.values())):,} of the reachable entries in the "
        f"table of {name}, such as P[{state + table.first_state}][{action + table.first_action}]. "
        "It takes on trust that `step` follows them."
    ]


class _Player:
    def __init__(self, env: Any, name: str, table: Table) -> None:
        self._env, self._name, self._table = env, name, table
        self.seen: dict[Entry, Counter[Any]] = defaultdict(Counter)
        self._reachable = sorted({each.state for each in table.reachable() if not each.terminated})

    def roam(self) -> None:
        """Takes the action that was tried least in each state, which covers most of a table."""
        rng, actions = random.Random(0), range(len(self._table.actions))
        tries = [[rng.random() for _ in actions] for _ in self._table.outcomes]
        wanted = _STEPS_PER_ENTRY * len(tries) * len(actions)
        state, left = None, 0
        for _ in range(min(max(wanted, _LEAST_STEPS), _MOST_STEPS)):
            if state is None or not left:
                state, left = self._start(), _EPISODE_STEPS
            action = min(actions, key=tries[state].__getitem__)
            tries[state][action] += 0.5 + rng.random()
            state, left = self._step(state, action), left - 1

    def played_less(self, times: int) -> dict[int, list[int]]:
        """By reachable state, the actions that were played less often there."""
        actions, seen = range(len(self._table.actions)), self.seen
        return {
            state: left
            for state in self._reachable
            if (left := [a for a in actions if seen[state, a].total() < times])
        }

    def jump(self) -> None:
        """Puts the environment into the states of the entries that were played least.

        Where there are several outcomes, a wrong action often gives one of them too.
        """
        steps = _STEERED_STEPS
        for times in range(1, _MOST_PASSES + 1):
            wanted = [
                (state, action)
                for state, actions in self.played_less(times).items()
                for action in actions
                if times == 1 or len(self._table.outcomes[state][action]) > 1
            ]
            for state, action in wanted:
                self._start()
                self._env.unwrapped.s = state
                self._step(state, action)
            if (steps := steps - max(len(wanted), len(self._reachable))) <= 0:
                return

    def steer(self) -> None:
        """Walks to the entries that were played least, as `step` may stray only now and then."""
        steps, work, state = _STEERED_STEPS, _MOST_SEARCHED, None
        for times in range(1, _MOST_PASSES + 1):
            routes = Routes(self._table, wanted := self.played_less(times))
            while wanted and steps and routes.work < work:
                state = self._start() if state is None else state
                action = routes.take(state)
                state, steps = None if action is None else self._step(state, action), steps - 1
            if wanted:
                return
            work -= routes.work

    def _start(self) -> int:
        shown: int = reset(self._env, self._name, None if self.seen[None] else 0)
        if (state := shown - self._table.first_state) not in self._table.initial:
            refuse(self._name, f"can start in {shown}, against its table")
        self.seen[None][state] += 1
        return state

    def _step(self, state: int, action: int) -> int | None:
        """The next state, unless the episode is over."""
        observation, reward, ended, cut = step(
            self._env, self._name, action + self._table.first_action
        )
        outcome = listed_outcome(
            self._name, self._table, state, action, (observation, reward, ended)
        )
        self.seen[state, action][outcome[1:]] += 1
        return None if ended or cut else outcome.state


def listed_outcome(
    name: str, table: Table, state: int, action: int, result: tuple[Any, Any, Any]
) -> Outcome:
    """The table's outcome that `step` gave as its observation, reward and `terminated`."""
    observation, reward, ended = result
    for each in table.outcomes[state][action]:
        is_same = each.state + table.first_state == observation and each.terminated == ended
        if is_same and math.isclose(each.reward, reward, rel_tol=1e-6):
            return each
    refuse(
        name,
        f"does more than its table says: in the state {state + table.first_state}, the action "
        f"{action + table.first_action} led to {observation} with the reward {reward}"
        f"{' and ended the episode' if ended else ''}",
    )


def _check_frequencies(name: str, table: Table, seen: dict[Entry, Counter[Any]]) -> None:
    """Of each outcome, and of all the first outcomes together, all the second ones, and so on."""
    excess: dict[object, float] = defaultdict(float)
    draws: Counter[object] = Counter()
    for entry, counts in seen.items():
        chances: dict[Any, float] = defaultdict(float, {} if entry else table.initial)
        for outcome in table.outcomes[entry[0]][entry[1]] if entry else ():
            chances[outcome[1:]] += outcome.probability
        total = counts.total()
        for place, (result, chance) in enumerate(chances.items() if len(chances) > 1 else ()):
            for key in (entry, place), place:
                excess[key] += counts[result] - chance * total
                draws[key] += total
    if any(2 * excess[key] ** 2 > _SURPRISE * draws[key] for key in draws):
        refuse(name, "does not start or move with the probabilities that its table gives")
