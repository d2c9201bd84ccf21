"""Attention from the present moment to similar moments of the training operations."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from surggraph.nn.utils import register_index_buffer

PARAMETER_GAIN = 2
"""Scales the few parameters of a nonparametric model, which need larger updates than a network's weights."""


class Neighbors(NamedTuple):
    weights: Tensor
    """[M, S], which sum to 1."""
    values: Tensor
    """[M or 1, S, V]"""
    operation_count: Tensor
    """[M, 1]: the operations that the examples come from."""


class ExampleAttention(nn.Module):
    """Weights stored examples by w_s ∝ exp(-Σ_f m_f (q_f - k_sf)²), with a learned metric m.

    A training sample does not attend to its own operation, so its loss is that of leave-one-out cross-validation.

    Args:
        group_sizes: the sizes of the groups of key features.
        initial_log_metric: log m for each group, before training.
        bucket_count: a query attends only to the examples in its bucket.
        capacity: S, the examples in each bucket.
        value_size: V.
    """

    feature_group: Tensor
    initial_log_metric: Tensor
    keys: Tensor
    squared_keys: Tensor
    values: Tensor
    operation_counts: Tensor
    operations: Tensor

    def __init__(
        self,
        group_sizes: Sequence[int],
        initial_log_metric: Sequence[float],
        bucket_count: int,
        capacity: int,
        value_size: int,
    ) -> None:
        super().__init__()
        groups = [group for group, size in enumerate(group_sizes) for _ in range(size)]
        self.group_offsets = nn.Parameter(torch.zeros(len(group_sizes)))
        self.feature_offsets = nn.Parameter(torch.zeros(len(groups)))
        register_index_buffer(self, "feature_group", groups)
        self.register_buffer("initial_log_metric", torch.tensor(initial_log_metric), persistent=False)
        self.register_buffer("keys", torch.zeros(bucket_count, len(groups), capacity))
        self.register_buffer("squared_keys", self.keys.square(), persistent=False)
        self.register_load_state_dict_post_hook(ExampleAttention._square_keys)
        self.register_buffer("values", torch.zeros(bucket_count, capacity, value_size))
        self.register_buffer("operation_counts", torch.zeros(bucket_count))
        self.register_buffer("operations", torch.zeros(bucket_count, capacity, dtype=torch.long), persistent=False)

    def store(self, keys: Tensor, values: Tensor, buckets: Tensor, operations: Tensor) -> None:
        """Keep a sample of the examples [rows, ...], in which each operation has the same weight in a bucket."""
        capacity = self.keys.shape[2]
        self.operation_counts.zero_()
        for bucket in buckets.unique().tolist():
            rows = (buckets == bucket).nonzero()[:, 0]
            _, inverse, row_counts = operations[rows].unique(return_inverse=True, return_counts=True)
            cumulative = (1 / row_counts[inverse]).cumsum(0)
            drawn = torch.searchsorted(cumulative, (torch.arange(capacity) + 0.5) / capacity * cumulative[-1])
            rows = rows[drawn[torch.randperm(capacity)]]
            self.keys[bucket], self.values[bucket] = keys[rows].T, values[rows]
            self.operations[bucket] = operations[rows]
            self.operation_counts[bucket] = len(row_counts)
        self._square_keys()

    def _square_keys(self, *_: object) -> None:
        self.squared_keys = self.keys.square()

    def forward(self, queries: Tensor, buckets: Tensor | None, operation_index: Tensor | None) -> Neighbors:
        """Attend from `queries` [M, F]. `buckets` [M] is None if there is only one."""
        offsets = PARAMETER_GAIN * (self.group_offsets[self.feature_group] + self.feature_offsets)
        metric = torch.exp(self.initial_log_metric[self.feature_group] + offsets)
        # The square of the query is the same for all examples, so the softmax does not need it.
        key_norms = (metric.expand(len(self.keys), 1, -1) @ self.squared_keys)[:, 0]
        buckets = queries.new_zeros(1, dtype=torch.long) if buckets is None else buckets
        products = self._multiply_by_keys(queries * metric, buckets)
        logits, count = 2 * products - key_norms[buckets], self.operation_counts[buckets, None]
        if operation_index is not None:
            logits = logits - 1000 * (self.operations[buckets] == operation_index[:, None])
            count = (count - 1).clamp(min=0)
        return Neighbors(logits.softmax(1), self.values[buckets], count)

    def _multiply_by_keys(self, queries: Tensor, buckets: Tensor) -> Tensor:
        if len(buckets) == 1:
            return queries @ self.keys.index_select(0, buckets)[0]
        # A weighted sum of rows is the same product, without a copy of the bucket for each query.
        feature_count = queries.shape[1]
        rows = buckets[:, None] * feature_count + torch.arange(feature_count, device=buckets.device)
        return F.embedding_bag(rows, self.keys.flatten(0, 1), per_sample_weights=queries, mode="sum")

    def compute_penalty(self) -> Tensor:
        return PARAMETER_GAIN**2 * (self.group_offsets.square().sum() + self.feature_offsets.square().sum())
