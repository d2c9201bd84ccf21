"""Adapts a user's stateless PyG model to the `Encoder` interface."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from surggraph.datasets import Batch, SequenceDataset, State, Task
from surggraph.datasets.node_features import append_frame_features, build_node_features
from surggraph.errors import InputError
from surggraph.graph.pyg import HypergraphData, convert_to_pyg
from surggraph.heads import Embeddings
from surggraph.models.base import Encoder
from surggraph.models.encoders import TrackEncoder
from surggraph.nn.box_history import prepend_history
from surggraph.nn.hypergraph import repeat_index

DEFAULT_WINDOW_SIZE = 16
_FRAME_WIDTH = 16
_TRACK_WIDTH = 128


@dataclass(frozen=True)
class ModelSpec:
    """The argument of a custom model's constructor."""

    names: tuple[str, ...]
    """The nodes of each graph: the labels in use, and the relations that connect them."""
    window_size: int
    num_node_features: int
    num_edge_types: int


class WindowedEncoder(Encoder):
    """Calls the model on one graph per step, whose `x` is the window [nodes, steps, features] that ends there.

    The state is the last steps of input. Frame features are projected to 16 values, because every node gets a copy.
    """

    module_class: ClassVar[type[nn.Module]]

    def __init__(self, task: Task, config: Any) -> None:
        super().__init__(task, config)
        self.window_size = getattr(self.module_class, "window_size", DEFAULT_WINDOW_SIZE)
        self.structure = convert_to_pyg(task.hyperedges)
        self.frame_projection = nn.Linear(task.feature_shape[-1], _FRAME_WIDTH) if task.feature_shape else None
        self.tracks = TrackEncoder(task, _TRACK_WIDTH, 0.2) if task.motion_classes else None
        feature_count = 2 * bool(task.input_labels) + 5 * bool(task.box_classes)
        feature_count += (_FRAME_WIDTH + 1) * bool(task.feature_shape)
        spec = ModelSpec(task.nodes, self.window_size, feature_count, 2 * len(task.hyperedges.role_names))
        takes_spec = (
            self.module_class.__init__ is not nn.Module.__init__ and inspect.signature(self.module_class).parameters
        )
        self.module = self.module_class(spec) if takes_spec else self.module_class()

    def initialize(self, dataset: SequenceDataset, normalizer: nn.Module) -> None:
        if self.tracks:
            self.tracks.initialize(dataset)

    def _prepend_history(self, batch: Batch, state: State) -> State:
        """Return the inputs over window_size - 1 + T steps."""
        inputs = {"nodes": build_node_features(batch, self.task, self.task.nodes)}
        if batch.frames is not None and batch.frame_mask is not None:
            inputs["frames"] = torch.cat([batch.frames, batch.frame_mask[..., None]], -1)
        return {name: prepend_history(x, state.get(name), self.window_size - 1) for name, x in inputs.items()}

    def update_state(self, batch: Batch, state: State) -> State:
        next_state = {name: x[:, :, batch.num_steps :] for name, x in self._prepend_history(batch, state).items()}
        return next_state | ({"tracks": self.tracks.update_state(batch, state.get("tracks"))} if self.tracks else {})

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        inputs = self._prepend_history(batch, state)
        next_state = {name: x[:, :, batch.num_steps :] for name, x in inputs.items()}
        x, tracks = inputs["nodes"], None
        if self.frame_projection:
            frames, frame_mask = inputs["frames"][..., :-1], inputs["frames"][..., -1]
            x = append_frame_features(x, self.frame_projection(frames), frame_mask)
        windows = x.unfold(2, self.window_size, 1).permute(0, 2, 1, 4, 3).flatten(0, 2)
        output = self.module(self._build_graphs(windows, batch.batch_size * batch.num_steps))
        if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != len(windows):
            raise InputError(
                f"{self.module_class.__name__}.forward must return one embedding per node, shaped [{len(windows)}, "
                f"width] for batch.x {list(windows.shape)}, not {list(getattr(output, 'shape', [type(output)]))}."
            )
        if self.tracks:
            tracks, next_state["tracks"] = self.tracks(batch, state.get("tracks"))
        nodes = output.unflatten(0, (batch.batch_size, batch.num_steps, -1)).transpose(1, 2)
        return Embeddings(nodes, tracks), next_state

    def _build_graphs(self, x: Tensor, graph_count: int) -> HypergraphData:
        """Return what PyG's `DataLoader` would collate from `graph_count` graphs."""
        graph, node_count = self.structure, self.structure.num_nodes
        return HypergraphData(
            x=x,
            hyperedge_index=repeat_index(
                graph.hyperedge_index.to(x.device), (node_count, graph.num_hyperedges), graph_count
            ),
            edge_index=repeat_index(graph.edge_index.to(x.device), (node_count, node_count), graph_count),
            role=graph.role.to(x.device).repeat(graph_count),
            edge_type=graph.edge_type.to(x.device).repeat(graph_count),
            batch=torch.arange(graph_count, device=x.device).repeat_interleave(node_count),
            num_graphs=graph_count,
        )


def wrap_module_class(module_class: type[nn.Module]) -> type[Encoder]:
    return type(module_class.__name__, (WindowedEncoder,), {"module_class": module_class})
