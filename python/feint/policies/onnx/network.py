"""A policy in an ONNX file, run by ONNX Runtime."""

from __future__ import annotations

import copy
import threading
from typing import TYPE_CHECKING

import numpy as np

from feint.policies.network import Array, Network, first_line
from feint.policies.onnx import batching
from feint.policies.onnx.file import OnnxFile
from feint.policies.onnx.heads import Head, find_head, refuse_random
from feint.policies.onnx.inputs import discrete_columns, read_layout, widen_inputs
from feint.policies.onnx.runtime import Session, open_probe, open_session, resolve_provider
from feint.policies.onnx.schema import declared_shape
from feint.support.errors import PolicyError
from feint.support.extras import require

if TYPE_CHECKING:
    import torch

_SAMPLE_ROWS = 13


class OnnxNetwork(Network):
    def __init__(
        self, file: OnnxFile, *, provider: str | None = None, threads: int | None = None
    ) -> None:
        super().__init__()
        self.name, self.digest = file.name, file.digest
        self.metadata = {entry.key: entry.value for entry in file.graph.model.metadata_props}
        self.weight_files = file.weight_files
        self.content = file.content
        """The model as it was given, with all of its weights inside."""
        self._provider, self._threads = resolve_provider(provider), threads
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._by_threads = {threads: self}
        self._graph, self._runnable, self._is_batched = file.graph, file.content, True

        head = find_head(file.graph, self.name)
        self.samples, self.classes = head.samples, head.classes
        self._layout = read_layout(file.graph, self.name)
        only_scores = [output.name for output in file.graph.outputs] == [head.scores]
        if only_scores and self._is_ready():
            self._adopt_layout()
            declared = declared_shape(file.graph.outputs[0]) or ()
            self.action_count = declared[1] if len(declared) == 2 and declared[1] > 0 else None
        else:
            self._adapt(head)

    def with_threads(self, threads: int) -> Network:
        with self._lock:
            if threads not in self._by_threads:
                twin = self._by_threads[threads] = copy.copy(self)
                twin._threads, twin._session = threads, None
            return self._by_threads[threads]

    def to_torch(self) -> torch.nn.Module:
        require("torch", "A gradient of the policy", "torch")
        from feint.policies.torch.graph import convert

        if self.input_shape is None:
            raise self._unknown_size()
        sample, scores = self._sample(self._open())
        return convert(self._graph, self._layout, self._is_batched, sample, scores, self.name)

    def _is_ready(self) -> bool:
        """Whether the file can be run just as it is."""
        shape = declared_shape(self._graph.inputs[0])
        is_free = not shape or shape[0] == -1
        return is_free and batching.is_plain(self._graph, self._layout)

    def _adopt_layout(self) -> None:
        self.inputs = self._layout.inputs
        self.takes_float32 = all(entry.dtype == np.float32 for entry in self.inputs)
        if all(-1 not in entry.shape for entry in self.inputs):
            self.input_shape = self._layout.shape

    def _adapt(self, head: Head) -> None:
        """Cut the graph off at its scores, and give it a batch axis where that is safe."""
        original = self._graph.cut([head.scores, head.final])
        refuse_random(original, self.name)
        self._layout = widen_inputs(original, self._layout)
        self._adopt_layout()
        if self.input_shape is None:
            raise self._unknown_size()
        sample, scores = self._sample(open_probe(original), head)
        self.action_count = scores.shape[1]
        self._graph = original.cut([head.scores])
        self.bounded_columns, self.stepped_columns = discrete_columns(self._graph, self._layout)

        freed = batching.free_batch_axis(self._graph, self._layout)
        self._is_batched = batching.keeps_rows_apart(freed, self._layout, sample, scores)
        if not self._is_batched:
            self.notes.append(
                f"{self.name} may give other scores in a batch, so it is run one by one, which is "
                "slow. Export it with a free batch axis and no operation across that axis."
            )
        elif batching.reduces_whole_batch(self._graph):
            self.notes.append(
                f"{self.name} reduces over the whole batch, as mean() without an axis does. "
                "feint reduces each observation alone, as if they were run one by one."
            )
        self._graph = freed if self._is_batched else self._graph
        self._runnable = self._graph.model.SerializeToString()

    def _sample(self, session: Session, head: Head | None = None) -> tuple[Array, Array]:
        """Some observations that the graph accepts, and the scores that it gives each alone."""
        random = np.random.default_rng(0)
        layout = self._layout._replace(rows=1) if self._is_batched and not head else self._layout
        # An embedding accepts only small indices.
        for low, high in ((0, 9), (0, 1), (1, 2), (0, 0)):
            sample = random.integers(low, high + 1, (_SAMPLE_ROWS, *layout.shape))
            try:
                results = [layout.run_alone(session, observation) for observation in sample]
                break
            except Exception as error:  # ONNX Runtime's errors share no base class
                failure = first_line(error)
        else:
            raise PolicyError(f"Running {self.name} failed: {failure}")
        is_flat = results[0][0].size == max(results[0][0].shape, default=1)
        if not is_flat or (head and not all(head.explains(r[0], r[-1]) for r in results)):
            raise PolicyError(
                f"The output of {self.name} does not come from one list of scores, with the top "
                "one winning. Export a module that returns only the scores, one per action."
            )
        return sample, np.stack([result[0].ravel() for result in results])

    def _unknown_size(self) -> PolicyError:
        return PolicyError(
            f"{self.name} does not state the size of its input. "
            "Export it with only the first axis, that of the batch, left free."
        )

    def _open(self) -> Session:
        # Opened on first use, when the number of threads is known.
        with self._lock:
            if self._session is None:
                try:
                    self._session = open_session(self._runnable, self._provider, self._threads)
                except PolicyError:
                    raise
                except Exception as error:
                    raise PolicyError(
                        f"ONNX Runtime can't load {self.name} on {self._provider}: "
                        f"{first_line(error)}"
                    ) from error
            return self._session

    def _run(self, batch: Array) -> Array:
        session = self._session or self._open()
        if not self._is_batched:
            return np.stack([self._layout.run_alone(session, row)[0].ravel() for row in batch])
        scores: Array = session.run(None, self._layout.feed(batch))[0]
        # The graph may leave axes of length 1 in, or squeeze out a batch axis of that length.
        is_padded = scores.ndim > 2 and scores[0].size == max(scores.shape[1:])
        return scores.reshape(len(batch), -1) if is_padded or scores.ndim < 2 else scores
