"""Message passing along the hyperedges of a knowledge graph."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from surggraph.graph import Hyperedges

MAX_DENSE_NODES = 600

_avoids_pyg: ContextVar[bool] = ContextVar("avoids_pyg", default=False)


@contextmanager
def avoid_pyg_import() -> Iterator[None]:
    """Build dense layers with only the weight of their `HypergraphConv`, for stored weights to be loaded into.

    The dense forward uses nothing else, and PyG takes as long to import as torch.
    """
    token = _avoids_pyg.set(True)
    try:
        yield
    finally:
        _avoids_pyg.reset(token)


def _create_conv(width: int, dense: bool) -> Any:
    if dense and _avoids_pyg.get():
        return nn.ModuleDict({"lin": nn.Linear(width, width, bias=False)})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG calls the deprecated torch.jit.script.
        from torch_geometric.nn import HypergraphConv
    return HypergraphConv(width, width, bias=False)


class RoleHypergraphConv(nn.Module):
    """PyG's `HypergraphConv` with a weight matrix for each role. Maps [B, N, T, D] to the same shape.

    A node enters once for each role that it has, as a port z = W_role x. The convolution runs on the ports,

        Z' = D⁻¹ H B⁻¹ Hᵀ Z Θ,

    and a node's output is the mean over its ports, plus a bias. There is no self-loop, so add the input as a residual.

    Args:
        width: D.
        edges: the hypergraph, from `Hyperedges.of(graph)`.
        dense: precompute D⁻¹ H B⁻¹ Hᵀ as one matrix instead of calling PyG's sparse forward. The results are equal.
            By default, up to 600 nodes.
    """

    node_of_port: Tensor
    hyperedge_index: Tensor
    port_weight: Tensor
    propagation_matrix: Tensor

    def __init__(self, width: int, edges: Hyperedges, dense: bool | None = None) -> None:
        super().__init__()
        role, node, hyperedge = torch.tensor(edges.memberships, dtype=torch.long).reshape(-1, 3).T
        port_keys, port = torch.unique(role * edges.num_nodes + node, return_inverse=True)
        node_of_port = port_keys % edges.num_nodes
        self.port_counts = torch.bincount(port_keys // edges.num_nodes).tolist()  # per role
        self.num_hyperedges = edges.num_hyperedges
        self.dense = edges.num_nodes <= MAX_DENSE_NODES if dense is None else dense
        self.conv = _create_conv(width, self.dense)
        self.roles = nn.Parameter(torch.randn(len(self.port_counts), width, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("node_of_port", node_of_port, persistent=False)
        self.register_buffer("hyperedge_index", torch.stack([port, hyperedge]), persistent=False)
        self.register_buffer("port_weight", 1 / torch.bincount(node_of_port)[node_of_port], persistent=False)
        if self.dense and self.port_counts:
            incidence = torch.zeros(len(port_keys), self.num_hyperedges)
            incidence.index_put_((port, hyperedge), torch.ones(len(port)), accumulate=True)
            port_to_port = (incidence / incidence.sum(1, keepdim=True)) @ (incidence / incidence.sum(0)).T
            matrix = torch.zeros(edges.num_nodes, len(port_keys))
            matrix.index_add_(0, node_of_port, self.port_weight[:, None] * port_to_port)
            self.register_buffer("propagation_matrix", matrix, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not self.port_counts:
            return torch.zeros_like(x) + self.bias
        if self.dense:
            ports = self._compute_ports(x, self.roles @ self.conv.lin.weight.T)
            return (self.propagation_matrix.expand(len(x), -1, -1) @ ports.flatten(2)).view_as(x) + self.bias
        ports = self._compute_ports(x, self.roles).transpose(1, 2)
        copy_count, port_count = ports.shape[0] * ports.shape[1], ports.shape[2]
        # PyG's layer has no batch axis, so each step is a copy of the hypergraph.
        index = repeat_index(self.hyperedge_index, (port_count, self.num_hyperedges), copy_count)
        messages = self.conv(ports.flatten(0, 2), index, num_edges=copy_count * self.num_hyperedges)
        messages = messages.view(ports.shape).transpose(1, 2) * self.port_weight[:, None, None]
        return messages.new_zeros(x.shape).index_add(1, self.node_of_port, messages).to(x.dtype) + self.bias

    def _compute_ports(self, x: Tensor, weights: Tensor) -> Tensor:
        # A selection for each role would have a gradient of the size of `x` for each role.
        inputs_by_role = x.index_select(1, self.node_of_port).split(self.port_counts, 1)
        return torch.cat([inputs @ weight for inputs, weight in zip(inputs_by_role, weights, strict=True)], 1)


def repeat_index(index: Tensor, sizes: tuple[int, int], copy_count: int) -> Tensor:
    """Return the index [2, copy_count × E] of disjoint copies of a graph, whose two rows count up to `sizes`."""
    offsets = index.new_tensor(sizes)[:, None, None] * torch.arange(copy_count, device=index.device)[:, None]
    return (index[:, None] + offsets).flatten(1)
