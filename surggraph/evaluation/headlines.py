"""The main scores of each task, as wide tables of text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from surggraph.evaluation.catalog import describe_metric
from surggraph.evaluation.samples import TRUE_LABELS


class _Layout(NamedTuple):
    title: str
    main_metrics: tuple[str, ...]
    """For tables that have many rows, or an interval in each cell."""
    metrics: tuple[str, ...] = ()
    """For the printed scores. By default, all."""
    has_horizon_columns: bool = False


LAYOUTS = {
    "next step": _Layout("Next step: accuracy in percent.", ("next-step accuracy",)),
    "remaining time": _Layout(
        "Remaining time: in minutes; coverage of the 80% interval in percent.",
        ("remaining-time error", "interval coverage"),
    ),
    "events": _Layout(
        "Events: mAP in percent, video-wise unless pooled. Onset counts only steps at which the label is off.",
        ("mAP",),
        ("mAP", "onset mAP", "pooled mAP"),
        has_horizon_columns=True,
    ),
    "segmentation": _Layout(
        "Most probable class {horizon_s:g} s ahead: scores in percent, and changes per operation.",
        ("frame accuracy", "Jaccard", "edit", "F1@50"),
        ("frame accuracy", "F1", "Jaccard", "edit", "F1@10", "F1@25", "F1@50", "changes"),
    ),
    "anticipation": _Layout(
        "Time until a label is next on: errors in minutes, up to each horizon.",
        ("wMAE",),
        ("wMAE", "inMAE", "outMAE", "eMAE"),
        has_horizon_columns=True,
    ),
    "motion": _Layout(
        "Motion {horizon_s:g} s ahead: direction in percent, for moves over a fraction of the frame.",
        ("mean error", "final error"),
    ),
    "warnings": _Layout(
        "Warnings: violations of each rule that were warned of in the 30 s before.", ("warned %", "false alarms/h")
    ),
}
_INDEX_COLUMNS = ("labels", "group", "training_operations", "method", "baseline")


def select_headline_scores(scores: pd.DataFrame, task: str) -> pd.DataFrame:
    """Return the rows of one task that are printed."""
    return _select_rows(scores, scores, task, LAYOUTS[task].metrics)


def _select_rows(table: pd.DataFrame, scores: pd.DataFrame, task: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Select from `table`, which has the columns of `scores`. `scores` decides on horizons and baselines."""
    rows, scores = table[table.task == task], scores[scores.task == task]
    if metrics:
        rows = rows[rows.metric.isin(metrics)]
    if not LAYOUTS[task].has_horizon_columns:
        rows = rows[rows.horizon_s == _select_horizon(scores, task)]
    hidden_methods = find_minor_baselines(scores)
    if "baseline" in rows:
        return rows[~rows.baseline.isin([*hidden_methods, TRUE_LABELS])]
    return rows[~rows.method.isin(hidden_methods)]


def find_minor_baselines(scores: pd.DataFrame) -> set[str]:
    """Return the baselines of one task's scores that are neither printed nor plotted."""
    methods = set(scores.method)
    if "always h" in methods:
        return {"persistence", "half the horizon"}
    # Chance is the baseline only where there is no present state to copy.
    return {"chance"} if "persistence" in methods else set()


def _select_horizon(scores: pd.DataFrame, task: str) -> float:
    if task != "segmentation":
        return scores.horizon_s.max()
    # The present class is the usual result, unless the model is given it.
    accuracies = scores[(scores.metric == "frame accuracy") & scores.method.isin([*scores.method[:1], "persistence"])]
    is_given = (accuracies["value"] > 99).groupby(accuracies.horizon_s).sum() > 1
    return float(is_given.idxmin())


def build_wide_tables(
    table: pd.DataFrame, scores: pd.DataFrame, is_brief: bool = False, intervals: bool = False
) -> dict[str, pd.DataFrame]:
    """Return the printed form of `table` for each task, by title."""
    wide_tables = _iterate_wide_tables(table, scores, (), is_brief, intervals)
    return {title: wide.rename_axis(index=[None] * wide.index.nlevels) for title, wide in wide_tables}


def build_paper_tables(
    table: pd.DataFrame, scores: pd.DataFrame, metrics: Sequence[str], intervals: bool
) -> dict[str, pd.DataFrame]:
    """Return `metrics`, or else the main metrics, of `table` for each task, by caption."""
    return dict(_iterate_wide_tables(table, scores, metrics, True, intervals))


def _iterate_wide_tables(
    table: pd.DataFrame, scores: pd.DataFrame, metrics: Sequence[str], is_brief: bool, intervals: bool
) -> Iterator[tuple[str, pd.DataFrame]]:
    for task in table.task.unique():
        layout = LAYOUTS[task]
        task_metrics = metrics or (layout.main_metrics if is_brief else layout.metrics)
        rows = _select_rows(table, scores, task, task_metrics)
        if len(rows):
            title = layout.title.format(horizon_s=rows.horizon_s.max())
            title += " ± is the standard deviation over seeds." * ("seed_sd" in rows)
            title += " Brackets hold 95% bootstrap intervals over operations." * (intervals and bool(rows.low.count()))
            yield title, _pivot_scores(rows, task_metrics, layout.has_horizon_columns, intervals)


def _pivot_scores(
    rows: pd.DataFrame, metrics: Sequence[str], has_horizon_columns: bool, intervals: bool
) -> pd.DataFrame:
    rows = rows.assign(
        cell=[_format_cell(row, intervals) for row in rows.to_dict("records")],
        horizon=rows.horizon_s.map("{:.4g} s".format),
    )
    if "training_operations" in rows:
        rows = rows.assign(training_operations=rows.training_operations.map("{:g}".format))
    if "baseline" in rows:
        rows = rows.assign(baseline="minus " + rows.baseline)
    index = [column for column in _INDEX_COLUMNS if column in rows]
    columns = ["metric", "horizon"] if has_horizon_columns else ["metric"]
    metric_order = pd.Index(metrics or rows.metric.unique())
    row_keys = rows.iloc[np.lexsort([rows[column].factorize()[0] for column in reversed(index)])]
    column_keys = rows.iloc[np.lexsort([rows.horizon_s, metric_order.get_indexer(rows.metric)])]
    wide = rows.pivot(index=index, columns=columns, values="cell")
    wide = wide.loc[row_keys.set_index(index).index.unique(), column_keys.set_index(columns).index.unique()]
    return wide.fillna("-").rename_axis(columns=[None] * len(columns))


def _format_cell(row: dict, intervals: bool) -> str:
    if np.isnan(row["value"]):
        return "-"
    number_format = f"{'+' * ('baseline' in row)}z.{describe_metric(row['metric']).decimals}f"
    text = format(row["value"], number_format)
    if row.get("seed_sd", 0) > 1e-6:
        text += f" ± {row['seed_sd']:{number_format}}"
    if intervals and not np.isnan(row["low"]):
        text += f" [{row['low']:{number_format}}, {row['high']:{number_format}}]"
    return text
