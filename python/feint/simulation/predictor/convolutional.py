"""A convolutional video prediction model, which can follow small sprites.

As in Oh et al., "Action-Conditional Video Prediction using Deep Networks in Atari Games" (2015),
an action multiplies the code of the recent frames. Here that code stays a grid of cells, so what
is learnt of a sprite in one place holds in all, and a rollout decodes only its last frame.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from feint.simulation.predictor.base import Layout, Predictor
from feint.support.errors import UsageError

_CELL = 4  # pixels along the side of a cell, in a frame as large as Atari's
_LARGE_FRAME = 32


class ConvolutionalPredictor(Predictor):
    """Its coordinates are the pixels, and its latent state is `[n, rows, columns, width]`."""

    default_width = 32
    clip_lengths = (2, 4, 2, 8, 4, 16)
    steps_per_update = 48
    rollouts_in_cache = 16

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        shape, width = layout.frame_shape, layout.width
        if len(shape) not in (2, 3):
            raise UsageError(
                f"A convolutional predictor needs pictures, but {layout.env} has frames of shape "
                f"{shape}. Choose the architecture 'pca'."
            )
        self._is_channels_first = len(shape) == 3 and shape[0] < shape[2]
        *self._size, channels = (
            (*shape[1:], shape[0]) if self._is_channels_first else (*shape, 1)[:3]
        )
        cell = _CELL if min(self._size) >= _LARGE_FRAME else 1
        self._grid, self._cell = [-(-side // cell) for side in self._size], cell
        self.register_buffer("mean", torch.zeros(math.prod(shape)))
        self.register_buffer("scale", torch.ones(1))
        self.patches = nn.Conv2d(layout.history * channels, width, cell + 2, cell, padding=1)
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        # What is particular to a place, such as the walls of a maze.
        self.places = nn.Parameter(torch.zeros(2, *self._grid, width))
        self.action_gain = nn.Embedding(layout.action_count, width)
        self.action_bias = nn.Embedding(layout.action_count, width)
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.update = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.painter = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, cell * cell * channels)
        )
        nn.init.normal_(self.action_gain.weight, mean=1, std=0.3)
        nn.init.normal_(self.action_bias.weight, std=0.1)
        nn.init.zeros_(self.update.weight)

    def fit_statistics(self, frames: Tensor) -> None:
        self.mean.copy_(frames.mean(0))
        self.scale.fill_(max(float(frames.sub(self.mean).abs_().amax(1).mean()) / 4, 1))

    def coordinates(self, frames: Tensor) -> Tensor:
        return frames - self.mean

    def pixels(self, coordinates: Tensor) -> Tensor:
        return coordinates + self.mean

    def encode(self, history: Tensor) -> tuple[Tensor, Tensor]:
        newest = history[:, -1]
        frames = torch.cat([newest[:, None], history.diff(dim=1)], 1) / self.scale
        if self._is_channels_first:
            planes = frames.reshape(len(frames), -1, *self._size)
        else:
            planes = torch.unflatten(frames, 2, (*self._size, -1)).movedim(4, 2).flatten(1, 2)
        below, right = (-side % self._cell for side in self._size)
        patches = self.patches(nn.functional.pad(planes, (0, right, 0, below))).movedim(1, 3)
        latent = self.norm(patches + _convolve(self.mix, (patches + self.places[0]).relu()))
        # So a code that stays as it is decodes to the newest frame, exactly.
        return latent, newest - self._paint(latent)

    def advance(self, latent: Tensor, actions: Tensor) -> Tensor:
        gain, bias = (each(actions)[:, None, None] for each in (self.action_gain, self.action_bias))
        hidden = (bias + self.places[1]).addcmul_(gain, _convolve(self.neighbours, latent))
        return torch.as_tensor(self.norm(self.update(hidden.relu_()).add_(latent)))

    def decode(self, latent: Tensor, background: Tensor) -> Tensor:
        return self._paint(latent) + background

    def _paint(self, latent: Tensor) -> Tensor:
        cells = self.painter(latent).unflatten(-1, (self._cell, self._cell, -1))
        picture = cells.transpose(-4, -3).flatten(-5, -4).flatten(-3, -2)
        picture = picture[..., : self._size[0], : self._size[1], :]
        picture = picture.movedim(-1, -3) if self._is_channels_first else picture
        return torch.as_tensor(picture.flatten(-3) * self.scale)


def _convolve(layer: nn.Module, grid: Tensor) -> Tensor:
    return torch.as_tensor(layer(grid.movedim(3, 1)).movedim(1, 3))
