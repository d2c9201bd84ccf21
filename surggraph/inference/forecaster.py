"""A trained network with its metadata: checks recordings against it, and turns its tensors into forecasts."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast
from surggraph.data.recording import Recording
from surggraph.errors import InputError, format_names
from surggraph.inference.rule_monitor import RuleMonitor
from surggraph.inference.run import RunMetadata, compute_run_id, serialize_weights
from surggraph.vision import Extractor

if TYPE_CHECKING:
    from surggraph.datasets import EncodedRecording
    from surggraph.heads import Head
    from surggraph.inference.chunked_inference import Predictions
    from surggraph.models import Network


class ModalityError(InputError):
    """The inputs lack a modality that the run was trained on."""


class Forecaster:
    """The part of `Predictor` that streams, explanations and export build on."""

    def __init__(self, network: Network, metadata: RunMetadata, extractor: Extractor | None = None) -> None:
        self.network, self.metadata, self.extractor = network.eval(), metadata, extractor
        self.task, self.graph = network.task, network.task.graph

    @cached_property
    def _heads(self) -> Mapping[str, Head]:
        return self.network.output_heads

    @cached_property
    def run_id(self) -> str:
        """A hash of the weights and the training, which tells this run's output files from another's."""
        return compute_run_id(self.metadata.training_key, self.hash_weights())

    def hash_weights(self) -> str:
        """Return the SHA-256 of the network's present weights, as `weights.safetensors` would store them."""
        return hashlib.sha256(serialize_weights(self.network.state_dict())).hexdigest()

    def validate_inputs(self, recording: Recording) -> Recording:
        """Raise `InputError` unless `recording` is like the training inputs. Return it with the run's vocabulary."""
        task, schema, path = self.task, self.metadata.input_schema, recording.source_path
        used = {"states": schema.labels, "boxes": task.box_classes, "features": task.feature_shape}
        usable = {modality for modality in recording.modalities if used[modality]}
        if not usable or not usable.issuperset(schema.modalities):
            expected = " and ".join(schema.modalities) or " or ".join(modality for modality in used if used[modality])
            raise ModalityError(
                f"{path}: this run forecasts from {expected}{', made from videos' if self.metadata.vision else ''}, "
                f"but {recording.name} has {' and '.join(recording.modalities)}. Give the input that it was trained on."
            )
        for names, expected_names in ((recording.given, task.input_labels), (recording.box_classes, task.box_classes)):
            if names and expected_names and set(names).isdisjoint(expected_names):
                raise InputError(
                    f"{path}: it has {format_names(names)}, but the run has {format_names(expected_names)}."
                )
        if recording.features and task.feature_shape:
            if (shape := recording.features.rows.shape[1:]) != task.feature_shape:
                raise InputError(
                    f"{path}: its features have the shape {shape}, but the run's had {task.feature_shape}."
                )
            backbone, video = self.extractor and self.extractor.backbone, recording.provenance.video
            if backbone and (video and video.backbone_key) != backbone.key:
                raise InputError(f"{path}: this run makes its own features ({backbone.key}). Give it the video.")
        if (rate_hz := recording.source_rate_hz) and 1.5 * rate_hz < schema.rate_hz:
            raise InputError(
                f"{path}: it has {rate_hz:g} steps per second, but the run was trained on {schema.rate_hz:g}. "
                f"Give input at that rate, or train with --rate {rate_hz:g}."
            )
        return recording.add_vocabulary(schema.labels, task.box_classes)

    def forecast(self, recording: Recording) -> Forecast:
        """Forecast a recording that `validate_inputs` returned."""
        from surggraph.datasets import EncodedRecording
        from surggraph.inference.chunked_inference import predict_chunks

        inputs = EncodedRecording(self.task, recording)
        return self.build_forecast(inputs, predict_chunks(self.network, inputs), self.create_monitors())

    def create_monitors(self) -> list[RuleMonitor]:
        rules, thresholds = self.graph.rules, self.metadata.thresholds
        return [
            RuleMonitor(self.graph, rules[name], thresholds[name], self.task.inputs_are_labels) for name in thresholds
        ]

    def build_forecast(
        self, inputs: EncodedRecording, chunks: Iterable[tuple[int, Predictions]], monitors: list[RuleMonitor]
    ) -> Forecast:
        """Concatenate the predictions of consecutive chunks, and pass them through the rule monitors."""
        rows: dict[str, dict[str, list[Array]]] = {name: defaultdict(list) for name in self._heads}
        for start, predictions in chunks:
            for name, head in self._heads.items():
                for key, array in predictions[name].items():
                    rows[name][key].append(head.gather_rows(array, inputs, start))
        outputs = {}
        for name, head in self._heads.items():
            arrays = {
                key: parts[0] if len(parts) == 1 else np.concatenate(parts) for key, parts in rows.pop(name).items()
            }
            outputs[name] = head.build_output(arrays, inputs)
        recording = inputs.recording
        paths = recording.provenance.paths
        forecast = Forecast(
            recording.name, self.graph, recording.times_s, outputs, run_id=self.run_id, input_paths=paths
        )
        if not monitors:
            return forecast
        alerts = (alert for monitor in monitors for alert in monitor.update(forecast, recording))
        return replace(forecast, warnings=tuple(sorted(alerts, key=lambda alert: alert.time_s)))
