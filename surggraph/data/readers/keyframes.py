"""Interpolates the boxes of a track between its keyframes."""

import numpy as np

from surggraph.data.arrays import Array
from surggraph.errors import InputError

MAX_BOXES = 30_000_000
"""The limit on the boxes of one file, after interpolation."""


def interpolate_keyframes(
    location: str, frames: Array, stop_frames: Array, values: Array, next_values: Array, step: int = 1
) -> tuple[Array, Array, Array]:
    """Expand each keyframe to the frames before its stop frame, at which it would reach `next_values`.

    Returns:
        For each box: the index of its keyframe, its frame, and its values.
    """
    if not np.isfinite(values).all() or not np.isfinite(frames).all():
        raise InputError(f"{location}: a keyframe lacks its frame or a coordinate, or has one that is not finite.")
    counts = np.ceil((stop_frames - frames) / step).clip(1)
    if not counts.sum() <= MAX_BOXES:
        raise InputError(f"{location}: its tracks have over the limit of {MAX_BOXES:,} boxes. Export fewer videos.")
    keyframe = np.repeat(np.arange(len(frames)), counts.astype(int))
    offsets = (np.arange(len(keyframe)) - (counts.cumsum() - counts)[keyframe]) * step
    slopes = (next_values - values) / (stop_frames - frames).clip(1)[:, None]
    return keyframe, frames[keyframe] + offsets, values[keyframe] + offsets[:, None] * slopes[keyframe]
