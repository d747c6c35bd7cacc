"""PRISM models as Gymnasium environments, and training and hardening policies on them."""

from feint.support.extras import require

require("train", "Training", "torch", "gymnasium", "stable_baselines3", "scipy")

from feint.training.environments import AttackedEnv, PrismEnv, PrismVectorEnv  # noqa: E402
from feint.training.hardening import harden  # noqa: E402
from feint.training.results import HardenResult, TrainResult  # noqa: E402
from feint.training.trainer import train  # noqa: E402

__all__ = [
    "AttackedEnv",
    "HardenResult",
    "PrismEnv",
    "PrismVectorEnv",
    "TrainResult",
    "harden",
    "train",
]
