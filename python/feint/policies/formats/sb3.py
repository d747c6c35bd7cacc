"""A Stable-Baselines3 `.zip`, read without unpickling anything.

Its `data` is JSON in which each pickled object comes with its attributes as text, and that is
enough to rebuild the standard policies around the tensors of `policy.pth`.
"""

from __future__ import annotations

import hashlib
import io
import json
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from feint.policies.formats.sb3_spaces import Space, read_spaces
from feint.policies.network import Network
from feint.policies.onnx.file import parse_onnx
from feint.policies.onnx.heads import recurrent
from feint.policies.onnx.network import OnnxNetwork
from feint.policies.torch.export import export_module
from feint.support.errors import PolicyError

_MAX_BYTES = 2**31
_ACTIVATIONS = {
    layer.__name__: layer
    for layer in (
        *(nn.CELU, nn.ELU, nn.GELU, nn.Hardswish, nn.Hardtanh, nn.Identity, nn.LeakyReLU, nn.Mish),
        *(nn.ReLU, nn.ReLU6, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Tanh),
    )
}
_DQN, _ACTOR_CRITIC = "stable_baselines3.dqn.policies", "stable_baselines3.common.policies"
_MASKABLE = "sb3_contrib.common.maskable.policies"
_EXTRACTORS = (
    r"stable_baselines3\.common\.torch_layers\.(FlattenExtractor|NatureCNN|CombinedExtractor)"
)

Weights = dict[str, Tensor]


def load_sb3(content: bytes, path: Path, provider: str | None, threads: int | None) -> Network:
    data, weights = _read_archive(content, path)
    if any("lstm" in key for key in weights):
        raise recurrent(str(path), "has an LSTM")
    if not data["action_space"][":type:"].endswith(".Discrete'>"):
        raise PolicyError(
            f"The action space of {path} is not Discrete. feint needs one score for each action "
            "of the model."
        )
    try:
        spaces = read_spaces(data["observation_space"])
        actor = _Actor(spaces, data, weights).eval()
    except ValueError as error:
        raise PolicyError(
            f"Can't rebuild the network of {path}: it has {error}. Load it with "
            "Stable-Baselines3, and export it with torch.onnx.export."
        ) from None
    exported = export_module(actor, {name: space.shape for name, space in spaces.items()})
    file = parse_onnx(exported, path)._replace(digest=hashlib.sha256(content).hexdigest())
    network = OnnxNetwork(file, provider=provider, threads=threads)
    network.library = "sb3"
    network.trained_normalised = data.get("_last_original_obs") is not None
    return network


def _read_archive(content: bytes, path: Path) -> tuple[dict[str, Any], Weights]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not {"data", "policy.pth"} <= set(archive.namelist()):
            raise PolicyError(
                f"{path} is neither ONNX nor a Stable-Baselines3 .zip with a policy.pth. If it is "
                "from torch.save, load it yourself, and export it with torch.onnx.export."
            )
        if any(entry.file_size > _MAX_BYTES for entry in archive.infolist()):
            raise PolicyError(f"The weights of {path} exceed feint's limit of 2 GiB.")
        data, tensors = json.loads(archive.read("data")), io.BytesIO(archive.read("policy.pth"))
    try:
        return data, torch.load(tensors, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise PolicyError(
            f"The policy.pth in {path} holds more than tensors, and feint never unpickles code. "
            "If you trust the file, load it yourself, and export it with torch.onnx.export."
        ) from None


class _Actor(nn.Module):
    """From observations to Q-values or logits. Raises ValueError for what is not standard."""

    def __init__(self, spaces: dict[str, Space], data: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        family, options = data["policy_class"].get("__module__"), data.get("policy_kwargs") or {}
        if family not in (_DQN, _ACTOR_CRITIC, _MASKABLE):
            raise ValueError(f"a policy class from {family}, not that of DQN, PPO or A2C")
        extractor = options.get("features_extractor_class")
        if extractor is not None and not re.fullmatch(f"<class '{_EXTRACTORS}'>", extractor):
            raise ValueError(f"the custom features extractor {extractor}")
        activation = _activation(options.get("activation_fn"), is_dqn=family == _DQN)
        if family == _DQN:
            features = "q_net.features_extractor."
            layers = [
                m for linear in _linears(weights, "q_net.q_net.") for m in (linear, activation())
            ]
            layers.pop()
        else:
            is_split = any(key.startswith("pi_features_extractor.") for key in weights)
            features = "pi_features_extractor." if is_split else "features_extractor."
            hidden = _linears(weights, "mlp_extractor.shared_net.")  # before version 1.8
            hidden += _linears(weights, "mlp_extractor.policy_net.")
            layers = [m for linear in hidden for m in (linear, activation())]
            layers.append(_linear(weights, "action_net"))
        self.layers = nn.Sequential(*layers)
        self._spaces = list(spaces.values())
        self._scales_images = str(options.get("normalize_images", True)) == "True"
        is_dict = data["observation_space"][":type:"].endswith(".Dict'>")
        self.extractors = nn.ModuleList(
            _extractor(weights, f"{features}extractors.{name}." if is_dict else features)
            for name in spaces
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        parts = [
            extractor(space.preprocess(values, scales_images=self._scales_images))
            for space, extractor, values in zip(self._spaces, self.extractors, inputs, strict=True)
        ]
        scores: Tensor = self.layers(torch.cat(parts, 1) if len(parts) > 1 else parts[0])
        return scores


def _activation(text: str | None, *, is_dqn: bool) -> type[nn.Module]:
    if text is None:
        return nn.ReLU if is_dqn else nn.Tanh
    match = re.fullmatch(r"<class 'torch\.nn\.modules\.\w+\.(\w+)'>", text)
    if not match or match[1] not in _ACTIVATIONS:
        raise ValueError(f"the custom activation {text}")
    return _ACTIVATIONS[match[1]]


def _extractor(weights: Weights, prefix: str) -> nn.Module:
    names = {key.removeprefix(prefix) for key in weights if key.startswith(prefix)}
    if not names:
        return nn.Flatten()
    nature = ("cnn.0", "cnn.2", "cnn.4", "linear.0")
    if names != {f"{layer}.{part}" for layer in nature for part in ("weight", "bias")}:
        raise ValueError("a custom features extractor")
    layers: list[nn.Module] = []
    for name, stride in zip(nature, (4, 2, 1), strict=False):
        outputs, channels, *kernel = weights[f"{prefix}{name}.weight"].shape
        convolution = nn.Conv2d(channels, outputs, kernel[0], stride, device="meta")
        layers += [_loaded(convolution, weights, prefix + name), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), _linear(weights, f"{prefix}linear.0"), nn.ReLU())


def _linears(weights: Weights, prefix: str) -> list[nn.Module]:
    count = sum(key.startswith(prefix) for key in weights) // 2
    return [_linear(weights, f"{prefix}{2 * index}") for index in range(count)]


def _linear(weights: Weights, name: str) -> nn.Module:
    if f"{name}.weight" not in weights:
        raise ValueError(f"no layer {name}")
    outputs, inputs = weights[f"{name}.weight"].shape
    # On "meta" nothing is initialised, which would draw from the user's random generator.
    return _loaded(nn.Linear(inputs, outputs, device="meta"), weights, name)


def _loaded(layer: nn.Module, weights: Weights, name: str) -> nn.Module:
    state = {part: weights[f"{name}.{part}"].float() for part in ("weight", "bias")}
    layer.load_state_dict(state, assign=True)
    return layer
