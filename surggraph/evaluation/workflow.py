"""Scores of the next step and of the remaining time: means within each operation, and then over operations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.recording import Recording
from surggraph.data.segments import Segments
from surggraph.data.workflow_targets import compute_next_stages, compute_remaining_times
from surggraph.evaluation.samples import MODEL, EvaluationSample, MetricResult, select_columns, select_present_states


def score_next_step(samples: Sequence[EvaluationSample], excluded: set[str], weights: Array) -> Iterator[MetricResult]:
    """Yield the accuracy for each kind, over the steps that have a next stage which is not in `excluded`."""
    graph, forecast_names = samples[0].labels.graph, samples[0].forecasts[MODEL].outputs["next"].names
    for kind, stages in graph.workflow_kinds.items():
        if set(stages).isdisjoint(forecast_names):
            continue
        baselines, accuracies = _predict_commonest_successors(samples, stages), defaultdict(list)
        scored_stages = [index for index, name in enumerate(stages) if name not in excluded]
        for index, sample in enumerate(samples):
            y_true = compute_next_stages(sample.labels, stages)
            predictions = {
                m: _find_likeliest_stages(o.names, o.values, stages) for m, o in sample.get_outputs("next").items()
            }
            mask = np.isin(y_true, scored_stages) & sample.inputs.observed_mask & ~np.isnan(predictions[MODEL])
            for method, y_pred in (predictions | {m: arrays[index] for m, arrays in baselines.items()}).items():
                accuracies[method].append(100 * _compute_masked_mean(y_pred == y_true, mask))
        for method, values in accuracies.items() if not np.isnan(accuracies[MODEL]).all() else ():
            mean = metrics.compute_nan_mean(np.array(values), weights)
            yield MetricResult("next step", kind, "next-step accuracy", 0, method, mean)


def _find_likeliest_stages(names: Sequence[str], probabilities: Array, stages: Sequence[str]) -> Array:
    """Return [T]: indices into `stages`, or NaN without a forecast. A stage that `names` lacks is never chosen."""
    scores = np.nan_to_num(select_columns(probabilities, names, stages), nan=-1)
    return np.where(scores.max(1) >= 0, scores.argmax(1), np.nan)


def _predict_commonest_successors(samples: Sequence[EvaluationSample], stages: Sequence[str]) -> dict[str, list[Array]]:
    """Forecast the stage that came next for the most time while the latest stage was the same, in the references."""

    @cache
    def count_successors(recording: Recording) -> Array:
        latest, y_true = Segments.from_recording(recording, stages).get_latest(), compute_next_stages(recording, stages)
        mask = ~np.isnan(y_true)
        counts = np.zeros((len(stages) + 1, len(stages)))  # The last row is for the steps before the first stage.
        np.add.at(counts, (latest[mask], y_true[mask].astype(int)), 1)
        return counts

    if not all(sample.references for sample in samples):
        return {}
    recordings, suffix = select_present_states(samples, stages)
    predictions = []
    for sample, recording in zip(samples, recordings, strict=True):
        successors = np.argmax(sum(map(count_successors, sample.references)), 1)
        predictions.append(successors[Segments.from_recording(recording, stages).get_latest()])
    return {f"commonest successor{suffix}": predictions}


def score_remaining_time(samples: Sequence[EvaluationSample], weights: Array) -> Iterator[MetricResult]:
    """Yield the error of the median, and the coverage and width of the 80% interval, for complete operations."""
    scores, baselines = defaultdict(list), _predict_from_lengths(samples)
    for index, sample in enumerate(samples):
        true_s = compute_remaining_times(sample.labels)
        predictions = {method: output.values for method, output in sample.get_outputs("remaining").items()}
        mask = ~np.isnan(true_s) & sample.inputs.observed_mask & ~np.isnan(predictions[MODEL][:, 0])
        for method, values in (predictions | {m: arrays[index] for m, arrays in baselines.items()}).items():
            median_s, lower_s, upper_s = values.T
            has_interval = mask & ~np.isnan(upper_s - lower_s)
            is_covered = (lower_s <= true_s) & (true_s <= upper_s)
            scores["remaining-time error", method].append(_compute_masked_mean(abs(median_s - true_s), mask) / 60)
            scores["interval coverage", method].append(100 * _compute_masked_mean(is_covered, has_interval))
            scores["interval width", method].append(_compute_masked_mean(upper_s - lower_s, has_interval) / 60)
    for (metric, method), operation_scores in scores.items():
        if not np.isnan(operation_scores).all():
            mean = metrics.compute_nan_mean(np.array(operation_scores), weights)
            yield MetricResult("remaining time", "operation", metric, 0, method, mean)


def _predict_from_lengths(samples: Sequence[EvaluationSample]) -> dict[str, list[Array]]:
    """Forecast [T, 3]: the median, 10% and 90% quantiles of the references' lengths, less the time so far."""

    @cache
    def compute_length_s(recording: Recording) -> float:
        return recording.times_s[0] + compute_remaining_times(recording)[0] + 1 / recording.rate_hz

    predictions = []
    for sample in samples:
        lengths_s = np.array([compute_length_s(recording) for recording in sample.references])
        if np.isnan(lengths_s).all():
            return {}
        predictions.append((np.nanquantile(lengths_s, [0.5, 0.1, 0.9]) - sample.labels.times_s[:, None]).clip(min=0))
    return {"median length": predictions}


def _compute_masked_mean(values: Array, mask: Array) -> float:
    return float(values[mask].mean()) if mask.any() else np.nan
