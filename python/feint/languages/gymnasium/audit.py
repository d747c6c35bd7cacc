"""Plays an environment, to see whether `reset` and `step` do what its table says.

This is a test and no proof: it plays each entry that it can reach, but some only a few times.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from feint.languages.gymnasium.frequencies import REFUTED, REWARD_TOLERANCE, Entry, Frequencies
from feint.languages.gymnasium.playing import refuse, reset, step
from feint.languages.gymnasium.routes import Routes
from feint.languages.gymnasium.table import Outcome, Table
from feint.languages.gymnasium.toy_text import is_stock

_LEAST_STEPS, _MOST_STEPS, _STEPS_PER_ENTRY, _EPISODE_STEPS = 8000, 40_000, 5, 200
_STEERED_STEPS, _MOST_SEARCHED, _MOST_PASSES = 20_000, 500_000, 40
# An entry is played again while it is more surprising than this.
_DOUBTFUL, _RETEST_STEPS = 2, 5000

# By state, the actions to play there.
Wanted = dict[int, list[int]]


def check_steps(env: Any, name: str, table: Table) -> list[str]:
    """Refuse an environment that leaves its table. A note tells of entries that were not played."""
    player = _Player(env, name, table)
    player.roam()
    player.play(player.least_played(), _STEERED_STEPS)
    if player.frequencies.pooled_surprise() > REFUTED:
        refuse(name, "does not start or move with the probabilities that its table gives")
    player.play(player.doubtful(), _RETEST_STEPS)
    untried = player.played_less(1)
    if not untried:
        return []
    state, action = min((state, min(actions)) for state, actions in untried.items())
    return [
        f"feint could not play {sum(map(len, untried.values())):,} of the reachable entries in the "
        f"table of {name}, such as {_cell(table, state, action)}. "
        "It takes on trust that `step` follows them."
    ]


def _cell(table: Table, state: int, action: int) -> str:
    return f"P[{state + table.first_state}][{action + table.first_action}]"


class _Player:
    def __init__(self, env: Any, name: str, table: Table) -> None:
        self._env, self._name, self._table = env, name, table
        self.frequencies = Frequencies(table)
        self.seen = self.frequencies.seen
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

    def played_less(self, times: int) -> Wanted:
        """By reachable state, the actions that were played less often there."""
        actions, seen = range(len(self._table.actions)), self.seen
        return {
            state: left
            for state in self._reachable
            if (left := [a for a in actions if seen[state, a].total() < times])
        }

    def least_played(self) -> Iterator[Wanted]:
        """Rounds that play each entry once, twice and so on, as `step` may stray only at times."""
        # No more rounds than all the steps could finish.
        affordable = (_MOST_STEPS + _STEERED_STEPS) // (len(self._reachable) + 1) + 1
        return map(self.played_less, range(1, min(_MOST_PASSES, affordable) + 1))

    def doubtful(self) -> Iterator[Wanted]:
        """Rounds of the entries whose outcomes look odd, until they no longer do or are refuted.

        The surprise at wrong odds grows with each play, and that at bad luck does not. A round adds
        a quarter to an entry's plays, so that few rounds are needed.
        """
        self._refute_or_doubt(None)
        entries = [entry for entry in self.seen if entry]
        while entries := [entry for entry in entries if self._refute_or_doubt(entry)]:
            wanted: Wanted = defaultdict(list)
            for state, action in entries:
                wanted[state] += [action] * (1 + self.seen[state, action].total() // 4)
            yield dict(wanted)

    def play(self, rounds: Iterator[Wanted], steps: int) -> None:
        (self._jump if is_stock(self._env.unwrapped) else self._steer)(rounds, steps)

    def _refute_or_doubt(self, entry: Entry) -> bool:
        if (surprise := self.frequencies.surprise(entry)) > REFUTED:
            verb = f"move at {_cell(self._table, *entry)}" if entry else "start"
            refuse(self._name, f"does not {verb} with the probabilities that its table gives")
        return surprise > _DOUBTFUL

    def _jump(self, rounds: Iterator[Wanted], steps: int) -> None:
        """Puts the environment into each state, and finishes every round that it starts.

        Where there are several outcomes, a wrong action often gives one of them too.
        """
        outcomes = self._table.outcomes
        for wanted in rounds:
            if steps <= 0:
                return
            for state, actions in wanted.items():
                for action in actions:
                    if not self.seen[state, action] or len(outcomes[state][action]) > 1:
                        self._start()
                        self._env.unwrapped.s = state
                        self._step(state, action)
                        steps -= 1

    def _steer(self, rounds: Iterator[Wanted], steps: int) -> None:
        """Walks to each state along the table."""
        work, state = _MOST_SEARCHED, None
        for wanted in rounds:
            routes = Routes(self._table, wanted)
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
        self.seen[state, action][outcome] += 1
        return None if ended or cut else outcome.state


def listed_outcome(
    name: str, table: Table, state: int, action: int, result: tuple[Any, Any, Any]
) -> Outcome:
    """The table's outcome that `step` gave as its observation, reward and `terminated`."""
    observation, reward, ended = result
    for each in table.outcomes[state][action]:
        is_same = each.state + table.first_state == observation and each.terminated == ended
        if is_same and math.isclose(each.reward, reward, rel_tol=REWARD_TOLERANCE):
            return each
    refuse(
        name,
        f"does more than its table says: in the state {state + table.first_state}, the action "
        f"{action + table.first_action} led to {observation} with the reward {reward}"
        f"{' and ended the episode' if ended else ''}",
    )
