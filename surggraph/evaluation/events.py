"""Scores of the forecast states of labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast
from surggraph.evaluation.label_groups import Classes, group_by_component, group_by_kind
from surggraph.evaluation.samples import (
    MODEL,
    EvaluationSample,
    MetricResult,
    MetricResults,
    get_name_indices,
    select_present_states,
)


@dataclass(frozen=True)
class _HorizonTargets:
    """For each operation, arrays [T, labels] for one horizon."""

    y_true: list[Array]
    mask: list[Array]
    is_off_now: list[Array]

    @classmethod
    def build(cls, samples: Sequence[EvaluationSample], names: Sequence[str], horizon: int) -> _HorizonTargets:
        targets = cls([], [], [])
        for sample in samples:
            events, labels = sample.forecasts[MODEL].events, sample.labels
            assert events is not None
            states = labels.states[:, labels.graph.get_indices(names)]
            future = states.ahead(int(events.horizons_s[horizon] * labels.rate_hz + 0.5))
            has_forecast = ~np.isnan(_get_probabilities(sample.forecasts[MODEL], names, horizon))
            targets.y_true.append(future.on)
            targets.mask.append(future.known & sample.inputs.observed_mask[:, None] & has_forecast)
            targets.is_off_now.append(states.off)
        return targets


def _get_probabilities(forecast: Forecast, names: Sequence[str], horizon: int) -> Array:
    assert forecast.events is not None
    return forecast.events.probability[:, horizon, get_name_indices(forecast.events.names, names)]


def _reduce_to_classes(arrays: Sequence[Array], classes: Classes, reduce: Callable[..., Array]) -> list[Array]:
    """Map each [T, labels] to [classes, T]."""
    return [np.stack([x[:, i[0]] if len(i) == 1 else reduce(x[:, i], 1) for i in classes.values()]) for x in arrays]


def _build_baselines(samples: Sequence[EvaluationSample], names: Sequence[str]) -> dict[str, list[Array]]:
    recordings, suffix = select_present_states(samples, names)
    present = [recording.states[:, recording.graph.get_indices(names)].forward_fill() for recording in recordings]
    return {f"persistence{suffix}": present, "chance": [np.zeros_like(states) for states in present]}


def score_events(
    samples: Sequence[EvaluationSample], names: Sequence[str], weights: Array, results: MetricResults
) -> None:
    """Add the scores of each method, horizon and group. `weights` are the bootstrap weights [resamples, operations]."""
    graph, forecasts = samples[0].labels.graph, samples[0].forecasts
    events = forecasts[MODEL].events
    assert events is not None
    kinds, baselines = group_by_kind(graph, names), _build_baselines(samples, names)
    groups = kinds | group_by_component(graph, names)
    learned_methods = [method for method, forecast in forecasts.items() if forecast.events]
    for horizon, horizon_s in enumerate(events.horizons_s):
        targets = _HorizonTargets.build(samples, names, horizon)
        methods = {m: [_get_probabilities(s.forecasts[m], names, horizon) for s in samples] for m in learned_methods}
        for group, classes in groups.items():
            y_true = _reduce_to_classes(targets.y_true, classes, np.max)
            masks = {"mAP": _reduce_to_classes(targets.mask, classes, np.min)}
            if horizon_s * samples[0].labels.rate_hz >= 0.5 and group in kinds:
                is_off_now = _reduce_to_classes(targets.is_off_now, classes, np.min)
                masks["onset mAP"] = [mask & is_off for mask, is_off in zip(masks["mAP"], is_off_now, strict=True)]
            for method, probabilities in (methods | baselines).items():
                y_score = _reduce_to_classes(probabilities, classes, np.max)
                for metric, values in _compute_precisions(y_true, y_score, masks, weights, group in kinds):
                    mean = metrics.compute_nan_mean(values, np.ones(len(values)))
                    results.scores.append(MetricResult("events", group, metric, horizon_s, method, 100 * mean))
                    results.per_class += [
                        MetricResult(group, name, metric.replace("mAP", "AP"), horizon_s, method, 100 * row)
                        for name, row in zip(classes, values, strict=True)
                    ]
                if group in kinds and method != "chance":
                    for metric, values in _compute_accuracies(y_true, y_score, masks["mAP"], weights).items():
                        results.scores.append(MetricResult("events", group, metric, horizon_s, method, 100 * values))


def _compute_precisions(
    y_true: list[Array], y_score: list[Array], masks: dict[str, list[Array]], weights: Array, add_pooled: bool
) -> Iterator[tuple[str, Array]]:
    """Yield each metric's name and its average precisions [classes, resamples]."""
    # Without any negative, every ranking is perfect, so such a class gets no score.
    has_negative = np.any([(mask & ~y).any(1) for y, mask in zip(y_true, masks["mAP"], strict=True)], 0)
    validity = np.where(has_negative, 1, np.nan)[:, None]
    for metric, mask in masks.items():
        operations = list(zip(y_true, y_score, mask, strict=True))
        by_class = [[(y[c][m[c]], p[c][m[c]]) for y, p, m in operations] for c in range(len(has_negative))]
        precisions = np.array([[metrics.compute_average_precision(*pair) for pair in pairs] for pairs in by_class])
        yield metric, validity * metrics.compute_nan_mean(precisions.T, weights).T
        if add_pooled:
            yield (
                f"pooled {metric}",
                validity * np.array([metrics.compute_pooled_average_precision(p, weights) for p in by_class]),
            )


def _compute_accuracies(
    y_true: list[Array], y_score: list[Array], masks: list[Array], weights: Array
) -> dict[str, Array]:
    """Return the accuracies at a threshold of 0.5, as means over classes, and the expected calibration error."""
    operations = list(zip(y_true, y_score, masks, strict=True))

    def count(is_on: bool, is_predicted: bool) -> Array:
        return weights @ np.array([(m & (y == is_on) & ((p > 0.5) == is_predicted)).sum(1) for y, p, m in operations])

    true_positives, false_negatives = count(True, True), count(True, False)
    true_negatives, false_positives = count(False, False), count(False, True)
    positives, negatives = true_positives + false_negatives, true_negatives + false_positives
    per_class = {
        "accuracy": metrics.divide(true_positives + true_negatives, positives + negatives),
        "balanced accuracy": (metrics.divide(true_positives, positives) + metrics.divide(true_negatives, negatives))
        / 2,
    }
    bins = np.array([metrics.compute_calibration_bins(y[m], p[m]) for y, p, m in operations])
    bin_counts, predicted, observed = np.einsum("ro,okb->krb", weights, bins)
    means = {name: metrics.compute_nan_mean(values.T, np.ones(values.shape[1])) for name, values in per_class.items()}
    return means | {"calibration error": metrics.divide(np.abs(predicted - observed).sum(1), bin_counts.sum(1))}


def compute_reliability(
    samples: Sequence[EvaluationSample], names: Sequence[str]
) -> Iterator[tuple[float, float, float, int]]:
    """Yield, for each horizon and tenth of probability: the horizon, mean forecast, observed frequency and count."""
    events = samples[0].forecasts[MODEL].events
    assert events is not None
    for horizon, horizon_s in enumerate(events.horizons_s):
        targets, bins = _HorizonTargets.build(samples, names, horizon), np.zeros((3, 10))
        for sample, y_true, mask in zip(samples, targets.y_true, targets.mask, strict=True):
            bins += metrics.compute_calibration_bins(
                y_true[mask], _get_probabilities(sample.forecasts[MODEL], names, horizon)[mask]
            )
        yield from ((horizon_s, predicted / n, observed / n, int(n)) for n, predicted, observed in bins.T if n)
