"""An ONNX graph whose state goes in and comes out again.

With its state as one more input it is an ordinary policy, whose scores are found and audited like
any other's. Batches go through a lifted copy, which also gives the next state.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from feint.agents.memory.network import StatefulNetwork
from feint.agents.network import Array, Audits, Input, Network, agree, describe, first_line
from feint.agents.onnx.feedback import find_feedback, names_a_state, zeros_for
from feint.agents.onnx.file import OnnxFile
from feint.agents.onnx.graph import RECURRENT_LAYERS, Graph
from feint.agents.onnx.heads import CarriesStateError, refuse_random
from feint.agents.onnx.inputs import Layout
from feint.agents.onnx.network import OnnxNetwork
from feint.agents.onnx.runtime import CPU, Session
from feint.agents.onnx.schema import DTYPES, ModelProto, TensorProto
from feint.agents.settings import PREFIX, split_entries
from feint.support.errors import PolicyError
from feint.support.notes import Note

if TYPE_CHECKING:
    import torch

_STATE, _NEXT = "feint/state", "feint/next"
_VALUES_AT_ONCE = 1 << 18


def onnx_network(
    file: OnnxFile, provider: str | None, threads: int | None, feedback: Sequence[str] | None = None
) -> Network:
    """The network in a file, be it recurrent or not."""
    graph = file.graph
    for entry in graph.model.metadata_props if feedback is None else ():
        feedback = split_entries(entry.value) if entry.key == f"{PREFIX}feedback" else feedback
    layers = [node.op_type for node in graph.all_nodes() if node.op_type in RECURRENT_LAYERS]
    if not (feedback or layers or names_a_state(graph)):
        try:
            return OnnxNetwork(file, provider=provider, threads=threads)
        except CarriesStateError:
            graph = Graph(ModelProto.FromString(file.content))  # The attempt has added nodes.
    if pairs := find_feedback(graph, file.name, feedback):
        return RecurrentOnnx(file._replace(graph=graph), pairs, provider, threads)
    network = OnnxNetwork(file._replace(graph=graph), provider=provider, threads=threads)
    network.stateless_layer = next(iter(layers), None)
    return network


class RecurrentOnnx(StatefulNetwork):
    def __init__(
        self, file: OnnxFile, pairs: Mapping[str, str], provider: str | None, threads: int | None
    ) -> None:
        super().__init__()
        self._step = step = _Step(file, pairs, provider, threads)
        self._take_after(step)
        self.content, self.weight_files = file.content, file.weight_files
        self.state_size = size = step.inputs[0].size
        self.state_type, self.inputs = step.inputs[0].dtype.type, step.inputs[1:]
        self.input_shape = step.layout._replace(inputs=self.inputs).shape
        self.whole_columns, self.bounded_columns, self.stepped_columns = (
            frozenset(column - size for column in columns if column >= size)
            for columns in (step.whole_columns, step.bounded_columns, step.stepped_columns)
        )
        self.memory = f"its recurrent state {', '.join(pairs)}"

    def with_threads(self, threads: int) -> Network:
        twin = copy.copy(self)
        twin._step = copy.copy(self._step)
        twin._step.batched = self._step.batched and self._step.batched.with_threads(threads)
        return twin

    def pick_lowest(self) -> None:
        if self.library:
            raise self._decides_itself()
        self._step.pick_lowest()

    def to_torch(self) -> torch.nn.Module:
        return self._step.to_torch()

    def one_step(self) -> tuple[Graph | None, Layout, int]:
        """The graph from the state and an observation to the scores and the next state, how it is
        fed, and the scores' sign. There is none unless the CPU takes the top one of those scores.
        """
        return self._step.plain, self._step.file_layout, -1 if self._step.is_negated else 1

    def step(
        self, observations: Array, states: Array, audits: Audits | None = None
    ) -> tuple[Array, Array]:
        self._step.is_drawn_from = self.is_drawn_from
        rows = np.hstack([states, self._flat(observations)])
        parts = np.array_split(rows, min(len(rows), math.ceil(rows.size / _VALUES_AT_ONCE)))
        scores, then = zip(*(self._step.advance(part, audits) for part in parts), strict=True)
        return np.concatenate(scores), np.concatenate(then)


class _Step(OnnxNetwork):
    """Its first input is the whole state."""

    def __init__(
        self, file: OnnxFile, pairs: Mapping[str, str], provider: str | None, threads: int | None
    ) -> None:
        graph = _with_flat_state(file.graph, pairs)
        content = graph.model.SerializeToString()
        super().__init__(file._replace(graph=graph, content=content), provider=provider, threads=1)
        graph = graph.cut([self._head.scores, self._head.final, _NEXT])
        refuse_random(graph, self.name)
        is_plain = self.follows_scores and self._provider == CPU
        self.plain = graph.cut([self._head.scores, _NEXT]) if is_plain else None
        self._alone = Session(graph.model.SerializeToString(), self.name, self._provider)
        self.notes = [note for note in self.notes if note.kind != "speed"]
        self.batched = self._in_batches(graph, threads)
        if self.batched is None:
            slow = f"{self.name} does not accept a batch, so it is run one by one, which is slow."
            self.notes.append(Note(slow, "speed"))

    @property
    def file_layout(self) -> Layout:
        return self._file_layout

    def advance(self, rows: Array, audits: Audits | None) -> tuple[Array, Array]:
        try:
            scores, *_, final, then = self._results(self.batched, rows)
            if self._head.kind != "scores" and not math.isnan(scores.max()):
                scores = self._decide(rows, scores, final)
            scores = self._valid(rows, scores)
            if audits and (some := audits.rows(rows)):
                self._audit(rows[some], scores[some])
                if not agree(self._results(None, rows[some])[-1], then[some], rows[some]):
                    raise PolicyError(
                        f"The next state of {self.name} after {describe(rows[some])} changes with "
                        "the other rows of a batch. No verdict can rest on that."
                    )
        except (PolicyError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise PolicyError(f"Running {self.name} failed: {first_line(error)}") from error
        return -scores if self.is_negated else scores, then

    def _refuse_carried_state(self, graph: Graph, inputs: Sequence[Input]) -> None:
        """It has been taken out."""

    def _in_batches(self, graph: Graph, threads: int | None) -> Session | None:
        from feint.agents.onnx.lifting import lifted

        sample = self._sample(self._alone)[0]
        if graph.uses_half_precision() or not (batched := lifted(graph, zeros_for(graph))):
            return None
        session = Session(batched.model.SerializeToString(), self.name, self._provider, threads)
        try:
            pairs = zip(self._results(None, sample), self._results(session, sample), strict=True)
            return session if all(agree(*pair, sample) for pair in pairs) else None
        except Exception:  # ONNX Runtime's errors share no base class
            return None

    def _results(self, batched: Session | None, rows: Array) -> list[Array]:
        """The scores, the head's last tensor and the next state, each as flat rows."""
        layout, names = self._file_layout, [self._head.scores, self._head.final, _NEXT]
        distinct = list(dict.fromkeys(names))
        if batched is None:
            alone = [layout.run_alone(self._alone, row, distinct) for row in rows]
            found = [np.stack(each) for each in zip(*alone, strict=True)]
        else:
            # For a single row ONNX Runtime adds up in another order, and equal states would differ.
            feed = layout.feed(rows.repeat(2, axis=0) if len(rows) == 1 else rows)
            feed = {name: x[:, None] if layout.rows else x for name, x in feed.items()}
            found = [each[: len(rows)] for each in batched.run(distinct, feed)]
        return [found[distinct.index(name)].reshape(len(rows), -1) for name in names]


