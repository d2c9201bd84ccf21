"""What the models that roll a state forward step by step share."""

import torch
from torch import Tensor, nn

from surggraph.datasets import Batch, SequenceDataset, Target, Task
from surggraph.heads import Embeddings, EmbeddingSpec, StateHead
from surggraph.heads.base import LabelAxes
from surggraph.heads.label import count_labels
from surggraph.models.base import Encoder
from surggraph.nn.box_history import compute_class_boxes
from surggraph.nn.utils import register_index_buffer, scatter_to_nodes
from surggraph.settings import RolloutConfig


def select_starts(step_count: int, stride: int) -> slice:
    """Return every `stride`-th step, ending at the last one, which has the longest past."""
    return slice((step_count - 1) % stride, None, stride)


class ObservationEncoder(nn.Module):
    """Embeds one step's inputs, without memory, in place of the HGT paper's image embedding.

    Returns [B, 1, T, D] or, if `per_node`, [B, N, T, D], where each node also gets its own state.
    """

    input_nodes: Tensor

    def __init__(self, task: Task, width: int, per_node: bool) -> None:
        super().__init__()
        self.class_count, self.node_count = len(task.box_classes), len(task.nodes) if per_node else 1
        frame_size = task.feature_shape[-1] if task.feature_shape else 0
        self.shared = nn.Linear(2 * len(task.input_labels) + 5 * self.class_count + frame_size, width)
        self.own = nn.Linear(2, width) if per_node and task.input_labels else None
        register_index_buffer(self, "input_nodes", task.get_node_indices(task.input_labels))

    def forward(self, batch: Batch) -> Tensor:
        features = [] if batch.frames is None else [batch.frames[:, 0]]
        if batch.states is not None and batch.state_mask is not None:
            states = torch.stack([batch.states, 1 - batch.state_mask.float()], -1)
            features.append(states.transpose(1, 2).flatten(2))
        if batch.tracks is not None:
            features.append(compute_class_boxes(batch.tracks, self.class_count).transpose(1, 2).flatten(2))
        x = self.shared(torch.cat(features, -1))[:, None].expand(-1, self.node_count, -1, -1)
        return x + scatter_to_nodes(2 * self.own(states), self.input_nodes, self.node_count) if self.own else x


class RolloutHead(StateHead):
    """Passes on the logits of a rollout, which has a loss at every step up to the longest horizon."""

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        super().__init__(task, spec, tuple(range(task.event_steps[-1] + 1)), has_layer=False)
        self.stride = spec.config.rollout_stride
        self.nodes_first = getattr(spec.config, "nodes_first", 0.0)
        is_concept = torch.tensor([name in task.model_graph.concepts for name in task.event_labels])
        self.register_buffer("is_concept", is_concept if is_concept.any() else ~is_concept, persistent=False)

    is_concept: Tensor

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        """A step that starts no rollout gets constant logits, so that a custom loss has no gradient from it."""
        logits = embeddings.label_logits
        assert logits is not None
        if logits.shape[2] == batch.num_steps:
            return logits
        output = logits.new_zeros(*logits.shape[:2], batch.num_steps, logits.shape[3])
        output[:, :, select_starts(batch.num_steps, self.stride)] = logits
        return output

    def _restrict_to_starts(self, target: Target) -> Target:
        """Give weight only to the steps that start a rollout, scaled so that the loss keeps its size."""
        step_count = target.weight.shape[2]
        is_start = torch.zeros(step_count, 1, device=target.weight.device)
        is_start[select_starts(step_count, self.stride)] = 1
        return Target(target.values, target.weight * (is_start / is_start.mean()))

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        y_true, weight = self._restrict_to_starts(target)
        weight = weight * self.is_concept[:, None, None] if batch.progress <= self.nodes_first else weight
        return self.compute_cross_entropy(output, y_true, weight)

    def compute_validation_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        return super().compute_validation_loss(output, self._restrict_to_starts(target), batch)

    def calibrate(self, output: Tensor, target: Target) -> None:
        super().calibrate(output, self._restrict_to_starts(target))


class RolloutEncoder(Encoder):
    """The output layer is part of the rollout, so it returns `Embeddings.label_logits` for every future step."""

    head_classes = (RolloutHead,)
    is_exportable = True

    prevalence: Tensor

    def __init__(self, task: Task, config: RolloutConfig) -> None:
        super().__init__(task, config)
        self.rollout_length = task.event_steps[-1]
        self.register_buffer("prevalence", torch.full((len(task.event_labels),), 0.1))

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        self.prevalence[:] = torch.from_numpy(count_labels(dataset)[0])

    def get_starts(self, batch: Batch) -> slice:
        """Return the steps that start a rollout. A forecast needs all, and training and validation do not."""
        return select_starts(batch.num_steps, self.config.rollout_stride if batch.targets else 1)

    def get_prior_logits(self) -> Tensor:
        return torch.logit(self.prevalence, eps=1e-4)

    def get_label_axes(self) -> LabelAxes:
        return {"prevalence": (0, self.task.event_labels), "embedding": (0, self.task.nodes)}
