"""A batch's states and boxes as one feature vector per node, which is what PyG layers take."""

import torch
from torch import Tensor

from surggraph.datasets.batch import Batch
from surggraph.datasets.task import Task
from surggraph.nn.box_history import compute_class_boxes
from surggraph.nn.utils import scatter_to_nodes


def build_node_features(batch: Batch, task: Task, nodes: tuple[str, ...]) -> Tensor:
    """Return [B, nodes, T, F]: the channels (value, is known) for states, then (is present, cx, cy, w, h) for boxes."""
    device, node_of = next(iter(batch.inputs.values())).device, {name: node for node, name in enumerate(nodes)}

    def scatter(values: Tensor, names: tuple[str, ...]) -> Tensor:
        return scatter_to_nodes(values, torch.tensor([node_of[name] for name in names], device=device), len(nodes))

    channels = [torch.zeros(batch.batch_size, len(nodes), batch.num_steps, 0, device=device)]
    if batch.states is not None and batch.state_mask is not None:
        channels.append(scatter(torch.stack([batch.states, batch.state_mask.float()], -1), task.input_labels))
    if batch.tracks is not None:
        channels.append(scatter(compute_class_boxes(batch.tracks, len(task.box_classes)), task.box_classes))
    return torch.cat(channels, -1)


def append_frame_features(x: Tensor, frames: Tensor, frame_mask: Tensor) -> Tensor:
    """Append the frame features [B, 1, T, F] and their mask to the features of every node."""
    shared = torch.cat([frames, frame_mask[..., None].to(frames.dtype)], -1)
    return torch.cat([x, shared.expand(-1, x.shape[1], -1, -1)], -1)
