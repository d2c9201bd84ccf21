"""Scores of the most probable class of each exclusive kind, as in phase recognition."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.evaluation.samples import (
    MODEL,
    TRUE_LABELS,
    EvaluationSample,
    MetricResult,
    MetricResults,
    select_columns,
    select_present_states,
)

TASK = "segmentation"
_OVERLAP_PERCENTAGES = (10, 25, 50)


def score_segmentation(
    samples: Sequence[EvaluationSample], excluded: set[str], weights: Array, results: MetricResults
) -> None:
    """Add the scores of each exclusive kind, over the steps that have one true class which is not in `excluded`.

    A class that the forecasts lack is never predicted, so its steps count as errors.
    """
    graph, events = samples[0].labels.graph, samples[0].forecasts[MODEL].outputs["events"]
    for kind, all_classes in graph.exclusive_kinds.items():
        classes = [name for name in all_classes if name not in excluded]
        if len(set(classes).intersection(events.names)) < 2:
            continue
        baselines = _predict_naive_classes(samples, classes)
        for horizon, horizon_s in enumerate(events.horizons_s):
            operations = [
                _select_scored_steps(sample, classes, horizon, {m: arrays[index] for m, arrays in baselines.items()})
                for index, sample in enumerate(samples)
            ]
            y_true = [true_classes for true_classes, _ in operations]
            if not any(map(len, y_true)):
                continue
            for method in operations[0][1]:
                y_pred = [predictions[method] for _, predictions in operations]
                _add_scores(y_true, y_pred, classes, weights, (kind, horizon_s, method), results)
            change_counts = _compute_median_change_count(y_true, weights)
            results.scores.append(MetricResult(TASK, kind, "changes", horizon_s, TRUE_LABELS, change_counts))


def _predict_naive_classes(samples: Sequence[EvaluationSample], classes: Sequence[str]) -> dict[str, list[Array]]:
    columns = samples[0].labels.graph.get_indices(classes)

    @cache
    def count_steps(recording: Recording) -> Array:
        return recording.states[:, columns].on.sum(0)

    recordings, suffix = select_present_states(samples, classes)
    baselines = {f"persistence{suffix}": [_hold_class(r.states[:, columns].forward_fill()) for r in recordings]}
    if all(sample.references for sample in samples):
        baselines["commonest class"] = [
            np.full(len(sample.labels), np.argmax(sum(map(count_steps, sample.references)))) for sample in samples
        ]
    return baselines


def _hold_class(scores: Array) -> Array:
    """Map [T, classes] to the class with the highest score. Where all scores are 0, the previous class continues."""
    steps = np.maximum.accumulate(np.where(scores.any(1), np.arange(len(scores)), 0))
    return scores.argmax(1)[steps]


def _select_scored_steps(
    sample: EvaluationSample, classes: Sequence[str], horizon: int, baselines: dict[str, Array]
) -> tuple[Array, dict[str, Array]]:
    """Return the true classes, and those of each method, at the steps that have a forecast and one true class."""
    labels, outputs = sample.labels, sample.get_outputs("events")
    scores = {m: select_columns(o.probability[:, horizon], o.names, classes) for m, o in outputs.items()}
    step_count = int(outputs[MODEL].horizons_s[horizon] * labels.rate_hz + 0.5)
    is_on = labels.states[:, labels.graph.get_indices(classes)].ahead(step_count).on
    mask = (is_on.sum(1) == 1) & sample.inputs.observed_mask & ~np.isnan(scores[MODEL]).all(1)
    predictions = {method: _hold_class(np.nan_to_num(values)) for method, values in scores.items()} | baselines
    return is_on.argmax(1)[mask], {method: y_pred[mask] for method, y_pred in predictions.items()}


def _add_scores(
    y_true: list[Array],
    y_pred: list[Array],
    classes: Sequence[str],
    weights: Array,
    key: tuple[str, float, str],
    results: MetricResults,
) -> None:
    kind, horizon_s, method = key
    pairs = list(zip(y_true, y_pred, strict=True))
    confusion = np.array([metrics.compute_confusion_matrix(*pair, len(classes)) for pair in pairs])
    counts = confusion.diagonal(0, 1, 2), confusion.sum(2), confusion.sum(1)
    scores = {
        "frame accuracy": 100 * metrics.compute_nan_mean(metrics.divide(counts[0].sum(1), counts[1].sum(1)), weights)
    }
    for metric, values in _compute_class_scores(counts, weights):
        scores[metric] = metrics.compute_nan_mean(values, np.ones(len(classes)))
        results.per_class += [
            MetricResult(kind, name, metric, horizon_s, method, row) for name, row in zip(classes, values, strict=True)
        ]
    scores["edit"] = 100 * metrics.compute_nan_mean(np.array([metrics.compute_edit_score(*p) for p in pairs]), weights)
    for percentage in _OVERLAP_PERCENTAGES:
        segment_counts = np.array([metrics.count_segment_matches(*pair, percentage / 100) for pair in pairs])
        scores[f"F1@{percentage}"] = 100 * metrics.compute_class_scores(*(weights @ segment_counts).T)["F1"]
    scores["changes"] = _compute_median_change_count(y_pred, weights)
    results.scores += [MetricResult(TASK, kind, metric, horizon_s, method, values) for metric, values in scores.items()]
    total = confusion.sum(0)
    results.confusion += [
        (*key, classes[row], classes[column], int(total[row, column])) for row, column in np.argwhere(total).tolist()
    ]


def _compute_class_scores(counts: tuple[Array, Array, Array], weights: Array) -> Iterator[tuple[str, Array]]:
    """Yield each metric with its percentages [classes, weight rows], from counts [operations, classes]."""
    for metric, values in metrics.compute_class_scores(*counts).items():
        yield metric, 100 * metrics.compute_nan_mean(values, weights).T
    for metric, values in metrics.compute_class_scores(*(weights @ count for count in counts)).items():
        yield f"pooled {metric}", 100 * values.T


def _compute_median_change_count(sequences: list[Array], weights: Array) -> Array:
    counts = [np.count_nonzero(np.diff(classes)) if len(classes) else np.nan for classes in sequences]
    return metrics.compute_nan_median(np.array(counts, float), weights)
