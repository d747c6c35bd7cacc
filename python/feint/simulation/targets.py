"""Target frames that users give."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from feint.simulation.observations import Array, Spaces
from feint.support.errors import FileError, UsageError
from feint.support.extras import require
from feint.support.files import PathLike, read_bytes

_ATARI_SCREEN, _ATARI_FRAME = (210, 160), (84, 84)


def load_target(source: PathLike | Array, spaces: Spaces) -> Array:
    """A frame, from a frame, a whole observation or an Atari screenshot: an array or a file."""
    target = source if isinstance(source, np.ndarray) else _read(Path(source), spaces)
    name = "The target" if isinstance(source, np.ndarray) else f"The target {source}"
    if target.shape == spaces.shape:
        target = spaces.frame(target)
    elif (target.shape, spaces.frame_shape) == (_ATARI_SCREEN, _ATARI_FRAME):
        require("atari", "Scaling a screenshot", "cv2")
        import cv2

        target = cv2.resize(target.astype(np.float32), _ATARI_FRAME, interpolation=cv2.INTER_AREA)
        target = target.round()
    if target.shape != spaces.frame_shape:
        raise UsageError(
            f"{name} has the shape {target.shape}, but a frame of {spaces.name} has "
            f"{spaces.frame_shape}. Save an observation of that environment with numpy.save."
        )
    if target.dtype.kind not in "biuf" or not np.isfinite(target).all():
        raise UsageError(f"{name} must hold finite numbers.")
    if (target < spaces.frame(spaces.low)).any() or (target > spaces.frame(spaces.high)).any():
        raise UsageError(
            f"{name} has values from {target.min()} to {target.max()}, outside the range of "
            f"{spaces.name}'s observations. Give it in their units."
        )
    return target


def _read(path: Path, spaces: Spaces) -> Array:
    content = io.BytesIO(read_bytes(path, "target"))
    try:
        if path.suffix.lower() == ".npy":
            return np.asarray(np.lib.format.read_array(content))
        require("atari", "Reading a picture", "PIL")
        from PIL import Image

        return np.asarray(
            Image.open(content).convert("RGB" if len(spaces.frame_shape) > 2 else "L")
        )
    except (OSError, ValueError, EOFError):
        raise FileError(f"The target {path} is neither a picture nor a .npy array.") from None
