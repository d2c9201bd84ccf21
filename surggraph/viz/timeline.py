"""An operation's labels over time, which shows a misread file at a glance."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from surggraph.data.arrays import Array
from surggraph.data.deviations import find_deviations
from surggraph.data.recording import Recording
from surggraph.errors import InputError
from surggraph.figures import get_color, save_figure, use_style
from surggraph.files import PathLike

_MAX_ROWS = 80
_MAX_COLUMNS = 900  # fewer than the plot's pixels, so that a single step stays visible
_UNKNOWN_COLOR = "#dfe3e8"


def plot_timeline(recording: Recording, path: PathLike | None = None) -> Figure:
    """Plot when each label is on or has a box, where it is unknown, and where it deviates from the workflow."""
    if not len(recording):
        raise InputError(f"{recording.source_path}: {recording.name} has no steps to plot.")
    graph, rows = recording.graph, _collect_rows(recording)
    deviations = find_deviations(recording)
    shown_names = _select_rows(recording, rows, {deviation.label for deviation in deviations})
    kinds = list(dict.fromkeys(graph.labels[name].kind for name in shown_names))
    column_starts = np.unique(np.linspace(0, len(recording), _MAX_COLUMNS, endpoint=False).astype(int))
    image = np.ones((len(shown_names), len(column_starts), 3))
    for pixels, name in zip(image, shown_names, strict=True):
        is_on, is_known = (np.logical_or.reduceat(mask, column_starts) for mask in rows[name])
        pixels[~is_known] = to_rgb(_UNKNOWN_COLOR)
        pixels[is_on] = to_rgb(get_color(2 * kinds.index(graph.labels[name].kind)))
    start_s, end_s = recording.times_s[0], recording.times_s[-1] + 1 / recording.rate_hz
    unit, unit_s = ("minutes", 60) if end_s > 300 else ("seconds", 1)
    with use_style():
        figure = Figure(figsize=(10, 0.6 + 0.2 * max(3, len(shown_names))))
        axes = figure.subplots()
        extent = (start_s / unit_s, end_s / unit_s, max(1, len(shown_names)) - 0.5, -0.5)
        axes.imshow(image, aspect="auto", interpolation="nearest", extent=extent)
        axes.hlines(np.arange(len(shown_names) + 1) - 0.5, *extent[:2], color="white", linewidth=3)
        axes.plot([], "s", color=_UNKNOWN_COLOR, label="unknown")
        if marks := [(d.time_s / unit_s, shown_names.index(d.label)) for d in deviations if d.label in shown_names]:
            axes.plot(*np.transpose(marks), "x", color=get_color(1), clip_on=False, label="deviation from the workflow")
        axes.set_yticks(range(len(shown_names)), shown_names)
        axes.set(xlabel=unit, xlim=extent[:2], ylim=extent[2:])
        axes.set_title(f"{recording.name} ({len(shown_names)} of {len(rows)} labels)", loc="left")
        axes.tick_params(left=False)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
        return save_figure(figure, path)


def _collect_rows(recording: Recording) -> dict[str, tuple[Array, Array]]:
    """Return the masks [T] of where each label is on, and where it is known. A label with a box counts as on."""
    graph, states = recording.graph, recording.states
    columns = {name: graph.index[name] for name in graph.names}
    rows = {name: (states[:, i].on, states.known[:, i]) for name, i in columns.items() if states.known[:, i].any()}
    for name, is_known in zip(recording.box_classes, recording.box_mask.T, strict=True) if recording.boxes else ():
        assert recording.boxes is not None
        has_box = np.zeros(len(recording), bool)
        has_box[recording.boxes.step[recording.boxes.concept == columns[name]]] = True
        is_on, has_state = rows.get(name, (False, False))
        rows[name] = (has_box | is_on, is_known | has_state)
    return rows


def _select_rows(recording: Recording, rows: dict[str, tuple[Array, Array]], deviating_names: set[str]) -> list[str]:
    """Return the most frequent labels, by kind and in the order of the workflow, with the stages first."""
    graph, ranks = recording.graph, recording.graph.workflow.ranks
    on_counts = {name: int(is_on.sum()) for name, (is_on, _) in rows.items()}
    names = [name for name in rows if on_counts[name] or name in deviating_names] or list(rows)
    names.sort(key=lambda name: (name not in ranks, -on_counts[name]))
    kinds = list(dict.fromkeys([*graph.workflow_kinds, *(label.kind for label in graph.labels.values())]))

    def get_sort_key(name: str) -> tuple[int, int, int]:
        return kinds.index(graph.labels[name].kind), ranks.get(name, len(ranks)), graph.index[name]

    return sorted(names[:_MAX_ROWS], key=get_sort_key)
