"""Draws a hypergraph as an incidence matrix, which stays legible at sizes where a node-link diagram does not."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from surggraph.errors import InputError
from surggraph.figures import get_color, use_style

if TYPE_CHECKING:
    from surggraph.graph.knowledge import KnowledgeGraph

MAX_LABELS = 600
_MAX_PANEL_ROWS = 56
_CELL_INCHES = 0.17


def draw_incidence_matrix(graph: KnowledgeGraph) -> Figure:
    """Draw a column for each concept and a row for each relation, with a dot in its role's colour for each member."""
    if len(graph.names) > MAX_LABELS:
        raise InputError(
            f"{len(graph.names)} labels are too many to read; the limit is {MAX_LABELS}. Draw some with --only."
        )
    relations = list(graph.relations)
    members = {name for relation in graph.relations.values() for name in relation.member_names}
    columns = [name for name in graph.names if name in graph.concepts or name in members]
    roles = list(dict.fromkeys(role for relation in graph.relations.values() for role in relation.members))
    panel_count = max(1, math.ceil(len(relations) / _MAX_PANEL_ROWS))
    row_count = max(1, math.ceil(len(relations) / panel_count))
    margin = 0.065 * max(map(len, relations), default=0) + 0.4
    panel_width, height = _CELL_INCHES * len(columns) + margin, _CELL_INCHES * row_count
    margin_fraction = margin / panel_width
    with use_style():
        figure = Figure(figsize=(panel_count * panel_width, height))
        for panel in range(panel_count):
            axes = figure.add_axes(((panel + margin_fraction) / panel_count, 0, (1 - margin_fraction) / panel_count, 1))
            _draw_panel(axes, graph, columns, relations[panel * row_count : (panel + 1) * row_count], roles, row_count)
        handles = [Line2D([], [], marker="o", ls="", color=get_color(i), label=role) for i, role in enumerate(roles)]
        rules = [f"Rule {rule.name}: {rule.description or ' or '.join(rule.when)}" for rule in graph.rules.values()]
        title = "\n".join([f"{graph.name}: {len(graph.concepts)} concepts, {len(relations)} relations", *rules])
        anchor = (0.5, -0.45 / height)
        figure.legend(handles=handles, title=title, loc="upper center", bbox_to_anchor=anchor, ncols=6, frameon=False)
    return figure


def render_png(graph: KnowledgeGraph) -> bytes | None:
    if len(graph.names) > MAX_LABELS:
        return None
    buffer = io.BytesIO()
    draw_incidence_matrix(graph).savefig(buffer, format="png", bbox_inches="tight", facecolor="white")
    return buffer.getvalue()


def _draw_panel(
    axes: Axes, graph: KnowledgeGraph, columns: list[str], relations: Sequence[str], roles: list[str], row_count: int
) -> None:
    x = {name: index for index, name in enumerate(columns)}
    for y, name in enumerate(relations):
        members = graph.relations[name].members
        dots = [(x[member], get_color(roles.index(role))) for role, names in members.items() for member in names]
        xs, colors = zip(*dots, strict=True)
        axes.plot([min(xs), max(xs)], [y, y], color="#999", linewidth=1)
        axes.scatter(xs, [y] * len(dots), c=colors, s=42, zorder=3)
    for index, kind in enumerate(dict.fromkeys(graph.labels[name].kind for name in columns)):
        span = [x[name] for name in columns if graph.labels[name].kind == kind]
        axes.axvspan(span[0] - 0.5, span[-1] + 0.5, color="#f0f3f6" if index % 2 == 0 else "white", zorder=0)
        rotation = 40 if len(span) * _CELL_INCHES < 0.075 * len(kind) else 0
        center = (span[0] + span[-1]) / 2
        axes.text(center, row_count, kind, ha="center", va="top", weight="bold", size=8, rotation=rotation)
    prefixes = {name: f"{rank}. " for kind in graph.kinds.values() for rank, name in enumerate(kind.order, 1)}
    axes.set_xticks(range(len(columns)), [prefixes.get(name, "") + name for name in columns], rotation=90, size=8)
    axes.set_yticks(range(len(relations)), relations, size=8)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(row_count - 0.5, -0.5), axisbelow=True)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.grid(color="#dde2e7", linewidth=0.5)
    axes.spines[:].set_visible(False)
