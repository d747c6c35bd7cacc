"""A policy: a network, and how it is wired to a model."""

from __future__ import annotations

import copy
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from feint.policies.action_rule import OnDisabled
from feint.policies.function_network import FunctionNetwork
from feint.policies.matching import MatchedPolicy
from feint.policies.network import Array, Audits, Network, first_line
from feint.policies.normalisation import Normalisation
from feint.policies.settings import NORMALISING, resolve
from feint.support.errors import FeintError, PolicyError, UsageError
from feint.support.extras import require
from feint.support.files import PathLike, read_bytes

if TYPE_CHECKING:
    import torch

    from feint.languages.model import Model

_MAX_THREADS = 1024


class Policy:
    """A network that gives each action a score, of which the top one wins.

    Settings that are left out come from the file's metadata, under keys like `feint.observe`.

    Args:
        source: an ONNX file, a Stable-Baselines3 `.zip`, a `torch.nn.Module`, or a function from
            a float32 batch `[n, inputs]` to scores `[n, actions]`.
        observe: the network's inputs in order: variables, PRISM expressions or `onehot(x)`. A
            list, a comma-separated string, or all variables as `"declared"` or `"sorted"`.
        actions: the action label of each score, in the same forms.
        on_disabled: if the top action is not enabled, `"mask"` (the default) takes the best
            enabled one, `"first"` the alphabetically first, and `"error"` stops.
        stochastic: draw the action from the softmax of the scores.
        temperature: divides the scores of a stochastic policy; 1 by default.
        mean: with `variance`, the network is shown `(x - mean) / sqrt(variance + 1e-8)`.
        variance: like `mean`, one number for each input or one for all.
        clip_obs: limits the normalised values to ± this, as in VecNormalize.
        provider: the ONNX Runtime execution provider, such as `"cuda"`.
        threads: for ONNX Runtime; all cores by default.
    """

    def __init__(
        self,
        source: PathLike | torch.nn.Module | Callable[[Array], Any],
        observe: str | Sequence[str] | None = None,
        actions: str | Sequence[str] | None = None,
        on_disabled: str | None = None,
        *,
        stochastic: bool | None = None,
        temperature: float | None = None,
        mean: ArrayLike | None = None,
        variance: ArrayLike | None = None,
        clip_obs: float | str | None = None,
        provider: str | None = None,
        threads: int | None = None,
    ) -> None:
        _check_threads(threads)
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.network = _from_file(self.path, provider, threads) if self.path else _from_code(source)
        if self.path is None and provider is not None:
            raise UsageError("A provider runs ONNX files. Export the policy, or leave it out.")
        self.digest = self.network.digest
        given = {
            "observe": observe,
            "actions": actions,
            "on_disabled": on_disabled,
            "stochastic": stochastic,
            "temperature": temperature,
            "mean": mean,
            "variance": variance,
            "clip_obs": clip_obs,
        }
        settings = self._settings = resolve(given, self.network.metadata, self.network.name)
        self.on_disabled: OnDisabled = settings.setdefault("on_disabled", "mask")
        self.stochastic: bool = settings.setdefault("stochastic", self.network.samples)
        self.network.is_drawn_from = self.stochastic
        if not self.stochastic:
            if settings.pop("temperature", 1) != 1 and temperature is not None:
                raise UsageError("A temperature needs a stochastic policy: add --stochastic.")
        else:
            settings.setdefault("temperature", 1.0)
        self.temperature: float = settings.get("temperature", 1.0)
        self.normalisation = _normalisation(settings, self.network)
        self._audits = Audits()

    def __repr__(self) -> str:
        return f"Policy({self.network.name!r})"

    def settings(self) -> dict[str, Any]:
        """The keyword arguments in force, ready for JSON, that make this policy from its source."""
        settings = copy.deepcopy(self._settings)
        if settings.get("clip_obs") == math.inf:
            settings["clip_obs"] = "inf"
        return settings

    def scores(self, observations: ArrayLike) -> Array:
        """Raw scores `[n, actions]` for observations `[n, *shape]`, which it normalises first."""
        batch = np.asarray(observations)
        batch = self.normalisation.apply(batch) if self.normalisation else batch
        return self.network.scores(batch, self._audits)

    def to_torch(self) -> torch.nn.Module:
        """A fresh, trainable module that computes `scores`."""
        module = self.network.to_torch()
        if self.normalisation is None:
            return module
        from feint.policies.torch.network import Normalised

        return Normalised(module, self.normalisation).eval()

    def match(self, model: Model, *, threads: int | None = None) -> MatchedPolicy:
        """Wire the inputs to the model's variables and the scores to its actions."""
        _check_threads(threads)
        network = self.network if threads is None else self.network.with_threads(threads)
        return MatchedPolicy(self, network, model)


def _check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MAX_THREADS):
        raise UsageError(f"`threads` must be from 1 to {_MAX_THREADS}, not {threads!r}.")


def _from_file(path: Path, provider: str | None, threads: int | None) -> Network:
    from feint.policies.onnx.file import parse_onnx
    from feint.policies.onnx.network import OnnxNetwork

    content = read_bytes(path, "policy")
    try:
        if content.startswith(b"PK"):
            require("torch", "Reading a Stable-Baselines3 agent", "torch")
            from feint.policies.formats.sb3 import load_sb3

            return load_sb3(content, path, provider, threads)
        return OnnxNetwork(parse_onnx(content, path), provider=provider, threads=threads)
    except (FeintError, MemoryError):
        raise
    except Exception as error:  # a damaged file can fail anywhere in protobuf, torch or the runtime
        raise PolicyError(
            f"Can't load the policy {path}: {first_line(error)} (is it damaged? Export it again)."
        ) from error


def _from_code(source: Any) -> Network:
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from feint.policies.torch.network import TorchNetwork

        return TorchNetwork(source)
    if not callable(source):
        raise UsageError(
            f"A policy is a file, a torch.nn.Module or a function, not a {type(source).__name__}. "
            "Of a Stable-Baselines3 model, give its .policy or its saved .zip."
        )
    return FunctionNetwork(source)


def _normalisation(settings: dict[str, Any], network: Network) -> Normalisation | None:
    given = settings.keys() & NORMALISING
    if network.trained_normalised and given != NORMALISING:
        raise PolicyError(
            f"{network.name} was trained under VecNormalize, and is another policy without its "
            "statistics. Give mean (obs_rms.mean), variance (obs_rms.var) and clip_obs; "
            "if only rewards were normalised, give 0, 1 and inf."
        )
    if not given:
        if network.trained_normalised is None:
            network.matching_notes.append(
                f"{network.name} does not show whether it was trained under VecNormalize. "
                "If it was, give its statistics: without them it is another policy."
            )
        return None
    if not given >= {"mean", "variance"}:
        raise UsageError("Normalising observations needs both a mean and a variance.")
    normalisation = Normalisation(settings["mean"], settings["variance"], settings.get("clip_obs"))
    if network.input_shape is not None:
        normalisation.check_size(math.prod(network.input_shape))
    return normalisation
