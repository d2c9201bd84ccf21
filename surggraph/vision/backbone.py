"""Frame and patch features from any timm model."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from surggraph.data.arrays import Array
from surggraph.errors import InputError, suggest_name
from surggraph.files import hash_file
from surggraph.vision.runtime import NetworkRunner
from surggraph.vision.settings import Vision
from surggraph.vision.weights import load_weights

TUNED_BLOCKS = 2


class _FrozenBackbone(nn.Module):
    """Map uint8 pixels [B, S, S, 3] to frame features and patch features [B, rows, columns, D].

    Frame features are the model's pooled output beside its mean patch or, for fine-tuning, all of its tokens.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, model: Any, finetune: bool) -> None:
        super().__init__()
        self.model, self.finetune = model, finetune
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, 255 * torch.tensor(model.pretrained_cfg[key]))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.model.forward_features(((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2))
        if tokens.ndim == 3:
            patches = tokens[:, getattr(self.model, "num_prefix_tokens", 0) :]
            patches = patches.unflatten(1, (math.isqrt(patches.shape[1]), -1))
        else:
            patches = tokens if getattr(self.model, "output_fmt", "NCHW") == "NHWC" else tokens.permute(0, 2, 3, 1)
        if self.finetune:
            return tokens, patches
        return torch.cat([self.model.forward_head(tokens, pre_logits=True), patches.mean((1, 2))], 1), patches


class TrainableBlocks(nn.Module):
    """The ViT's last blocks and one new layer. Maps cached tokens [frames, tokens, D] to [frames, D]."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.pretrained = copy.deepcopy(nn.Sequential(*model.blocks[-TUNED_BLOCKS:], model.norm)).requires_grad_()
        self.layer = nn.Sequential(nn.Linear(2 * model.embed_dim, model.embed_dim), nn.LayerNorm(model.embed_dim))

    def forward(self, tokens: Tensor) -> Tensor:
        # Recomputing in the backward pass keeps memory to that of a few frames.
        return torch.cat(
            [checkpoint(self._encode, chunk, use_reentrant=False) for chunk in tokens.split(32) if len(chunk)]
            or [tokens[:, 0]]
        )

    def _encode(self, tokens: Tensor) -> Tensor:
        tokens = self.pretrained(tokens)
        return self.layer(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


class Backbone:
    """Loaded only when a frame is not in the cache."""

    def __init__(self, settings: Vision, device: str) -> None:
        self.settings, self.device = settings, device

    @cached_property
    def key(self) -> str:
        settings, weights = self.settings, self.settings.weights
        if weights and not Path(weights).is_file():
            raise InputError(f"{weights}: no such weights file.")
        digest = hash_file(Path(weights)) if weights else "pretrained"
        return f"{settings.backbone} {digest} {settings.size}px finetune={settings.finetune} int8={settings.int8}"

    @cached_property
    def runner(self) -> NetworkRunner:
        return NetworkRunner(self._build_frozen_model, self.key, self.device, self.settings.int8, float16=True)

    def __call__(self, images: Sequence[Array] | Array) -> tuple[Array, Tensor]:
        """Return frame features, and patch features for `pool_boxes`. Those are large, so they stay on the device."""
        features, patches = self.runner(images)
        return (features.half() if self.settings.finetune else features).cpu().numpy(), patches

    def build_trainable_blocks(self) -> TrainableBlocks:
        return TrainableBlocks(self._load_model())

    def _build_frozen_model(self) -> nn.Module:
        model = self._load_model()
        if self.settings.finetune:
            model.blocks, model.norm = model.blocks[:-TUNED_BLOCKS], nn.Identity()
        return _FrozenBackbone(model, self.settings.finetune)

    def _load_model(self) -> Any:
        import timm

        name, size, weights = str(self.settings.backbone), self.settings.size, self.settings.weights
        if not timm.is_model(name):
            raise InputError(f"timm has no model {name!r}.{suggest_name(name, timm.list_models(pretrained=True))}")
        try:
            with torch.random.fork_rng([]):
                size_argument = (
                    {"img_size": size} if (config := timm.get_pretrained_cfg(name)) and config.fixed_input_size else {}
                )
                model = timm.create_model(name, pretrained=not weights, num_classes=0, **size_argument)  # type: ignore[arg-type]
        except Exception as error:  # The hub's clients raise many kinds.
            raise InputError(
                f"cannot get the weights of {name!r} ({str(error).splitlines()[0]}). Without a network, download "
                "them elsewhere and give the file with --weights."
            ) from None
        if weights:
            load_weights(model, Path(weights), name, self.settings.allow_extra_weights)
        if self.settings.finetune and not isinstance(model, timm.models.VisionTransformer):
            raise InputError(f"fine-tuning needs a plain ViT, which {name!r} is not.")
        return model.eval().requires_grad_(False)


def pool_boxes(patches: Tensor, frame: Array, xywh: Array) -> Array:
    """Return [boxes, D]: the mean of the `patches` [frames, rows, columns, D] in each box, weighted by area."""

    def compute_coverage(center: Array, size: Array, cell_count: int) -> Tensor:
        edges, center, size = np.linspace(0, 1, cell_count + 1), center.clip(0, 1)[:, None], size.clip(1e-4)[:, None]
        inside = (np.minimum(edges[1:], center + size / 2) - np.maximum(edges[:-1], center - size / 2)).clip(0)
        return torch.from_numpy(inside / inside.sum(1, keepdims=True)).to(patches)

    rows, columns = (
        compute_coverage(xywh[:, 1], xywh[:, 3], patches.shape[1]),
        compute_coverage(xywh[:, 0], xywh[:, 2], patches.shape[2]),
    )
    return torch.einsum("br,bc,brcd->bd", rows, columns, patches[frame.tolist()]).cpu().numpy()
