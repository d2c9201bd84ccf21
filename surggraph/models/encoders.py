"""The default model's input encoders. Each maps one modality to node embeddings [B, N, T, D]."""

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.datasets import Batch, SequenceDataset, Task
from surggraph.graph import Hyperedges
from surggraph.heads.motion import compute_typical_length
from surggraph.models.probes import fit_probes
from surggraph.nn import BoxHistory, RunningMeans, StateHistory
from surggraph.nn.box_history import average_by_class, compute_class_boxes, prepend_history
from surggraph.nn.utils import build_mlp, expand_over_steps, register_index_buffer, scatter_to_nodes


class StateEncoder(nn.Module):
    """Encodes each label's history with weights that all labels share, and a gain per label."""

    node_indices: Tensor

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        self.node_count = len(task.nodes)
        self.history = StateHistory(task.rate_hz)
        self.project = nn.Linear(self.history.size, width)
        self.gain = nn.Parameter(torch.zeros(len(task.input_labels), 1, width))
        register_index_buffer(self, "node_indices", task.get_node_indices(task.input_labels))

    def update_state(self, batch: Batch, state: Tensor | None) -> Tensor:
        assert batch.states is not None and batch.state_mask is not None
        return self.history.update_state(batch.states, batch.state_mask, state)

    def forward(self, batch: Batch, state: Tensor | None) -> tuple[Tensor, Tensor]:
        features, state = self.history(batch.states, batch.state_mask, state)
        x = self.project(features) * expand_over_steps(1 + self.gain, batch.num_steps)
        return scatter_to_nodes(x, self.node_indices, self.node_count), state


class TrackEncoder(nn.Module):
    """Encodes the history of each track slot as [B, L, T, width]."""

    unit: Tensor

    def __init__(self, task: Task, width: int, dropout: float) -> None:
        super().__init__()
        self.history = BoxHistory(len(task.box_classes))
        self.mlp = nn.Sequential(nn.Dropout(dropout), build_mlp(self.history.size, width, width, dropout))
        self.register_buffer("unit", torch.tensor(0.1))  # the length of a typical displacement

    def initialize(self, dataset: SequenceDataset) -> None:
        task, lengths = dataset.task, []
        for operation in dataset.operations if task.motion_classes else ():
            boxes = operation.inputs.boxes[task.is_motion_class[operation.inputs.boxes.concept]]
            future = boxes.look_up_track(np.array(task.motion_steps[-1:]))[:, 0]
            lengths.append(np.linalg.norm((future.values - boxes.xywh)[future.known[:, 0], :2], axis=-1))
        self.unit.fill_(compute_typical_length([np.zeros(0), *lengths]))

    def update_state(self, batch: Batch, state: Tensor | None) -> Tensor:
        assert batch.tracks is not None
        return prepend_history(batch.tracks, state, self.history.history_size)[:, :, batch.num_steps :]

    def forward(self, batch: Batch, state: Tensor | None) -> tuple[Tensor, Tensor]:
        assert batch.tracks is not None
        tracks = prepend_history(batch.tracks, state, self.history.history_size)
        return self.mlp(self.history(tracks, self.unit)), tracks[:, :, batch.num_steps :]


class BoxEncoder(nn.Module):
    """A concept gets the mean embedding of its tracks. A relation gets the layout of its members, role by role."""

    node_indices: Tensor
    role_classes: Tensor

    def __init__(self, task: Task, hyperedges: Hyperedges, width: int, track_width: int) -> None:
        super().__init__()
        self.node_count, self.class_count, size = len(task.nodes), len(task.box_classes), task.box_feature_size
        self.track_to_node = nn.Linear(track_width, width)
        self.patches = nn.Sequential(nn.LayerNorm(size), nn.Dropout(0.3), nn.Linear(size, width)) if size else None
        register_index_buffer(self, "node_indices", task.get_node_indices(task.box_classes))

        class_of_node = {node: index for index, node in enumerate(self.node_indices.tolist())}
        relation_node = {m.hyperedge: m.node for m in hyperedges.memberships if m.role == 0}
        memberships = [m for m in hyperedges.memberships if m.node in class_of_node and m.hyperedge in relation_node]
        role_index = {role: index for index, role in enumerate(sorted({m.role for m in memberships}))}
        role_classes = torch.zeros(self.node_count, max(1, len(role_index)), self.class_count)
        for role, node, hyperedge in memberships:
            role_classes[relation_node[hyperedge], role_index[role], class_of_node[node]] = 1
        self.register_buffer("role_classes", role_classes, persistent=False)
        self.geometry = nn.Linear(7 * role_classes.shape[1], width, bias=False)

    def forward(self, batch: Batch, track_embeddings: Tensor) -> Tensor:
        assert batch.tracks is not None
        x = self.track_to_node(track_embeddings) + (self.patches(batch.track_features) if self.patches else 0)
        concepts = scatter_to_nodes(
            average_by_class(batch.tracks, x, self.class_count), self.node_indices, self.node_count
        )
        return concepts + self.geometry(self._compute_layout(batch.tracks))

    def _compute_layout(self, tracks: Tensor) -> Tensor:
        """Return [B, N, T, 7 × roles]: each role's presence, its offset from the relation's centre, and its size."""
        totals = torch.einsum("nrc,bctd->bntrd", self.role_classes, compute_class_boxes(tracks, self.class_count))
        presence, box = totals[..., :1].clamp(max=1), totals[..., 1:] / totals[..., :1].clamp(min=1)
        center = box[..., :2].sum(-2, keepdim=True) / presence.sum(-2, keepdim=True).clamp(min=1)
        offset = 8 * (box[..., :2] - center) * presence
        return torch.cat([presence, offset, offset.abs(), 4 * box[..., 2:]], -1).flatten(-2)


