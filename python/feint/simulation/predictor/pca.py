"""A video prediction model on principal components, which is cheap to roll out.

The components are orthonormal, so a planner compares frames by their coordinates on them, and
never paints a pixel.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from feint.simulation.predictor.base import Layout, Predictor


class PcaPredictor(Predictor):
    basis: Tensor
    default_width = 256
    clip_lengths = (3, 6, 12, 6, 40)
    steps_per_update = 768
    rollouts_in_cache = 512

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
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

    def fit_statistics(self, frames: Tensor) -> None:
        self.mean.copy_(frames.mean(0))
        _, singular, basis = torch.svd_lowrank(frames - self.mean, self.layout.components, niter=3)
        self.basis.copy_(basis)
        # Halfway to whitening: small sprites count, and noise does not swamp them.
        spread = (singular / len(frames) ** 0.5).clamp_min(1e-3)
        self.scale.copy_((spread * spread.mean()).sqrt())

    def coordinates(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) @ self.basis

    def pixels(self, coordinates: Tensor) -> Tensor:
        return coordinates @ self.basis.T + self.mean

    def encode(self, history: Tensor) -> tuple[Tensor, Tensor]:
        scaled = history / self.scale
        newest, motion = scaled[:, -1], scaled.diff(dim=1).flatten(1)
        return self.encoder(torch.cat([newest, motion], 1)), self.scenery(newest)

    def advance(self, latent: Tensor, actions: Tensor) -> Tensor:
        hidden = self.action_bias(actions).addcmul_(self.action_gain(actions), self.expand(latent))
        return torch.as_tensor(self.settle(self.contract(hidden.relu_()).add_(latent)))

    def decode(self, latent: Tensor, background: Tensor) -> Tensor:
        return torch.as_tensor((self.decoder(latent) + background) * self.scale)
