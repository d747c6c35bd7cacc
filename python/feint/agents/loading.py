"""From what a user brings to a `Network`. Each reader is imported only when it is needed."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from feint.agents.network import Network, first_line
from feint.agents.tables.files import NPY, PICKLE_SUFFIXES, TEXT_SUFFIXES
from feint.support.errors import FeintError, PolicyError, UsageError
from feint.support.extras import require
from feint.support.files import reading

_OLD_TORCH = b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # how torch.save began before version 1.6


def load(
    source: Any,
    provider: str | None,
    threads: int | None,
    activation: str | None,
    feedback: Sequence[str] | None = None,
) -> Network:
    if isinstance(source, Path):
        try:
            with reading(source, "policy") as file:
                return _from_file(file, source, provider, threads, activation, feedback)
        except (FeintError, MemoryError):
            raise
        except Exception as error:  # a damaged file can fail anywhere in protobuf or torch
            raise PolicyError(
                f"Can't load the policy {source}: {first_line(error)} "
                "(is it damaged? Export it again)."
            ) from error
    if provider is not None:
        raise UsageError("A provider runs ONNX files. Export the policy, or leave it out.")
    return _from_object(source)


def _from_object(source: Any) -> Network:
    from feint.agents.formats.table_network import TableNetwork
    from feint.agents.function_network import FunctionNetwork
    from feint.agents.memory.controller import ControllerNetwork, is_controller
    from feint.agents.tables.table import Table, from_array

    if isinstance(source, np.ndarray):
        source = from_array(np.array(source), "A table")
    if isinstance(source, Table):
        return TableNetwork(source, "the table")
    if is_controller(source):
        return ControllerNetwork(source)
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from feint.agents.torch.network import TorchNetwork
        from feint.agents.torch.recurrent import RecurrentModule, takes_state

        return RecurrentModule(source) if takes_state(source) else TorchNetwork(source)
    if not callable(source):
        raise UsageError(
            "A policy is a file, a NumPy array, a torch.nn.Module, a function or a controller, not "
            f"a {type(source).__name__}. For a Stable-Baselines3 model, give its .policy or its "
            ".zip."
        )
    return FunctionNetwork(source)


def _from_file(
    file: IO[bytes],
    path: Path,
    provider: str | None,
    threads: int | None,
    activation: str | None,
    feedback: Sequence[str] | None,
) -> Network:
    suffix = path.suffix.lower()
    if suffix in (*TEXT_SUFFIXES, ".npy", ".npz"):  # It may be too large to hold twice.
        return _table(file, path)
    content = file.read()
    may_be_torch = content.startswith((b"PK\x03\x04", _OLD_TORCH))
    is_pickle = suffix in PICKLE_SUFFIXES and not may_be_torch
    if is_pickle or content.startswith(NPY) or (suffix == ".json" and b'"layers"' not in content):
        return _table(content, path)

    from feint.agents.onnx.file import parse_onnx
    from feint.agents.onnx.recurrent import onnx_network

    read = parse_onnx
    if may_be_torch and suffix not in (".xlsx", ".ods"):
        require("torch", "Reading a Stable-Baselines3 agent or a state_dict", "torch")
        from feint.agents.formats.sb3 import is_agent, load_sb3
        from feint.agents.formats.state_dict import read_state_dict

        if content.startswith(b"PK") and is_agent(content):
            return load_sb3(content, path, provider, threads, activation)
        read = partial(read_state_dict, activation=activation)
    elif suffix in (".nnet", ".jani2nnet", ".json") and not content.startswith(b"version https:"):
        from feint.agents.formats import mogym, nnet

        read = {".nnet": nnet.read_nnet, ".json": mogym.read_mogym}.get(suffix, nnet.read_interface)
    return onnx_network(read(content, path), provider, threads, feedback)


def _table(content: bytes | IO[bytes], path: Path) -> Network:
    from feint.agents.formats.table import read_table
    from feint.agents.formats.table_network import TableNetwork

    return TableNetwork(read_table(content, path), str(path))
