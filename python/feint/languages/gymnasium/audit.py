"""Plays an environment, to see whether `reset` and `step` do what its table says.

This is a test and no proof: it finds what happens within some thousands of steps.
"""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from typing import Any, NoReturn

from feint.languages.gymnasium.table import Outcome, Table
from feint.support.errors import ModelError

_LEAST_STEPS, _MOST_STEPS, _STEPS_PER_ENTRY, _EPISODE_STEPS = 8000, 40_000, 5, 200
# By Hoeffding's inequality, a true frequency strays this far with a chance of 2 exp(−25).
_SURPRISE = 25

# A state and an action, or None for `reset`.
Entry = tuple[int, int] | None


def refuse(name: str, why: str) -> NoReturn:
    raise ModelError(
        f"The environment {name} {why}, so feint can prove nothing about it. To attack an agent "
        "in it without a proof, use: feint attack ENV_ID AGENT."
    )


def check_steps(env: Any, name: str, table: Table) -> None:
    """Takes the action that was tried least in each state, which soon covers the table."""
    rng, actions = random.Random(0), range(len(table.actions))
    seen: dict[Entry, Counter[Any]] = defaultdict(Counter)
    tries = [[rng.random() for _ in actions] for _ in table.outcomes]
    wanted = _STEPS_PER_ENTRY * len(table.outcomes) * len(actions)
    left = 0
    for turn in range(min(max(wanted, _LEAST_STEPS), _MOST_STEPS)):
        if not left:
            state, left = env.reset(seed=None if turn else 0)[0] - table.first_state, _EPISODE_STEPS
            if state not in table.initial:
                refuse(name, f"can start in {state + table.first_state}, against its table")
            seen[None][state] += 1
        action = min(actions, key=tries[state].__getitem__)
        tries[state][action] += 0.5 + rng.random()
        observation, reward, ended, cut, _ = env.step(action + table.first_action)
        outcome = listed_outcome(name, table, state, action, (observation, reward, ended))
        seen[state, action][outcome[1:]] += 1
        state, left = outcome.state, 0 if ended or cut else left - 1
    _check_frequencies(name, table, seen)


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
