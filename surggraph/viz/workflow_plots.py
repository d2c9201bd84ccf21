"""Plots of one operation's workflow forecasts beside its true labels."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.forecast import Forecast
from surggraph.data.pairing import describe_data
from surggraph.data.recording import Recording
from surggraph.data.workflow_targets import compute_next_stages, compute_remaining_times
from surggraph.errors import InputError, format_names
from surggraph.figures import COLORS, get_color, use_style
from surggraph.files import PathLike
from surggraph.viz.score_plots import save_with_caption

_NO_CLASS = -1
_LEGEND_OFFSET_INCHES = 0.6
_HATCHES = ("", "////", "....", "xxxx")


def plot_ribbons(
    forecasts: Forecast | Mapping[str, Forecast],
    truth: Recording,
    path: PathLike | None = None,
    *,
    labels: str | None = None,
    output: Literal["events", "next"] = "events",
) -> Figure:
    """Plot the true class over time as a coloured ribbon, above each model's most probable class.

    Args:
        forecasts: one forecast, or several by name.
        labels: an exclusive kind. By default, the first.
        output: 'events' for the class at the shortest horizon, or 'next' for the next stage.
    """
    forecasts = {"model": forecasts} if isinstance(forecasts, Forecast) else forecasts
    kinds = truth.graph.workflow_kinds
    kind = labels or next(iter(kinds), "")
    if kind not in kinds:
        raise InputError(f"labels={labels!r} is not an exclusive kind. The graph has {format_names(kinds) or 'none'}.")
    classes = kinds[kind]
    ribbons = [(truth.times_s, _find_true_classes(truth, classes, output))]
    ribbons += [_find_predicted_classes(forecast, classes, output) for forecast in forecasts.values()]
    shown_classes = [index for index in np.unique(np.concatenate([y for _, y in ribbons])) if index != _NO_CLASS]
    colors = COLORS if len(shown_classes) <= len(COLORS) else list(map(colormaps["tab20"], range(20)))
    styles: dict[int, dict[str, Any]] = {
        index: {"facecolor": colors[rank % len(colors)], "hatch": _HATCHES[rank // len(colors) % len(_HATCHES)]}
        for rank, index in enumerate(shown_classes)
    }
    with use_style():
        figure = Figure(figsize=(8, 0.3 + 0.4 * len(ribbons)))
        axes = figure.subplots()
        for row, (times_s, y) in enumerate(ribbons):
            segment_classes, starts, stops = metrics.find_segments(y)
            spans_min = np.stack([times_s[starts], times_s[stops - 1] + 1 / truth.rate_hz - times_s[starts]], 1) / 60
            for index, style in styles.items():
                axes.broken_barh(spans_min[segment_classes == index].tolist(), (row - 0.4, 0.8), linewidth=0, **style)
        axes.set_yticks(range(len(ribbons)), ["true", *forecasts])
        axes.set(xlabel="time (min)", ylim=(len(ribbons) - 0.5, -0.5))
        axes.margins(x=0)
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
        axes.set_title(f"{truth.name}: {'next ' * (output == 'next')}{kind}", loc="left")
        handles, names = [Patch(linewidth=0, **style) for style in styles.values()], [classes[i] for i in styles]
        anchor = (0.5, -_LEGEND_OFFSET_INCHES / (axes.get_position().height * figure.get_figheight()))
        axes.legend(handles, names, loc="upper center", bbox_to_anchor=anchor, ncols=3, frameon=False, fontsize=8)
        return save_with_caption(axes, f"Data: {describe_data([truth])}. White: no class, or unknown.", path)


def _find_true_classes(truth: Recording, classes: Sequence[str], output: str) -> Array:
    if output == "next":
        return np.nan_to_num(compute_next_stages(truth, classes), nan=_NO_CLASS).astype(int)
    is_on = truth.states.on[:, truth.graph.get_indices(classes)]
    return np.where(is_on.sum(1) == 1, is_on.argmax(1), _NO_CLASS)


def _find_predicted_classes(forecast: Forecast, classes: Sequence[str], output: str) -> tuple[Array, Array]:
    """Return the times that the forecasts are about, and the most probable class at each."""
    if output == "next" and forecast.next:
        names, values, horizon_s = forecast.next.names, forecast.next.values, 0
    elif output == "events" and forecast.events:
        events = forecast.events
        names, values, horizon_s = events.names, events.probability[:, 0], events.horizons_s[0]
    else:
        raise InputError(f"output={output!r}: the forecast of {forecast.name} has {format_names(forecast.outputs)}.")
    scores = pd.DataFrame(values, columns=list(names)).reindex(columns=list(classes)).fillna(0).to_numpy()
    return forecast.times_s + horizon_s, np.where(scores.any(1), scores.argmax(1), _NO_CLASS)


def plot_remaining_time(forecast: Forecast, truth: Recording | None = None, path: PathLike | None = None) -> Figure:
    """Plot the forecast remaining time with its 80% interval and, for a complete operation, the true one."""
    if forecast.remaining is None:
        raise InputError(f"the forecast of {forecast.name} has no remaining time.")
    times_min = forecast.times_s / 60
    median, lower, upper = (forecast.remaining.of(name) / 60 for name in ("remaining_s", "lower_s", "upper_s"))
    with use_style():
        axes = Figure(figsize=(5, 3)).subplots()
        axes.plot(times_min, median, color=get_color(0), linewidth=1.3, label="forecast")
        axes.fill_between(times_min, lower, upper, color=get_color(0), alpha=0.2, linewidth=0, label="80% interval")
        if truth is not None and truth.is_complete:
            axes.plot(truth.times_s / 60, compute_remaining_times(truth) / 60, "k--", linewidth=1, label="true")
        axes.set(xlabel="time (min)", ylabel="remaining time (min)", ylim=(0, None))
        axes.margins(x=0)
        axes.set_title(forecast.name, loc="left")
        axes.legend(frameon=False)
        return save_with_caption(axes, "" if truth is None else f"Data: {describe_data([truth])}.", path)
