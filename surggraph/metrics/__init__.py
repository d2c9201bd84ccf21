"""Metrics on arrays. Fractions run from 0 to 1, and a metric without cases is NaN."""

from surggraph.metrics.alarms import AlarmCounts, count_alarms, find_episode_starts
from surggraph.metrics.bootstrap import compute_nan_mean, compute_nan_median, divide, draw_bootstrap_weights
from surggraph.metrics.events import (
    compute_anticipation_errors,
    compute_average_precision,
    compute_calibration_bins,
    compute_pooled_average_precision,
    sum_anticipation_errors,
)
from surggraph.metrics.motion import DIRECTIONS, MOVE_THRESHOLDS, check_directions, classify_directions
from surggraph.metrics.segmentation import (
    compute_class_scores,
    compute_confusion_matrix,
    compute_edit_score,
    count_segment_matches,
    find_segments,
)

__all__ = [
    "DIRECTIONS",
    "MOVE_THRESHOLDS",
    "AlarmCounts",
    "check_directions",
    "classify_directions",
    "compute_anticipation_errors",
    "compute_average_precision",
    "compute_calibration_bins",
    "compute_class_scores",
    "compute_confusion_matrix",
    "compute_edit_score",
    "compute_nan_mean",
    "compute_nan_median",
    "compute_pooled_average_precision",
    "count_alarms",
    "count_segment_matches",
    "divide",
    "draw_bootstrap_weights",
    "find_episode_starts",
    "find_segments",
    "sum_anticipation_errors",
]
