"""From the id of an environment and `--const` to the arguments of `gymnasium.make`."""

from __future__ import annotations

import contextlib
import inspect
import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from feint.frontends.gymnasium.arguments import split, value_of
from feint.frontends.gymnasium.stepping.patches import global_draws
from feint.ir.constants import Constants
from feint.support.errors import FeintError, UsageError, suggestion


@contextlib.contextmanager
def making(env_id: str) -> Iterator[None]:
    """Registers the environment, for a block that makes it. Its errors become a `UsageError`."""
    try:
        # What it prints must not end up in a result that is piped on.
        with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
            _register(env_id)
            warnings.filterwarnings("ignore", ".*is out of date")  # The error says the same.
            yield
    except FeintError:
        raise
    except Exception as error:  # A user's module or constructor can raise anything.
        raise UsageError(
            f"Can't make the environment '{env_id}': {type(error).__name__}: {error}"
        ) from error


@contextlib.contextmanager
def noticing_draws(env_id: str) -> Iterator[Callable[[], bool]]:
    """For a block that makes the environment. The function tells whether it has drawn from the
    global generators so far, or has made one that has no seed."""
    with contextlib.suppress(gym.error.Error):  # `make` has the better message.
        _creator(env_id)  # What its module does on import is done only once.
    before, unseeded = _global_states(), list[object]()

    def seed(generator: random.Random, a: Any = None, *rest: Any, **named: Any) -> None:
        unseeded.extend([generator] * (a is None))
        usual_seed(generator, a, *rest, **named)

    def entropy(bits: int) -> int:
        unseeded.append(bits)
        return int(usual_entropy(bits))

    kind: Any = random.Random
    module: Any = np.random.bit_generator
    usual_seed, usual_entropy = kind.seed, module.randbits
    kind.seed, module.randbits = seed, entropy
    try:
        yield lambda: bool(unseeded) or _global_states() != before
    finally:
        kind.seed, module.randbits = usual_seed, usual_entropy


def _global_states() -> object:
    return pickle.dumps((random.getstate(), np.random.get_state())), global_draws()


def _creator(env_id: str) -> Any:
    creator = gym.spec(env_id.rpartition(":")[2]).entry_point
    return gym.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator


def arguments_for(env_id: str, constants: Constants) -> tuple[dict[str, Any], dict[str, str]]:
    """The values that the environment takes, and the other constants. They may be a property's."""
    if not (given := split(constants)):
        return {}, {}
    name, known = env_id.rpartition(":")[2], inspect.signature(_creator(env_id)).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in known.values())
    values = {key: value_of(given.pop(key)) for key in list(given) if takes_any or key in known}
    usual = {key: each.default for key, each in known.items()} | gym.spec(name).kwargs
    for key, value in values.items():
        # To Python, "no" and "off" are true.
        if isinstance(usual.get(key), bool) and value not in (True, False, None):
            raise UsageError(f"The argument {key} of {name} is true or false, not {value!r}.")
    for key in given:
        if (hint := suggestion(key, known)).endswith("?"):
            raise UsageError(f"The environment {name} has no argument {key!r}.{hint}")
    return values, given


def _register(env_id: str) -> None:
    if module := env_id.rpartition(":")[0]:
        # `python` looks in the current folder, but a command such as `feint` does not. It stays on
        # the path, as the module may name an entry point beside it.
        if find_spec(module.partition(".")[0]) is None and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        __import__(module)
    elif env_id not in gym.registry and find_spec("ale_py"):
        import ale_py  # Registers the games.

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
