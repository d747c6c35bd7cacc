"""A policy that is a torch module."""

from __future__ import annotations

import copy
import hashlib
import re
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from feint.policies.function_network import FunctionNetwork
from feint.policies.network import Array, Network, first_line, prefer
from feint.policies.normalisation import Normalisation
from feint.policies.onnx.heads import recurrent
from feint.support.errors import PolicyError

_TAILS = ("softmax", "log_softmax", "argmax", "logsumexp", "multinomial", "sigmoid")
_HIDDEN = r"aten::(log_softmax|softmax|argmax|lstm|gru|rnn)"
_CASTS = ("long", "int", "to", "type")
_ROUNDINGS = ("floor", "ceil", "round", "trunc")


class TorchNetwork(FunctionNetwork):
    """Runs a copy of the module, in evaluation mode and on the CPU."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__(self._evaluate)
        self.name = f"the module {type(module).__name__}"
        if any(base.__module__.startswith("stable_baselines3") for base in type(module).__mro__):
            self.library = "sb3"
        for part in module.modules():
            if isinstance(part, nn.RNNBase | nn.RNNCellBase):
                raise recurrent(self.name, f"has a {type(part).__name__} layer")
            if isinstance(part, torch.jit.ScriptModule) and re.search(
                _HIDDEN, str(getattr(part, "inlined_graph", ""))
            ):
                raise PolicyError(
                    "Can't look for raw scores inside a TorchScript module with a softmax, an "
                    "argmax or a recurrent layer. Give the plain module, or export it to ONNX."
                )
        if hasattr(getattr(module, "observation_space", None), "spaces"):
            raise PolicyError(
                f"Can't feed Dict observations to {self.name}. Save the agent, and give the .zip."
            )
        try:
            self._module = _RawScores(copy.deepcopy(module)).cpu().eval()
        except Exception as error:  # copying runs the user's code
            raise PolicyError(
                f"Can't copy {self.name} ({first_line(error)}). Export it to ONNX."
            ) from error
        self.takes_float32 = self._module.dtype != torch.float64
        self.digest, self._original = _digest(module), weakref.ref(module)

    def taking(self, size: int) -> Network:
        if (module := self._original()) is not None and _digest(module) != self.digest:
            self.matching_notes = [
                f"The weights of {self.name} have changed since this Policy copied them, and it "
                "uses the copy. Make a new Policy for the new weights."
            ]
        return self

    def to_torch(self) -> nn.Module:
        module = copy.deepcopy(self._module).requires_grad_()
        return _OneByOne(module) if self._is_batched is False else module

    def _keeps_rows_apart(self, batch: Array) -> bool:
        is_batched = super()._keeps_rows_apart(batch)
        for rows in [batch] if is_batched else batch[:, None]:
            self._find_steps(rows)
        return is_batched

    def _find_steps(self, batch: Array) -> None:
        """Note the inputs that are made indices or rounded: autograd just gives them 0."""
        with torch.inference_mode(False), torch.enable_grad():
            observations = torch.tensor(batch, dtype=torch.float32, requires_grad=True)
            with _Watch(_CASTS + _ROUNDINGS) as watch:
                self._module(observations)
            for name, given, made in watch.calls:
                is_index = name in _CASTS and torch.is_tensor(made) and not made.is_floating_point()
                if not given.requires_grad or not (is_index or name in _ROUNDINGS):
                    continue
                (gradient,) = torch.autograd.grad(
                    given.sum(), observations, retain_graph=True, materialize_grads=True
                )
                columns = set(gradient.flatten(1).any(0).nonzero().ravel().tolist())
                self.stepped_columns |= columns
                if is_index:
                    self.bounded_columns |= columns

    def _evaluate(self, batch: Array) -> Array:
        with torch.no_grad():
            scores, action = self._module.decide(torch.from_numpy(batch))
        if action is None or self.is_drawn_from or scores.dim() != 2:
            return scores.numpy()
        picked = action.reshape(-1).long().numpy()
        if len(picked) != len(scores) or not (0 <= picked.min() <= picked.max() < scores.shape[1]):
            raise PolicyError(
                f"The integers that {self.name} returns are not one action for each observation. "
                "Wrap it in a module that returns one tensor, with a score per action."
            )
        return prefer(scores.numpy(), picked)


def _digest(module: nn.Module) -> str:
    digest = hashlib.sha256(repr(module).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().cpu().double().numpy().tobytes())
    return digest.hexdigest()


class _Watch(TorchFunctionMode):
    """Remembers what went into each call of some torch functions, and what came out."""

    def __init__(self, names: tuple[str, ...]) -> None:
        super().__init__()
        self._names = names
        self.calls: list[tuple[str, Tensor, Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in self._names and args:
            self.calls.append((name, args[0], result))
        return result


class _RawScores(nn.Module):
    """The scores of a module that may return their softmax, their argmax or other values too."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module: Any = module
        floats = [weight.dtype for weight in module.parameters() if weight.is_floating_point()]
        self.dtype = floats[0] if floats else torch.float32
        # A subclass of a Stable-Baselines3 policy may pick its action in a way of its own.
        is_custom = not type(module).__module__.startswith(("stable_baselines3", "sb3_contrib"))
        self._predicts = is_custom and hasattr(module, "_predict")
        # A DQN policy returns the action; its q_net has the scores.
        if hasattr(module, "q_net") and hasattr(module, "observation_space") and not is_custom:
            self.module = module.q_net

    def forward(self, observations: Tensor) -> Tensor:
        return self.decide(observations)[0]

    def decide(self, observations: Tensor) -> tuple[Tensor, Tensor | None]:
        """The scores, and the action if the module returns one."""
        module, observations = self.module, observations.to(self.dtype)
        with _Watch(_TAILS) as watch:
            if hasattr(module, "get_distribution"):  # a Stable-Baselines3 actor-critic
                result = module.get_distribution(observations).distribution
            elif hasattr(module, "quantile_net") and hasattr(module, "n_quantiles"):
                result = module.quantile_net(observations).mean(dim=1)
            else:
                result = (getattr(module, "q_net", module) if self._predicts else module)(
                    observations
                )
        if any(name == "multinomial" for name, _, _ in watch.calls):
            raise PolicyError(
                f"{type(self.module).__name__} samples its action. Make it return the logits, "
                "and pass stochastic=True."
            )
        parts = result if isinstance(result, tuple | list) else [result]
        actions = [part for part in parts if _is_action(part)]
        if self._predicts:
            actions = [module._predict(observations, deterministic=True)]
        found = [scores for part in parts if (scores := _raw(part, watch)) is not None]
        if len(parts) > 1:
            found = [scores for scores in found if scores.dim() == 2 and scores.shape[1] > 1]
        if not found or len(actions) > 1 or any(scores is not found[0] for scores in found):
            raise PolicyError(
                f"Can't tell where the scores are in what {type(self.module).__name__} returns. "
                "Wrap it in a module that returns one tensor, with a score per action."
            )
        return found[0], next(iter(actions), None)


