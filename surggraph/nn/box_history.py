"""Features of each tracked box: where it has been, and where the other classes are, relative to its position."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A track slot holds one tracked object at a time, in these channels. An empty slot is all zeros.
XYWH, SCORE, CLASS, IDENTITY = slice(0, 4), 4, 5, 6  # Classes and identities count from 1.


def prepend_history(x: Tensor, history: Tensor | None, step_count: int) -> Tensor:
    """Return [B, L, step_count + T, D]: `x` after the last steps of `history`. What `history` lacks is zeros."""
    if history is None:
        return F.pad(x, (0, 0, step_count, 0))
    history = history[:, :, history.shape[2] - step_count :]
    return torch.cat([F.pad(history, (0, 0, 0, 0, 0, x.shape[1] - history.shape[1])), x], 2)


def encode_classes(tracks: Tensor, class_count: int) -> Tensor:
    """Map tracks [B, L, T, 7] to one-hot classes [B, L, T, C]."""
    return (tracks[..., CLASS, None] == torch.arange(1, class_count + 1, device=tracks.device)).to(tracks.dtype)


def average_by_class(tracks: Tensor, values: Tensor, class_count: int) -> Tensor:
    """Average `values` [B, L, T, D] over the slots of each class: [B, C, T, D]."""
    is_member = encode_classes(tracks, class_count)
    return torch.einsum("bltc,bltd->bctd", is_member / is_member.sum(1, keepdim=True).clamp(min=1), values)


def compute_class_boxes(tracks: Tensor, class_count: int) -> Tensor:
    """Return [B, C, T, 5]: whether each class is present, and the mean of its boxes."""
    return average_by_class(tracks, F.pad(tracks[..., XYWH], (1, 0), value=1), class_count)


class BoxHistory(nn.Module):
    """For each track slot: its box, and its offsets to its own earlier and mean boxes and to those of every class.

    Args:
        classes: the number of box classes, C.
    """

    LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
    SPANS = (4, 8, 16, 32, 64, 128)
    REVISIT_SPANS = (16, 64, 128)
    REVISIT_HORIZON = 8  # steps
    CLASS_SPAN = 16  # steps over which the other classes are averaged
    history_size = max(SPANS) - 1

    kernels: Tensor
    revisit_kernels: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.class_count = classes
        age = torch.arange(self.history_size, -1, -1)
        kernels = [(age == lag).float() for lag in self.LAGS] + [(age < span) / span for span in self.SPANS]
        revisit_kernels = [(age < span) / span for span in self.REVISIT_SPANS]
        self.register_buffer("kernels", torch.stack(kernels, 1), persistent=False)
        self.register_buffer("revisit_kernels", torch.stack(revisit_kernels, 1), persistent=False)
        self.size = 5 + 5 * len(kernels) + 2 * len(self.SPANS) + 3 * len(self.REVISIT_SPANS) + 2 + 11 * classes

    def forward(self, tracks: Tensor, unit: Tensor | float) -> Tensor:
        """Map [B, L, history_size + T, 7] to [B, L, T, size]. `unit` is the length of a typical displacement."""
        current, window = tracks[:, :, self.history_size :], self.history_size + 1
        box = current[..., XYWH]
        is_same_object = (tracks[..., IDENTITY].unfold(2, window, 1) == current[..., IDENTITY, None]).to(tracks.dtype)
        offsets = (tracks[..., XYWH].unfold(2, window, 1) - box[..., None]) * (is_same_object / unit)[..., None, :]
        coverage = is_same_object @ self.kernels
        mean_offsets = offsets @ self.kernels / coverage[..., None, :].clamp(min=1e-6)
        spans = slice(len(self.LAGS), None)
        spread = offsets[..., :2, :].abs() @ self.kernels[:, spans] / coverage[..., None, spans].clamp(min=1e-6)

        class_boxes = compute_class_boxes(tracks[:, :, window - self.CLASS_SPAN :], self.class_count)
        mean_class_boxes = class_boxes.unfold(2, self.CLASS_SPAN, 1).mean(-1)
        class_boxes = torch.cat([class_boxes[:, :, self.CLASS_SPAN - 1 :], mean_class_boxes], 1)
        class_boxes = class_boxes.transpose(1, 2)[:, None]  # [B, 1, T, 2C, 5]
        presence = class_boxes[..., :1]
        class_offsets = (class_boxes[..., 1:] / presence.clamp(min=1e-6) - box[..., None, :]) * (presence > 0)
        features = [
            4 * (box - 0.4),
            current[..., SCORE, None],
            coverage,
            _compute_signed_log1p(2 * mean_offsets).flatten(3),
            _compute_signed_log1p(2 * spread).flatten(3),
            *self._compute_revisit_features(offsets[..., :2, :], is_same_object),
            3 * class_offsets.flatten(3),
            presence[..., 0].expand(-1, tracks.shape[1], -1, -1),
            encode_classes(current, self.class_count),
        ]
        return torch.cat(features, -1)

    def _compute_revisit_features(self, offsets: Tensor, is_same_object: Tensor) -> list[Tensor]:
        """Weight earlier steps by proximity, and return their density, their centre, and where the box went next."""
        proximity, horizon = (is_same_object / (offsets.square().sum(-2) + 0.1))[..., None, :], self.REVISIT_HORIZON
        density = proximity @ self.revisit_kernels
        centers = (offsets * proximity) @ self.revisit_kernels / density.clamp(min=1e-6)
        weights = proximity[..., :-horizon] * is_same_object[..., None, horizon:]
        destination = (offsets[..., horizon:] * weights).sum(-1) / weights.sum(-1).clamp(min=1e-6)
        return [
            torch.log1p(density).flatten(3),
            _compute_signed_log1p(2 * centers).flatten(3),
            _compute_signed_log1p(2 * destination),
        ]


def _compute_signed_log1p(offsets: Tensor) -> Tensor:
    return torch.sign(offsets) * torch.log1p(offsets.abs())
