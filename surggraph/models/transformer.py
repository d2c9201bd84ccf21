"""The default model: hypergraph message passing and causal attention over nodes with a long memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.datasets import Batch, SequenceDataset, State, Task
from surggraph.graph import Hyperedges
from surggraph.heads import Embeddings
from surggraph.heads.base import LabelAxes
from surggraph.models.base import Encoder
from surggraph.models.encoders import BoxEncoder, FrameEncoder, StateEncoder, TrackEncoder
from surggraph.nn import CausalAttention, RoleHypergraphConv
from surggraph.nn.hypergraph import MAX_DENSE_NODES
from surggraph.nn.utils import build_mlp, expand_over_steps, register_index_buffer
from surggraph.settings import TransformerConfig

_MAX_SINGLE_THREAD_NODES = 80


def _max_pool_nodes(x: Tensor) -> Tensor:
    """Map [B, N, T, D] to [B, 1, T, D]. The gradient of max pooling costs a tenth of that of `amax`."""
    if not x.requires_grad:
        return x.amax(1, keepdim=True)
    return F.max_pool2d(x.contiguous().permute(0, 3, 1, 2), (x.shape[1], 1)).permute(0, 2, 3, 1)


class Block(nn.Module):
    """Message passing, optional attention over time, and an MLP that also sees all concepts and the node's own kind."""

    nodes_by_kind: Tensor
    kind_of_node: Tensor

    def __init__(self, task: Task, config: TransformerConfig, hyperedges: Hyperedges, has_attention: bool) -> None:
        super().__init__()
        width, graph = config.width, task.model_graph
        self.concept_count = sum(name in graph.concepts for name in task.nodes)
        kinds = [graph.labels[name].kind for name in task.nodes]
        _, kind_of_node, kind_sizes = np.unique(kinds, return_inverse=True, return_counts=True)
        self.kind_sizes = kind_sizes.tolist()
        register_index_buffer(self, "kind_of_node", kind_of_node.tolist())
        register_index_buffer(self, "nodes_by_kind", kind_of_node.argsort().tolist())
        self.conv = RoleHypergraphConv(width, hyperedges)
        self.attention = CausalAttention(width, window=config.window) if has_attention else None
        self.global_context = build_mlp(self.concept_count * width, 2 * width, 2 * width, config.dropout)
        self.kind_context = nn.Linear(width, 2 * width)
        self.expand, self.contract = nn.Linear(width, 2 * width, bias=False), nn.Linear(2 * width, width)
        self.bias = nn.Parameter(torch.zeros(len(task.nodes), 1, 2 * width))

    def forward(self, x: Tensor, cache: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Map [B, N, T, D] to the same shape. `cache` is that of the attention layer."""
        x = x + self.conv(F.silu(x))
        if self.attention:
            attended, cache = self.attention(F.layer_norm(x, x.shape[-1:]), cache)
            x = x + attended
        normalized = F.layer_norm(x, x.shape[-1:])
        global_context = self.global_context(normalized[:, : self.concept_count].transpose(1, 2).flatten(2))[:, None]
        kinds = normalized.index_select(1, self.nodes_by_kind).split(self.kind_sizes, 1)
        kind_context = self.kind_context(torch.cat([_max_pool_nodes(nodes) for nodes in kinds], 1))
        context = (global_context + kind_context).index_select(1, self.kind_of_node)
        context = context.add_(expand_over_steps(self.bias, x.shape[2]))
        hidden = context.flatten(0, 2).addmm(normalized.flatten(0, 2), self.expand.weight.T)
        return x + self.contract(F.silu(hidden)).view_as(x), cache


class HypergraphTransformer(Encoder):
    """Sums the encodings of states, boxes and frames for each node, and refines them with `depth` blocks."""

    config_class = TransformerConfig
    is_exportable = True

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        # A second thread barely speeds up small tensors, and waits whenever another process has its core.
        is_small = len(task.nodes) <= _MAX_SINGLE_THREAD_NODES and not task.feature_shape
        defaults: dict[str, Any] = {"threads": 1 if is_small and not task.box_classes else None}
        if task.motion_classes:
            return defaults | {"updates": 1200, "batch": 16, "averaging": 0.25}
        # Box coordinates, and the long sums of a sparse graph, need more precision than bfloat16 has.
        defaults["mixed_precision"] = not task.box_classes and len(task.nodes) <= MAX_DENSE_NODES
        if not task.inputs_are_labels:
            return defaults
        return defaults | {
            "muon": True,
            "warm_start": True,
            "batch": 16,
            "updates": 500,
            "max_epochs": 16,  # More passes memorise a few operations.
            "learning_rate": 0.012,
            "weight_decay": 0.25,
            "averaging": 0.3,
            "tolerance": 0.04,
        }

    def __init__(self, task: Task, config: TransformerConfig, hyperedges: Hyperedges | None = None) -> None:
        super().__init__(task, config)
        width, hyperedges = config.width, hyperedges or task.hyperedges
        self.embedding = nn.Parameter(0.1 * torch.randn(len(task.nodes), 1, width))
        self.states = StateEncoder(task, width) if task.input_labels else None
        self.tracks = TrackEncoder(task, config.lane_width, config.lane_dropout) if task.box_classes else None
        self.boxes = BoxEncoder(task, hyperedges, width, config.lane_width) if task.box_classes else None
        self.frames = FrameEncoder(task, width) if task.feature_shape else None
        # Attention is the most expensive layer, so only the last block and every second one before it have it.
        has_attention = [config.window > 0 and (config.depth - index) % 2 == 1 for index in range(config.depth)]
        self.blocks = nn.ModuleList(Block(task, config, hyperedges, flag) for flag in has_attention)

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        if self.tracks:
            self.tracks.initialize(dataset)
        if self.frames:
            self.frames.initialize(dataset, normalizer)

    def update_state(self, batch: Batch, state: State) -> State:
        encoders = {"states": self.states, "tracks": self.tracks, "frames": self.frames}
        return {
            name: encoder.update_state(batch, state.get(name))
            for name, encoder in encoders.items()
            if encoder and name in batch.inputs
        }

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        x = expand_over_steps(self.embedding, batch.num_steps)
        tracks = label_logits = probe = None
        next_state = {}
        if self.states:
            encoded, next_state["states"] = self.states(batch, state.get("states"))
            x = x + encoded
        if self.tracks and self.boxes:
            tracks, next_state["tracks"] = self.tracks(batch, state.get("tracks"))
            x = x + self.boxes(batch, tracks)
        if self.frames:
            encoded, scores, next_state["frames"] = self.frames(batch, state.get("frames"))
            x, label_logits = x + encoded, scores @ self.frames.view_weights
            if not (self.training or self.states or self.tracks):
                # With a few hundred frames, the probe alone recognises the present better than the whole network.
                probe = scores[..., :1], 1 / (1 + self.frames.frame_count / 1000)
        x = x.to(self.embedding.dtype)
        for index, block in enumerate(self.blocks):
            x, next_state[f"attention{index}"] = block(x, state.get(f"attention{index}"))
        next_state = {name: tensor for name, tensor in next_state.items() if tensor is not None}
        return Embeddings(x, tracks, label_logits, probe), next_state

    def get_label_axes(self) -> LabelAxes:
        task = self.task
        concepts = tuple(name for name in task.nodes if name in task.model_graph.concepts)
        axes = {"embedding": (0, task.nodes), "states.gain": (0, task.input_labels)}
        axes |= {"frames.probes": (1, task.nodes), "frames.ridge_weights": (1, task.event_labels)}
        for index in range(len(self.blocks)):
            axes |= {f"blocks.{index}.bias": (0, task.nodes), f"blocks.{index}.global_context.0.weight": (1, concepts)}
        return axes
