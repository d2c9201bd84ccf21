"""Plots of graphs, and of forecasts beside the true labels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast, Probabilities
from surggraph.data.recording import Recording
from surggraph.errors import InputError
from surggraph.figures import get_color, save_figure, use_style
from surggraph.files import PathLike
from surggraph.graph import GraphLike, KnowledgeGraph, load_graph
from surggraph.graph.drawing import draw_incidence_matrix

_ROW_HEIGHT = 0.85


def draw_graph(graph: GraphLike, path: PathLike | None = None) -> Figure:
    """Draw a column for each concept and a row for each relation, with a dot in its role's colour for each member."""
    return save_figure(draw_incidence_matrix(load_graph(graph)), path)


def select_headline_labels(graph: KnowledgeGraph, events: Probabilities) -> Array:
    """Return the indices of the labels to show first: the relations if there are many, as they imply their members."""
    is_relation = np.array([name in graph.relations for name in events.names])
    return np.flatnonzero(is_relation | (is_relation.sum() < 5))


def plot_events(
    forecast: Forecast,
    truth: Recording | None = None,
    path: PathLike | None = None,
    *,
    horizon_s: float = 4,
    labels: int = 12,
) -> Figure:
    """Plot the probabilities of the `labels` likeliest labels at their target times, `horizon_s` after each step.

    For a forecast without events, plot each stage's probability of being the next one, at the time of the forecast.
    """
    if events := forecast.events:
        horizon_s = events.horizons_s[np.abs(events.horizons_s - horizon_s).argmin()]
        names = [events.names[index] for index in select_headline_labels(forecast.graph, events)]
        curves = {name: events.of(name, horizon_s) for name in names}
        times_s, curve_label = events.times_s + horizon_s, f"forecast {horizon_s:g} s earlier"
    elif forecast.next:
        curves = {name: forecast.next.of(name) for name in forecast.next.names}
        times_s, curve_label = forecast.times_s, "probability of coming next"
    else:
        raise InputError(f"the forecast of {forecast.name} has neither events nor next steps.")
    names = sorted(curves, key=lambda name: -np.nan_to_num(curves[name]).max())[:labels]
    names.sort(key=lambda name: np.nan_to_num(curves[name]).argmax())
    with use_style():
        figure = Figure(figsize=(9, 0.4 * len(names) + 0.8))
        axes = figure.subplots()
        for row, name in enumerate(names):
            if truth is not None:
                _shade_truth(axes, truth, name, -row, has_legend=not row)
            curve = _ROW_HEIGHT * curves[name] - row
            axes.plot(times_s, curve, color=get_color(0), linewidth=1, label=curve_label * (not row))
        for index, alert in enumerate(forecast.warnings or ()):
            axes.axvline(alert.time_s, color=get_color(1), linewidth=1, label="warning" * (not index))
        axes.set_yticks(0.4 - np.arange(len(names)), names)
        axes.set_title(forecast.name, loc="left")
        axes.set_xlabel("seconds")
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0)
        return save_figure(figure, path)


def _shade_truth(axes: Axes, truth: Recording, name: str, bottom: float, has_legend: bool) -> None:
    """Shade the steps at which the label is on, and hatch those at which it is unknown."""
    states = truth.states[:, truth.graph.index[name]]
    styles: dict[str, tuple[Array, dict]] = {
        "happened": (states.on, {"facecolor": "#d5dbe1"}),
        "not labelled": (~states.known, {"facecolor": "none", "hatch": "////", "hatchcolor": "#c3c9d0"}),
    }
    for label, (mask, style) in styles.items():
        top = bottom + _ROW_HEIGHT * mask
        axes.fill_between(truth.times_s, bottom, top, step="post", linewidth=0, label=label * has_legend, **style)


def plot_motion(forecast: Forecast, truth: Recording | None = None, path: PathLike | None = None) -> Figure:
    """Plot an instrument's forecast path and its true path at six evenly spaced steps."""
    motion = forecast.motion
    if motion is None or not len(motion.boxes):
        raise InputError(f"the forecast of {forecast.name} has no motion.")
    with use_style():
        figure = Figure(figsize=(10, 7), layout="constrained")
        for axes, row in zip(
            figure.subplots(2, 3).flat, np.linspace(0, len(motion.boxes) - 1, 8, dtype=int)[1:], strict=False
        ):
            box = motion.boxes[[row]]
            time_s, center = motion.times_s[box.step[0]], box.xywh[0, :2]
            axes.plot(*np.vstack([center, motion.xywh[row, :, :2]]).T, ".-", color=get_color(0), label="forecast")
            if motion.radius is not None:
                axes.add_patch(
                    Circle(
                        tuple(motion.xywh[row, -1, :2]),
                        motion.radius[row, -1],
                        color=get_color(0),
                        alpha=0.12,
                        label="90% region",
                    )
                )
            if truth is not None and truth.boxes:
                boxes = truth.boxes
                offset_s = truth.times_s[boxes.step] - time_s
                is_path = (
                    (boxes.concept == box.concept)
                    & (boxes.track == box.track)
                    & (offset_s >= 0)
                    & (offset_s <= motion.horizons_s[-1])
                )
                axes.plot(*boxes.xywh[is_path, :2].T, ".-", color=get_color(1), label="happened")
                for cx, cy, w, h in boxes.xywh[offset_s == 0]:
                    axes.add_patch(Rectangle((cx - w / 2, cy - h / 2), w, h, fill=False, edgecolor="#b5bcc4"))
            axes.spines[:].set_visible(True)
            axes.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[], aspect=1)
            axes.set_title(f"{motion.names[box.concept[0]]} at {time_s:g} s")
        figure.axes[0].legend(frameon=False)
        figure.suptitle(f"{forecast.name}: the next {motion.horizons_s[-1]:.3g} s")
        return save_figure(figure, path)
