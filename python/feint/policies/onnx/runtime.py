"""ONNX Runtime sessions."""

from __future__ import annotations

import os
from typing import Any

from feint.policies.onnx.graph import Graph
from feint.support.errors import PolicyError, suggestion

# Its official builds report usage to their maker unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

CPU = "CPUExecutionProvider"
_SUFFIX = "ExecutionProvider"

Session = Any


def resolve_provider(provider: str | None) -> str:
    """The full name of an installed execution provider, given in full or as in "cuda"."""
    if provider is None:
        return CPU
    # Every build lists Azure's, which only calls remote services and leaves the rest to the CPU.
    available = [p for p in onnxruntime.get_available_providers() if p != f"Azure{_SUFFIX}"]
    for name in available:
        if provider.strip().lower() in (name.lower(), name.removesuffix(_SUFFIX).lower()):
            return str(name)
    raise PolicyError(
        f"The execution provider '{provider}' is not available in this ONNX Runtime."
        f"{suggestion('', available)} For CUDA, install onnxruntime-gpu in place of onnxruntime."
    )


def open_session(content: bytes, provider: str, threads: int | None) -> Session:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or _usable_cores()
    # Between two batches the cores belong to the explorer.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if provider != CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    # TF32 keeps 10 bits of each factor, which changes actions.
    tuning = {"use_tf32": "0"} if provider == f"CUDA{_SUFFIX}" else {}
    session = onnxruntime.InferenceSession(
        content, options, providers=[(provider, tuning)], enable_fallback=False
    )
    if provider not in session.get_providers():
        raise PolicyError(f"{provider} did not start. Check its drivers, or leave out --provider.")
    return session


def open_probe(graph: Graph) -> Session:
    """A session for a few trial runs."""
    return open_session(graph.model.SerializeToString(), CPU, 1)


def _usable_cores() -> int:
    # ONNX Runtime's default counts the machine's cores, also those denied to this process.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
