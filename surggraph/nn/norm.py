"""Batch normalisation that does not leak later steps."""

import torch
from torch import Tensor, nn


class CausalBatchNorm(nn.Module):
    """y = (x - mean) / √(variance + ε) · weight + bias over the last axis, with the statistics of earlier batches.

    `nn.BatchNorm` uses the current batch in training, and so the later steps of the same sequence. Here a forward
    pass only records its statistics; `commit`, called between batches, moves them into the running ones.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, momentum: float = 0.1) -> None:
        super().__init__()
        self.momentum = momentum
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self._pending_moments: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel():
            rows = x.detach().flatten(0, -2).float()
            self._pending_moments.append(torch.stack([rows.mean(0), rows.square().mean(0)]))
        gain = self.weight * torch.rsqrt(self.variance + 1e-3)
        return torch.addcmul(self.bias - self.mean * gain, x, gain)

    def commit(self) -> None:
        if self._pending_moments:
            mean, square = torch.stack(self._pending_moments).mean(0)
            self.mean = self.mean.lerp(mean, self.momentum)
            self.variance = self.variance.lerp((square - mean**2).clamp(min=0), self.momentum)
            self._pending_moments.clear()
