"""Plots of an evaluation, for papers. A path that ends in .svg or .pdf gives vector graphics."""

import re
import textwrap
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator

from surggraph.errors import InputError, format_names
from surggraph.figures import get_color, save_figure, use_style
from surggraph.files import PathLike
from surggraph.outputs import OutputDirectory

# `surggraph.evaluation` imports torch, which drawing a graph must not, so functions import it when they run.
if TYPE_CHECKING:
    from surggraph.evaluation import Evaluation

_MARKERS = "osD^vPX*"
_MAX_ANNOTATED_CLASSES = 15
_MAX_BAND_COUNT = 2


def plot_scores(
    evaluation: Evaluation, metric: str, path: PathLike | None = None, *, labels: str | None = None
) -> Figure:
    """Plot `metric` against the horizon for each method, with its 95% interval."""
    rows = _select_scores(evaluation.scores, metric, None, labels)
    rows = evaluation.scores.merge(rows[["task", "labels", "metric"]].drop_duplicates())
    with use_style():
        axes = _plot_methods(evaluation, rows, "horizon_s", "horizon (s)")
        return _finish_figure(axes, evaluation, path)


def plot_learning_curve(
    evaluation: Evaluation,
    metric: str,
    path: PathLike | None = None,
    *,
    labels: str | None = None,
    horizon_s: float | None = None,
) -> Figure:
    """Plot `metric` against the number of training operations, from `cross_validate(training_sizes=...)`."""
    if evaluation.learning_curve.empty:
        raise InputError("this evaluation has no learning curve. Give cross_validate training_sizes.")
    rows = _select_scores(evaluation.learning_curve, metric, horizon_s, labels)
    with use_style():
        axes = _plot_methods(evaluation, rows, "training_operations", "training operations")
        axes.set_xscale("log")
        sizes = rows.training_operations.unique()
        axes.set_xticks(sizes, [f"{size:.3g}" for size in sizes])
        axes.minorticks_off()
        if rows.horizon_s.iloc[0]:
            axes.set_title(f"{axes.get_title('left')}, {rows.horizon_s.iloc[0]:g} s ahead", loc="left")
        return _finish_figure(axes, evaluation, path)


def plot_calibration(evaluation: Evaluation, path: PathLike | None = None) -> Figure:
    """Plot the observed frequency of events against their forecast probability, for each horizon."""
    if evaluation.reliability.empty:
        raise InputError("this evaluation has no calibration, which needs the event forecasts of one model.")
    with use_style():
        axes = Figure(figsize=(3.2, 3.2)).subplots()
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1, label="calibrated")
        for index, (horizon_s, bins) in enumerate(evaluation.reliability.groupby("horizon_s")):
            axes.plot(bins.forecast, bins.observed, label=f"{horizon_s:.3g} s ahead", **_get_line_style(index))
        axes.set(xlabel="forecast probability", ylabel="observed frequency")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return _finish_figure(axes, evaluation, path)


