"""The trajectory model of "Anatomy Might Be All You Need"."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.datasets import Batch, State, Target, Task
from surggraph.heads import Embeddings, EmbeddingSpec
from surggraph.heads.motion import BaseMotionHead, split_motion_target
from surggraph.models.base import Encoder
from surggraph.nn.box_history import compute_class_boxes, encode_classes, prepend_history
from surggraph.nn.utils import register_index_buffer
from surggraph.settings import BoxTransformerConfig

_ATTENTION_HEADS = 5  # A class has five values, so this divides the width for any number of classes.
# The units of centred boxes, as fractions of the frame. Instruments stay much nearer to their own mean.
_INSTRUMENT_UNIT, _CONTEXT_UNIT = 0.05, 0.5


def _build_positional_encoding(step_count: int, width: int) -> Tensor:
    channel = torch.arange(width)
    angle = torch.arange(step_count)[:, None] / 10_000 ** (channel // 2 * 2 / width)
    return torch.where(channel % 2 == 0, angle.sin(), angle.cos())


def center_boxes(windows: Tensor, is_moving: Tensor) -> Tensor:
    """Replace the boxes in [windows, frames, C, 5] with scaled offsets. An absent class stays 0.

    An instrument's offset is from its own mean box. Any other class's is from the mean box of all instruments.
    """
    totals = windows.sum(1, keepdim=True)
    totals = torch.where(is_moving, totals, (totals * is_moving).sum(2, keepdim=True))
    presence, mean_boxes = windows[..., :1], totals[..., 1:] / totals[..., :1].clamp(min=1)
    unit = torch.where(is_moving, _INSTRUMENT_UNIT, _CONTEXT_UNIT)
    return torch.cat([presence, presence * (windows[..., 1:] - mean_boxes) / unit], -1)


def compute_trajectory_loss(predicted: Tensor, target: Tensor, weight: Tensor, direction_weight: float) -> Tensor:
    """Return L1 on frame-to-frame changes plus λ (1 - cosine) of the mean direction, from total changes [..., H, 4].

    A change counts where both of its frames have the box. A path that does not move has no direction loss.
    """
    pair_weight = (weight * F.pad(weight[..., :-1] > 0, (1, 0), value=True))[..., None]
    predicted_steps, target_steps = (
        torch.diff(x, dim=-2, prepend=torch.zeros_like(x[..., :1, :])) * pair_weight for x in (predicted, target)
    )
    heading, target_heading = predicted_steps[..., :2].sum(-2), target_steps[..., :2].sum(-2)
    cosine = (heading * F.normalize(target_heading, dim=-1)).sum(-1) / (heading.square().sum(-1) + 1e-8).sqrt()
    return (predicted_steps - target_steps).abs().sum() + direction_weight * (
        (1 - cosine) * target_heading.any(-1)
    ).sum()


class TrajectoryHead(BaseMotionHead):
    """A linear decoder from the latent vector to the frame-to-frame changes of each moving class."""

    class_indices: Tensor

    def __init__(self, task: Task, spec: EmbeddingSpec) -> None:
        frame_count = max(1, task.motion_steps[-1])
        super().__init__(task, spec, tuple(range(frame_count + 1)))
        self.direction_weight = spec.config.direction
        self.decoder = nn.Linear(spec.width, len(task.motion_classes) * frame_count * 4)
        # Changes between frames are small. At the default scale, a short schedule is spent shrinking the output.
        for parameter in self.decoder.parameters():
            parameter.data *= 0.05
        register_index_buffer(self, "class_indices", [task.box_classes.index(name) for name in task.motion_classes])

    def forward(self, embeddings: Embeddings, batch: Batch) -> Tensor:
        assert batch.tracks is not None
        changes = self.decoder(embeddings.nodes[:, 0]).unflatten(-1, (len(self.class_indices), -1, 4))
        paths = F.pad(changes.cumsum(-2), (0, 0, 1, 0))
        own_class = encode_classes(batch.tracks, len(self.task.box_classes)).index_select(-1, self.class_indices)
        return torch.einsum("bltc,btchd->blthd", own_class.to(paths.dtype), paths)

    def compute_loss(self, output: Tensor, target: Target, batch: Batch) -> Tensor:
        return compute_trajectory_loss(output, *split_motion_target(target), self.direction_weight)


class BoxTransformer(Encoder):
    """Each step's latent vector comes from its own pass over the last 64 frames of detections."""

    config_class = BoxTransformerConfig
    head_classes = (TrajectoryHead,)
    has_node_embeddings = False
    is_exportable = True

    positional_encoding: Tensor
    frame_gains: Tensor
    is_moving: Tensor

    @classmethod
    def get_training_defaults(cls, task: Task) -> Mapping[str, Any]:
        return {
            "center": True,
            "recency": 4.0,
            "dropout": 0.0,
            "stretch": 1,
            "batch": 128,
            "updates": 200,
            "muon": True,
            "learning_rate": 0.004,
            "warmup": 0.1,
            "weight_decay": 4.0,
            "averaging": 0.25,
        }

    @classmethod
    def get_paper_settings(cls, task: Task) -> Mapping[str, Any]:
        epochs = 75 if task.motion_steps[-1] <= 8 else 150
        schedule = {"epochs": epochs, "warmup": 60 / epochs, "decay": False, "patience": 1, "averaging": 0}
        return schedule | {"stretch": 1, "batch": 64, "learning_rate": 1e-4, "weight_decay": 0.01}

    def __init__(self, task: Task, config: BoxTransformerConfig) -> None:
        super().__init__(task, config)
        width = 5 * len(task.box_classes)
        layers = (
            nn.TransformerEncoderLayer(width, _ATTENTION_HEADS, 4 * width, config.dropout, batch_first=True)
            for _ in range(config.layers)
        )
        self.encoder = nn.Sequential(*layers)
        # As in the original transformer, only the sublayers' outputs have dropout. Attention is then one fused kernel.
        for layer in self.encoder:
            assert isinstance(layer, nn.TransformerEncoderLayer)
            layer.self_attn.dropout, layer.dropout.p = 0.0, 0.0
        sizes = [config.window * width, 512, 256, 128]
        hidden_layers = [module for a, b in pairwise(sizes) for module in (nn.Linear(a, b), nn.ReLU())]
        self.to_latent = nn.Sequential(nn.Flatten(), *hidden_layers, nn.Linear(128, 16))
        self.register_buffer("positional_encoding", _build_positional_encoding(config.window, width), persistent=False)
        gains = torch.arange(config.window, 0.0, -1)[:, None] ** -config.recency
        self.register_buffer("frame_gains", gains / gains.square().mean().sqrt(), persistent=False)
        is_moving = torch.tensor([name in task.motion_classes for name in task.box_classes])
        self.register_buffer("is_moving", is_moving[:, None], persistent=False)

    def _prepend_history(self, batch: Batch, state: State) -> Tensor:
        assert batch.tracks is not None
        return prepend_history(batch.tracks, state.get("tracks"), self.config.window - 1)

    def update_state(self, batch: Batch, state: State) -> State:
        return {"tracks": self._prepend_history(batch, state)[:, :, batch.num_steps :]}

    def forward(self, batch: Batch, state: State) -> tuple[Embeddings, State]:
        frames = compute_class_boxes(self._prepend_history(batch, state), len(self.task.box_classes))
        windows = frames.transpose(1, 2).flatten(2).unfold(1, self.config.window, 1).mT.flatten(0, 1)
        if self.config.center:
            windows = center_boxes(windows.unflatten(-1, (-1, 5)), self.is_moving).flatten(2)
        else:  # As in the original transformer, so that the positional encoding is smaller than the inputs.
            windows = windows * windows.shape[-1] ** 0.5
        encoded = self.encoder(windows + self.positional_encoding)
        latent = self.to_latent(encoded * self.frame_gains)
        return Embeddings(latent.view(batch.batch_size, 1, batch.num_steps, -1)), self.update_state(batch, state)
