"""The time until each label is next on, up to 2, 3 and 5 minutes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.data.arrays import Array, MaskedArray
from surggraph.data.forecast import TimesToEvent
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, SequenceDataset, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec, Head, LabelAxes
from surggraph.heads.label import select_event_labels
from surggraph.heads.onset import encode_onset_times, expand_to_bins
from surggraph.nn.utils import register_index_buffer

HORIZONS_S = (120, 180, 300)
_BIN_EDGES_S = (0, 6, 15, 30, 45, 60, 90, 120, 150, 180, 210, 240, 270, 300)
_MAX_COUNTED_STEPS = 2000  # per operation
# The hazard assumes that the label is off. Only a confident estimate that it is on replaces that forecast by 0.
_ESTIMATE_ON_THRESHOLD = 0.9


class TimeToEventHead(Head):
    """Predicts a hazard for each time bin. Outputs `time_to_event` [B, event_labels, T, horizons] in seconds.

    The field scores it by absolute error, with true times under and over the horizon weighted equally (wMAE). So the
    output is the median of the distribution under those weights, which is earlier than its plain median.
    """

    name = "time_to_event"

    node_indices: Tensor
    input_indices: Tensor
    bin_edges: Tensor
    bin_widths_s: Tensor
    base_logits: Tensor
    outside_weight: Tensor
    label_weight: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__(task, spec)
        label_count, edges_s = len(task.event_labels), torch.tensor(_BIN_EDGES_S).float()
        self.linear = nn.Linear(spec.width, len(edges_s) - 1)
        nn.init.zeros_(self.linear.weight)
        self.bias = nn.Parameter(torch.zeros(label_count, 1, len(edges_s) - 1))
        self.last_bins = [_BIN_EDGES_S.index(horizon_s) - 1 for horizon_s in HORIZONS_S]
        input_index = {name: index for index, name in enumerate(task.input_labels)}
        register_index_buffer(self, "node_indices", task.get_node_indices(task.event_labels))
        # The index after the last input selects a row of zeros.
        register_index_buffer(self, "input_indices", [input_index.get(n, len(input_index)) for n in task.event_labels])
        is_inside = edges_s[1:] <= torch.tensor(HORIZONS_S)[:, None]
        self.register_buffer("bin_edges", edges_s * task.rate_hz, persistent=False)
        self.register_buffer("bin_widths_s", edges_s.diff() * is_inside, persistent=False)
        self.register_buffer("label_weight", torch.ones(label_count, 1, 1), persistent=False)
        self.register_buffer("base_logits", torch.zeros_like(self.bias))
        self.register_buffer("outside_weight", torch.ones(label_count, 1, len(HORIZONS_S)))

    @classmethod
    def supports(cls, task: Task) -> bool:
        return bool(task.event_labels)

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> MaskedArray:
        states = select_event_labels(self.task, labels)
        times = encode_onset_times(states, labels.is_complete, int(self.bin_edges[-1]) + 1)
        return MaskedArray(times.values, times.known & states.off)

    def initialize(self, dataset: SequenceDataset) -> None:
        """Count each label's onsets and steps at risk in each bin."""
        onset_count, risk_count = torch.zeros(2, *self.bias.shape)
        step_count = 0
        for operation in dataset.operations:
            stride = len(operation) // _MAX_COUNTED_STEPS + 1
            times = operation.targets[self.name][::stride]
            target = Target(*(torch.from_numpy(x.T[None].astype(np.float32)) for x in (times.values, times.known)))
            is_onset, is_at_risk = expand_to_bins(target, self.bin_edges)
            onset_count += stride * (is_onset * is_at_risk)[0].sum(1, True)
            risk_count += stride * is_at_risk[0].sum(1, True)
            step_count += len(operation)
        self.base_logits[:] = torch.logit((onset_count + 0.05) / (risk_count + 10))
        inside_count = onset_count.cumsum(-1)[..., self.last_bins]
        outside_count = (risk_count - onset_count)[..., self.last_bins]
        self.outside_weight[:] = torch.where(inside_count > 0, inside_count / (outside_count + 1), 1).clamp(max=10)
        frequency = inside_count[..., -1:] / step_count + 0.01
        self.label_weight[:] = frequency**-0.5 / (6 * frequency.sqrt().sum())

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        return self.linear(embeddings.nodes.index_select(1, self.node_indices)) + (self.bias + self.base_logits)

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        is_onset, weight = expand_to_bins(target, self.bin_edges)
        return F.binary_cross_entropy_with_logits(output, is_onset, weight * self.label_weight, reduction="sum")

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        assert batch.states is not None
        # Small probabilities decide the median of a rare event, and `sigmoid` and `1 - survival` would round them.
        hazard = 1 / (1 + torch.exp(-output))
        survival = F.logsigmoid(-output).cumsum(-1).exp()
        mass = hazard * F.pad(survival[..., :-1], (1, 0), value=1) + 1e-9
        cumulative = mass.cumsum(-1)
        half = (cumulative[..., self.last_bins] + survival[..., self.last_bins] * self.outside_weight) / 2
        # The fraction of each bin that lies before the median.
        fractions = (1 + (half[..., None] - cumulative[..., None, :]) / mass[..., None, :]).clamp(0, 1)
        on_threshold = 0.5 if self.task.inputs_are_labels else _ESTIMATE_ON_THRESHOLD
        is_off = F.pad(batch.states, (0, 0, 0, 1)).index_select(1, self.input_indices) <= on_threshold
        return {self.name: (fractions * self.bin_widths_s).sum(-1) * is_off[..., None]}

    def build_output(self, arrays: Mapping[str, Array], inputs: EncodedRecording) -> TimesToEvent:
        seconds = arrays[self.name].swapaxes(1, 2)
        return TimesToEvent(inputs.recording.times_s, np.array(HORIZONS_S, float), self.task.event_labels, seconds)

    def describe(self) -> dict[str, Any]:
        return {"time_to_event_horizons_s": HORIZONS_S}

    def get_label_axes(self) -> LabelAxes:
        return {"bias": (0, self.task.event_labels)}
