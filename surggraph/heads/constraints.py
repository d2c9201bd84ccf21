"""Makes label probabilities consistent with the graph."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from surggraph.data.arrays import MaskedArray
from surggraph.datasets import Task
from surggraph.nn.utils import register_index_buffer

MEMBER_WEIGHT = 0.75
_MAX_VIOLATION_FRACTION = 0.02


def list_implications(task: Task) -> list[tuple[str, str]]:
    """Return the pairs of a forecast relation and a forecast member of it, direct or nested."""
    members: dict[str, set[str]] = {}
    for name, relation in task.model_graph.relations.items():
        members[name] = set(relation.member_names).union(*(members.get(m, ()) for m in relation.member_names))
    labels = set(task.event_labels)
    return [(r, m) for r in task.event_labels if r in members for m in task.graph.sort_labels(members[r] & labels)]


class GraphConstraints(nn.Module):
    """Exclusive concepts sum to at most 1, and a relation is never likelier than a member that it implies.

    Where a relation is likelier than its member, the member rises by `MEMBER_WEIGHT` of the gap on a log scale, and
    the relation falls by the rest. Maps [B, event_labels, T, H] to the same shape.
    """

    exclusive_groups: Tensor
    relations: Tensor
    members: Tensor
    is_implied: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        labels, pairs = task.event_labels, list_implications(task)
        groups = np.array([np.isin(labels, names) for names in task.model_graph.exclusive_kinds.values()], np.float32)
        self.register_buffer("exclusive_groups", torch.from_numpy(groups.reshape(-1, len(labels))), persistent=False)
        index = {name: position for position, name in enumerate(labels)}
        register_index_buffer(self, "relations", [index[relation] for relation, _ in pairs])
        register_index_buffer(self, "members", [index[member] for _, member in pairs])
        self.register_buffer("is_implied", torch.zeros(len(pairs)))

    def select_implications(self, labels: Sequence[MaskedArray]) -> None:
        """Enforce only the implications that the training labels [T, event_labels] confirm."""
        relations, members = self.relations.numpy(), self.members.numpy()
        support_count, violation_count = np.zeros((2, len(relations)))
        for states in labels:
            is_active = states.on[:, relations]
            support_count += is_active.sum(0)
            violation_count += (is_active & states.off[:, members]).sum(0)
        self.is_implied[:] = torch.from_numpy(violation_count <= _MAX_VIOLATION_FRACTION * support_count)

    def forward(self, probability: Tensor) -> Tensor:
        is_implied = self.is_implied[:, None, None]
        if len(self.relations):
            lower_bounds = probability.index_select(1, self.relations) * is_implied
            raised = _apply_bounds(probability, self.members, lower_bounds, "amax")
            probability = probability ** (1 - MEMBER_WEIGHT) * raised**MEMBER_WEIGHT
        if len(self.exclusive_groups):
            totals = self.exclusive_groups.T @ (self.exclusive_groups @ probability.flatten(2))
            probability = probability / totals.clamp(min=1).view_as(probability)
        if len(self.relations):
            upper_bounds = probability.index_select(1, self.members) + (1 - is_implied)
            probability = _apply_bounds(probability, self.relations, upper_bounds, "amin")
        return probability


def _apply_bounds(probability: Tensor, labels: Tensor, bounds: Tensor, reduce: str) -> Tensor:
    return probability.scatter_reduce(1, labels[:, None, None].expand_as(bounds), bounds, reduce)
