"""The probability that each label starts within each horizon, as a discrete-time survival model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from surggraph.data.arrays import Array, MaskedArray, compute_time_to_onset
from surggraph.data.forecast import Onsets
from surggraph.data.recording import Recording
from surggraph.data.resampling import convert_horizons_to_steps
from surggraph.datasets import Batch, EncodedRecording, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec
from surggraph.heads.label import LabelHead, select_event_labels

BIN_EDGES_S = (2, 4, 8, 12, 20, 30, 60, 120, 180, 300)
LOSS_WEIGHT = 0.5


def encode_onset_times(states: MaskedArray, is_complete: bool, max_steps: int) -> MaskedArray:
    """Return [T, labels]: the steps until the next onset, at most `max_steps`. A censored time is negative."""
    time = compute_time_to_onset(states, is_complete)
    steps = time.values.clip(max=max_steps).astype(np.min_scalar_type(-max_steps - 1))
    return MaskedArray(np.where(time.known, steps, -steps), steps > 0)


def expand_to_bins(target: Target, bin_edges: Tensor) -> tuple[Tensor, Tensor]:
    """Map encoded onset times to each bin's label and weight.

    A bin counts if the time reached it, and either ended in it or was observed to its end.
    """
    time, is_observed = target.values.abs()[..., None], target.values[..., None] > 0
    starts, ends = bin_edges[:-1], bin_edges[1:]
    is_at_risk = (time > starts) & (is_observed | (time >= ends))
    return (is_observed & (time <= ends)).float(), is_at_risk * target.weight[..., None]


class OnsetHead(LabelHead):
    """Predicts a hazard for each time bin. Outputs `onsets` [B, event_labels, T, bins]."""

    name = "onsets"

    bin_edges: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        edges = {*convert_horizons_to_steps(BIN_EDGES_S, task.rate_hz), *task.event_steps}
        self.horizon_steps = tuple(sorted(edges - {0})) or (1,)
        super().__init__(task, spec, len(self.horizon_steps))
        self.register_buffer("bin_edges", torch.tensor([0.0, *self.horizon_steps]), persistent=False)

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> MaskedArray:
        times = encode_onset_times(
            select_event_labels(self.task, labels), labels.is_complete, self.horizon_steps[-1] + 1
        )
        # Past the end of an operation there is nothing to forecast, so a step needs a label at the shortest horizon.
        is_scored = np.arange(len(labels))[:, None] + self.task.event_steps[0] < len(labels)
        return MaskedArray(times.values, times.known & is_scored)

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        return self.compute_logits(embeddings)

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        return LOSS_WEIGHT * self.compute_cross_entropy(output, *expand_to_bins(target, self.bin_edges))

    def compute_validation_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        return output.new_zeros(())  # The long bins overfit early, and would stop training before the others are fit.

    def calibrate(self, output: Tensor, target: Target) -> None:
        self.fit_calibration(output, *expand_to_bins(target, self.bin_edges))

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        log_survival = F.logsigmoid(-self.apply_calibration(output)).cumsum(-1)
        return {self.name: 1 - log_survival.exp()}

    def build_output(self, arrays: Mapping[str, Array], inputs: EncodedRecording) -> Onsets:
        task = self.task
        horizons_s, probability = task.convert_to_seconds(self.horizon_steps), arrays[self.name].swapaxes(1, 2)
        return Onsets(inputs.recording.times_s, horizons_s, task.event_labels, probability, 1 / task.rate_hz)

    def describe(self) -> dict[str, Any]:
        return {"onset_horizons_s": self.task.convert_to_seconds(self.horizon_steps).tolist()}
