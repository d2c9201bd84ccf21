"""Extremely randomized trees on each input's history: the learned baseline for the workflow outputs."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.forecast import StepValues, TimesToEvent
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording
from surggraph.data.workflow_targets import compute_next_stages, compute_remaining_times, compute_times_to_event
from surggraph.datasets import EncodedRecording, Task
from surggraph.heads.time_to_event import HORIZONS_S
from surggraph.nn import StateHistory

_TRAINING_PERIOD_S = 10
_MAX_ROWS = 40_000
_PREDICTION_CHUNK_SIZE = 2048
_TIME_EDGES_S = np.array([0, 6, 15, 30, 45, 60, 90, 120, 150, 180, 210, 240, 270, 300])
_REMAINING_EDGE_COUNT = 33


def compute_state_history(task: Task, recording: Recording) -> Array:
    """Return [T, input_labels, StateHistory.size]."""
    layer, state, chunks = StateHistory(task.rate_hz), None, []
    for _, batch in EncodedRecording(task, recording).iterate_chunks():
        features, state = layer(batch.states, batch.state_mask, state)
        chunks.append(features[0].transpose(0, 1).numpy())
    return np.concatenate(chunks)[: len(recording)]


class _Forest:
    """Estimates the mean of `values` [rows, K] from the leaves of trees that are split to fit `split_targets`.

    Fitting to a few columns is much faster than fitting to a whole distribution. NaN in `values` is not counted.
    """

    def __init__(self, x: Array, split_targets: Array, values: Array) -> None:
        self.trees = ExtraTreesRegressor(
            60, min_samples_leaf=15, max_features=0.15, n_jobs=torch.get_num_threads(), random_state=0
        )
        self.trees.fit(x, split_targets.squeeze(1) if split_targets.shape[1] == 1 else split_targets)
        self.node_offsets = np.cumsum([0, *(tree.tree_.node_count for tree in self.trees.estimators_[:-1])])
        self.leaf_ids = np.unique(self._find_node_ids(x))
        members, is_known = self._find_leaves(x).T, ~np.isnan(values)
        prior = np.nan_to_num(metrics.divide(np.nansum(values, 0), is_known.sum(0))).astype(np.float32)
        self.leaf_means = members @ np.nan_to_num(values).astype(np.float32) + 1e-3 * prior
        self.leaf_means /= members @ is_known.astype(np.float32) + 1e-3

    def _find_node_ids(self, x: Array) -> Array:
        """Return [rows, trees]: each row's leaf, numbered among the nodes of all trees."""
        x = np.ascontiguousarray(x, np.float32)
        return np.stack([tree.apply(x, check_input=False) for tree in self.trees.estimators_], 1) + self.node_offsets

    def _find_leaves(self, x: Array) -> sparse.csr_array:
        """Return [rows, leaves]: 1 where a row is in a leaf."""
        leaves = self.leaf_ids.searchsorted(self._find_node_ids(x))
        row_starts = np.arange(len(x) + 1) * leaves.shape[1]
        return sparse.csr_array(
            (np.ones(leaves.size, np.float32), leaves.ravel(), row_starts), (len(x), len(self.leaf_ids))
        )

    def predict(self, x: Array) -> Array:
        return self._find_leaves(x) @ self.leaf_means / len(self.node_offsets)


