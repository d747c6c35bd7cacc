"""The standard networks of Stable-Baselines3, rebuilt around the tensors of a saved agent."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import Tensor, nn

from feint.policies.formats.inert import to_array
from feint.policies.formats.sb3_spaces import Space, kind_of

_ACTIVATIONS = {
    layer.__name__: layer
    for layer in (
        *(nn.CELU, nn.ELU, nn.GELU, nn.Hardswish, nn.Hardtanh, nn.Identity, nn.LeakyReLU, nn.Mish),
        *(nn.ReLU, nn.ReLU6, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Softsign, nn.Tanh),
    )
}
_EXTRACTORS = (
    r"stable_baselines3\.common\.torch_layers\.(FlattenExtractor|NatureCNN|CombinedExtractor)"
)
_STANDARD_PARTS = (
    r"(q_net|quantile_net)(_target)?\.(\1|features_extractor)\.|(pi_|vf_)?features_extractor\."
    r"|mlp_extractor\.(shared|policy|value)_net\.\d*[02468]\.|(action|value)_net\.(weight|bias)"
)

Weights = dict[str, Tensor]


class Actor(nn.Module):
    """From observations to Q-values or logits. Raises ValueError for what is not standard."""

    def __init__(self, spaces: dict[str, Space], options: dict[str, Any], weights: Weights) -> None:
        super().__init__()
        extractor = _class_name(options.get("features_extractor_class"))
        if extractor and not re.fullmatch(_EXTRACTORS, extractor):
            raise ValueError(f"the custom features extractor {extractor}")
        if custom := [key for key in weights if not re.match(_STANDARD_PARTS, key)]:
            raise ValueError(f"the custom weights {custom[0]}")
        net = next((n for n in ("q_net", "quantile_net") if f"{n}.{n}.0.bias" in weights), None)
        self.has_q_values = net is not None
        activation = _activation(options.get("activation_fn"), nn.ReLU if net else nn.Tanh)
        if net:
            features = f"{net}.features_extractor."
            *hidden, last = _linears(weights, f"{net}.{net}.")
        else:
            is_split = any(key.startswith("pi_features_extractor.") for key in weights)
            features = "pi_features_extractor." if is_split else "features_extractor."
            hidden = _linears(weights, "mlp_extractor.shared_net.")  # before version 1.8
            hidden += _linears(weights, "mlp_extractor.policy_net.")
            last = _linear(weights, "action_net")
        self.layers = nn.Sequential(*(m for linear in hidden for m in (linear, activation())), last)
        self._has_quantiles = net == "quantile_net"
        self._actions = int(to_array(options["action_space"].state["n"]))
        self._spaces = list(spaces.values())
        self._scales_images = str(options.get("normalize_images", True)) == "True"
        is_dict = kind_of(options["observation_space"]) == "Dict"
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
        if self._has_quantiles:  # QR-DQN acts on their mean
            return scores.view(-1, int(scores.shape[1]) // self._actions, self._actions).mean(dim=1)
        return scores


def _class_name(value: Any) -> str:
    """A `.zip` has a class as it prints, and policy.save() as a record."""
    return re.sub(r"^<class '(.*)'>$", r"\1", str(getattr(value, "name", value or "")))


def _activation(value: Any, default: type[nn.Module]) -> type[nn.Module]:
    if value is None:
        return default
    match = re.fullmatch(r"torch\.nn\.modules\.\w+\.(\w+)", _class_name(value))
    if not match or match[1] not in _ACTIVATIONS:
        raise ValueError(f"the custom activation {_class_name(value)}")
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