class FrameEncoder(nn.Module):
    """Feeds each node with a linear probe of its own and a shared projection, of the frame and its moving averages.

    A label's ridge probe is fitted before training. What is learned on top of it is scaled down if frames are few.
    """

    SCALES_S = (4, 16, 64)
    VIEW_COUNT = 1 + len(SCALES_S)

    event_nodes: Tensor
    ridge_weights: Tensor
    fold_weights: Tensor
    frame_count: Tensor

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        size, self.node_count = task.feature_shape[-1], len(task.nodes)
        self.is_fine_tuned = len(task.feature_shape) > 1
        self.means = RunningMeans([scale_s * task.rate_hz for scale_s in self.SCALES_S])
        self.dropout = nn.Dropout(0.3)
        self.gain = 3 / size**0.5  # makes the effect of one update independent of the feature size
        self.probes = nn.Parameter(torch.zeros(size, self.node_count))
        self.shared = nn.Parameter(0.1 * torch.randn(size, width // 4))
        self.from_probe = nn.Linear(self.VIEW_COUNT, width)
        self.from_shared = nn.Linear(self.VIEW_COUNT * (width // 4) + 1, width)
        self.view_weights = nn.Parameter(torch.tensor([0.6] + [0.1] * len(self.SCALES_S))[:, None])
        register_index_buffer(self, "event_nodes", task.get_node_indices(task.event_labels))
        self.register_buffer("ridge_weights", torch.zeros(size, 0 if self.is_fine_tuned else len(task.event_labels)))
        self.register_buffer("fold_weights", torch.zeros(0), persistent=False)
        self.register_buffer("frame_count", torch.tensor(1e9))  # the frames that the ridge probes were fitted on

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        if self.ridge_weights.numel():
            self.ridge_weights, self.fold_weights, frame_count = fit_probes(dataset, normalizer)
            self.frame_count.fill_(frame_count)

    def _stack_with_mask(self, batch: Batch, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return [B, F + 1, T] and the state. Averaging the mask too gives means over only the frames that exist."""
        assert batch.frames is not None and batch.frame_mask is not None
        x = torch.cat([batch.frames[:, 0].mT, batch.frame_mask], 1)
        return x, x.new_zeros(*x.shape[:2], len(self.SCALES_S)) if state is None else state

    def update_state(self, batch: Batch, state: Tensor | None) -> Tensor:
        return self.means.compute_last(*self._stack_with_mask(batch, state))

    def forward(self, batch: Batch, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the node embeddings, the probe scores [B, event_labels, T, views], and the next state."""
        assert batch.frames is not None and batch.frame_mask is not None
        frames = batch.frames[:, 0, :, None]
        if self.is_fine_tuned:
            views = frames.expand(-1, -1, self.VIEW_COUNT, -1)
        else:
            means = self.means(*self._stack_with_mask(batch, state))
            state = means[:, :, -1].clone()
            views = torch.cat([frames, (means[:, :-1] / (means[:, -1:] + 1e-4)).permute(0, 2, 3, 1)], 2)
        scaled_views = views * (self.gain / (1 + 10_000 / self.frame_count) * self.dropout(torch.ones_like(frames)))
        scores = (scaled_views @ self.probes).permute(0, 3, 1, 2)
        if self.ridge_weights.numel():
            weights = self.ridge_weights
            if self.training and batch.operation_index is not None:
                weights = self.fold_weights[batch.operation_index % len(self.fold_weights)]
            ridge_scores = (views.flatten(1, 2) @ weights).unflatten(1, views.shape[1:3]).permute(0, 3, 1, 2)
            scores = scores + scatter_to_nodes(ridge_scores, self.event_nodes, self.node_count)
        shared = torch.cat([(scaled_views @ self.shared).flatten(2), batch.frame_mask.mT], -1)
        x = self.from_probe(scores) + self.from_shared(shared)[:, None]
        return x, scores.index_select(1, self.event_nodes), state
