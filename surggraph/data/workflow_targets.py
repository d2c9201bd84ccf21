"""The true values of the workflow outputs. NaN marks a value that the labels cannot tell."""

from collections.abc import Sequence

import numpy as np

from surggraph.data.arrays import Array, compute_time_to_onset
from surggraph.data.recording import Recording
from surggraph.data.segments import NONE, Segments


def compute_next_stages(labels: Recording, stages: Sequence[str]) -> Array:
    """Return [T]: the index in `stages` of the first stage after each step that differs from the latest one."""
    next_stages = Segments.from_recording(labels, stages).get_next()
    is_labelled = labels.states.known[:, labels.graph.get_indices(stages)].any(1)
    return np.where(is_labelled & (next_stages != NONE), next_stages, np.nan)


def compute_remaining_times(labels: Recording) -> Array:
    """Return [T]: the seconds until the last labelled step of a complete operation."""
    last_step = np.flatnonzero(labels.states.known.any(1)).max(initial=-1)
    step_counts = last_step - np.arange(len(labels))
    return np.where((step_counts >= 0) & labels.is_complete, step_counts / labels.rate_hz, np.nan)


def compute_times_to_event(labels: Recording, names: Sequence[str], horizon_s: float) -> Array:
    """Return [T, names]: the seconds until each label is next on. It is 0 while it is, and at most `horizon_s`."""
    states = labels.states[:, labels.graph.get_indices(names)]
    step_counts = compute_time_to_onset(states, labels.is_complete)
    times_s = np.where(states.on, 0, step_counts.values / labels.rate_hz).clip(max=horizon_s)
    return np.where(states.on | step_counts.known | (times_s == horizon_s), times_s, np.nan)
