"""Which policies obey the action mask of a Gymnasium environment, and the model under it."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from feint.agents.network import Network
from feint.ir.program import ActionMask, Node, Op, Program, Type
from feint.support.errors import PolicyError, UsageError
from feint.support.spelling import setting

if TYPE_CHECKING:
    from feint.agents.policy import Policy
    from feint.frontends.gymnasium.masks import Offer

_Mask = TypeVar("_Mask", ActionMask, "Offer")


def obeys_mask(policy: Policy, network: Network) -> bool:
    return bool(policy.settings().get("mask", network.trained_masked or network.mask_size))


def usable(mask: _Mask | None, network: Network, environment: str) -> _Mask:
    """The mask that an environment offers to a network which needs one."""
    if mask is None:
        raise PolicyError(
            f"{network.name} acts under an action mask, but {environment} has no action_masks(), "
            'and no "action_mask" in the info of reset and step. Give the environment as the agent '
            "trained in it, with its wrapper such as ActionMasker. If every action is allowed, add "
            f"{setting('mask', False)}.",
            argument="mask",
        )
    if mask.problem:
        raise PolicyError(
            f"{network.name} acts under an action mask, but {mask.source} of {environment} "
            f"{mask.problem}. Correct it, or add {setting('mask', False)} if the agent plays "
            "without it.",
            argument="mask",
        )
    return mask


def mask_source(policy: Policy, network: Network, program: Program) -> str | None:
    """The environment's mask, if the policy obeys one. Other models have their enabled actions."""
    if program.environment is None or not obeys_mask(policy, network):
        return None
    mask = usable(program.environment.mask, network, program.source)
    if policy.on_disabled == "stop":
        raise UsageError(
            f"{program.source} does not stop at a masked action. Leave out "
            f"{setting('on_disabled', 'stop')}.",
            argument="on_disabled",
        )
    return mask.source


def with_mask(program: Program) -> Program:
    """`program` with the masked actions disabled. Its nodes and commands keep their indices."""
    if (environment := program.environment) is None or environment.mask is None:
        return program
    allowed, first = environment.mask.allowed, len(program.nodes)
    guards = (Node(Op.AND, Type.BOOL, (c.guard, allowed[c.action])) for c in program.commands)
    return replace(
        program,
        nodes=(*program.nodes, *guards),
        commands=tuple(c._replace(guard=at) for at, c in enumerate(program.commands, first)),
        environment=environment._replace(mask=None),
    )
