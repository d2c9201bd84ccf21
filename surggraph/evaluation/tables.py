"""The tidy tables of an evaluation, and the bootstrap over operations behind their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from surggraph import metrics
from surggraph.data.arrays import Array
from surggraph.data.operation_names import get_natural_sort_key, get_operation_key
from surggraph.evaluation.samples import MetricResult

RESAMPLE_COUNT = 200
SCORE_KEY = ["task", "labels", "metric", "horizon_s"]
_ESTIMATE = ["value", "low", "high"]
COLUMNS = {
    "scores": [*SCORE_KEY, "method", *_ESTIMATE],
    "per_class": ["group", *SCORE_KEY[1:], "method", *_ESTIMATE],
    "reliability": ["horizon_s", "forecast", "observed", "count"],
    "by_operation": ["operation", *SCORE_KEY, "method", "value"],
    "by_group": ["group", *SCORE_KEY, "method", *_ESTIMATE],
    "by_seed": ["seed", *SCORE_KEY, "method", *_ESTIMATE],
    "learning_curve": ["training_operations", *SCORE_KEY, "method", *_ESTIMATE],
    "warning_curve": ["threshold", *SCORE_KEY, "method", "value"],
    "confusion": ["labels", "horizon_s", "method", "true", "predicted", "count"],
}
RESAMPLED_TABLES = ("scores", "by_group", "learning_curve")


def create_table(name: str, data: Any = None) -> pd.DataFrame:
    """Return the table `name` from tuples, records or a mapping of columns. The last two may add `seed_sd`."""
    table = pd.DataFrame(data or None)
    table = table if "method" in table else pd.DataFrame(data or None, columns=COLUMNS[name])
    table = table[[*COLUMNS[name], *table.columns.intersection(["seed_sd"])]]
    return table.astype(dict.fromkeys(table.columns.intersection(["horizon_s", *_ESTIMATE, "seed_sd"]), float))


def get_key_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that identify a row."""
    return [column for column in table if column not in (*_ESTIMATE, "seed_sd", "count", "resamples")]


class OperationWeights:
    """The weights [rows, operations] under which every metric is computed.

    The first row has each operation once, the next `RESAMPLE_COUNT` are bootstrap resamples, and each of the rest has
    one operation alone. The resamples depend only on the set of operations, so separate evaluations are paired.
    """

    def __init__(self, operations: Sequence[str]) -> None:
        self.operations = operations
        order = sorted(range(len(operations)), key=lambda i: get_natural_sort_key(get_operation_key(operations[i])))
        bootstrap = metrics.draw_bootstrap_weights(len(operations), RESAMPLE_COUNT if len(operations) > 1 else 0)
        self.matrix = np.vstack([bootstrap[:, np.argsort(order)], np.eye(len(operations))])

    def get_resamples(self, results: Sequence[MetricResult]) -> Array:
        """Return [results, RESAMPLE_COUNT], with NaN for a result that has no resamples."""
        resamples = np.full((len(results), RESAMPLE_COUNT), np.nan)
        for row, result in zip(resamples, results, strict=True):
            if len(self.operations) > 1 and len(result.values) > 1:
                row[:] = result.values[1 : 1 + RESAMPLE_COUNT]
        return resamples

    def build_table(self, results: Sequence[MetricResult]) -> pd.DataFrame:
        """Return one row per result, with its 95% interval."""
        intervals = compute_intervals(self.get_resamples(results))
        return create_table("scores", [(*r[:-1], r.values[0], *i) for r, i in zip(results, intervals, strict=True)])

    def build_operation_table(self, results: Sequence[MetricResult]) -> pd.DataFrame:
        rows = (
            (operation, *result[:-1], value)
            for result in results
            if len(result.values) > 1
            for operation, value in zip(self.operations, result.values[-len(self.operations) :], strict=True)
            if not np.isnan(value)
        )
        return create_table("by_operation", list(rows))


def compute_intervals(resamples: Array) -> Array:
    """Map [rows, resamples] to the 95% percentile intervals [rows, 2]. NaN resamples are not counted."""
    counts = (~np.isnan(resamples)).sum(1)
    tails = (0.025 * counts).astype(int)
    return np.take_along_axis(np.sort(resamples, 1), np.stack([tails, counts - 1 - tails], 1), 1)


def build_difference_table(scores: pd.DataFrame, resamples: Array | None, models: Sequence[str]) -> pd.DataFrame:
    """Return the scores of each of `models` minus those of each later model and of each other method."""
    resamples = np.full((len(scores), 1), np.nan) if resamples is None else resamples
    keys = [column for column in get_key_columns(scores) if column != "method"]
    ranks = [models.index(method) if method in models else len(models) for method in scores.method]
    rows = scores[[*keys, "method", "value"]].assign(row=np.arange(len(scores)), order=ranks)
    pairs = rows[rows.order < len(models)].merge(rows, on=keys, suffixes=("", "_other"))
    pairs = pairs[pairs.order < pairs.order_other]
    low, high = compute_intervals(resamples[pairs.row] - resamples[pairs.row_other]).T
    values = {"baseline": pairs.method_other, "value": pairs["value"] - pairs.value_other, "low": low, "high": high}
    return pairs[[*keys, "method"]].assign(**values).dropna(subset="value").reset_index(drop=True)
