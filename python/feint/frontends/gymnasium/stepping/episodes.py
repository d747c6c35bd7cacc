"""Whole episodes: sampled ones to learn the layout, and real ones to test the model."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from feint.frontends.gymnasium import playing
from feint.frontends.gymnasium.masks import Offer
from feint.frontends.gymnasium.stepping.runner import Arrival, Listing, Runner
from feint.frontends.gymnasium.stepping.stops import Unlisted
from feint.support.errors import ModelError

if TYPE_CHECKING:
    from feint.frontends.gymnasium.stepping.stepper import Stepper

_SETTLING_STEPS, _SETTLING_LENGTH = 120, 40
_REAL_STEPS, _REAL_EPISODES, _REAL_LENGTH = 1000, 100, 200
_RESET_RUNS, _RESET_SAMPLES = 600, 60


def settle(runner: Runner, actions: int) -> None:
    """Learns most of the layout before any state is numbered. It is the same in each process."""
    rng, steps = random.Random(0), 0
    runner.ways.reseed()
    runner.lend()
    while steps < _SETTLING_STEPS:
        arrival = runner.sample(runner.moments.origin, None, 0)
        for now in range(_SETTLING_LENGTH):
            steps += 1
            action = rng.choice(_allowed(runner.showings.facts[arrival.shown].mask, actions))
            try:
                arrival = runner.sample(arrival.core, action, now)
            except ModelError:  # The agent may never take this action here.
                break
            if arrival.truncated or runner.showings.facts[arrival.shown].terminated:
                runner.sample(arrival.core, None, 0)
                break
    try_seed(runner, actions)
    runner.layout.is_settling = False


def try_seed(runner: Runner, actions: int) -> None:
    rng = random.Random(0)
    with _global_generators_kept():
        runner.check_seeded(lambda mask: rng.choice(_allowed(mask, actions)))


def play(stepper: Stepper, env: Any, name: str, taken: Mapping[int, list[int]]) -> None:
    """Real episodes, with the actions that were explored, or with any if none was."""
    rng, steps, space = random.Random(0), 0, env.action_space
    with _global_generators_kept():
        for episode in range(_REAL_EPISODES):
            with playing.quietly():
                first = playing.reset(env, name, None, lambda each: each)
            state = stepper.recognise(first)
            if not episode:
                stepper.check_generators()
            for _ in range(_REAL_LENGTH):
                stepper.poll()
                facts = stepper.facts(state)
                if facts.is_over or (taken and state not in taken):
                    break
                action = rng.choice(taken.get(state) or _allowed(facts.mask, int(space.n)))
                with playing.quietly():
                    result = playing.step(env, name, action + int(space.start), lambda each: each)
                state, steps = stepper.recognise(result, (state, action)), steps + 1
                if result[3]:
                    break
            if steps >= _REAL_STEPS:
                return


def check_resets(runner: Runner, usual: Listing) -> None:
    """An episode must start alike, whatever the one before has left behind."""
    runner.lend()
    cores = runner.moments.novel()
    listed = _RESET_RUNS // max(len(usual.chances), runner.reset_runs)
    for place, core in enumerate(cores[: listed + _RESET_SAMPLES]):
        if not starts_alike(runner, core, usual, is_sampled=place >= listed):
            found = runner.listing(core, None, 0)
            new = [each for each in found.chances if each not in usual.chances]
            slots = _nearest(runner, usual, new[0]) if new else None
            raise _carries(slots or runner.moments.differences(core, runner.moments.origin))


def starts_alike(runner: Runner, core: int, usual: Listing, is_sampled: bool | None = None) -> bool:
    if runner.reset_runs > _RESET_RUNS if is_sampled is None else is_sampled:
        return runner.sample(core, None, 0) in usual.chances
    return runner.listing(core, None, 0).is_like(usual)


def mismatch(runner: Runner, listing: Listing, real: Arrival, action: int | None) -> Unlisted:
    slots = _nearest(runner, listing, real)
    if action is None and slots:
        return _carries(slots)
    call = "reset" if action is None else f"step({action})"
    detail = f"`{slots[0]}`" if slots else "its result"
    return Unlisted(
        f"did something in a real episode that its model lacks: after {call}, {detail} was none "
        "of those listed",
        "It has state or randomness that feint does not see: keep all state in attributes, and "
        "draw from self.np_random",
    )


def _nearest(runner: Runner, listing: Listing, real: Arrival) -> list[str]:
    """The slots in which an arrival differs from the listed one that is most like it."""
    return min((runner.moments.differences(real.core, a.core) for a in listing.chances), key=len)


def _carries(slots: list[str]) -> Unlisted:
    names = " or ".join(f"`{slot}`" for slot in slots[:3]) or "something"
    way_out = "Set it in reset. If it is made on first use, make it in __init__"
    if "PassiveEnvChecker." in names:
        way_out = "Give disable_env_checker=True to the gym.make within it"
    return Unlisted(
        f"carries {names} over from one episode to the next, so its episodes start differently",
        way_out,
        slot=slots[0] if slots else "",
    )


def _allowed(mask: Offer | None, actions: int) -> list[int]:
    flags = mask.allowed if mask else ()
    return [action for action, on in enumerate(flags) if on] or list(range(actions))


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """A program that has seeded them goes on as it would have."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    torch = sys.modules.get("torch")
    tensor = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(tensor)
