"""A knowledge graph as PyTorch Geometric data."""

import warnings
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import torch

from surggraph.graph.hyperedges import Hyperedges

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG calls the deprecated torch.jit.script.
    from torch_geometric.data import Data, HeteroData

if TYPE_CHECKING:
    from surggraph.graph.knowledge import KnowledgeGraph


class HypergraphData(Data):
    """Data that batches by explicit counts. PyG's `HyperGraphData` infers them, and can infer them wrongly."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "hyperedge_index":
            return torch.tensor([[self.num_nodes], [self.num_hyperedges]])
        return super().__inc__(key, value, *args, **kwargs)


def convert_to_pyg(hyperedges: Hyperedges) -> HypergraphData:
    """See `KnowledgeGraph.to_pyg`."""
    memberships = torch.tensor(hyperedges.memberships, dtype=torch.long).reshape(-1, 3).T.contiguous()
    source, target, role = torch.tensor(list(hyperedges.iterate_edges()), dtype=torch.long).reshape(-1, 3).T
    return HypergraphData(
        hyperedge_index=memberships[1:],
        role=memberships[0],
        edge_index=torch.stack([torch.cat([source, target]), torch.cat([target, source])]),
        edge_type=torch.cat([role, role + len(hyperedges.role_names)]),
        role_names=list(hyperedges.role_names),
        names=list(hyperedges.names),
        num_nodes=hyperedges.num_nodes,
        num_hyperedges=hyperedges.num_hyperedges,
    )


def encode_stages(graph: KnowledgeGraph) -> dict[str, torch.Tensor]:
    stages = [graph.workflow[name] for name in graph.names]
    flags = {key: torch.tensor([getattr(s, key) for s in stages]) for key in ("optional", "repeatable", "anytime")}
    durations_s = [stage.parsed_duration.typical_s if stage.parsed_duration else torch.nan for stage in stages]
    return flags | {"duration_s": torch.tensor(durations_s)}


def convert_to_hetero_data(graph: KnowledgeGraph) -> HeteroData:
    """See `KnowledgeGraph.to_hetero_data`."""
    data, hyperedges = HeteroData(), Hyperedges.of(graph)
    kinds = [label.kind for label in graph.labels.values()]
    local_index: dict[int, int] = {}
    for kind in dict.fromkeys(kinds):
        names = graph.of_kind(kind)
        data[kind].update(
            {"names": list(names), "num_nodes": len(names), "n_id": torch.tensor(graph.get_indices(names))}
        )
        local_index |= {graph.index[name]: index for index, name in enumerate(names)}
    edges = defaultdict(list)
    for source, target, role in hyperedges.iterate_edges():
        edges[kinds[source], hyperedges.role_names[role], kinds[target]].append(
            (local_index[source], local_index[target])
        )
    for edge_type, pairs in edges.items():
        data[edge_type].edge_index = torch.tensor(pairs).T.contiguous()
    return data