def _with_flat_state(old: Graph, pairs: Mapping[str, str]) -> Graph:
    """For one step, with the state as one first input, and the next state as an inner tensor."""
    feed = zeros_for(old)
    types = {feed[state].dtype for state in pairs}
    wide = (
        TensorProto.FLOAT if all(np.can_cast(t, np.float32) for t in types) else TensorProto.DOUBLE
    )
    codes = {dtype: code for code, dtype in DTYPES.items()}
    model = ModelProto()
    model.CopyFrom(old.model)
    for field in ("node", "input", "output", "value_info"):
        model.graph.ClearField(field)
    model.graph.output.extend(each for each in old.outputs if each.name not in pairs.values())
    shapes = {_STATE: (1, sum(feed[state].size for state in pairs))}
    shapes |= {key: value.shape for key, value in feed.items() if key not in pairs}
    for key, shape in shapes.items():
        kind = model.graph.input.add(name=key).type.tensor_type
        kind.elem_type = wide if key == _STATE else codes[feed[key].dtype]
        kind.shape.SetInParent()
        for length in shape:
            kind.shape.dim.add(dim_value=length)
    graph, start = Graph(model), 0

    def constant(*values: int) -> str:
        return graph.add_constant(np.array(values, np.int64))

    for state in pairs:
        places = np.arange(start, start := start + feed[state].size)
        part = graph.add_node("Gather", _STATE, graph.add_constant(places), axis=1)
        part = graph.add_node("Cast", part, to=codes[feed[state].dtype])
        model.graph.node.add(
            op_type="Reshape", input=[part, constant(*feed[state].shape)], output=[state]
        )
    model.graph.node.extend(old.nodes)
    rows = (graph.add_node("Reshape", output, constant(1, -1)) for output in pairs.values())
    joined = graph.add_node("Concat", *(graph.add_node("Cast", r, to=wide) for r in rows), axis=1)
    model.graph.node.add(op_type="Identity", input=[joined], output=[_NEXT])
    model.ir_version = max(4, model.ir_version)  # From then on, weights are no inputs.
    return Graph(model)
