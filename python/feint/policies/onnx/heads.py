"""Finding the raw scores in a graph that goes on to a softmax, an argmax or a sample."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from feint.policies.network import Array
from feint.policies.onnx.graph import RESHAPES, Graph
from feint.policies.onnx.schema import FLOATS, Message, attributes, declared_shape
from feint.support.errors import PolicyError

_CLASSIFIERS = ("TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier")
_RANDOM = ("Multinomial", "Bernoulli", "Random")
_SCORE_NAMES = ("scores", "logits", "action_logits", "q_values")
_EXPORT_SCORES = "Export a module that returns only the scores, one per action."
_COPIES = RESHAPES | {"Cast", "Transpose"}


class Head(NamedTuple):
    scores: str
    final: str
    """The last tensor that is not random, against which the scores are checked."""
    kind: Literal["scores", "choice", "label", "probabilities", "logits"]
    """What `final` holds."""
    samples: bool = False
    classes: tuple[int, ...] | tuple[str, ...] | None = None

    def explains(self, scores: Array, final: Array) -> bool:
        """Whether the scores of one observation lead to what the file computes for it."""
        scores, final = scores.ravel().astype(np.float64), final.ravel()
        if self.kind == "scores" or not np.isfinite(scores.max()):
            return True
        if self.kind in ("choice", "label"):
            options = self.classes if self.kind == "label" and self.classes else range(len(scores))
            best = np.isclose(scores, scores.max(), rtol=1e-5, atol=1e-5)
            return final.size == 1 and final[0] in np.array(options)[best].tolist()
        expected = final if self.kind == "probabilities" else _softmax(final.astype(np.float64))
        return final.size == scores.size and np.allclose(_softmax(scores), expected, atol=2e-3)


def find_head(graph: Graph, name: str) -> Head:
    _refuse_recurrent(graph, name)
    heads = {head for output in graph.outputs if (head := _decision(graph, output.name, name))}
    if len(heads) > 1:
        raise PolicyError(f"{name} chooses several actions at once. {_EXPORT_SCORES}")
    return heads.pop() if heads else _among_outputs(graph, name)


def refuse_random(graph: Graph, name: str) -> None:
    for node in graph.all_nodes():
        mode = node.input[2] if node.op_type == "Dropout" and len(node.input) > 2 else ""
        training = mode and ((flag := graph.constant(mode)) is None or flag.any())
        if training or node.op_type.startswith(_RANDOM):
            raise PolicyError(
                f"The scores of {name} are random: they pass through a {node.op_type} node. "
                "Call .eval() before exporting, export the scores alone, and use --stochastic "
                "if the policy samples from their softmax."
            )


def _refuse_recurrent(graph: Graph, name: str) -> None:
    causes = [
        f"has a {n.op_type} node" for n in graph.all_nodes() if n.op_type in ("LSTM", "GRU", "RNN")
    ]
    if len(graph.inputs) > 1 and len(graph.outputs) > 1:
        # A cell is exported as plain arithmetic, but its state goes in and comes out again.
        returned = [declared_shape(output) for output in graph.outputs[1:]]
        causes += [
            f"takes the state '{value.name}' and returns the next one"
            for value in graph.inputs[1:]
            if (shape := declared_shape(value)) and shape in returned and shape[-1] > 1
        ]
    if causes:
        raise recurrent(name, causes[0])


def recurrent(name: str, cause: str) -> PolicyError:
    return PolicyError(
        f"Can't use {name}, a recurrent policy: it {cause}. feint needs a policy without memory. "
        "Keep the history in variables of the model, and train a feed-forward policy on them."
    )


def _decision(graph: Graph, output: str, name: str) -> Head | None:
    """The head behind an output that is the chosen action."""
    tensor = graph.before(output, _COPIES)
    classes = None
    if lookup := graph.made_by(tensor, "ArrayFeatureExtractor"):
        labels = graph.constant(lookup.input[0])
        classes = None if labels is None else tuple(labels.ravel().tolist())
        tensor = graph.before(lookup.input[1], _COPIES)
    node = graph.producers.get(tensor)
    if node is None:
        return None
    if node.op_type in _CLASSIFIERS and tensor == node.output[0]:
        return Head(node.output[1], tensor, "label", classes=_classes(node))
    if node.op_type == "Multinomial":
        return Head(_before_log_softmax(graph, node.input[0]), node.input[0], "logits", True)
    if node.op_type == "ArgMax" or (node.op_type == "TopK" and tensor == node.output[1]):
        if attributes(node).get("select_last_index"):
            raise PolicyError(
                f"{name} gives a tie to the last action, and feint to the first. {_EXPORT_SCORES}"
            )
        scores = node.input[0] if classes else _raw(graph, node.input[0]).scores
        return Head(scores, tensor, "choice", classes=classes)
    return None


def _classes(node: Message) -> tuple[int, ...] | tuple[str, ...]:
    found = attributes(node)
    if labels := found.get("classlabels_strings"):
        return tuple(label.decode() for label in labels)
    return tuple(found.get("classlabels_int64s") or found["classlabels_ints"])


def _among_outputs(graph: Graph, name: str) -> Head:
    def is_wide(output: Message) -> bool:
        shape = declared_shape(output)
        return shape is None or abs(math.prod(shape)) > 1 or -1 in shape[1:]

    def could_be_scores(output: Message) -> bool:
        is_float = output.type.tensor_type.elem_type in FLOATS
        return (is_float and len(graph.outputs) == 1) or is_wide(output)

    names = [output.name for output in graph.outputs if could_be_scores(output)]
    heads = [_raw(graph, output) for output in [n for n in names if n in _SCORE_NAMES] or names]
    if len({head.scores for head in heads}) != 1:
        listed = ", ".join(output.name for output in graph.outputs)
        raise PolicyError(
            f"Can't tell where the scores of {name} are among its outputs ({listed}). "
            f"{_EXPORT_SCORES}"
        )
    return heads[0]


def _raw(graph: Graph, tensor: str) -> Head:
    if (logits := _before_softmax(graph, tensor)) is not None:
        return Head(logits, tensor, "probabilities")
    logits = _before_log_softmax(graph, tensor)
    return Head(logits, tensor, "scores" if logits == tensor else "logits")


def _before_softmax(graph: Graph, tensor: str) -> str | None:
    """The logits of a tensor that is a softmax; None if it is not one."""
    tensor = graph.before(tensor, RESHAPES)
    if node := graph.made_by(tensor, "Softmax"):
        return _before_log_softmax(graph, node.input[0])
    if node := graph.made_by(tensor, "Exp"):
        logits = _before_log_softmax(graph, node.input[0])
        return None if logits == node.input[0] else logits
    if node := _normalisation(graph, tensor, "Div", "ReduceSum"):
        return _before_softmax(graph, node.input[0])
    return None


def _before_log_softmax(graph: Graph, tensor: str) -> str:
    """The logits of a tensor that is a log-softmax; else the tensor itself."""
    inner = graph.before(tensor, RESHAPES)
    node = graph.made_by(inner, "LogSoftmax")
    if node := node or _normalisation(graph, inner, "Sub", "ReduceLogSumExp"):
        return _before_log_softmax(graph, node.input[0])
    if node := graph.made_by(inner, "Log"):
        return _before_softmax(graph, node.input[0]) or tensor
    return tensor


def _normalisation(graph: Graph, tensor: str, operator: str, reduction: str) -> Message | None:
    """The node that makes `tensor` as `operator(x, reduction(x))`."""
    node = graph.made_by(tensor, operator)
    total = node and graph.made_by(node.input[1], reduction)
    return node if node and total and total.input[0] == node.input[0] else None


def _softmax(scores: Array) -> Array:
    weights: Array = np.exp(scores - scores.max())
    return weights / float(weights.sum())
