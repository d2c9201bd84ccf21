"""What the heads that attend to training examples share."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from surggraph.datasets import Batch, SequenceDataset, Task
from surggraph.heads.base import Embeddings, Head
from surggraph.nn.example_attention import PARAMETER_GAIN, ExampleAttention
from surggraph.nn.workflow_prior import SUMMARY_SIZE, KindForecast

_MAX_OTHER_KEY_LABELS = 100
_METRIC_PENALTY_WEIGHT, _SCALAR_PENALTY_WEIGHT = 0.875, 0.064


class WorkflowState(NamedTuple):
    """The parameter-free description of M = B × T steps."""

    kinds: list[KindForecast]
    """In the order of `task.stages`."""
    is_observed: Tensor
    """[M, kinds]: whether the inputs have said anything about the kind."""
    keys: Tensor
    """[M, F], in the groups of `get_key_sizes`."""
    start_count: Tensor
    """[M, key labels]: how often each label has started."""
    remaining_s: Tensor
    """[M, 1]: the workflow's forecast, as the geometric mean over the kinds."""
    length_s: Tensor
    """The expected length of an operation."""


def select_key_labels(task: Task) -> tuple[str, ...]:
    """Return the labels whose histories are compared: all stages, and the first other concepts."""
    stages = [name for names in task.stages.values() for name in names]
    others = [name for name in task.input_labels if name in task.graph.concepts and name not in stages]
    return (*stages, *others[:_MAX_OTHER_KEY_LABELS])


def get_key_sizes(task: Task) -> list[int]:
    """The groups are: has been on, total time on, is the latest stage, each kind's summary, and the remaining time."""
    label_count, stage_count = len(select_key_labels(task)), sum(map(len, task.stages.values()))
    return [label_count, label_count, stage_count, SUMMARY_SIZE * len(task.stages), 1]


class ExampleHead(Head):
    """A head that corrects the workflow's forecast with similar moments of the training operations."""

    operation_count = 1

    @classmethod
    def supports(cls, task: Task) -> bool:
        return bool(task.stages)

    def initialize(self, dataset: SequenceDataset) -> None:
        self.operation_count = len(dataset.operations)

    def fit_examples(self, state: WorkflowState, batch: Batch) -> None:
        """Learn from all training samples, before the trainer runs. Each has one step, in the order of time."""
        raise NotImplementedError

    def get_state(self, embeddings: Embeddings) -> WorkflowState:
        assert isinstance(embeddings.context, WorkflowState)
        return embeddings.context

    def restore_axes(self, x: Tensor, batch: Batch) -> Tensor:
        """Map [B × T, rows] to [B, rows, T]."""
        return x.unflatten(0, (batch.batch_size, batch.num_steps)).transpose(1, 2)

    def compute_penalty(self, attentions: Sequence[nn.Module], scalars: Tensor, batch: Batch) -> Tensor:
        """Keep the parameters near their defaults while there is little data to fit them on.

        A metric is fitted on pairs of operations. The scalars, which let data overrule a wrong graph, need fewer.
        """
        metric_penalty = sum(a.compute_penalty() for a in attentions if isinstance(a, ExampleAttention))
        scalar_penalty = (PARAMETER_GAIN * scalars).square().sum()
        penalty = _SCALAR_PENALTY_WEIGHT / self.operation_count * scalar_penalty
        return batch.batch_size * (penalty + _METRIC_PENALTY_WEIGHT / self.operation_count**2 * metric_penalty)
