"""ONNX Runtime sessions."""

from __future__ import annotations

import ctypes
import os
import re
import threading
import weakref
from typing import Any

from feint.agents.network import Array, first_line
from feint.agents.onnx.graph import Graph
from feint.support.errors import PolicyError, suggestion

# Its official builds report usage to their maker unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from feint.support.resources import available_cores
from feint.support.spelling import setting

CPU = "CPUExecutionProvider"
_SUFFIX = "ExecutionProvider"
_SHORT_RUN = 2**27
"""Input values times the model's bytes, up to which a run is over before threads could help."""
_TOO_NEW = re.compile(r"Opset \d+(?= is under development)|(?<=Unsupported model )IR version: \d+")


class Session:
    """A serialised model, which ONNX Runtime loads on its first run in each process."""

    def __init__(
        self, content: bytes, name: str, provider: str = CPU, threads: int | None = 1
    ) -> None:
        self._content, self._name, self._provider, self._threads = content, name, provider, threads
        self._lock = threading.Lock()
        self._loaded: dict[int | None, Any] = {}
        """By the number of threads, which ONNX Runtime fixes as it loads."""
        _SESSIONS.add(self)

    @classmethod
    def of(cls, graph: Graph, name: str = "the policy") -> Session:
        """A session for a few trial runs."""
        return cls(graph.model.SerializeToString(), name)

    def with_threads(self, threads: int) -> Session:
        return Session(self._content, self._name, self._provider, threads)

    def run(self, outputs: list[str] | None, feed: dict[str, Array]) -> list[Array]:
        work = len(self._content) * sum(values.size for values in feed.values())
        threads = 1 if work <= _SHORT_RUN and self._provider == CPU else self._threads
        results: list[Array] = (self._loaded.get(threads) or self._load(threads)).run(outputs, feed)
        return results

    def _load(self, threads: int | None) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # ONNX Runtime's default counts the machine's cores, also those denied to this process.
        options.intra_op_num_threads = threads or available_cores()
        # Between two batches the cores belong to the explorer.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # TF32 keeps 10 bits of each factor, which changes actions.
        tuning = {"use_tf32": "0"} if self._provider == f"CUDA{_SUFFIX}" else {}
        with self._lock:
            try:
                loaded = self._loaded.get(threads) or onnxruntime.InferenceSession(
                    self._content, options, [(self._provider, tuning)], enable_fallback=False
                )
            except Exception as error:  # ONNX Runtime's errors share no base class
                if version := _TOO_NEW.search(str(error)):
                    raise PolicyError(
                        f"{self._name} is newer ({version[0]}) than ONNX Runtime "
                        f"{onnxruntime.__version__} supports. Update onnxruntime, or save the "
                        "network in an older version of ONNX, such as opset 17 with IR version 8."
                    ) from error
                raise PolicyError(
                    f"ONNX Runtime can't load {self._name} on {self._provider}: {first_line(error)}"
                ) from error
            if self._provider not in loaded.get_providers():
                raise PolicyError(
                    f"{self._provider} did not start. Check its drivers, or leave out "
                    f"{setting('provider')}.",
                    argument="provider",
                )
            self._loaded[threads] = loaded
        return loaded

    def _abandon(self) -> None:
        """Freeing the parent's session would wait for threads that a forked child lacks."""
        for loaded in self._loaded.values():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(loaded))
        self._loaded, self._lock = {}, threading.Lock()


_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


def _abandon_sessions() -> None:
    for session in _SESSIONS:
        session._abandon()


os.register_at_fork(after_in_child=_abandon_sessions)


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
