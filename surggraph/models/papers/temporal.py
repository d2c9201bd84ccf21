"""The temporal layers of HGT and Graph LSTM. Each encodes a sequence, and then advances rollouts from its steps.

A rollout step has one row for each node of each rollout, in the order of `fold_rollouts`.
"""

import torch
from torch import Tensor, nn

from surggraph.nn import CausalAttention

type Memory = list[list[Tensor]]
"""For each layer, the tensors that a rollout step needs from the earlier steps."""


def fold_rollouts(x: Tensor) -> Tensor:
    """Map [B, N, S, ...] to [N, B × S, ...], where S steps of each sequence start a rollout."""
    return x.transpose(0, 1).flatten(1, 2)


class RolloutAttention(CausalAttention):
    """`CausalAttention` with a faster form for single steps of many sequences.

    A step would need one tiny matrix product for each row. With the rows on the last axis, it is elementwise instead.
    """

    def project(self, x: Tensor) -> Tensor:
        """Map [rows, D] to its keys and values [2, heads, D / heads, rows]."""
        return (self.key_value.weight @ x.T).view(2, self.heads, -1, len(x))

    def advance(self, x: Tensor, history: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Map [rows, D] to the same shape. `history` alternates the keys and values of the last window - 1 steps."""
        history = [*history, *self.project(x)]
        keys, values = torch.stack(history[::2]), torch.stack(history[1::2])
        queries = torch.addmm(self.query.bias[:, None], self.query.weight, x.T).view_as(keys[0])
        scores = (keys * queries).sum(2, keepdim=True) / keys.shape[2] ** 0.5
        weights = (scores + self.lag_bias.flip(1).T[..., None, None]).softmax(0)
        return self.out((weights * values).sum(0).flatten(0, 1).T), history[2:]


class TemporalTransformer(nn.Module):
    """Two causal layers with two heads, over each node's own states."""

    layer_count = 2

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        layers, self.history_size = range(self.layer_count), window - 1
        self.attention = nn.ModuleList(RolloutAttention(width, 2, window) for _ in layers)
        self.feed = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)) for _ in layers
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 * self.layer_count))

    def _update(self, layer: int, x: Tensor, attended: Tensor) -> Tensor:
        x = self.norms[2 * layer](x + attended)
        return self.norms[2 * layer + 1](x + self.feed[layer](x))

    def forward(self, x: Tensor, states: list[Tensor | None], starts: slice) -> tuple[Tensor, list[Tensor], Memory]:
        """Encode [B, N, T, D]. Also return each layer's state at the end, and the memory after each of `starts`."""
        next_states, memory = [], []
        for layer, attention in enumerate(self.attention):
            assert isinstance(attention, RolloutAttention)
            attended, cache = attention(x, states[layer])
            x = self._update(layer, x, attended)
            next_states.append(cache[:, :, -self.history_size :])
            history = [cache[:, :, index : index + x.shape[2]][:, :, starts] for index in range(1, attention.window)]
            memory.append([part for step in history for part in attention.project(fold_rollouts(step).flatten(0, 1))])
        return x, next_states, memory

    def advance(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Take one rollout step on [rows, D]."""
        next_memory = []
        for layer, attention in enumerate(self.attention):
            assert isinstance(attention, RolloutAttention)
            attended, history = attention.advance(x, memory[layer])
            x = self._update(layer, x, attended)
            next_memory.append(history)
        return x, next_memory


class TemporalLstm(nn.Module):
    """One LSTM layer with a residual connection, and the interface of `TemporalTransformer`."""

    layer_count = 1

    def __init__(self, width: int, window: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(width, width)

    def forward(self, x: Tensor, states: list[Tensor | None], starts: slice) -> tuple[Tensor, list[Tensor], Memory]:
        initial = x.new_zeros(*x.shape[:2], 2, x.shape[-1]) if states[0] is None else states[0]
        cell_state, history = tuple(initial.flatten(0, 1).unbind(1)), []
        for step_input in x.flatten(0, 1).unbind(1):
            cell_state = self.cell(step_input, cell_state)
            history.append(cell_state)
        hidden, cell = (torch.stack(steps, 1).view_as(x) for steps in zip(*history, strict=True))
        memory = [fold_rollouts(steps[:, :, starts]).flatten(0, 1) for steps in (hidden, cell)]
        return x + hidden, [torch.stack(cell_state, 1).view_as(initial)], [memory]

    def advance(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        hidden, cell = self.cell(x, tuple(memory[0]))
        return x + hidden, [[hidden, cell]]