class WorkflowForests:
    """Fits one forest for each of the workflow outputs among `output_names`."""

    def __init__(self, task: Task, recordings: Sequence[LabeledRecording], output_names: Collection[str]) -> None:
        fitters = {"next": self._fit_next, "remaining": self._fit_remaining, "time_to_event": self._fit_time_to_event}
        self.task, self.output_names = task, [name for name in fitters if name in output_names]
        if not self.output_names:
            return
        step_count = sum(len(recording.labels) for recording in recordings)
        stride = max(round(_TRAINING_PERIOD_S * task.rate_hz), step_count // _MAX_ROWS + 1)
        self._steps = {r.labels: np.flatnonzero(r.inputs.observed_mask)[::stride] for r in recordings}
        x = np.concatenate([self._build_features(r.inputs)[self._steps[r.labels]] for r in recordings])
        self._predictors = {name: fitters[name](x) for name in self.output_names}

    def predict(self, recording: Recording) -> dict[str, Any]:
        if not self.output_names:
            return {}
        x = self._build_features(recording)
        return {name: predict(recording.times_s, x) for name, predict in self._predictors.items()}

    def _build_features(self, recording: Recording) -> Array:
        history = compute_state_history(self.task, recording).reshape(len(recording), -1)
        total_s = recording.states.values[:, self.task.input_columns].cumsum(0) / self.task.rate_hz
        return np.column_stack([history, np.log1p(total_s), recording.times_s.astype(np.float32)])

    def _collect_targets(self, compute_target: Callable[[Recording], Array]) -> Array:
        return np.concatenate([compute_target(labels)[steps] for labels, steps in self._steps.items()])

    def _fit_next(self, x: Array) -> Callable[[Array, Array], StepValues]:
        forests = [self._fit_next_stage(x, stages) for stages in self.task.stages.values()]
        names = tuple(name for stages in self.task.stages.values() for name in stages)
        return lambda times_s, x: StepValues(times_s, names, np.hstack([forest.predict(x) for forest in forests]))

    def _fit_next_stage(self, x: Array, stages: Sequence[str]) -> _Forest:
        y = self._collect_targets(lambda labels: compute_next_stages(labels, stages))[:, None]
        one_hot = y == np.arange(len(stages))
        return _Forest(x, one_hot, np.where(np.isnan(y), np.nan, one_hot))

    def _fit_remaining(self, x: Array) -> Callable[[Array, Array], StepValues]:
        y = self._collect_targets(compute_remaining_times)[:, None]
        edges_s = np.quantile(np.nan_to_num(y), np.linspace(0, 1, _REMAINING_EDGE_COUNT))
        forest = _Forest(x, y <= edges_s, np.where(np.isnan(y), np.nan, y <= edges_s))

        def predict(times_s: Array, x: Array) -> StepValues:
            quantiles = np.array([np.interp([0.5, 0.1, 0.9], cumulative, edges_s) for cumulative in forest.predict(x)])
            values = np.full_like(quantiles, np.nan) if np.isnan(y).all() else quantiles
            return StepValues(times_s, ("remaining_s", "lower_s", "upper_s"), values)

        return predict

    def _fit_time_to_event(self, x: Array) -> Callable[[Array, Array], TimesToEvent]:
        names, last_s = self.task.event_labels, float(_TIME_EDGES_S[-1])
        y = self._collect_targets(lambda labels: compute_times_to_event(labels, names, last_s)).astype(np.float32)
        is_below = np.where(np.isnan(y)[..., None], np.float32("nan"), y[..., None] < _TIME_EDGES_S.clip(min=1e-6))
        forest = _Forest(x, np.sqrt(np.nan_to_num(y, nan=last_s)), is_below.reshape(len(y), -1))
        outside_weights = [((y > 0) & (y < h)).sum(0) / ((y >= h).sum(0) + 1) + 1e-6 for h in HORIZONS_S]

        def predict(times_s: Array, x: Array) -> TimesToEvent:
            chunks = []
            for start in range(0, len(x), _PREDICTION_CHUNK_SIZE):
                cumulative = forest.predict(x[start : start + _PREDICTION_CHUNK_SIZE])
                cumulative = cumulative.reshape(len(cumulative), len(names), -1)
                medians = [
                    _find_weighted_median(cumulative, *pair) for pair in zip(HORIZONS_S, outside_weights, strict=True)
                ]
                chunks.append(np.stack(medians, 1))
            return TimesToEvent(times_s, np.array(HORIZONS_S, float), names, np.concatenate(chunks))

        return predict


def _find_weighted_median(cumulative: Array, horizon_s: float, outside_weight: Array) -> Array:
    """Map the distribution [T, labels, edges] to the seconds [T, labels] that minimize the expected wMAE."""
    edges_s = _TIME_EDGES_S[horizon_s >= _TIME_EDGES_S]
    inside = cumulative[..., 1 : len(edges_s)] - cumulative[..., :1]
    total = inside[..., -1] + (1 - cumulative[..., len(edges_s) - 1]) * outside_weight
    candidates_s = np.r_[(edges_s[1:] + edges_s[:-1]) / 2, horizon_s].astype(np.float32)
    return np.where(cumulative[..., 0] > 0.99, 0, candidates_s[(inside < total[..., None] / 2).sum(-1)])
