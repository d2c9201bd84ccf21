"""Motion forecasts that need no training."""

import numpy as np

from surggraph.data.arrays import Array, Boxes

VELOCITY_SPAN = 4  # steps
MEAN_SPAN = 64


def predict_naive_displacements(boxes: Boxes, steps: Array) -> dict[str, Array]:
    """Return, for each baseline, the displacement [rows, steps, 2] of each centre."""
    center, earlier = boxes.xywh[:, :2], boxes.look_up_track(np.array([-VELOCITY_SPAN]))[:, 0, :2]
    velocity = (center - earlier.values) * earlier.known / VELOCITY_SPAN
    return {
        "persistence": np.zeros((len(boxes), len(steps), 2)),
        "constant velocity": velocity[:, None] * steps[:, None],
        "return to mean": (_compute_recent_mean(boxes) - center)[:, None] * (steps[:, None] > 0),
    }


def _compute_recent_mean(boxes: Boxes) -> Array:
    keys = boxes.object_id * (boxes.step.max(initial=0) + MEAN_SPAN + 1) + boxes.step
    order = np.argsort(keys)
    cumulative = np.vstack([np.zeros(2), boxes.xywh[order, :2].cumsum(0, float)])
    start, stop = (np.searchsorted(keys[order], keys - lag, "right") for lag in (MEAN_SPAN, 0))
    return ((cumulative[stop] - cumulative[start]) / (stop - start)[:, None]).astype(np.float32)
