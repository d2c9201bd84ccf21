"""Small helpers that layers, models and heads share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def build_mlp(input_size: int, hidden_size: int, output_size: int, dropout: float = 0.0) -> nn.Sequential:
    layers = nn.Linear(input_size, hidden_size), nn.SiLU(), nn.Dropout(dropout), nn.Linear(hidden_size, output_size)
    return nn.Sequential(*layers)


def expand_over_steps(per_node: Tensor, step_count: int) -> Tensor:
    """Expand [N, 1, D] to [N, T, D]. With plain broadcasting, its gradient takes much longer to sum."""
    return per_node.expand(-1, step_count, -1)


def scatter_to_nodes(values: Tensor, indices: Tensor, node_count: int) -> Tensor:
    """Return [B, node_count, ...] with `values` at the ascending `indices`, and zeros elsewhere."""
    if len(indices) == node_count:
        return values
    return values.new_zeros(len(values), node_count, *values.shape[2:]).index_copy(1, indices, values)


def register_index_buffer(module: nn.Module, name: str, indices: Sequence[int]) -> None:
    """Store `indices` as a tensor that follows `module` to its device, and is not saved."""
    module.register_buffer(name, torch.tensor(indices, dtype=torch.long), persistent=False)
