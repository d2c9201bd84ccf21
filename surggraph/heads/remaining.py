"""The time until the end of the operation, with an 80% interval."""

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import MaskedArray
from surggraph.data.recording import Recording
from surggraph.datasets import Batch, EncodedRecording, Target, Task
from surggraph.heads.base import Embeddings, EmbeddingSpec
from surggraph.heads.workflow import ExampleHead, WorkflowState, get_key_sizes
from surggraph.nn.example_attention import PARAMETER_GAIN, ExampleAttention

_INITIAL_LOG_METRIC = (-3.0, -3.0, -1.4, -2.3, 0.0)
_PRIOR_OPERATION_COUNT = 3.0
_PRIOR_LOG_HALF_WIDTH = 0.45
_QUANTILES = (0.1, 0.9)
# Fractions of an operation's length that are added before taking logarithms, so that the end is not a singularity.
_OFFSET, _INTERVAL_OFFSET = 0.006, 0.08


class RemainingTimeHead(ExampleHead):
    """Outputs `remaining` [B, 3, T]: the median, and the 10% and 90% quantiles, in seconds.

    On a log scale, the median is a weighted mean of the workflow's forecast and of the remaining times of similar
    moments in training. The interval comes from the leave-one-out errors, and from a prior while those are few.
    """

    name = "remaining"
    columns = ("remaining_s", "lower_s", "upper_s")

    log_quantiles: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__(task, spec)
        self.attention = ExampleAttention(get_key_sizes(task), _INITIAL_LOG_METRIC, 1, spec.config.example_count, 2)
        self.scalars = nn.Parameter(torch.zeros(3))
        self.register_buffer("log_quantiles", torch.tensor([0, -_PRIOR_LOG_HALF_WIDTH, _PRIOR_LOG_HALF_WIDTH]))

    def build_targets(self, inputs: EncodedRecording, labels: Recording) -> MaskedArray:
        """The end is the last labelled step of a complete operation."""
        labelled_steps = np.flatnonzero(labels.states.known.any(1))
        remaining_steps = labelled_steps.max(initial=-1) - np.arange(len(labels))[:, None]
        return MaskedArray(remaining_steps.clip(min=0) / labels.rate_hz, (remaining_steps >= 0) & labels.is_complete)

    def fit_examples(self, state: WorkflowState, batch: Batch) -> None:
        assert batch.operation_index is not None
        target, weight = (x[..., 0] for x in batch.targets[self.name])
        rows, operations = weight[:, 0] > 0, batch.operation_index
        values = torch.log(torch.cat([target, state.remaining_s], 1) + _OFFSET * state.length_s)
        self.attention.store(state.keys[rows], values[rows], torch.zeros_like(operations[rows]), operations[rows])

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        """Return [B, 2, T]: the median, and the expected length of an operation."""
        state = self.get_state(embeddings)
        offset_s, (slope, log_prior_weight, shift) = _OFFSET * state.length_s, PARAMETER_GAIN * self.scalars
        prior = torch.log(state.remaining_s + offset_s)
        weights, values, count = self.attention(state.keys, None, batch.operation_index)
        observed, neighbor_prior = (weights @ values[0]).split(1, 1)
        # Part of what the workflow expects beyond its forecast for the neighbours is added to their true times.
        estimate = observed + (0.5 + 0.3 * slope) * (prior - neighbor_prior)
        data_weight = count / (count + _PRIOR_OPERATION_COUNT * log_prior_weight.exp())
        median_s = (torch.exp(prior + data_weight * (estimate - prior) + 0.1 * shift) - offset_s).clamp(min=0)
        return self.restore_axes(torch.cat([median_s, state.length_s.expand_as(median_s)], 1), batch)

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        error = (output[:, :1] - target.values).abs() / output[:, 1:]
        return 10 * (error * target.weight).sum() + self.compute_penalty([self.attention], self.scalars, batch)

    def fit_interval(self, initial_output: Tensor, output: Tensor, target: Target, operation_count: int) -> None:
        """Set the interval from the leave-one-out errors of the same samples before and after training.

        Training fits the metric to these errors, so they understate new errors after it and overstate them before it.
        Both are pooled, as in the .632 bootstrap.
        """
        if operation_count < 2:
            return
        offset_s, medians_s = _INTERVAL_OFFSET * output[:, 1:], torch.cat([initial_output[:, :1], output[:, :1]], 1)
        errors = torch.log((target.values + offset_s) / (medians_s + offset_s))
        weights = target.weight.expand_as(errors)
        quantiles = np.quantile(errors.numpy(), _QUANTILES, weights=weights.numpy(), method="inverted_cdf")
        half_widths = (torch.from_numpy(quantiles) * torch.tensor([-1, 1])).clamp(min=0.02) * (1 + 1 / operation_count)
        weight = (operation_count - 1) / (operation_count - 1 + _PRIOR_OPERATION_COUNT)
        self.log_quantiles[1:] = torch.tensor([-1, 1]) * (weight * half_widths + (1 - weight) * _PRIOR_LOG_HALF_WIDTH)

    def predict(self, output: Tensor, batch: Batch) -> dict[str, Tensor]:
        offset_s = _INTERVAL_OFFSET * output[:, 1:]
        return {self.name: ((output[:, :1] + offset_s) * self.log_quantiles.exp()[:, None] - offset_s).clamp(min=0)}
