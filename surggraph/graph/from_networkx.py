"""Builds a knowledge graph from a networkx graph."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from surggraph.errors import InputError
from surggraph.graph.knowledge import KnowledgeGraph
from surggraph.graph.loading import load_graph
from surggraph.graph.workflow import NAME_LISTS

if TYPE_CHECKING:
    import networkx

_GRAPH_KEYS = ("name", "description", "sources", "kinds", "rules", "aliases", "latch", "workflow")


def from_networkx(network: networkx.Graph) -> KnowledgeGraph:
    """Convert a networkx graph. This is the inverse of `KnowledgeGraph.to_networkx`.

    A node with `relation=True` is a relation, whose edges lead to its members and have a `role`. Every other node is
    a concept of its `kind`, by default 'concept'. Edges with the role 'after' give the order of a kind. Any other edge
    between two concepts becomes a relation of its own.
    """
    document: dict[str, Any] = {key: network.graph[key] for key in _GRAPH_KEYS if network.graph.get(key)}
    concepts, relations = defaultdict(list), {}
    for node, attributes in network.nodes(data=True):
        details = {key: attributes[key] for key in ("description", "aliases") if attributes.get(key)}
        if attributes.get("relation"):
            members: dict[str, list[str]] = defaultdict(list)
            for _, member, role in network.edges(node, data="role", default="member"):
                members[role].append(str(member))
            details |= {key: attributes[key] for key in ("kind", "derive") if attributes.get(key)}
            relations[str(node)] = {"members": dict(members), **details}
        else:
            concepts[attributes.get("kind", "concept")].append({"name": str(node), **details})

    successions = defaultdict(list)
    for source, target, role in network.edges(data="role"):
        is_workflow_edge = "workflow" in document and role in ("after", "instead_of", *NAME_LISTS)
        if str(source) in relations or str(target) in relations or is_workflow_edge:
            continue
        if role == "after":
            successions[network.nodes[source].get("kind", "concept")].append((str(source), str(target)))
        elif network.is_directed():
            relations[f"{source} to {target}"] = {"source": str(source), role or "target": str(target)}
        else:
            relations[f"{source} with {target}"] = {role or "member": [str(source), str(target)]}
    kinds = {name: dict(settings) for name, settings in document.get("kinds", {}).items()}
    for kind, pairs in successions.items():
        if "order" not in kinds.setdefault(kind, {}):
            kinds[kind]["order"] = _sort_topologically(kind, pairs)
    return load_graph(document | {"concepts": dict(concepts), "relations": relations, "kinds": kinds})


def _sort_topologically(kind: str, pairs: list[tuple[str, str]]) -> list[str]:
    import networkx

    try:
        return list(networkx.topological_sort(networkx.DiGraph(pairs)))
    except networkx.NetworkXUnfeasible:
        raise InputError(f"the 'after' edges of the kind {kind!r} form a cycle. Remove one of them.") from None
