"""A Q-table, or a table of actions, as a policy whose observation is the number of the state."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from feint.policies.formats.graphs import INPUT, add_output, as_file, new_graph
from feint.policies.formats.table import Table
from feint.policies.network import TABLE_KEY, Array, describe
from feint.policies.onnx.graph import Graph
from feint.policies.onnx.network import OnnxNetwork
from feint.policies.onnx.schema import TensorProto
from feint.support.errors import PolicyError

if TYPE_CHECKING:
    import torch

_MAX_ENTRIES = 2**27


class TableNetwork(OnnxNetwork):
    """The last axis of `table.values` has the scores or, at length 1, the action itself.

    It runs as an ONNX graph, and so can be copied and sent to workers like any other.
    """

    def __init__(self, table: Table, name: str, provider: str | None = None) -> None:
        file = as_file(_lookup(table.values, name), name, table.digest, {})
        super().__init__(file, provider=provider, threads=1)
        self.table, self.table_shape = table, table.values.shape[:-1]
        self.state_count = self.table_shape[0] if len(self.table_shape) == 1 else None
        self.score_names = None if self.classes else table.names

    def to_torch(self) -> torch.nn.Module:
        raise PolicyError(
            f"There is no gradient through {self.name}, a table. `verify` needs none."
        )

    def _run(self, batch: Array) -> Array:
        shape = self.table.values.shape[:-1]
        if (is_outside := ((batch < 0) | (batch >= shape)).any(axis=1)).any():
            raise PolicyError(
                f"{self.name} has no row for {describe(batch[is_outside.argmax()])}: they go "
                f"from 0 to {describe(np.subtract(shape, 1))}. Correct --observe, and keep views "
                "in range with --clip."
            )
        return super()._run(batch)


def _lookup(values: Array, name: str) -> Graph:
    classes, is_text = None, values.dtype.kind == "U"
    if is_text and values.shape[-1] > 1:
        raise PolicyError(f"{name} has text in several columns. Give one action for each state.")
    if is_text:
        classes = np.unique(values)
    elif values.shape[-1] == 1:
        with np.errstate(invalid="ignore"):
            wrong = np.argwhere(~((values >= 0) & (values % 1 == 0) & (values < _MAX_ENTRIES)))
        if len(wrong):
            raise PolicyError(
                f"{name} has one entry for each state, which must be an action's label or its "
                f"number from 0, but that of state {wrong[0, 0]} is {values[tuple(wrong[0])]}."
            )
        classes = np.arange(int(values.max()) + 1)
    if values.size * (1 if classes is None else len(classes)) > _MAX_ENTRIES:
        raise PolicyError(f"{name} has more than {_MAX_ENTRIES:,} pairs of a state and an action.")

    graph = new_graph(TensorProto.INT64, values.ndim - 1)
    graph.model.metadata_props.add(key=TABLE_KEY, value="true")
    # ONNX counts a negative index from the end. One past the end is an error.
    is_negative = graph.add_node("Less", INPUT, graph.add_constant(np.array([0])))
    row = graph.add_node("Where", is_negative, graph.add_constant(np.array([values.size])), INPUT)
    table = (values if classes is None else values == classes).astype(np.float64)
    scores = graph.add_node("GatherND", graph.add_constant(table), row)
    if classes is not None:
        best = graph.add_node("ArgMax", scores, axis=1)
        labels = graph.add_node("ArrayFeatureExtractor", graph.add_constant(classes), best)
        label = graph.add_node("Reshape", labels, graph.add_constant(np.array([-1])))
        add_output(graph, label, "label", TensorProto.STRING if is_text else TensorProto.INT64)
    add_output(graph, scores, "scores", TensorProto.DOUBLE, table.shape[-1])
    return graph
