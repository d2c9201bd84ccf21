"""Metrics for a sequence of exclusive classes, such as phases. Each takes the class indices [T] of one operation."""

import numpy as np

from surggraph.data.arrays import Array
from surggraph.metrics.bootstrap import divide


def compute_confusion_matrix(y_true: Array, y_pred: Array, class_count: int) -> Array:
    """Return [true class, predicted class]: the number of steps."""
    return np.bincount(y_true * class_count + y_pred, minlength=class_count**2).reshape(class_count, class_count)


def compute_class_scores(true_positives: Array, true_counts: Array, predicted_counts: Array) -> dict[str, Array]:
    """Return precision, recall, F1 and Jaccard from counts of steps. A score whose denominator is 0 is NaN."""
    return {
        "precision": divide(true_positives, predicted_counts),
        "recall": divide(true_positives, true_counts),
        "F1": divide(2 * true_positives, true_counts + predicted_counts),
        "Jaccard": divide(true_positives, true_counts + predicted_counts - true_positives),
    }


def find_segments(classes: Array) -> tuple[Array, Array, Array]:
    """Return the class, the first step and the step after the last, for each run of equal classes."""
    starts = np.flatnonzero(np.diff(classes, prepend=np.nan) != 0)
    return classes[starts], starts, np.r_[starts, len(classes)][1:]


def compute_edit_score(y_true: Array, y_pred: Array) -> float:
    """Return 1 minus the Levenshtein distance between the orders of segments, divided by the longer order's length."""
    shorter, longer = sorted((find_segments(y_true)[0], find_segments(y_pred)[0]), key=len)
    if not len(longer):
        return np.nan
    distances = offsets = np.arange(len(longer) + 1)
    for row, segment_class in enumerate(shorter, 1):
        without_insertion = np.r_[row, np.minimum(distances[1:] + 1, distances[:-1] + (longer != segment_class))]
        distances = np.minimum.accumulate(without_insertion - offsets) + offsets
    return float(1 - distances[-1] / len(longer))


def count_segment_matches(y_true: Array, y_pred: Array, min_iou: float) -> tuple[int, int, int]:
    """Return the numbers of matched, true and predicted segments, as in Lea et al. (2017).

    A predicted segment matches the true segment of its class with which it has the largest intersection over union,
    if that is at least `min_iou`. Each true segment is matched at most once.
    """
    (true_classes, true_starts, true_stops), (_, starts, stops) = find_segments(y_true), find_segments(y_pred)
    # Each intersection of a true and a predicted segment begins where one of them does.
    first_steps = np.union1d(true_starts, starts)
    intersections = np.diff(first_steps, append=len(y_true))
    true_index, index = (np.searchsorted(steps, first_steps, "right") - 1 for steps in (true_starts, starts))
    iou = intersections / ((true_stops - true_starts)[true_index] + (stops - starts)[index] - intersections)
    candidates = np.flatnonzero((y_true[first_steps] == y_pred[first_steps]) & (iou >= min_iou))
    candidates = candidates[np.argsort(-iou[candidates], kind="stable")]
    best_candidates = candidates[np.unique(index[candidates], return_index=True)[1]]
    return len(np.unique(true_index[best_candidates])), len(true_classes), len(starts)
