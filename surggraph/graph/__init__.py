"""Procedures as hypergraphs. This package imports without torch."""

from surggraph.graph.controls import Control, apply_control
from surggraph.graph.from_networkx import from_networkx
from surggraph.graph.hyperedges import Hyperedges
from surggraph.graph.knowledge import Concept, Kind, KnowledgeGraph, Relation, Rule
from surggraph.graph.loading import GraphLike, builtin_graphs, load_graph
from surggraph.graph.schema import json_schema
from surggraph.graph.spellings import LabelMatcher, normalize_name
from surggraph.graph.workflow import Stage

__all__ = [
    "Concept",
    "Control",
    "GraphLike",
    "Hyperedges",
    "Kind",
    "KnowledgeGraph",
    "LabelMatcher",
    "Relation",
    "Rule",
    "Stage",
    "apply_control",
    "builtin_graphs",
    "from_networkx",
    "json_schema",
    "load_graph",
    "normalize_name",
]
