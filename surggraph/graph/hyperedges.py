"""The one hypergraph of a knowledge graph, which the models, `to_pyg` and `to_networkx` share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from surggraph.graph.knowledge import KnowledgeGraph

OWN_ROLE = ""
"""The role of a relation's own node in its hyperedge. Its index is 0."""


class Membership(NamedTuple):
    role: int
    node: int
    hyperedge: int


@dataclass(frozen=True)
class Hyperedges:
    """Which node has which role in which hyperedge.

    Each relation is a hyperedge of its own node and its members. After those come the workflow's: each pair of
    stages that follow each other, with the roles 'before' and 'after', and each 'stage' with its 'steps' and so on.
    """

    names: tuple[str, ...]
    """The nodes."""
    role_names: tuple[str, ...]
    memberships: tuple[Membership, ...]
    """Sorted by hyperedge."""

    @classmethod
    def of(cls, graph: KnowledgeGraph, names: Sequence[str] | None = None, context: Collection[str] = ()) -> Hyperedges:
        """Return the hypergraph over `names`, by default all of `graph.names`.

        The relations in `context` have a hyperedge even if they are not among `names`.
        """
        names = graph.names if names is None else tuple(names)
        node_of = {name: index for index, name in enumerate(names)}
        hyperedges = [
            {OWN_ROLE: (name,), **relation.members}
            for name, relation in graph.relations.items()
            if name in node_of or name in context
        ]
        for members in graph.workflow.iterate_hyperedges():
            if all(any(name in node_of for name in member_names) for member_names in members.values()):
                hyperedges.append(members)
        role_of = {OWN_ROLE: 0}
        memberships = tuple(
            Membership(role_of.setdefault(role, len(role_of)), node_of[name], hyperedge)
            for hyperedge, members in enumerate(hyperedges)
            for role, member_names in members.items()
            for name in member_names
            if name in node_of
        )
        return cls(names, tuple(role_of), memberships)

    @property
    def num_nodes(self) -> int:
        return len(self.names)

    @property
    def num_hyperedges(self) -> int:
        return self.memberships[-1].hyperedge + 1 if self.memberships else 0

    def iterate_edges(self) -> Iterator[tuple[int, int, int]]:
        """Yield (source, target, the target's role) from the first node of each hyperedge to each of its others."""
        first_nodes: dict[int, int] = {}
        for role, node, hyperedge in self.memberships:
            if hyperedge in first_nodes:
                yield first_nodes[hyperedge], node, role
            else:
                first_nodes[hyperedge] = node
