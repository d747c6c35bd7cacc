"""Exports a network for verification, and copies the one that is kept to the output file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import nn

from feint.analysis.results import Values
from feint.policies.export import write_policy
from feint.policies.matching import MatchedPolicy
from feint.policies.policy import Policy
from feint.support.errors import LimitError
from feint.support.files import replacing


@contextmanager
def exported(network: nn.Module, matched: MatchedPolicy, threads: int | None) -> Iterator[Policy]:
    """The network as an ONNX file, so that what is verified is what would be written."""
    with TemporaryDirectory(prefix="feint-") as folder:
        path = Path(folder, "candidate.onnx")
        write_policy(network, len(matched.observe), path, matched.settings())
        yield Policy(path, threads=threads)


def keep(candidate: Policy, out: Path) -> None:
    assert candidate.path is not None
    with replacing(out) as scratch:
        scratch.write_bytes(candidate.path.read_bytes())


def value_of(values: Values | None, direction: str) -> float:
    value: float | None = getattr(values, direction, None)
    if value is None:
        raise LimitError("A limit of time, memory or states left the policy without a value.")
    return value
