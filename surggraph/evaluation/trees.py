"""Gradient-boosted trees on the default model's history features: a strong baseline, fitted during evaluation."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from surggraph.data.arrays import Array, Boxes
from surggraph.data.forecast import Forecast, Motion, Probabilities
from surggraph.data.pairing import LabeledRecording
from surggraph.data.recording import Recording
from surggraph.datasets import EncodedRecording, Task
from surggraph.errors import InputError
from surggraph.evaluation.forests import WorkflowForests, compute_state_history
from surggraph.heads.label import select_event_labels
from surggraph.nn import BoxHistory
from surggraph.nn.box_history import prepend_history

_PARAMETERS: dict[str, Any] = {
    "max_iter": 100,
    "learning_rate": 0.07,
    "min_samples_leaf": 80,
    "l2_regularization": 10,
    "max_features": 0.3,
    "early_stopping": False,
    "random_state": 0,
}
_MAX_ROWS = 100_000
_PREDICTION_CHUNK_SIZE = 1024
# The channels of `StateHistory` that describe a label to the trees of its relations, and to those of all labels.
_MEMBER_CHANNELS, _CONCEPT_CHANNELS = [0, 4, 5, 10, 15, 17, 19], [0, 4, 10]


class TreeBaseline:
    def __init__(self, task: Task, recordings: Sequence[LabeledRecording], output_names: Collection[str]) -> None:
        self.task = task
        self.models: dict[str, _EventTrees | _MotionTrees] = {}
        if "events" in output_names and task.input_labels:
            self.models["events"] = _EventTrees(task, recordings)
        if "motion" in output_names:
            self.models["motion"] = _MotionTrees(task, recordings)
        self.forests = WorkflowForests(task, recordings, output_names if task.input_labels else ())
        if not self.models and not self.forests.output_names:
            raise InputError(
                "the trees forecast events from states or scores, and motion from boxes; this run has neither."
            )

    def forecast(self, recording: Recording) -> Forecast:
        outputs = {name: model.predict(recording) for name, model in self.models.items()}
        outputs |= self.forests.predict(recording)
        return Forecast(recording.name, self.task.graph, recording.times_s, outputs)


class _EventTrees:
    """One model per horizon for all labels, over the history of the label, of its members and of every concept."""

    def __init__(self, task: Task, recordings: Sequence[LabeledRecording]) -> None:
        self.task, rng = task, np.random.default_rng(0)
        relations, input_index = task.graph.relations, {name: index for index, name in enumerate(task.input_labels)}
        members = [relations[name].member_names if name in relations else () for name in task.event_labels]
        # The index -1 selects a row of zeros.
        self.members = np.array(
            [([input_index[m] for m in names if m in input_index] + [-1] * 3)[:3] for names in members]
        )
        self.own_inputs = np.array([input_index.get(name, -1) for name in task.event_labels])
        self.concepts = [index for name, index in input_index.items() if name in task.graph.concepts][:100]
        all_states = [select_event_labels(task, recording.labels) for recording in recordings]
        on_count, known_count = np.sum([(s.on.sum(0), s.known.sum(0)) for s in all_states], 0)
        self.prevalence = (on_count + 0.5) / (known_count + 1)

        # Most rows are of a label far from any use, or of a common one. Fewer of those are kept, with more weight.
        label_weight = (self.prevalence + 0.003) ** -0.5
        is_near = [np.any([s.ahead(steps).on for steps in (0, *task.event_steps)], 0) for s in all_states]
        priorities = [np.where(mask, label_weight, 0.2) for mask in is_near]
        scale = _MAX_ROWS / sum(priority.sum() for priority in priorities)
        rows, weights, targets = [], [], []
        for recording, states, priority in zip(recordings, all_states, priorities, strict=True):
            probability = (priority * scale).clip(max=1) * recording.inputs.observed_mask[:, None]
            step, label = np.nonzero(rng.random(probability.shape) < probability)
            rows.append(self._build_rows(compute_state_history(task, recording.inputs), step, label))
            weights.append(label_weight[label] / probability[step, label])
            targets.append([states.ahead(steps)[step, label].to_nan() for steps in task.event_steps])
        x, weight = np.concatenate(rows), np.concatenate(weights)
        self.models = []
        for y in np.concatenate(targets, 1):
            known = ~np.isnan(y)
            model = HistGradientBoostingClassifier(**_PARAMETERS)
            self.models.append(model.fit(x[known], y[known] > 0.5, weight[known] / np.median(weight)))

    def _build_rows(self, history: Array, step: Array, label: Array) -> Array:
        history = np.pad(history, ((0, 0), (0, 1), (0, 0)))
        members = history[..., _MEMBER_CHANNELS][step[:, None], self.members[label]].reshape(len(step), -1)
        concepts = history[:, self.concepts][..., _CONCEPT_CHANNELS].reshape(len(history), -1)[step]
        columns = [
            history[step, self.own_inputs[label]],
            members,
            concepts,
            self.members[label],
            self.prevalence[label],
            label,
        ]
        return np.column_stack(columns).astype(np.float32)

    def predict(self, recording: Recording) -> Probabilities:
        task, label_count, chunks = self.task, len(self.task.event_labels), []
        history = compute_state_history(task, recording)
        for start in range(0, len(recording), _PREDICTION_CHUNK_SIZE):
            chunk = history[start : start + _PREDICTION_CHUNK_SIZE]
            x = self._build_rows(chunk, *np.divmod(np.arange(len(chunk) * label_count), label_count))
            chunks.append(
                np.stack([model.predict_proba(x)[:, -1].reshape(-1, label_count) for model in self.models], 1)
            )
        horizons_s = task.convert_to_seconds(task.event_steps)
        return Probabilities(recording.times_s, horizons_s, task.event_labels, np.concatenate(chunks))


class _MotionTrees:
    """One model per horizon and axis."""

    def __init__(self, task: Task, recordings: Sequence[LabeledRecording]) -> None:
        self.task, rows, targets = task, [], []
        for recording in recordings:
            boxes, x = self._build_rows(recording.inputs)
            future = boxes.look_up_nearest_track(
                recording.labels.boxes or Boxes.create_empty(), np.array(task.motion_steps)
            )
            rows.append(x)
            targets.append((future.to_nan() - boxes.xywh[:, None])[..., :2])
        kept_rows = np.random.default_rng(0).permutation(sum(map(len, rows)))[:_MAX_ROWS]
        x, self.models = np.concatenate(rows)[kept_rows], []
        for y in np.concatenate(targets)[kept_rows].reshape(len(x), -1).T:
            known = ~np.isnan(y)
            self.models.append(HistGradientBoostingRegressor("absolute_error", **_PARAMETERS).fit(x[known], y[known]))

    def _build_rows(self, recording: Recording) -> tuple[Boxes, Array]:
        inputs, layer = EncodedRecording(self.task, recording), BoxHistory(len(self.task.box_classes))
        tracks, chunks = None, []
        for start, batch in inputs.iterate_chunks():
            assert batch.tracks is not None
            tracks, rows = (
                prepend_history(batch.tracks, tracks, layer.history_size),
                inputs.get_box_rows(start, batch.num_steps),
            )
            chunks.append(layer(tracks, 0.1)[0].numpy()[inputs.slot[rows], inputs.boxes.step[rows] - start])
        is_forecast = self.task.is_motion_class[inputs.boxes.concept]
        return inputs.boxes[is_forecast], np.concatenate(chunks)[is_forecast]

    def predict(self, recording: Recording) -> Motion:
        task, (boxes, x) = self.task, self._build_rows(recording)
        xywh = boxes.xywh[:, None].repeat(len(task.motion_steps), 1)
        if len(x):
            xywh[..., :2] += np.stack([model.predict(x) for model in self.models], 1).reshape(len(x), -1, 2)
        return Motion(recording.times_s, task.convert_to_seconds(task.motion_steps), task.graph.names, boxes, xywh)
