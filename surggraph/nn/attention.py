"""Attention over each token's own recent past."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CausalAttention(nn.Module):
    """Each token attends to its own last `window` steps, with a learned bias for each lag.

        y_t = W_o Σ_{0 ≤ t-s < window} softmax_s(q_t · k_s / √d + b_{t-s}) v_s

    Keys and values are linear in x, so their weights are folded into those of the query and the output, and only x is
    cached. Steps before the first have zero keys and values. The cost of a call grows with T², so pass long sequences
    in chunks, each with the cache that the previous chunk returned.
    """

    def __init__(self, width: int, heads: int = 1, window: int = 16) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width)
        slopes = 0.25 * 0.25 ** torch.arange(heads)
        self.lag_bias = nn.Parameter(-slopes[:, None] * torch.arange(window))

    def forward(self, x: Tensor, cache: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map [B, N, T, D] to the same shape. The cache is [B, N, window - 1 + T, D]."""
        steps, past = x.shape[2], self.window - 1
        cache = F.pad(x, (0, 0, past, 0)) if cache is None else torch.cat([cache[:, :, cache.shape[2] - past :], x], 2)
        lag = torch.arange(past, past + steps, device=x.device)[:, None] - torch.arange(past + steps, device=x.device)
        bias = self.lag_bias[:, lag.clamp(0, past)].masked_fill((lag < 0) | (lag > past), -torch.inf)
        key, value = self.key_value.weight.unflatten(0, (2, self.heads, -1))
        key = torch.block_diag(*key).T / key.shape[1] ** 0.5
        # Heads share the cache, so they are further rows of queries.
        queries = F.linear(x, key @ self.query.weight, key @ self.query.bias).view(*x.shape[:2], steps * self.heads, -1)
        weights = ((queries @ cache.mT).float() + bias.transpose(0, 1).flatten(0, 1)).softmax(-1)
        mixed = (weights @ cache).view(*x.shape[:3], -1)
        return F.linear(mixed, self.out.weight @ torch.block_diag(*value), self.out.bias), cache
