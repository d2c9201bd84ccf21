"""Draws a workflow as a flow chart: phases run down the page, and the steps of each phase run to its right."""

from collections.abc import Iterator, Sequence
from itertools import batched

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Rectangle

from surggraph.errors import InputError
from surggraph.figures import save_figure, use_style
from surggraph.files import PathLike
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph
from surggraph.viz.stage_cards import (
    ANYTIME_COLOR,
    LINE_COLOR,
    PHASE_COLOR,
    REPEAT_SYMBOL,
    STEP_COLOR,
    TEXT_COLOR,
    Card,
    TextLine,
    draw_lines,
    format_name,
    wrap_line,
)

MAX_STAGES = 300
# Lengths are in points, and y points down.
_MARGIN, _GAP = 24, 18
_PHASE_WIDTH, _STEP_WIDTH, _WIDE_CARD_WIDTH = 160, 122, 440
_STEPS_PER_ROW = 4
_ARROW_OFFSET = 12  # from a card's top edge to its horizontal arrows
_OR_LINE = TextLine("or", 8.5, "bold", TEXT_COLOR)

type Point = tuple[float, float]
type Position = tuple[str, ...]
"""One stage of an order, or several alternatives."""


def draw_workflow(graph: GraphLike, path: PathLike | None = None) -> Figure:
    """Draw the graph's workflow as a flow chart with a legend. `path` ends in .svg, .png or .pdf."""
    graph = load_graph(graph)
    stage_count = sum(map(len, graph.workflow_kinds.values()))
    if not graph.workflow.ranks and not graph.stages:
        raise InputError(f"graph {graph.name!r} has no workflow. Give a kind an 'order', or add a 'workflow' section.")
    if stage_count > MAX_STAGES:
        raise InputError(
            f"{stage_count} stages are too many to read; the limit is {MAX_STAGES}. Draw some with --only."
        )
    with use_style():
        return save_figure(_FlowChart(graph).draw(), path)


