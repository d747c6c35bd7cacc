"""How a policy is wired to the model of a Gymnasium environment, which defines the orders."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from feint.model.program import Environment
from feint.policies.network import Network
from feint.support.errors import PolicyError


def observation_of(network: Network, environment: Environment) -> list[str] | None:
    """The state's number or its one-hot code, if the network takes just one of the two."""
    forms = [["s"], one_hot(environment)]
    if network.input_shape is not None:
        fitting = [form for form in forms if len(form) == math.prod(network.input_shape)]
    else:
        fitting = [form for form in forms if _runs(network, len(form), environment)]
    return fitting[0] if len(fitting) == 1 else None


def one_hot(environment: Environment) -> list[str]:
    return [f"s={state}" for state in environment.states]


def _runs(network: Network, size: int, environment: Environment) -> bool:
    """A module or a function tells what it takes only by running."""
    sample = np.eye(1, size) if size > 1 else np.array([[environment.states[0]]])
    with contextlib.suppress(PolicyError):
        return len(network.scores(sample)[0]) == environment.actions
    return False
