"""Layers that map tensors to tensors, for use in your own models.

Axes: B batch, N nodes (concepts, then relations), T steps, D width, L track slots, H horizons.
A layer with memory takes the state that it returned for the previous steps. None or zeros start a new sequence.
"""

from surggraph.graph import Hyperedges
from surggraph.nn.attention import CausalAttention
from surggraph.nn.box_history import BoxHistory
from surggraph.nn.hypergraph import RoleHypergraphConv
from surggraph.nn.norm import CausalBatchNorm
from surggraph.nn.state_history import RunningMeans, StateHistory

__all__ = [
    "BoxHistory",
    "CausalAttention",
    "CausalBatchNorm",
    "Hyperedges",
    "RoleHypergraphConv",
    "RunningMeans",
    "StateHistory",
]
