"""The models of the two papers. docs/papers.md lists the choices that the papers leave open."""

from surggraph.models.papers.box_transformer import BoxTransformer
from surggraph.models.papers.graph_rollout import GraphLstm, Hgt
from surggraph.models.papers.rssm import Rssm

__all__ = ["BoxTransformer", "GraphLstm", "Hgt", "Rssm"]
