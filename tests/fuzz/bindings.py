"""Fuzz the extension module: real analyses, in which one call gets a damaged argument.

    python -m tests.fuzz.bindings --seconds 600 --seed 1

Any exception will do. Only the death of the interpreter is a failure.
"""

from contextlib import ExitStack
from unittest import mock

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

import feint
from feint import _core
from feint.engine import bracketing
from tests.analysis.support import LEDGE, model, walker
from tests.fuzz import driver

_NUMBERS = [0, 1, 2, 3, 7, -1, -2, 255, 2**31 - 1, 2**32 - 1, 2**63 - 1, -(2**63), float("nan")]
_QUERIES = ["P=? [ F x=3 ]", "P=? [ F[1,2] x=3 ]", "P=? [ G F x=2 ]", "R=? [ F x>1 ]", "R=? [C<=3]"]
_LOOPING = LEDGE.replace(
    "endmodule", "[] x=2 -> 0.5:(x'=0) + 0.5:(x'=3); [] x=2 -> true; endmodule"
)


def attempt(generator):
    countdown = generator.randrange(generator.choice([10, 40, 120]))

    def tampering(function):
        def call(*arguments, **keywords):
            nonlocal countdown
            countdown -= 1
            return function(
                *_damaged(generator, arguments) if countdown == -1 else arguments, **keywords
            )

        return call

    with ExitStack() as patches:
        for owner, name in _entry_points():
            patches.enter_context(mock.patch.object(owner, name, tampering(getattr(owner, name))))
        patches.enter_context(mock.patch.object(bracketing, "WIDE_FROM", generator.choice([0, 99])))
        try:
            _analyse(generator)
        except Exception:
            return False
    return True


def _entry_points():
    for name, member in vars(_core).items():
        if isinstance(member, type):
            methods = {n for n, m in vars(member).items() if callable(m) and n[0] != "_"}
            yield from ((member, n) for n in sorted(methods | {"__init__"} & set(vars(member))))
        elif callable(member):
            yield _core, name


def _analyse(generator):
    subjects = (
        model(generator.choice([LEDGE, _LOOPING])),
        walker(stochastic=generator.random() < 0.2),
    )
    options = {"threads": 1, "timeout": 0.5, "max_memory": "2G"}
    query, budget = generator.choice(_QUERIES), generator.choice([None, 1])
    if generator.random() < 0.1:
        dynamics = _core.Dynamics(subjects[0].program)
        simulator, states = _core.Simulator(dynamics, [0, 1], 0), dynamics.initial_states()
        for _ in range(4):
            action = 1 if simulator.inspect(states)[0].any() else -1
            states = simulator.step(states, np.array([action]), np.array([5], np.uint64))[0]
    result = feint.verify(*subjects, query, feint.Threat("x", 2), budget=budget, **options)
    result.run()
    feint.replay(*subjects, result.attack(), **options)


def _damaged(generator, value):
    if isinstance(value, np.ndarray) and value.size and generator.random() < 0.7:
        value = value.copy()
        with np.errstate(invalid="ignore"):
            value.flat[generator.randrange(value.size)] = np.array(
                generator.choice(_NUMBERS)
            ).astype(value.dtype)
        return value
    if isinstance(value, np.ndarray):
        return generator.choice([value[:0], value[1:], value.T, value[None], value.repeat(2, 0)])
    if isinstance(value, Struct):
        name = generator.choice(value.__struct_fields__)
        return replace(value, **{name: _damaged(generator, getattr(value, name))})
    if isinstance(value, list | tuple) and value:
        entries, at = list(value), generator.randrange(len(value))
        entries[at : at + 1] = [_damaged(generator, entries[at])] * generator.choice(
            [1] * 8 + [0, 2]
        )
        return getattr(value, "_make", type(value))(entries)
    if callable(value):
        return lambda *arguments: _damaged(generator, value(*arguments))
    return generator.choice([*_NUMBERS, *[None] * (2 if isinstance(value, int) else 20), [], "x"])


if __name__ == "__main__":
    driver.main(attempt)
