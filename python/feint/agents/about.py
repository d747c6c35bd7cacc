"""What a result is about: all that decides how the policy acts, beside its weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feint.agents.matching import MatchedPolicy
    from feint.agents.policy import Policy


@dataclass(frozen=True)
class About:
    """The agent that a result holds for. What it does not have is None."""

    policy: str | None = None
    """The policy's name. Without a policy, the result is about every choice of the model."""
    on_disabled: str | None = None
    """The rule for a top action that is not enabled, as in `Policy`."""
    temperature: float | None = None
    """The temperature of the softmax, if the policy is stochastic."""
    mask: str | None = None
    """Where the policy's action mask comes from."""
    shield: str | None = None
    """The name of the shield that the policy is behind."""
    memory: str | None = None
    """What the agent keeps from step to step."""
    normalised: bool = False
    """Whether observations are scaled by a mean and a variance."""
    offsets: str | None = None
    """The kind of offsets under a threat: "whole" for integers, or "real"."""
    tie_tolerance: float | None = None
    pick: str | None = None
    """Is "lowest" if the lowest score wins."""
    activation: str | None = None
    """The activation function that was given for a file that does not store its own."""
    over_reals: bool = False
    """Whether the bounds are proved only for real arithmetic, and not for a float32 runtime."""

    @classmethod
    def of(
        cls,
        policy: Policy | None,
        matched: MatchedPolicy | None,
        tie_tolerance: float | None = None,
    ) -> About:
        """All but `offsets`, which a Result takes from its threat.

        `matched` is None if a limit came before the policy was matched to the model.
        """
        if policy is None:
            return cls()
        mask = "the enabled actions" if (matched or policy).network.mask_size else None
        return cls(
            policy=policy.network.name,
            on_disabled=policy.on_disabled,
            temperature=policy.temperature if policy.stochastic else None,
            mask=(matched.mask if matched else None) or mask,
            memory=policy.network.memory,
            normalised="mean" in policy.settings(),
            tie_tolerance=tie_tolerance or None,
            pick="lowest" if policy.pick == "lowest" else None,
            activation=policy.settings().get("activation"),
        )

    def behind(self, shield: str) -> About:
        return replace(self, shield=shield, memory="the shield's")

    def __str__(self) -> str:
        """One line. The offsets are left to the threat's own."""
        if self.policy is None:
            return "Policy: none, so every choice of the model is open"
        traits = (
            self.on_disabled and f"on-disabled {self.on_disabled}",
            self.temperature and f"stochastic at temperature {self.temperature:g}",
            self.mask and f"masked by {self.mask}",
            self.pick and "lowest score wins",
            self.activation and f"activation {self.activation}",
            self.normalised and "normalised inputs",
            self.over_reals and "the network over the reals",
            self.tie_tolerance and f"ties within {self.tie_tolerance:g}",
            f"memory: {self.memory}" if self.memory else "no memory",
        )
        behind = f" behind the shield {self.shield}" if self.shield else ""
        return f"Policy: {self.policy}{behind} ({', '.join(each for each in traits if each)})"

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}
