"""An action-conditional video prediction model that is cheap to roll out.

Like that of Oh et al. (2015), it encodes recent frames, applies actions to the code, and decodes.
Frames enter and leave as coordinates on their principal components. Those are orthonormal, so a
planner compares frames by their coordinates and never paints a pixel.
"""

from __future__ import annotations

import io
import pickle
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from feint.simulation.observations import Spaces
from feint.support.errors import FileError, UsageError
from feint.support.files import PathLike, read_bytes, replacing

FORMAT, VERSION = "feint.predictor", 1


@dataclass(frozen=True)
class Layout:
    env: str
    frame_shape: tuple[int, ...]
    history: int
    action_count: int
    components: int
    width: int

    def check_fit(self, spaces: Spaces, path: PathLike) -> None:
        """Ids may differ, as one game has several; what goes in and out may not."""
        mine = (self.history, self.frame_shape, self.action_count)
        theirs = (spaces.history, spaces.frame_shape, spaces.action_count)
        if mine != theirs or _game(self.env) != _game(spaces.name):
            described = "{} frames of shape {} and {} actions"
            raise UsageError(
                f"{path} was made for {self.env} ({described.format(*mine)}), not "
                f"for {spaces.name} ({described.format(*theirs)}). Give that environment a file "
                "of its own: feint predictor ENV_ID -o FILE."
            )


def _game(env_id: str) -> str:
    return env_id.removeprefix("ALE/").rsplit("-v", 1)[0].removesuffix("NoFrameskip")


class Predictor(nn.Module):
    mean: Tensor
    basis: Tensor
    scale: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        pixels = torch.Size(layout.frame_shape).numel()
        components, width, latent = layout.components, layout.width, layout.width // 2
        self.register_buffer("mean", torch.zeros(pixels))
        self.register_buffer("basis", torch.zeros(pixels, components))
        self.register_buffer("scale", torch.ones(components))
        self.encoder = nn.Sequential(
            *(nn.Linear(layout.history * components, width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.ReLU()),
            *(nn.Linear(width, latent), nn.LayerNorm(latent)),
        )
        self.action_gain = nn.Embedding(layout.action_count, width)
        self.action_bias = nn.Embedding(layout.action_count, width)
        self.expand = nn.Linear(latent, width, bias=False)
        self.contract = nn.Linear(width, latent)
        self.settle = nn.LayerNorm(latent)
        self.decoder = nn.Sequential(
            nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, components)
        )
        # Carries what hardly changes, such as a score or a maze, past the latent state.
        self.scenery = nn.Linear(components, components, bias=False)
        nn.init.normal_(self.action_gain.weight, mean=1)
        nn.init.normal_(self.action_bias.weight, std=0.3)
        nn.init.zeros_(self.contract.weight)
        nn.init.zeros_(self.scenery.weight)

    def fit_basis(self, frames: Tensor) -> None:
        self.mean.copy_(frames.mean(0))
        _, singular, basis = torch.svd_lowrank(frames - self.mean, self.layout.components, niter=3)
        self.basis.copy_(basis)
        # Halfway to whitening: small sprites count, and noise does not swamp them.
        spread = (singular / len(frames) ** 0.5).clamp_min(1e-3)
        self.scale.copy_((spread * spread.mean()).sqrt())

    def coordinates(self, frames: Tensor) -> Tensor:
        """[..., pixels] in grey levels to [..., components]."""
        return (frames - self.mean) @ self.basis

    def encode(self, history: Tensor) -> tuple[Tensor, Tensor]:
        """[n, history, components] to the latent state and the scenery."""
        scaled = history / self.scale
        newest, motion = scaled[:, -1], scaled.diff(dim=1).flatten(1)
        return self.encoder(torch.cat([newest, motion], 1)), self.scenery(newest)

    def advance(self, latent: Tensor, actions: Tensor) -> Tensor:
        hidden = self.action_bias(actions).addcmul_(self.action_gain(actions), self.expand(latent))
        return torch.as_tensor(self.settle(self.contract(hidden.relu_()).add_(latent)))

    def decode(self, latent: Tensor, scenery: Tensor) -> Tensor:
        return torch.as_tensor((self.decoder(latent) + scenery) * self.scale)

    def save(self, path: PathLike, training: dict[str, Any]) -> None:
        stored = {"format": FORMAT, "version": VERSION, "layout": asdict(self.layout)}
        with replacing(path) as scratch:
            torch.save({**stored, "weights": self.state_dict(), "training": training}, scratch)


def load_predictor(path: PathLike) -> tuple[Predictor, dict[str, Any]]:
    """The model and the state of its training. No code in the file is run."""
    content = io.BytesIO(read_bytes(path, "predictor"))
    try:
        stored = torch.load(content, map_location="cpu", weights_only=True)
        if isinstance(stored, dict) and (stored["format"], stored["version"]) == (FORMAT, VERSION):
            with torch.device("meta"):
                model = Predictor(Layout(**stored["layout"]))
            model.load_state_dict(stored["weights"], assign=True)
            return model, stored["training"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError):
        pass
    raise FileError(
        f"{path} is not a predictor that this feint can read. Train one with: feint predictor."
    )
