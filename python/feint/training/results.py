"""What `train` reports."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from feint.analysis.results import to_plain


@dataclass(frozen=True)
class TrainResult:
    """What does not apply to the method is None."""

    path: Path
    method: str
    """"dqn", "ppo" or "imitation"."""
    seconds: float
    steps: int | None = None
    episodes: int | None = None
    mean_return: float | None = None
    """Of the policy that was written, over sampled episodes."""
    resumed_at: int | None = None
    """The steps that the checkpoint held."""
    value: float | None = None
    """The verified value of the imitated property under the policy that was written."""
    optimum: float | None = None
    """The value of that property under the optimal scheduler."""

    def to_json(self) -> dict[str, Any]:
        return plain_fields(self)


def plain_fields(result: Any) -> dict[str, Any]:
    fields = asdict(result, dict_factory=_present) | {"path": str(result.path)}
    return {name: to_plain(value) for name, value in fields.items()}


def _present(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}