def plot_warning_curve(evaluation: Evaluation, path: PathLike | None = None, *, rule: str | None = None) -> Figure:
    """Plot the share of events with a warning before their start against false alarms, over all thresholds.

    The markers are the run's own threshold and the baseline.
    """
    if evaluation.warning_curve.empty:
        raise InputError("this evaluation has no warning curve, which needs a run that monitors a rule.")
    x_metric, y_metric = "false alarms/h", "before it starts %"
    rule = _select_scores(evaluation.warning_curve, y_metric, None, rule)["labels"].iloc[0]
    curves, scores = (t[t["labels"] == rule] for t in (evaluation.warning_curve, evaluation.scores))
    with use_style():
        axes = Figure(figsize=(4.2, 3)).subplots()
        markers = []
        for index, (method, rows) in enumerate(scores[scores.task == "warnings"].groupby("method", sort=False)):
            values, style = rows.set_index("metric")["value"], _get_line_style(index)
            if len(curve := curves[curves.method == method]):
                points = curve.pivot(index="threshold", columns="metric", values="value")
                axes.plot(points[x_metric], points[y_metric], color=style["color"], linewidth=1.3)
            style |= {"markersize": 7, "linestyle": "none"}
            markers += axes.plot(values[x_metric], values[y_metric], label=method, **style)
        axes.set_xscale("symlog", linthresh=2)
        axes.xaxis.set_major_locator(FixedLocator([0, 1, 2, 5, 10, 20, 50]))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="false alarms an hour", ylabel="warned before the start (%)", xlim=(-0.1, None), ylim=(-3, 103))
        axes.set_title(rule, loc="left")
        names = [str(marker.get_label()) for marker in markers]
        axes.legend(markers, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return _finish_figure(axes, evaluation, path)


def plot_confusion(
    evaluation: Evaluation,
    path: PathLike | None = None,
    *,
    labels: str | None = None,
    horizon_s: float | None = None,
    method: str | None = None,
) -> Figure:
    """Plot the confusion matrix of the exclusive kind `labels`, in percent of each true class's steps.

    By default, it is that of the first model at the shortest horizon.
    """
    counts = evaluation.get_confusion_matrix(labels, horizon_s, method)
    percentages = 100 * counts.div(counts.sum(axis=1), axis=0)
    size, names = len(percentages), list(percentages.index)
    with use_style():
        side = min(12.0, 1.2 + size * (0.36 if size <= _MAX_ANNOTATED_CLASSES else 0.16))
        figure = Figure(figsize=(1.2 * side, side))
        axes = figure.subplots()
        mesh = axes.pcolormesh(percentages.to_numpy(), cmap="Blues", vmin=0, vmax=100)
        for row in np.flatnonzero(percentages.isna().all(axis=1)).tolist():  # a class that is predicted, but never true
            axes.add_patch(Rectangle((0, row), size, 1, fill=False, hatch="///", edgecolor="#bbb", linewidth=0))
        is_annotated = (percentages.to_numpy() >= 0.5) & (size <= _MAX_ANNOTATED_CLASSES)
        for row, column in np.argwhere(is_annotated).tolist():
            value = percentages.iat[row, column]
            color = "white" if value > 55 else "black"
            axes.text(column + 0.5, row + 0.5, f"{value:.0f}", ha="center", va="center", color=color)
        axes.set_xticks(np.arange(size) + 0.5, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(np.arange(size) + 0.5, names)
        axes.set(xlabel="predicted", ylabel="true", ylim=(size, 0))
        axes.set_title(counts.attrs["title"], loc="left")
        figure.colorbar(mesh, label="% of the true class's steps").solids.set_rasterized(False)  # type: ignore[union-attr]
        return _finish_figure(axes, evaluation, path)


def write_plots(evaluation: Evaluation, directory: PathLike, *, overwrite: bool = False) -> None:
    """Write each main plot that `evaluation` has data for as an SVG file. Another run's output needs `overwrite`."""
    from surggraph.evaluation.headlines import LAYOUTS

    plots: dict[str, Callable[..., Figure]] = {}
    for (task, labels, metric), rows in evaluation.scores.groupby(["task", "labels", "metric"], sort=False):
        if metric in (LAYOUTS[task].main_metrics[0], "final error") and ": " not in labels:
            if rows.horizon_s.nunique() > 1:
                plots[f"horizon {labels} {metric}"] = partial(plot_scores, evaluation, metric, labels=labels)
            if len(evaluation.learning_curve):
                plots[f"learning {labels} {metric}"] = partial(plot_learning_curve, evaluation, metric, labels=labels)
    for labels in evaluation.confusion["labels"][evaluation.confusion.method == evaluation.models[0]].unique():
        plots[f"confusion {labels}"] = partial(plot_confusion, evaluation, labels=labels)
    if len(evaluation.reliability):
        plots["calibration"] = partial(plot_calibration, evaluation)
    for rule in evaluation.warning_curve["labels"].unique():
        plots[f"warnings {rule}"] = partial(plot_warning_curve, evaluation, rule=rule)
    file_names = [re.sub(r"\W+", "-", name) + ".svg" for name in plots]
    output = OutputDirectory(directory, evaluation.run_id, overwrite=overwrite, input_paths=evaluation.input_paths)
    for path, plot in zip(output.reserve("plots", file_names), plots.values(), strict=True):
        plot(path=path)


def _select_scores(table: pd.DataFrame, metric: str, horizon_s: float | None, labels: str | None) -> pd.DataFrame:
    from surggraph.evaluation.results import select_scores

    rows = select_scores(table, metric, horizon_s, labels)
    if rows.empty:
        raise InputError(
            f"no {metric!r} for those labels and horizon. The metrics are {format_names(table.metric.unique(), 40)}."
        )
    return rows


def _get_line_style(index: int) -> dict:
    return {"color": get_color(index), "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4, "linewidth": 1.3}


def _plot_methods(evaluation: Evaluation, rows: pd.DataFrame, x_column: str, x_label: str) -> Axes:
    from surggraph.evaluation import describe_metric
    from surggraph.evaluation.headlines import find_minor_baselines

    rows = rows[~rows.method.isin(find_minor_baselines(rows))]
    models_with_bands = evaluation.models if len(evaluation.models) <= _MAX_BAND_COUNT else evaluation.models[:1]
    axes = Figure(figsize=(4.2, 3)).subplots()
    for index, (method, line) in enumerate(rows.groupby("method", sort=False)):
        line, is_model = line.sort_values(x_column), method in evaluation.models
        axes.plot(
            line[x_column], line["value"], linestyle="-" if is_model else "--", label=method, **_get_line_style(index)
        )
        if method in models_with_bands:
            axes.fill_between(line[x_column], line.low, line.high, color=get_color(index), alpha=0.13, linewidth=0)
    metric, unit = rows.metric.iloc[0], describe_metric(rows.metric.iloc[0]).unit
    axes.set(xlabel=x_label, ylabel=f"{metric} ({unit})" if unit else metric)
    axes.set_title(rows["labels"].iloc[0], loc="left")
    title = "band: 95% interval" if rows.low.count() else None
    # Labels are passed explicitly, because matplotlib hides those that start with an underscore.
    names = list(rows.method.unique())
    axes.legend(
        axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title=title, alignment="left"
    )
    return axes


def _finish_figure(axes: Axes, evaluation: Evaluation, path: PathLike | None) -> Figure:
    caption = textwrap.fill(f"Data: {evaluation.data}; {len(evaluation.operations)} operations.", 70)
    return save_with_caption(axes, caption, path)


def save_with_caption(axes: Axes, caption: str, path: PathLike | None) -> Figure:
    """Put `caption` below the label of the x axis, and save the figure."""
    style: dict[str, Any] = {"ha": "center", "va": "top", "color": "#666", "fontsize": 7.5}
    axes.annotate(caption, (0.5, 0), (0, -5), xycoords=axes.xaxis.label, textcoords="offset points", **style)
    figure = axes.get_figure(root=True)
    assert figure is not None
    return save_figure(figure, path)
