"""The page with an evaluation's verdict, worst cases and figures."""

import base64
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure

from surggraph.figures import get_color, use_style
from surggraph.files import PathLike
from surggraph.viz.pages import write_page
from surggraph.viz.score_plots import (
    plot_calibration,
    plot_confusion,
    plot_learning_curve,
    plot_scores,
    plot_warning_curve,
    save_with_caption,
)

if TYPE_CHECKING:
    import pandas as pd

    from surggraph.evaluation import Evaluation
    from surggraph.inference import Predictor


class Chart(NamedTuple):
    caption: str
    svg: str
    """In Base64."""


def write_run_report(evaluation: Evaluation, path: PathLike, predictor: Predictor | None = None) -> None:
    """Write a page with the model's paired differences from the baselines, its worst labels and operations, and plots.

    Args:
        predictor: adds the plot of its training losses.
    """
    # `surggraph.evaluation` imports torch, which drawing a graph must not.
    from surggraph.evaluation import describe_metric
    from surggraph.viz import verdicts

    comparisons = verdicts.build_comparisons(evaluation)
    main_comparisons = dict(verdicts.select_main_comparisons(evaluation, comparisons))
    first_metrics = {task: rows[rows.metric == rows.metric.iloc[0]] for task, rows in main_comparisons.items()}
    charts = list(_plot_evaluation(evaluation, main_comparisons))
    if predictor and predictor.metadata.history:
        charts.append(_plot_losses(predictor.metadata.history))
    write_page(
        path,
        "report",
        title="Evaluation",
        evaluation=evaluation,
        comparisons=comparisons,
        main_comparisons=main_comparisons,
        labels={task: verdicts.rank_labels(evaluation, rows) for task, rows in first_metrics.items()},
        operations={task: verdicts.rank_operations(evaluation, rows) for task, rows in first_metrics.items()},
        charts=charts,
        describe_metric=describe_metric,
        describe_baseline=verdicts.describe_baseline,
        summarize_verdicts=verdicts.summarize_verdicts,
        min_operations=verdicts.MIN_OPERATIONS,
    )


def _encode_chart(figure: Figure, caption: str) -> Chart:
    buffer = io.BytesIO()
    with use_style():
        figure.savefig(buffer, format="svg", bbox_inches="tight", metadata={"Date": None})
    return Chart(caption, base64.b64encode(buffer.getvalue()).decode())


def _plot_evaluation(evaluation: Evaluation, main_comparisons: dict[str, pd.DataFrame]) -> Iterator[Chart]:
    scores = evaluation.scores
    for task, rows in main_comparisons.items():
        for labels, metric in dict.fromkeys(zip(rows["labels"], rows.metric, strict=True)):
            horizons_s = scores.horizon_s[(scores["labels"] == labels) & (scores.metric == metric)]
            if task in ("events", "motion") and horizons_s.nunique() > 1:
                caption = f"{metric} of {labels}, by how far ahead the forecast looks."
                yield _encode_chart(plot_scores(evaluation, metric, labels=labels), caption)
            if len(evaluation.learning_curve) and metric == rows.metric.iloc[0]:
                caption = f"{metric} of {labels}, by the number of operations trained on."
                yield _encode_chart(plot_learning_curve(evaluation, metric, labels=labels), caption)
    if len(evaluation.reliability):
        caption = "Calibration: how often events happened at each forecast probability. Below the diagonal is too sure."
        yield _encode_chart(plot_calibration(evaluation), caption)
    for rule in evaluation.warning_curve["labels"].unique():
        caption = f"Warnings of {rule} at each threshold: a lower one warns earlier, with more false alarms."
        yield _encode_chart(plot_warning_curve(evaluation, rule=rule), caption)
    if (rows := main_comparisons.get("segmentation")) is not None:
        for labels in rows["labels"].unique():
            figure = plot_confusion(evaluation, labels=labels, horizon_s=rows.horizon_s.iloc[0])
            yield _encode_chart(figure, f"Confusion of {labels}: what each true class was forecast to be.")


def _plot_losses(history: list[dict[str, float]]) -> Chart:
    labels = {"training": "training objective", "validation": "validation loss"}
    with use_style():
        axes = Figure(figsize=(4.2, 3)).subplots()
        for index, key in enumerate(history[0]):
            losses = [epoch[key] for epoch in history]
            axes.plot(range(1, len(history) + 1), losses, ".-", color=get_color(index), label=labels[key])
        axes.set(xlabel="epoch", ylabel="loss")
        axes.legend(frameon=False)
        figure = save_with_caption(axes, "Data: the run's own training and validation operations.", None)
    return _encode_chart(figure, "Losses during training. They are not scores on new operations.")