def _is_action(result: Any) -> bool:
    is_integer = torch.is_tensor(result) and not result.is_floating_point()
    return is_integer and result.dtype != torch.bool and result.shape[1:].numel() == 1


def _raw(result: Any, watch: _Watch) -> Tensor | None:
    if isinstance(result, torch.distributions.Categorical):
        if "logits" in vars(result):
            return [given for name, given, _ in watch.calls if name == "logsumexp"][-1]
        for name, given, made in reversed(watch.calls):
            if (
                name == "softmax"
                and made.shape == result.probs.shape
                and made.allclose(result.probs)
            ):
                return given
        return result.logits
    if not torch.is_tensor(result):
        return None
    for name, given, made in reversed(watch.calls):
        if made is result and name == "sigmoid" and made.shape[1:] == (1,):
            return torch.cat([-given / 2, given / 2], 1)  # one probability for two actions
        if made is result and name not in ("logsumexp", "sigmoid"):
            result = given
            if name != "argmax":
                break
    scores: Tensor = result
    return scores


class _OneByOne(nn.Module):
    runs_one_by_one = True

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, observations: Tensor) -> Tensor:
        return torch.stack([self.module(row[None]).reshape(-1) for row in observations])


class Normalised(nn.Module):
    """A network behind its `Normalisation`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module, normalisation: Normalisation) -> None:
        super().__init__()
        self.network, self._limit = network, normalisation.limit
        self.register_buffer("mean", torch.tensor(normalisation.mean))
        self.register_buffer("deviation", torch.tensor(normalisation.deviation))

    def forward(self, observations: Tensor) -> Tensor:
        scaled = (observations.flatten(1).to(self.mean.dtype) - self.mean) / self.deviation
        scaled = scaled.clamp(-self._limit, self._limit).to(observations.dtype)
        scores: Tensor = self.network(scaled.reshape(observations.shape))
        return scores


def input_gradient(module: nn.Module, batch: Array, actions: Array) -> tuple[Array, Array]:
    """The scores and, for each row, the derivative of the score of its action by the row."""
    with torch.inference_mode(False), torch.enable_grad():
        observations = torch.tensor(batch, requires_grad=True)
        try:
            scores = module(observations)
            chosen = scores.gather(1, torch.tensor(actions).long()[:, None])
            (gradient,) = torch.autograd.grad(chosen.sum(), observations)
        except (RuntimeError, IndexError) as error:
            raise PolicyError(
                f"The policy's scores have no gradient by its input ({first_line(error)}). "
                "`verify` needs none."
            ) from error
    return scores.detach().numpy(), gradient.numpy()
