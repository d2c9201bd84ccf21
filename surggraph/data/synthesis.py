"""Synthetic recognizer scores for operations that have only labels, copied from similar moments of other operations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording, StatedLabels

_MAX_REFERENCE_STEPS = 100_000
_MEAN_SEGMENT_S = 20.0
_MAX_REPEAT_COUNT = 3


def add_extra_operations(
    recordings: list[LabeledRecording], extra: Sequence[LabeledRecording], seed: int
) -> list[LabeledRecording]:
    """Give the extra operations synthetic inputs. Real inputs teach more, so they repeat towards half of an epoch."""
    if not extra:
        return recordings
    repeat_count = round(sum(len(r.labels) for r in extra) / sum(len(r.labels) for r in recordings))
    synthetic = _synthesize_inputs([recording.labels for recording in extra], recordings, seed)
    return recordings * min(max(repeat_count, 1), _MAX_REPEAT_COUNT) + synthetic


def _synthesize_inputs(
    labels: Sequence[Recording], reference_recordings: Sequence[LabeledRecording], seed: int
) -> list[LabeledRecording]:
    """Give each recording segments of the reference inputs, from where the reference labels are nearest to its own.

    Whole segments preserve which labels the recognizer confuses, and for how long.
    """
    graph, rng = reference_recordings[0].inputs.graph, np.random.default_rng(seed)
    names = graph.sort_labels(name for reference in reference_recordings for name in reference.inputs.given)
    stride = sum(len(reference.inputs) for reference in reference_recordings) // _MAX_REFERENCE_STEPS + 1
    label_rows, score_rows = [], []
    for reference in reference_recordings[::stride]:
        steps = reference.inputs.observed_mask & reference.labels.observed_mask
        label_rows.append(reference.labels.states.on[steps])
        score_rows.append(reference.inputs.states[steps].select_columns(graph.get_indices(names)).to_nan())
    scores = np.concatenate(score_rows)
    patterns, pattern_of_step = np.unique(np.concatenate(label_rows), axis=0, return_inverse=True)
    results = []
    for recording in labels:
        is_cut = rng.random(len(recording)) < 1 / (_MEAN_SEGMENT_S * recording.rate_hz)
        stated = StatedLabels(names, scores[_match_steps(recording.states.on, is_cut, patterns, pattern_of_step, rng)])
        inputs = replace(recording, stated=stated, boxes=None, box_classes=(), features=None)
        results.append(LabeledRecording(inputs, recording))
    return results


def _match_steps(
    is_on: Array, is_cut: Array, patterns: Array, pattern_of_step: Array, rng: np.random.Generator
) -> Array:
    """Return a reference step with a nearest label pattern for each row: the next one if possible, unless `is_cut`."""
    steps, step = np.zeros(len(is_on), int), len(pattern_of_step)
    for row, pattern in enumerate(is_on):
        if row == 0 or (pattern != is_on[row - 1]).any():
            distance = (patterns != pattern).sum(1)
            is_nearest = distance == distance.min()
        if is_cut[row] or step == len(pattern_of_step) or not is_nearest[pattern_of_step[step]]:
            step = int(rng.choice(np.flatnonzero(is_nearest[pattern_of_step])))
        steps[row], step = step, step + 1
    return steps