class _FlowChart:
    """Draws from top to bottom. `y` is the lower edge of what has been drawn."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.graph, self.workflow = graph, graph.workflow
        self.figure = Figure()
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.y = 0.0
        has_steps = any(stage.steps or stage.extra_steps for stage in graph.stages.values())
        self.card_width = _PHASE_WIDTH if has_steps else _WIDE_CARD_WIDTH
        self.width = self.card_width + has_steps * _STEPS_PER_ROW * (_STEP_WIDTH + _GAP)

    def draw(self) -> Figure:
        graph = self.graph
        self.draw_text(TextLine(format_name(graph.name), 15, "bold", TEXT_COLOR))
        self.draw_text(TextLine(graph.description, 9, color=TEXT_COLOR))
        self.draw_legend()
        for sequence in self.workflow.sequences:
            names = [name for position in sequence for name in position]
            # Steps are drawn beside their phases, so they need their own section only if they have more to show.
            if any(name not in self.workflow.parents or self.has_steps(name) for name in names):
                self.draw_heading(f"Usual order: {format_name(graph.concepts[names[0]].kind)}")
                self.draw_sequence(sequence)
        for kind, names in self.group_unordered_stages().items():
            self.draw_heading(f"No fixed position: {format_name(kind)}")
            for name in names:
                self.y = self.draw_row(name, "", self.y) + _GAP / 3
        self.y += _GAP / 2
        for source in graph.sources:
            self.draw_text(TextLine(source))
        self.figure.set_size_inches((self.width + 2 * _MARGIN) / 72, (self.y + _MARGIN) / 72)
        self.axes.set(xlim=(-_MARGIN, self.width + _MARGIN), ylim=(self.y + _MARGIN / 2, -_MARGIN / 2))
        self.axes.set_axis_off()
        return self.figure

    def has_steps(self, name: str) -> bool:
        return bool(self.workflow[name].steps or self.workflow[name].extra_steps)

    def group_unordered_stages(self) -> dict[str, list[str]]:
        """Return the stages without a position, of the kinds that the workflow mentions."""
        graph, workflow, groups = self.graph, self.workflow, {}
        for kind in dict.fromkeys(graph.concepts[name].kind for name in (*workflow.ranks, *graph.stages)):
            names = [name for name in graph.of_kind(kind) if name in graph.concepts]
            if names := [name for name in names if name not in workflow.ranks and name not in workflow.parents]:
                groups[kind] = names
        return groups

    def draw_text(self, line: TextLine) -> None:
        self.y = draw_lines(self.axes, wrap_line(line, self.width), 0, self.y) + 2

    def draw_heading(self, text: str) -> None:
        self.y += _GAP / 2
        self.draw_text(TextLine(text, 10, "bold", TEXT_COLOR))
        self.y += 4

    def draw_legend(self) -> None:
        entries = [
            ("Usually done", STEP_COLOR, False),
            ("Optional: often skipped", STEP_COLOR, True),
            (f"{REPEAT_SYMBOL} May recur later", STEP_COLOR, False),
            ("May come at any time", ANYTIME_COLOR, False),
        ]
        for index, (text, color, is_dashed) in enumerate(entries):
            card = Card("", [TextLine(text, color=TEXT_COLOR)], 104, color, is_dashed)
            card.draw(self.axes, index * 112, self.y + 6)
        self.y += card.height + 10
        note = (
            "Arrows give the usual order. Of the boxes that 'or' joins, one is done. 'Only after' lists preconditions. "
            "Times are totals for one operation; a range holds 8 of 10 operations."
        )
        self.draw_text(TextLine(note))

    def draw_arrow(self, *points: Point) -> None:
        self.axes.add_artist(Line2D(*zip(*points[:-1], strict=True), color=LINE_COLOR, linewidth=0.9))
        arrow = FancyArrowPatch(points[-2], points[-1], arrowstyle="-|>", mutation_scale=8, shrinkA=0, shrinkB=0)
        arrow.set(color=LINE_COLOR, linewidth=0.9)
        self.axes.add_artist(arrow)

    def draw_sequence(self, sequence: Sequence[Position]) -> None:
        center_x, card_bottom = self.card_width / 2, 0.0
        for rank, position in enumerate(sequence):
            for index, name in enumerate(position):
                if index:
                    draw_lines(self.axes, [_OR_LINE], center_x - 5, self.y + 3)
                elif rank:
                    self.draw_arrow((center_x, card_bottom), (center_x, self.y + _GAP))
                top = self.y + _GAP * bool(rank or index)
                number = f"{rank + 1}{_get_letter(index, position)}."
                self.y = self.draw_row(name, number, top)
                card_bottom = top + self.create_phase_card(name, number).height

    def create_phase_card(self, name: str, number: str) -> Card:
        return Card.from_stage(self.graph, name, self.card_width, PHASE_COLOR if number else STEP_COLOR, number)

    def draw_row(self, name: str, number: str, top: float) -> float:
        """Draw a stage with its steps to its right, and return the lower edge of the row."""
        card = self.create_phase_card(name, number)
        card.draw(self.axes, 0, top)
        if not self.has_steps(name):
            return top + card.height
        left, bottom = self.card_width + _GAP, top
        if positions := list(self.iterate_step_positions(name)):
            bottom = self.draw_steps(positions, number, left, top)
        if extra_steps := self.workflow[name].extra_steps:
            line = TextLine(f"At any time in this {self.graph.concepts[name].kind}: {', '.join(extra_steps)}")
            lines = wrap_line(line._replace(text=format_name(line.text)), self.width - left)
            bottom = draw_lines(self.axes, lines, left, bottom + 4)
        bottom = max(bottom, top + card.height)
        size = (self.width + 10, bottom - top + 10)
        self.axes.add_artist(Rectangle((-5, top - 5), *size, facecolor="#f1f4f7", linewidth=0, zorder=0))
        return bottom

    def iterate_step_positions(self, phase: str) -> Iterator[Position]:
        steps = self.workflow[phase].steps
        for step in steps:
            if self.workflow[step].instead_of not in steps:
                yield step, *self.workflow.alternatives.get(step, ())

    def draw_steps(self, positions: list[Position], number: str, left: float, top: float) -> float:
        """Draw `positions` in rows of `_STEPS_PER_ROW`, with alternatives stacked. Return the lower edge."""
        bottom, previous_right, previous_y = top - _GAP, left - _GAP, top + _ARROW_OFFSET
        for row in batched(enumerate(positions), _STEPS_PER_ROW, strict=False):
            top = bottom + _GAP
            for column, (rank, position) in enumerate(row):
                x, y = left + column * (_STEP_WIDTH + _GAP), top + _ARROW_OFFSET
                if y == previous_y:
                    self.draw_arrow((previous_right, y), (x, y))
                else:  # The order continues from the end of the row above.
                    turn_x, turn_y, entry_x = previous_right + 4, top - 0.65 * _GAP, x + _STEP_WIDTH / 2
                    corners = [(turn_x, previous_y), (turn_x, turn_y), (entry_x, turn_y)]
                    self.draw_arrow((previous_right, previous_y), *corners, (entry_x, top))
                previous_right, previous_y = x + _STEP_WIDTH, y
                bottom = max(bottom, self.draw_alternatives(position, f"{number}{rank + 1}", x, top))
        return bottom

    def draw_alternatives(self, position: Position, number: str, x: float, y: float) -> float:
        for index, name in enumerate(position):
            if index:
                y = draw_lines(self.axes, [_OR_LINE], x + _STEP_WIDTH / 2 - 5, y + 1) + 2
            card = Card.from_stage(self.graph, name, _STEP_WIDTH, STEP_COLOR, number + _get_letter(index, position))
            card.draw(self.axes, x, y)
            y += card.height
        return y


def _get_letter(index: int, position: Position) -> str:
    """Return the suffix that distinguishes alternatives, as in 3a and 3b."""
    return chr(ord("a") + index % 26) if len(position) > 1 else ""
