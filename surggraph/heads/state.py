"""The probability that each label is on at each horizon."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.forecast import Probabilities
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, SequenceDataset, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec
from surggraph.heads.constraints import GraphConstraints
from surggraph.heads.label import LabelHead, select_event_labels
from surggraph.nn.utils import register_index_buffer

RANKING_WEIGHT = 0.3


@dataclass(frozen=True)
class FutureStates:
    """The targets [T, labels, horizons], computed for each slice of steps so that they take no memory."""

    states: MaskedArray
    horizon_steps: Array

    def __getitem__(self, steps: slice) -> MaskedArray:
        future_steps = np.arange(steps.start, steps.stop)[:, None] + self.horizon_steps
        future = self.states[future_steps.clip(max=len(self.states.values) - 1)]
        known = future.known & (future_steps < len(self.states.values))[..., None]
        return MaskedArray(future.values.swapaxes(1, 2), known.swapaxes(1, 2))


class StateHead(LabelHead):
    """Outputs `events` [B, event_labels, T, H]."""

    name = "events"

    output_indices: Tensor
    input_indices: Tensor
    has_input: Tensor
    shrinkage_weights: Tensor
    persistence_prior: Tensor

    def __init__(
        self, task: Task, spec: EmbeddingSpec, trained_steps: tuple[int, ...] | None = None, has_layer: bool = True
    ) -> None:
        """`trained_steps` are the horizons that have a loss, which may be more than the task asks for."""
        self.trained_steps = trained_steps or task.event_steps
        super().__init__(task, spec, len(self.trained_steps), has_layer)
        self.evidence_s = getattr(spec.config, "evidence_s", 0.0)
        self.constraints = GraphConstraints(task)
        input_index = {name: index for index, name in enumerate(task.input_labels)}
        register_index_buffer(self, "output_indices", [self.trained_steps.index(step) for step in task.event_steps])
        register_index_buffer(self, "input_indices", [input_index.get(name, 0) for name in task.event_labels])
        self.register_buffer("has_input", torch.tensor([n in input_index for n in task.event_labels]), persistent=False)
        self.register_buffer("shrinkage_weights", torch.zeros(len(task.event_labels)))
        self.register_buffer("persistence_prior", torch.zeros(len(task.event_steps)))

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> FutureStates:
        return FutureStates(select_event_labels(self.task, labels), np.array(self.trained_steps))

    def initialize(self, dataset: SequenceDataset) -> None:
        super().initialize(dataset)
        operations = list(dict.fromkeys(dataset.operations))  # A repeated operation is no further evidence.
        labels = [select_event_labels(self.task, operation.labels) for operation in operations]
        self.constraints.select_implications(labels)
        if self.evidence_s and self.has_input.any():
            inputs = [
                o.inputs.states.values[:, self.input_indices.numpy()] * self.has_input.numpy() for o in operations
            ]
            self._fit_persistence_prior(inputs, labels)

    def _fit_persistence_prior(self, inputs: list[Array], labels: list[MaskedArray]) -> None:
        """Fit how often rare labels stay on, because the network predicts 'off' for a label that it has barely seen.

        A label's shrinkage weight is 0.9 / (1 + active_s / evidence_s), where active_s is the time its input was on.
        """
        active_count, persisted_count = np.zeros((2, len(self.task.event_steps), len(self.task.event_labels)))
        for input_values, states in zip(inputs, labels, strict=True):
            for horizon, steps in enumerate(self.task.event_steps):
                current, future = input_values[: max(0, len(input_values) - steps)], states[steps:]
                active_count[horizon] += (current * future.known).sum(0)
                persisted_count[horizon] += (current * future.on).sum(0)
        weights = 0.9 / (1 + active_count[0] / (self.evidence_s * self.task.rate_hz)) * self.has_input.numpy()
        self.shrinkage_weights[:] = torch.from_numpy(weights)
        self.persistence_prior[:] = torch.from_numpy((persisted_count @ weights + 0.5) / (active_count @ weights + 1))

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        logits = self.compute_logits(embeddings)
        if embeddings.probe is None or self.trained_steps[0] > 0:
            return logits
        probe_logits, probe_weight = embeddings.probe
        present = torch.lerp(logits[..., :1], probe_logits + self.get_prior_logits(), probe_weight)
        return torch.cat([present, logits[..., 1:]], -1)

    def _get_input_states(self, batch: Batch) -> Tensor | None:
        if batch.states is None:
            return None
        return batch.states.index_select(1, self.input_indices) * self.has_input[:, None]

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        states = self._get_input_states(batch)
        is_on = torch.zeros_like(output[..., 0], dtype=torch.bool) if states is None else states > 0.5
        ranking_loss = (compute_ranking_loss(output, target, is_on) * self.label_weight).sum()
        return self.compute_cross_entropy(output, *target) + RANKING_WEIGHT * ranking_loss

    def compute_validation_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        """Return the Brier score. It is bounded, so a label that training never saw cannot dominate it."""
        weight = target.weight * self.label_weight[:, None, None]
        return 4 * ((output.sigmoid() - target.values).square() * weight).mean(-1).sum()

    def calibrate(self, output: Tensor, target: Target) -> None:
        self.fit_calibration(output, *target)

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        probability = self.apply_calibration(output).index_select(-1, self.output_indices).sigmoid()
        if (states := self._get_input_states(batch)) is not None:
            shrinkage = (states * self.shrinkage_weights[:, None])[..., None]
            probability = probability + shrinkage * (self.persistence_prior - probability)
        return {self.name: self.constraints(probability)}

    def build_output(self, arrays: Mapping[str, Array], inputs: EncodedRecording) -> Probabilities:
        task = self.task
        horizons_s, probability = task.convert_to_seconds(task.event_steps), arrays[self.name].swapaxes(1, 2)
        return Probabilities(inputs.recording.times_s, horizons_s, task.event_labels, probability, 1 / task.rate_hz)

    def describe(self) -> dict[str, Any]:
        return {"event_horizons_s": self.task.convert_to_seconds(self.task.event_steps).tolist()}


def compute_ranking_loss(logits: Tensor, target: Target, is_on: Tensor) -> Tensor:
    """Return [labels]: a smooth fraction of the pairs of steps in a window whose forecasts are in the wrong order.

    Cross-entropy is insensitive to the order of the steps within one action, but that order locates a change in time.
    Only steps with the same present state `is_on` [B, labels, T] are paired.
    """
    step_count, horizon_count = logits.shape[2:]
    is_positive = ((target.weight > 0) & (target.values > 0.5)).mT
    is_negative = ((target.weight > 0) & (target.values <= 0.5)).mT
    has_pairs = is_positive.any(-1) & is_negative.any(-1)  # [B, labels, H]
    # Rows without pairs add 0. Only a CPU skips them, because a GPU would have to synchronise with the host.
    rows = has_pairs.nonzero(as_tuple=True) if logits.is_cpu else ...
    scores, is_on = logits.mT[rows].float(), is_on[:, :, None].expand_as(is_positive)[rows]
    pairs = is_positive[rows][..., None] & is_negative[rows][..., None, :] & (is_on[..., None] == is_on[..., None, :])
    errors = torch.sigmoid(4 * (scores[..., None, :] - scores[..., None]))
    fractions = scores.new_zeros(has_pairs.shape)
    fractions[rows] = (errors * pairs).sum((-2, -1)) / pairs.sum((-2, -1)).clamp(min=1)
    return (fractions * target.weight.amax(2)).sum((0, 2)) * step_count / horizon_count
