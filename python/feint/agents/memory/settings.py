"""The settings that give a policy a memory, held against its network."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from feint.agents.memory.controller import ControllerNetwork
from feint.agents.memory.stack import FrameStack, Stacking
from feint.agents.network import Network
from feint.agents.normalisation import Normalisation
from feint.support.errors import PolicyError, UsageError
from feint.support.spelling import setting


def stacking_of(settings: Mapping[str, Any]) -> Stacking | None:
    if "stack" not in settings and (given := settings.keys() & {"stack_padding", "stack_axis"}):
        raise UsageError(f"{setting(min(given))} needs {setting('stack')}.", argument="stack")
    if settings.get("stack", 1) == 1:
        return None
    if "stack_padding" not in settings:
        raise UsageError(
            f"Say what fills the stack at the start: {setting('stack_padding', 'zeros')} as in "
            f"Stable-Baselines3's VecFrameStack, or {setting('stack_padding', 'first')} as in "
            "Gymnasium's FrameStackObservation.",
            argument="stack_padding",
        )
    return Stacking(settings["stack"], settings["stack_padding"], settings.get("stack_axis"))


def refuse_misfit(network: Network, stacking: Stacking | None, settings: Mapping[str, Any]) -> None:
    if network.stateless_layer and not stacking:  # Over a stack, it may start anew at each step.
        raise PolicyError(
            f"{network.name} has a recurrent layer, {network.stateless_layer}, but no state that "
            "goes in and comes out again. Make it take the state after the observation, and return "
            "the next one after the scores. If it reads a window of frames, give "
            f"{setting('stack')}."
        )
    if "feedback" in settings and not (network.memory and network.inputs and not network.library):
        raise UsageError(
            f"{setting('feedback')} is for a recurrent ONNX file. Leave it out.",
            argument="feedback",
        )
    if stacking and (network.is_table or isinstance(network, ControllerNetwork)):
        raise UsageError(
            f"Only a network takes a stack of frames. Leave out {setting('stack')}, and give a "
            "controller that remembers them.",
            argument="stack",
        )
    if isinstance(network, ControllerNetwork) and settings["stochastic"]:
        raise UsageError(
            f"A controller names one action. Leave out {setting('stochastic', True)}.",
            argument="stochastic",
        )


def scales_whole_stack(network: Network, stacking: Stacking, scaling: Normalisation) -> bool:
    """Whether the frames were stacked first. If they were normalised first, zeros stay zeros."""
    count = max(len(scaling.mean), len(scaling.deviation), len(scaling.limit))
    shape = network.input_shape or network.trained_shape
    if shape is None and count % stacking.frames == 0:
        raise PolicyError(
            f"{network.name} does not state the size of its input, so the {count} means may be for "
            "one frame or for the stack. Export it to ONNX.",
            argument="mean",
        )
    size = math.prod(shape or (0,))
    if count == 1 and size != stacking.frames and stacking.padding == "zeros" and scaling.mean[0]:
        raise PolicyError(
            "A single mean does not say whether the stack's zeros are normalised. Give one for "
            "each value of the stack if they are, and one for each value of a frame if not.",
            argument="mean",
        )
    return count == size


def stacked(
    network: Network, stacking: Stacking, scaling: Normalisation | None
) -> tuple[Network, Normalisation | None]:
    """The network of one frame, and what is left to normalise before it."""
    if scaling and scales_whole_stack(network, stacking, scaling):
        return FrameStack(network, stacking, scaling), None
    return FrameStack(network, stacking, None), scaling
