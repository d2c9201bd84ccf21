"""Metrics for event forecasts."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from surggraph.data.arrays import Array
from surggraph.metrics.bootstrap import divide

_THRESHOLD_CHUNK_SIZE = 8192


def compute_average_precision(y_true: Array, y_score: Array) -> float:
    """Tied scores form one threshold. Without a positive it is NaN, so an absent class is left out, not scored 0."""
    if not y_true.any():
        return np.nan
    return float(compute_pooled_average_precision([(y_true, y_score)], np.ones((1, 1)))[0])


def compute_pooled_average_precision(operations: Sequence[tuple[Array, Array]], weights: Array) -> Array:
    """Return the AP over all operations' (y_true, y_score), for each row of `weights` [resamples, operations]."""
    positive_scores = [np.sort(y_score[y_true.astype(bool)]) for y_true, y_score in operations]
    all_scores = [np.sort(y_score) for _, y_score in operations] if any(map(len, positive_scores)) else []
    all_thresholds, total = np.unique(np.concatenate(positive_scores)), np.zeros(len(weights))

    def count_above(sorted_scores: list[Array], thresholds: Array, side: Literal["left", "right"]) -> Array:
        return weights @ np.array([len(scores) - np.searchsorted(scores, thresholds, side) for scores in sorted_scores])

    for start in range(0, len(all_thresholds), _THRESHOLD_CHUNK_SIZE):
        thresholds = all_thresholds[start : start + _THRESHOLD_CHUNK_SIZE]
        true_positives = count_above(positive_scores, thresholds, "left")
        precision = true_positives / count_above(all_scores, thresholds, "left").clip(min=1e-9)
        total += ((true_positives - count_above(positive_scores, thresholds, "right")) * precision).sum(1)
    return divide(total, weights @ np.array([len(scores) for scores in positive_scores]))


def compute_calibration_bins(y_true: Array, probabilities: Array, bin_count: int = 10) -> Array:
    """Return [3, bin_count]: the count, the sum of probabilities and the positives in each equal-width bin."""
    bin_index = (probabilities * bin_count).astype(int).clip(0, bin_count - 1)
    return np.stack([np.bincount(bin_index, weights, bin_count) for weights in (None, probabilities, y_true)])


def sum_anticipation_errors(true_time: Array, predicted_time: Array, horizon: float) -> dict[str, Array]:
    """Map inMAE, outMAE and eMAE to [2, ...]: the sum of the absolute errors over the first axis, and their count.

    Both times are capped at `horizon`. A true time of NaN is not counted.
    """
    true_time = np.minimum(true_time, horizon)
    error = np.abs(np.clip(predicted_time, 0, horizon) - true_time)
    masks = {
        "inMAE": (true_time > 0) & (true_time < horizon),
        "outMAE": true_time == horizon,
        "eMAE": (true_time > 0) & (true_time < horizon / 10),
    }
    return {name: np.stack([error.sum(0, float, where=mask), mask.sum(0)]) for name, mask in masks.items()}


def compute_anticipation_errors(true_time: Array, predicted_time: Array, horizon: float) -> dict[str, float]:
    """Return inMAE, outMAE, wMAE and eMAE of the time until an event. Both times are capped at `horizon`."""
    totals = sum_anticipation_errors(true_time, predicted_time, horizon)
    errors = {name: float(divide(*total)) for name, total in totals.items()}
    return errors | {"wMAE": (errors["inMAE"] + errors["outMAE"]) / 2}
