"""Metrics for motion forecasts. Displacements are [..., 2] in fractions of the frame, with y pointing down."""

import numpy as np

from surggraph.data.arrays import Array

DIRECTIONS = ("right", "down", "left", "up")
MOVE_THRESHOLDS = (0.1, 0.05, 0.0)


def classify_directions(displacements: Array) -> Array:
    """Return indices into `DIRECTIONS`, each of which spans ±45° about its axis, or -1 for no movement."""
    quadrant = (np.degrees(np.arctan2(displacements[..., 1], displacements[..., 0])) + 45) % 360 // 90
    return np.where(displacements.any(-1), quadrant.astype(int) % 4, -1)


def check_directions(y_true: Array, y_predicted: Array) -> Array:
    """Return whether the directions agree. A forecast of no movement is never correct."""
    return (classify_directions(y_true) == classify_directions(y_predicted)) & y_predicted.any(-1)
