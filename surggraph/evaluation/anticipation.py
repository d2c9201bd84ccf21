"""Scores of the time until a label is next on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.workflow_targets import compute_times_to_event
from surggraph.evaluation.label_groups import group_by_kind
from surggraph.evaluation.samples import MODEL, EvaluationSample, MetricResult, MetricResults, get_name_indices


def score_anticipation(
    samples: Sequence[EvaluationSample], names: Sequence[str], weights: Array, results: MetricResults
) -> None:
    """Add the errors in minutes. As in Rivoir et al. (2020), steps are pooled for each class, and classes averaged."""
    graph, forecast = samples[0].labels.graph, samples[0].forecasts[MODEL]
    totals: dict[tuple[float, str], list[dict[str, Array]]] = defaultdict(list)
    is_occurring = np.zeros(len(names), bool)
    for sample in samples:
        for horizon_s, predictions in _predict_times(sample, names):
            true_s = compute_times_to_event(sample.labels, names, horizon_s)
            true_s[~sample.inputs.observed_mask[:, None] | np.isnan(predictions[MODEL])] = np.nan
            is_occurring |= (true_s < horizon_s).any(0)
            for method, predicted_s in predictions.items():
                totals[horizon_s, method].append(metrics.sum_anticipation_errors(true_s, predicted_s, horizon_s))
    for (horizon_s, method), operations in totals.items():
        errors = {
            metric: metrics.divide(*np.tensordot([sums[metric] for sums in operations], weights, (0, 1))) / 60
            for metric in operations[0]
        }
        errors = {"wMAE": (errors["inMAE"] + errors["outMAE"]) / 2} | errors
        for kind, classes in group_by_kind(graph, names).items():
            rows = [index for (index,) in classes.values()]
            if not is_occurring[rows].any():
                continue
            if not forecast.time_to_event:
                rows = [row for row in rows if is_occurring[row]]
            means = {metric: metrics.compute_nan_mean(x[rows], np.ones(len(rows))) for metric, x in errors.items()}
            if forecast.time_to_event:
                means["wMAE"] = (means["inMAE"] + means["outMAE"]) / 2
            for metric, values in errors.items():
                results.scores.append(MetricResult("anticipation", kind, metric, horizon_s, method, means[metric]))
                results.per_class += [MetricResult(kind, names[i], metric, horizon_s, method, values[i]) for i in rows]


def _predict_times(sample: EvaluationSample, names: Sequence[str]) -> Iterator[tuple[float, dict[str, Array]]]:
    """Yield each horizon with the seconds [T, names] of each method."""
    is_off = 1 - sample.inputs.states[:, sample.labels.graph.get_indices(names)].forward_fill()

    def predict_naive_times(horizon_s: float) -> dict[str, Array]:
        return {
            "always h": np.full_like(is_off, horizon_s),
            "persistence": is_off * horizon_s,
            "half the horizon": is_off * horizon_s / 2,
        }

    if outputs := sample.get_outputs("time_to_event"):
        for horizon, horizon_s in enumerate(outputs[MODEL].horizons_s):
            times_s = {m: o.seconds[:, horizon, get_name_indices(o.names, names)] for m, o in outputs.items()}
            yield horizon_s, times_s | predict_naive_times(horizon_s)
        return
    events, onsets = sample.forecasts[MODEL].events, sample.forecasts[MODEL].outputs["onsets"]
    off_probability = is_off
    if events and events.horizons_s[0] == 0:
        off_probability = 1 - events.probability[:, 0, get_name_indices(events.names, names)]
    expected_s = off_probability * onsets.expected_wait_s()[:, get_name_indices(onsets.names, names)]
    yield onsets.horizons_s[-1], {MODEL: expected_s} | predict_naive_times(onsets.horizons_s[-1])
