"""Scores of motion forecasts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.evaluation.baselines import predict_naive_displacements
from surggraph.evaluation.samples import MODEL, EvaluationSample, MetricResult, MetricResults

_DIRECTION_VECTORS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])

type _MetricKey = tuple[str, float, str]  # metric, horizon_s, method


def score_motion(samples: Sequence[EvaluationSample], weights: Array, results: MetricResults) -> None:
    """Add the scores of each method. `weights` are the bootstrap weights [resamples, operations]."""
    graph = samples[0].labels.graph
    concept_count = len(graph.concepts)
    totals: dict[_MetricKey, Array] = defaultdict(lambda: np.zeros((len(samples), 2, concept_count)))
    for operation, sample in enumerate(samples):
        motion = sample.forecasts[MODEL].motion
        assert motion is not None
        for key, values, mask in _compute_box_scores(sample):
            concepts = motion.boxes.concept[mask]
            totals[key][operation, 0] += np.bincount(concepts, values[mask], concept_count)
            totals[key][operation, 1] += np.bincount(concepts, minlength=concept_count)
    for key, table in totals.items():
        total, count = np.einsum("ro,okc->kcr", weights, table)
        results.scores.append(MetricResult("motion", "all", *key, metrics.divide(total.sum(0), count.sum(0))))
        for concept in np.flatnonzero(count[:, 0]):
            values = metrics.divide(total[concept], count[concept])
            results.per_class.append(MetricResult("motion", graph.names[concept], *key, values))


def _compute_box_scores(sample: EvaluationSample) -> Iterator[tuple[_MetricKey, Array, Array]]:
    """Yield each metric's key, its value for each forecast box, and the mask of the boxes that count."""
    motion, true_boxes = sample.forecasts[MODEL].motion, sample.labels.boxes
    if not true_boxes or not motion or not motion.boxes:
        return
    steps, last_s = (motion.horizons_s * sample.labels.rate_hz + 0.5).astype(int), motion.horizons_s[-1]
    future, center = motion.boxes.look_up_nearest_track(true_boxes, steps), motion.boxes.xywh[:, None, :2]
    y_true, mask = future.values[..., :2] - center, future.known[..., 0] & ~np.isnan(motion.xywh[..., 0]) & (steps > 0)
    is_large = {t: mask[:, -1] & (np.linalg.norm(y_true[:, -1], axis=-1) > t) for t in metrics.MOVE_THRESHOLDS}
    methods = {m: np.nan_to_num(f.motion.xywh[..., :2] - center) for m, f in sample.forecasts.items() if f.motion}
    for method, displacements in (methods | predict_naive_displacements(motion.boxes, steps)).items():
        error = np.linalg.norm(displacements - y_true, axis=-1)
        is_correct = metrics.check_directions(y_true[:, -1], displacements[:, -1])
        for threshold, threshold_mask in is_large.items():
            yield (f"direction >{threshold:g}", last_s, method), 100 * is_correct, threshold_mask
        for horizon, horizon_s in enumerate(motion.horizons_s):
            yield ("mean error", last_s, method), error[:, horizon], mask[:, horizon]
            if steps[horizon]:
                yield ("final error", horizon_s, method), error[:, horizon], mask[:, horizon]
        if method == MODEL and motion.radius is not None:
            yield ("in 90% region", last_s, method), 100 * (error <= motion.radius)[:, -1], mask[:, -1]
    for threshold, threshold_mask in is_large.items() if motion.mixture else ():
        is_correct = metrics.check_directions(y_true[:, -1], _DIRECTION_VECTORS[motion.directions(threshold).argmax(1)])
        yield (f"direction >{threshold:g}", last_s, "model, likeliest direction"), 100 * is_correct, threshold_mask
