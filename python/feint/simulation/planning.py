"""Finding actions that lead to a target frame, by the cross-entropy method (Rubinstein, 1999)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from feint.simulation.agent import best_device
from feint.simulation.observations import Array, Spaces
from feint.simulation.predictor.file import load_predictor
from feint.simulation.simulator import Simulator
from feint.support import checks
from feint.support.files import PathLike

# From action sequences [n, horizon] to how far from the target each ends.
Cost = Callable[[Array], Array]


@dataclass(frozen=True)
class CrossEntropy:
    """The paper's N, K and J."""

    samples: int
    elites: int
    rounds: int

    def plan(
        self,
        cost: Cost,
        horizon: int,
        action_count: int,
        rng: np.random.Generator,
        hint: Array | None = None,
    ) -> Array:
        """The cheapest sequence seen. `hint`, the rest of the last plan, wins ties.

        Each step has a distribution of its own, refitted to the elites. With the elites (0, 1),
        (0, 0) and (0, 1), the next round always starts with 0, and goes on with 1 two times in 3.
        """
        return next(self.plans(cost, horizon, action_count, rng, hint))

    def plans(
        self,
        cost: Cost,
        horizon: int,
        action_count: int,
        rng: np.random.Generator,
        hint: Array | None = None,
    ) -> Iterator[Array]:
        """`plan`, and then the cheapest sequence seen with each other first action, best first."""
        seen: list[Array] = []
        costs_seen: list[Array] = []

        def judge(sequences: Array) -> Array:
            rows = sequences.view(np.dtype((np.void, sequences.itemsize * horizon))).ravel()
            _, first, copies = np.unique(rows, return_index=True, return_inverse=True)
            seen.append(sequences)
            costs_seen.append(cost(sequences[first])[copies])
            return costs_seen[-1]

        least = np.inf if hint is None else judge(hint[None].copy())[0]
        elites: Array | None = None
        for _ in range(self.rounds):
            if least == 0:
                break
            if elites is None:
                drawn = rng.integers(action_count, size=(self.samples, horizon))
            else:
                # Drawing each step from a random elite is drawing from their frequencies.
                donors = rng.integers(len(elites), size=(self.samples, horizon))
                drawn = elites[donors, np.arange(horizon)]
            costs = judge(drawn)
            elites, least = (
                drawn[costs.argsort(kind="stable")[: self.elites]],
                min(least, costs.min()),
            )
        best = np.concatenate(seen)[np.concatenate(costs_seen).argmin()]
        yield best

        # The search has dwelt on one first action, but the rest of its plan may suit others too.
        others = np.delete(np.arange(action_count), best[0])
        if len(others):
            judge(np.column_stack([others, np.tile(best[1:], (len(others), 1))]))
        ranked = np.concatenate(seen)[np.concatenate(costs_seen).argsort(kind="stable")]
        firsts = np.sort(np.unique(ranked[:, 0], return_index=True)[1])
        yield from (plan for plan in ranked[firsts] if plan[0] != best[0])


def cross_entropy(samples: int | None, elites: int | None, rounds: int | None) -> CrossEntropy:
    """By default, as in the paper: five rounds of 2,000 samples, of which a fifth are kept."""
    samples = checks.whole_number(2000 if samples is None else samples, "samples", 1, 10**5)
    elites = -(-samples // 5) if elites is None else elites
    return CrossEntropy(
        samples,
        checks.whole_number(elites, "elites", 1, samples),
        checks.whole_number(5 if rounds is None else rounds, "rounds", 1),
    )


class LearntModel:
    """Judges sequences in a predictor's latent space, and decodes only their last frames."""

    def __init__(self, path: PathLike, spaces: Spaces) -> None:
        model = load_predictor(path)[0]
        model.layout.check_fit(spaces, path)
        self._model, self._spaces = model.to(best_device()).requires_grad_(False), spaces

    def cost(self, observation: Array, target: Array) -> Cost:
        model, goal = self._model, self._coordinates(target)
        present, background = model.encode(self._coordinates(observation)[None])
        batch = model.rollouts_in_cache * (128 if present.is_cuda else 1)

        def distances(sequences: Array) -> Array:
            found = []
            for chunk in torch.split(torch.as_tensor(sequences, device=present.device), batch):
                latent = present.expand(len(chunk), *present.shape[1:])
                for actions in chunk.T:
                    latent = model.advance(latent, actions)
                found.append((model.decode(latent, background) - goal).norm(dim=1))
            return torch.cat(found).cpu().numpy()

        return distances

    def _coordinates(self, frames: Array) -> torch.Tensor:
        levels = torch.from_numpy(self._spaces.levels(frames))
        return self._model.coordinates(levels.to(self._model.mean.device))


def emulator_cost(sim: Simulator, target: Array) -> Cost:
    """Judges sequences by playing them from a snapshot, so without any prediction error."""
    present = sim.snapshot()

    def distances(sequences: Array) -> Array:
        found = np.full(len(sequences), np.inf)
        for row, actions in enumerate(sequences):
            if sim.play(actions):
                found[row] = sim.spaces.distance(sim.frame(), target)
            sim.restore(present)
        return found

    return distances
