"""The box of one stage in a flow chart: its text, size and drawing. Lengths are in points, and y points down."""

import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from surggraph.graph import KnowledgeGraph, Stage

TEXT_COLOR, MUTED_COLOR, LINE_COLOR = "#1c2530", "#4d5965", "#46525e"
PHASE_COLOR, STEP_COLOR, ANYTIME_COLOR = "#d7e9f7", "#ffffff", "#fdf0cf"
REPEAT_SYMBOL = "\N{CLOCKWISE OPEN CIRCLE ARROW}"
_REQUIREMENT_COLOR = "#9c3608"
_PADDING = 6
_LINE_SPACING = 1.3


class TextLine(NamedTuple):
    text: str
    size: float = 7.5
    weight: str = "normal"
    color: str = MUTED_COLOR


def format_name(name: str) -> str:
    return name.replace("_", " ")


def wrap_line(line: TextLine, width: float) -> list[TextLine]:
    """Break `line` into lines that are at most `width` wide in its font."""
    font = FontProperties(size=line.size, weight=line.weight)
    for character_count in range(max(1, int(2 * width / line.size)), 0, -1):
        parts = textwrap.wrap(line.text, character_count)
        if all(text_to_path.get_text_width_height_descent(part, font, False)[0] <= width for part in parts):
            break
    return [line._replace(text=part) for part in parts]


def draw_lines(axes: Axes, lines: list[TextLine], x: float, y: float) -> float:
    """Draw `lines` from the top left corner (`x`, `y`), and return the y below them."""
    for line in lines:
        axes.text(x, y + line.size, line.text, size=line.size, weight=line.weight, color=line.color)
        y += _LINE_SPACING * line.size
    return y


@dataclass(frozen=True)
class Card:
    """A rounded box with wrapped text. Its patch has the stage's name as `gid`, which is its ID in SVG."""

    name: str
    lines: list[TextLine]
    width: float
    color: str
    is_dashed: bool

    @classmethod
    def from_stage(cls, graph: KnowledgeGraph, name: str, width: float, color: str, number: str = "") -> Card:
        stage = graph.workflow[name]
        title = f"{number} {format_name(name)} {REPEAT_SYMBOL * stage.repeatable}".strip()
        lines = [TextLine(title, 8.5, "bold", TEXT_COLOR), *_describe_stage(graph, stage)]
        lines = [part for line in lines for part in wrap_line(line, width - 2 * _PADDING)]
        return cls(name, lines, width, ANYTIME_COLOR if stage.anytime else color, stage.optional)

    @property
    def height(self) -> float:
        return 2 * _PADDING + _LINE_SPACING * sum(line.size for line in self.lines)

    def draw(self, axes: Axes, x: float, y: float) -> None:
        box = FancyBboxPatch((x, y), self.width, self.height, "round,pad=0,rounding_size=4", gid=self.name or None)
        box.set(facecolor=self.color, edgecolor=LINE_COLOR, linewidth=0.9, linestyle="--" if self.is_dashed else "-")
        axes.add_artist(box)
        draw_lines(axes, self.lines, x + _PADDING, y + _PADDING)


def _describe_stage(graph: KnowledgeGraph, stage: Stage) -> list[TextLine]:
    traits = {"optional": stage.optional, "may recur": stage.repeatable, "at any time": stage.anytime}
    summary = [stage.duration, *(trait for trait, is_set in traits.items() if is_set)]
    lines = [TextLine(" · ".join(filter(None, summary)))]
    lines.append(TextLine(stage.description or graph.concepts[stage.name].description))
    if stage.instead_of:
        lines.append(TextLine(f"Instead of: {format_name(stage.instead_of)}"))
    phases = [phase.name for phase in graph.stages.values() if stage.name in phase.extra_steps]
    if phases and stage.name not in graph.workflow.parents:
        lines.append(TextLine(f"May occur in: {', '.join(map(format_name, phases))}"))
    if stage.requires:
        lines.append(TextLine(f"Only after: {', '.join(map(format_name, stage.requires))}", color=_REQUIREMENT_COLOR))
    for kind, names in _group_involved_concepts(graph, stage).items():
        lines.append(TextLine(f"{format_name(kind).capitalize()}: {', '.join(map(format_name, names))}"))
    return lines


def _group_involved_concepts(graph: KnowledgeGraph, stage: Stage) -> dict[str, list[str]]:
    """Return, by kind, the stage's `involves` and the concepts that share a relation with it."""
    relations = [relation for relation in graph.relations.values() if stage.name in relation.member_names]
    members = [name for relation in relations for name in relation.member_names if name in graph.concepts]
    members = [name for name in members if graph.concepts[name].kind not in graph.workflow_kinds]
    names_by_kind = defaultdict(list)
    for name in dict.fromkeys([*stage.involves, *members]):
        names_by_kind[graph.labels[name].kind].append(name)
    return names_by_kind
