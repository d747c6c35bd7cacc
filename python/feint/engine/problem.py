"""What a verb asks of the engine."""

from __future__ import annotations

from fractions import Fraction
from typing import Literal

from msgspec import Struct

from feint.agents.agent import Agent
from feint.channels.channel import Channel
from feint.ir.program import Program
from feint.ir.query import Query
from feint.support.choices import Harm

Task = Literal["solve", "sample", "replay", "build", "shield", "harden"]


class Problem(Struct, frozen=True, eq=False):
    """A closed loop, and a question about it."""

    world: Program
    channel: Channel
    agent: Agent | None
    """With none, every choice of the world is left open."""
    query: Query | None
    """None if it is about the model itself."""
    task: Task = "solve"
    alpha: Fraction | None = None
    """The greatest impact that is still robust."""
    harm: Harm | None = None
    """The one direction to judge, if the user or a threshold has named it."""
    wants_values: bool = False
    """Whether to go on to the values, at any size, once one run has broken the threshold."""
