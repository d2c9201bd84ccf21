"""Compares an evaluation's model with its baselines: overall, for each label and for each operation."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from surggraph.evaluation import Evaluation, describe_metric
from surggraph.evaluation.headlines import LAYOUTS, select_headline_scores
from surggraph.evaluation.samples import TRUE_LABELS
from surggraph.evaluation.tables import SCORE_KEY

MIN_OPERATIONS = 5
"""With fewer, a bootstrap interval is too narrow to call a difference real."""
_SUMMARY_PHRASES = {
    "better": "better",
    "worse": "worse",
    "unclear": "not clearly different",
    "equal": "equal",
    "ahead": "ahead (unconfirmed)",
    "behind": "behind (unconfirmed)",
}


_BASELINES = {
    "persistence": "assumes that nothing changes",
    "chance": "gives every step the same probability",
    "commonest successor": "names the stage that most often came next in other operations",
    "median length": "assumes that the operation has the median length of other operations",
    "always h": "says that no label starts within the horizon",
    "half the horizon": "says that every absent label starts after half the horizon",
    "commonest class": "always names the class that is commonest in other operations",
    "constant velocity": "continues each instrument's last movement",
    "return to mean": "moves each instrument to its recent mean position",
    "instrument appears": "warns whenever one of the rule's instruments comes into view",
    "trees": "are tree ensembles that were trained on the same operations",
}


def describe_baseline(name: str) -> str:
    """Return a predicate that says what the baseline does, or '' for the name of another model."""
    description = _BASELINES.get(name.partition(" (")[0], "")
    return description + ", from true labels that the model does not see" * bool(description and "oracle" in name)


def build_comparisons(evaluation: Evaluation) -> pd.DataFrame:
    """Return the rows of `differences` for the first model, with both scores, the metric's `sign` and a `verdict`."""
    differences, scores = evaluation.differences, evaluation.scores[[*SCORE_KEY, "method", "value"]]
    rows = differences[(differences.method == evaluation.models[0]) & (differences.baseline != TRUE_LABELS)]
    rows = rows.merge(scores.rename(columns={"value": "model_value"}))
    rows = rows.assign(
        baseline_value=rows.model_value - rows["value"], sign=[describe_metric(metric).sign for metric in rows.metric]
    )
    rows = rows[rows.sign != 0]
    has_enough_operations = len(evaluation.operations) >= MIN_OPERATIONS
    return rows.assign(verdict=[_get_verdict(row, has_enough_operations) for row in rows.itertuples()])


def _get_verdict(row: Any, has_enough_operations: bool) -> str:
    is_ahead = row.sign * row.value > 0
    if np.isnan(row.low) or not has_enough_operations:
        return "equal" if abs(row.value) < 1e-9 else "ahead" if is_ahead else "behind"
    if row.low > 0 or row.high < 0:
        return "better" if row.sign * row.low > 0 else "worse"
    return "equal" if row.low == row.high else "unclear"


def select_main_comparisons(evaluation: Evaluation, comparisons: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each task with its comparisons on the main metrics, at the longest horizon that is printed."""
    for task, rows in comparisons.groupby("task", sort=False):
        metrics = {"events": ("mAP", "onset mAP"), "segmentation": ("frame accuracy", "edit")}
        headline = select_headline_scores(evaluation.scores, str(task))
        is_main = (
            rows.metric.isin(metrics.get(str(task), LAYOUTS[str(task)].main_metrics))
            & (rows.horizon_s == headline.horizon_s.max())
            & (rows.baseline.ne("chance") | ("chance" in set(headline.method)))  # Persistence replaces it, if possible.
            & ~rows["labels"].str.contains(": ")  # the components of relations
        )
        if is_main.any():
            yield str(task), rows[is_main]


def summarize_verdicts(rows: pd.DataFrame) -> str:
    """Return a phrase such as 'better in 3 and worse in 1 of 4 scores'."""
    counts = Counter(rows.verdict)
    if len(rows) == 1:
        return _SUMMARY_PHRASES[rows.verdict.iloc[0]]
    *parts, last = [f"{phrase} in {counts[verdict]}" for verdict, phrase in _SUMMARY_PHRASES.items() if counts[verdict]]
    return f"{' and '.join(filter(None, [', '.join(parts), last]))} of {len(rows)} scores"


def rank_by_margin(details: pd.DataFrame, comparisons: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Set the model's rows of `details` beside those of the strongest baseline, with the worst margin first.

    Args:
        details: `by_operation` or `per_class`.
        comparisons: of one task and metric. For each of its `labels`, the baseline with the best score is used.
        keys: the columns that match `details` to `comparisons`.
    """
    strongest = comparisons.sort_values("baseline_value", ascending=bool(comparisons.sign.iloc[0] < 0))
    strongest = strongest.drop_duplicates(keys)[[*keys, "method", "baseline", "sign"]]
    details = details.drop(columns=["low", "high", "seed_sd"], errors="ignore").dropna(subset="value")
    rows = details.rename(columns={"value": "model_value"}).merge(strongest)
    rows = rows.merge(details.rename(columns={"method": "baseline", "value": "baseline_value"}), how="left")
    rows = rows.assign(value=rows.model_value - rows.baseline_value)
    return rows.iloc[np.lexsort([rows.sign * rows.model_value, rows.sign * rows["value"]])]


def rank_operations(evaluation: Evaluation, comparisons: pd.DataFrame) -> pd.DataFrame:
    return rank_by_margin(evaluation.by_operation, comparisons, SCORE_KEY)


def rank_labels(evaluation: Evaluation, comparisons: pd.DataFrame) -> pd.DataFrame:
    """`per_class` names a label's kind `group`, and has its own name for some metrics."""
    metrics = comparisons.metric.replace({"mAP": "AP", "frame accuracy": "F1"})
    renamed = comparisons.assign(group=comparisons["labels"], metric=metrics)
    return rank_by_margin(evaluation.per_class, renamed, ["group", "metric", "horizon_s"])
