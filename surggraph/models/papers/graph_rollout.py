"""The Hypergraph-Transformer (HGT), and the same graph model with an LSTM."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from surggraph.datasets import Batch, State, Task
from surggraph.errors import InputError
from surggraph.graph import Hyperedges
from surggraph.heads import Embeddings
from surggraph.models.papers.rollout import ObservationEncoder, RolloutEncoder, RolloutHead
from surggraph.models.papers.temporal import TemporalLstm, TemporalTransformer, fold_rollouts
from surggraph.nn import CausalBatchNorm, RoleHypergraphConv
from surggraph.nn.utils import register_index_buffer, scatter_to_nodes
from surggraph.settings import HgtConfig

_TEACHER_FORCING_PROBABILITY = 0.25

type Feedback = Callable[[Tensor, int], Tensor]
"""Maps the probabilities [B, event_labels, rollouts] at a rollout step to the labels that the next step starts from."""


def _build_update_mlp(input_size: int, width: int) -> nn.Sequential:
    layers = [(nn.Linear(size, width), CausalBatchNorm(width), nn.ReLU()) for size in (input_size, width)]
    return nn.Sequential(*(module for layer in layers for module in layer))


class MessagePassing(nn.Module):
    """Equations 1 and 2: edges are updated from their nodes and the image, and then nodes likewise from edges."""

    def __init__(self, hyperedges: Hyperedges, concept_count: int, width: int) -> None:
        super().__init__()
        self.concept_count = concept_count
        self.to_edges, self.to_nodes = RoleHypergraphConv(width, hyperedges), RoleHypergraphConv(width, hyperedges)
        self.edge_update, self.node_update = _build_update_mlp(3 * width, width), _build_update_mlp(3 * width, width)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        """Map [B, N, T, D] to the same shape."""
        sizes = [self.concept_count, x.shape[1] - self.concept_count]
        (nodes, edges), (node_image, edge_image) = x.split(sizes, 1), image.split(sizes, 1)
        messages = self.to_edges(x).split(sizes, 1)[1]
        edges = edges + self.edge_update(torch.cat([edges, messages, edge_image], -1))
        messages = self.to_nodes(torch.cat([nodes, edges], 1)).split(sizes, 1)[0]
        nodes = nodes + self.node_update(torch.cat([nodes, messages, node_image], -1))
        return torch.cat([nodes, edges], 1)


class Hgt(RolloutEncoder):
    """Encodes each step, then rolls the state of every node and edge forward one step at a time."""

    config_class = HgtConfig
    temporal_class: type[TemporalTransformer | TemporalLstm] = TemporalTransformer

    event_nodes: Tensor

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        if task.feature_shape:  # Few frames may have labels, so every step starts a rollout.
            return cls.get_paper_settings(task)
        return {
            "width": 16,
            "rollout_stride": 4,
            "nodes_first": 0.1,
            "batch": 4,
            "updates": 1500,
            "muon": True,
            "refit": False,
            "learning_rate": 0.012,
            "weight_decay": 0.25,
            "averaging": 0.3,
            "tolerance": 0.04,
        }

    @classmethod
    def get_paper_settings(cls, task: Task) -> Mapping[str, Any]:
        """The paper gives only its importance sampling and its two phases."""
        return {"batch": 4, "updates": 1000, "learning_rate": 2e-3, "weight_decay": 0.05, "resample": True}

    def __init__(self, task: Task, config: HgtConfig) -> None:
        super().__init__(task, config)
        if config.width % 2 or config.window < 2:
            raise InputError("this model needs an even width, for its two heads, and a window of at least 2.")
        width, concept_count = config.width, sum(name in task.model_graph.concepts for name in task.nodes)
        self.observation = ObservationEncoder(task, width, per_node=True)
        self.embedding = nn.Parameter(torch.randn(len(task.nodes), 1, width) / 2)
        self.encoder = MessagePassing(task.hyperedges, concept_count, width)
        self.decoder = MessagePassing(task.hyperedges, concept_count, width)
        self.temporal = self.temporal_class(width, config.window)
        self.feedback = nn.Parameter(torch.randn(width) / 2)
        self.projector = nn.Sequential(nn.Linear(width, width), CausalBatchNorm(width), nn.ReLU(), nn.Linear(width, 1))
        register_index_buffer(self, "event_nodes", task.get_node_indices(task.event_labels))

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        if not self.training or not batch.targets:
            return self._roll_out(batch, state, lambda probability, _: probability)
        # Some rollouts follow the true labels, so that a sampled label is informative for the next step.
        y_true, weight = (x[:, :, self.get_starts(batch)] for x in batch.targets[RolloutHead.name])
        is_forced = torch.rand_like(y_true[:, :1, :, 0]) < _TEACHER_FORCING_PROBABILITY

        def force_labels(probability: Tensor, step: int) -> Tensor:
            return torch.where(is_forced & (weight[..., step] > 0), y_true[..., step], probability)

        return self._roll_out(batch, state, force_labels)

    def sample(self, batch: Batch, state: State) -> tuple[Tensor, State]:
        """Draw 0/1 labels [B, event_labels, T, rollout steps], each step conditioned on the draws before it."""
        draws = []

        def draw_labels(probability: Tensor, _: int) -> Tensor:
            draws.append(torch.bernoulli(probability))
            return draws[-1]

        state = self._roll_out(batch, state, draw_labels)[1]
        return torch.stack(draws, -1), state

    def _roll_out(self, batch: Batch, state: State, get_feedback: Feedback) -> tuple[Embeddings, State]:
        image, starts = self.observation(batch), self.get_starts(batch)
        states = [state.get(f"memory{layer}") for layer in range(self.temporal.layer_count)]
        nodes, next_states, memory = self.temporal(self.encoder(self.embedding + image, image), states, starts)

        # The rollouts take the place of the time axis, so that message passing is one matrix product for all.
        x, image = (fold_rollouts(tensor[:, :, starts])[None] for tensor in (nodes, image))
        logits = []
        for step in range(self.rollout_length + 1):
            scores = self.projector(x.index_select(1, self.event_nodes))[0, ..., 0] + self.get_prior_logits()[:, None]
            logits.append(scores.unflatten(1, (batch.batch_size, -1)).transpose(0, 1))
            labels = fold_rollouts(get_feedback(logits[-1].detach().sigmoid(), step))
            if step < self.rollout_length:
                # Not `index_add`, which the ONNX optimizer replaces with a copy when every node is an event label.
                x = x + scatter_to_nodes(labels[None, ..., None], self.event_nodes, x.shape[1]) * self.feedback
                rows, memory = self.temporal.advance(self.decoder(x, image).flatten(0, 2), memory)
                x = rows.view_as(x)
        for module in self.modules():
            if isinstance(module, CausalBatchNorm):
                module.commit()
        next_state = {f"memory{layer}": layer_state for layer, layer_state in enumerate(next_states)}
        return Embeddings(nodes, label_logits=torch.stack(logits, -1)), next_state


class GraphLstm(Hgt):
    """HGT with an LSTM in place of its temporal transformer."""

    temporal_class = TemporalLstm
